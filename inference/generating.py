"""Runs any `ReportModel` over a corpus's studies, or over a user's files."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from tqdm import tqdm

from cofe.inference.outside import OutsideModel
from cofe.inference.processes import Result, in_batches, shared_map
from cofe.inference.report_model import Prediction, ReportModel
from cofe.inference.resuming import resumable
from cofe.observations import Observation, observed
from cofe.processing.errors import InputError
from cofe.processing.radiographs import Radiograph, find_radiographs, read_radiograph
from cofe.processing.reports.answers import section_of
from cofe.processing.study import Study, looks_lateral
from cofe.processing.vocabulary import NO_FINDING

logger = logging.getLogger(__name__)

_NOT_LATERAL = "the lateral view does not look like one; check that the two files are not swapped"
_EMPTY = "the report is empty; the model's weights may be damaged or barely trained, so copy or train it again"


class FileResult(TypedDict):
    path: str
    error: NotRequired[str]
    report: NotRequired[str]
    findings: NotRequired[dict[str, float]]
    diagnosed: NotRequired[list[str]]
    observations: NotRequired[list[Observation]]
    points: NotRequired[dict[str, list[float]]]
    untrained_findings: NotRequired[list[str]]
    warnings: NotRequired[list[str]]
    needs_review: NotRequired[bool]
    review_reasons: NotRequired[list[str]]


def predict(
    model: ReportModel, studies: Sequence[Study], *, embed: bool = False, section: str = "findings"
) -> list[Prediction]:
    """Every process calls it, and gets every prediction. An outside model's reports are cut to `section`."""
    for warning in dict.fromkeys(warning for study in studies for warning in ReportModel.ignored(model, study)):
        logger.info("Note: %s", warning)
    with _resumable_if_outside(model, [study.id for study in studies]) as writer:
        batches = map_studies(writer, partial(_checked, writer, embed=embed), studies, "Generating")
    predictions = [prediction for batch in batches for prediction in batch]
    if not isinstance(model, OutsideModel):
        return predictions
    return [replace(each, report=section_of(each.report, section)) for each in predictions]


def map_studies(
    model: ReportModel, work: Callable[[Sequence[Study]], Result], studies: Sequence[Study], description: str
) -> list[Result]:
    """`work` of each batch. The processes share whole batches, so their number changes nothing."""

    def shrunk(study: Study) -> Study:
        views = study.views[: 2 if model.takes_lateral else 1]
        return replace(study, views=tuple(model.shrink(read_radiograph(view)) for view in views))

    def read(batch: Sequence[Study]) -> Sequence[Study]:
        return list(map(shrunk, batch)) if model.workers else batch

    return shared_map(work, in_batches(studies, model.batch_size), description, read, model.workers)


def list_files(paths: Iterable[str | Path]) -> list[FileResult]:
    """Each file, also in folders, with any `error` that is already known."""
    listed: list[FileResult] = []
    for path in map(Path, paths):
        try:
            if not (files := find_radiographs(path) if path.is_dir() else [path]):
                raise InputError(f"{path}: holds no images; name image files or their folder")
            listed += [{"path": str(file)} for file in files]
        except InputError as error:
            listed.append({"path": str(path), "error": str(error)})
    return listed


def report_on_files(
    model: ReportModel,
    files: Sequence[FileResult],
    lateral: str | Path | None = None,
    indication: str = "",
    **generation: Any,
) -> Iterator[FileResult]:
    """A file that cannot be read costs only its own result. `lateral` and `indication` go with each."""
    others = () if lateral is None else (read_radiograph(lateral),)
    doubts = [_NOT_LATERAL for image in others if not looks_lateral(image)]
    with (
        _resumable_if_outside(model, [[file["path"] for file in files], generation]) as writer,
        tqdm(total=len(files), desc="Generating", unit="image", disable=len(files) <= model.batch_size) as progress,
    ):
        for batch in in_batches(files, model.batch_size):
            read = [(result, image) for result in batch if (image := _read(result, model)) is not None]
            studies = [Study((image, *others), id=result["path"], indication=indication) for result, image in read]
            predictions = writer.generate(studies, **generation) if read else []
            for (result, image), study, prediction in zip(read, studies, predictions, strict=True):
                warnings = [*image.warnings, *doubts, *model.ignored(study)]
                describe_prediction(result, model, prediction.of_image(image), warnings)
            yield from batch
            progress.update(len(batch))


def describe_prediction(result: FileResult, model: ReportModel, prediction: Prediction, warnings: list[str]) -> None:
    result["report"] = prediction.report
    if prediction.probabilities is not None:
        classes, chances = model.vocabulary.classes, prediction.probabilities
        added = [finding.name for finding in model.vocabulary.added]  # these two keys keep to CheXpert's classes
        by_class = dict(zip(classes, chances.tolist(), strict=True))
        result["findings"] = {name: round(chance, 4) for name, chance in by_class.items() if name not in added}
        result["diagnosed"] = [
            name for name in compress(classes, chances[:NO_FINDING] > model.thresholds) if name not in added
        ]
    if prediction.observations is not None:
        result.update(
            observed(prediction.observations, prediction.points, model.vocabulary.findings, model.untrained_findings)
        )  # type: ignore[typeddict-item]
    is_empty = not any(character.isalpha() for character in prediction.report)
    result["warnings"] = [*warnings, *[_EMPTY] * is_empty]
    result["needs_review"], result["review_reasons"] = prediction.needs_review, prediction.review_reasons


def study_warnings(model: ReportModel, study: Study, names: Sequence[str]) -> list[str]:
    """For a study from `study_of_views`, whose views have these `names`: which was taken as what, and what was not."""
    choice = f"of the study's {len(names)} files, {names[0]} looks most like a frontal view, and was taken as it"
    if study.has_lateral and model.takes_lateral:
        choice += f", and {names[1]} as the lateral"
    return [*study.frontal().warnings, *model.ignored(study), *[choice] * (len(names) > 1)]


def _checked(model: ReportModel, studies: Sequence[Study], embed: bool) -> list[Prediction]:
    predictions = model.generate(studies, embed=embed)
    if model.checks_images:
        return predictions
    return [each.of_image(study.frontal()) for each, study in zip(predictions, studies, strict=True)]


def _resumable_if_outside(model: ReportModel, task: object) -> AbstractContextManager[ReportModel]:
    """Only text is kept, and a CoFE model gives more than that."""
    return resumable(model, task) if isinstance(model, OutsideModel) else nullcontext(model)


def _read(result: FileResult, model: ReportModel) -> Radiograph | None:
    try:
        return None if "error" in result else model.shrink(read_radiograph(result["path"]))
    except InputError as error:
        result["error"] = str(error)
        return None
