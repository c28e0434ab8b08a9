"""One result for each listed study, kept as they are written, and saved as CSV or JSONL."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from tqdm import tqdm

from cofe.inference.generating import describe_prediction, study_warnings
from cofe.inference.processes import in_batches
from cofe.inference.report_model import Prediction, ReportModel
from cofe.inference.resuming import resumable
from cofe.processing.corpora.study_lists import ListedStudy
from cofe.processing.errors import InputError
from cofe.processing.files.outputs import refuse_existing, staged
from cofe.processing.files.tables import write_csv
from cofe.processing.radiographs import Radiograph, read_radiograph
from cofe.processing.study import Study, study_of_views
from cofe.processing.vocabulary import CHEXPERT

StudyResult = dict[str, Any]  # a `FileResult` with `id` and `paths` in place of `path`
_COLUMNS = ["id", "paths", "report", "observations", "needs_review", "review_reasons", "warnings", "error"]


def check_output(out: Path) -> None:
    if out.suffix.lower() not in (".csv", ".jsonl"):
        raise InputError(f"{out}: its name must say its format; end it in .csv or .jsonl")
    refuse_existing(out, as_file=True)


def report_on_studies(
    model: ReportModel, studies: Sequence[ListedStudy], source: Path, out: Path | None, **generation: Any
) -> Iterator[StudyResult]:
    """With `out` it does all the work at once, and gives the results afterwards."""

    def lines(writer: ReportModel) -> Iterator[str]:
        with tqdm(total=len(studies), desc="Generating", unit="study", disable=len(studies) <= model.batch_size) as bar:
            for batch in in_batches(studies, model.batch_size):
                yield from (each.report for each in writer.generate(batch, **generation))
                bar.update(len(batch))

    def streamed() -> Iterator[StudyResult]:
        with resuming as writer:
            yield from map(json.loads, lines(writer))

    resuming = resumable(_WholeResults(model), ("studies", str(source.resolve()), generation))
    if out is None:
        return streamed()
    with resuming as writer:
        written = list(lines(writer))
        _save(out, written, model)
    return map(json.loads, written)


class _WholeResults(ReportModel):
    """Its "report" is all of a study's result as JSON, so that `resumable` keeps that, and no image is read twice."""

    def __init__(self, model: ReportModel) -> None:
        self.model, self.name, self.origin, self.batch_size = model, model.name, model.origin, model.batch_size

    def generate(self, studies: Sequence[Any], *, embed: bool = False, **generation: Any) -> list[Prediction]:
        results: list[Any] = [{"id": each.id, "paths": list(each.views)} for each in studies]
        read = []
        for result, listed in zip(results, studies, strict=True):
            try:
                study, result["paths"], warnings = _read(listed, self.model)
                read.append((result, study, warnings))
            except InputError as error:
                result["error"] = str(error)
        predictions = self.model.generate([study for _, study, _ in read], **generation) if read else []
        for (result, study, warnings), prediction in zip(read, predictions, strict=True):
            describe_prediction(result, self.model, prediction.of_image(study.frontal()), warnings)
        return [Prediction(json.dumps(result)) for result in results]


def _read(listed: ListedStudy, model: ReportModel) -> tuple[Study, list[str], list[str]]:
    """The study, its files with the frontal first, and its warnings."""
    if listed.error:
        raise InputError(f"{listed.id}: {listed.error}")
    names: list[str] = []
    failures: list[str] = []

    def readable(paths: Sequence[str]) -> Iterator[Radiograph]:
        for path in paths:
            try:
                image = read_radiograph(path)
            except InputError as error:
                failures.append(str(error))
            else:
                names.append(path)
                yield image

    unmarked = [str(path) for path in listed.views if path not in (*listed.laterals, *listed.obliques)]
    images = readable(unmarked)
    if (first := next(images, None)) is None:
        raise InputError(failures[0])
    study, order = study_of_views(chain([first], images), model.shrink, listed.id, listed.indication)
    if failures and study.frontal().review_reasons:  # the file that is damaged may well be the frontal
        raise InputError(failures[0])
    paths = [names[place] for place in order]
    if (lateral := next(readable(listed.laterals), None)) is not None:
        study = replace(study, views=(study.views[0], model.shrink(lateral), *study.views[1:]), lacks_lateral=False)
        paths.insert(1, names[-1])
    is_guessed = len(order) > 1
    warnings = study_warnings(model, study, paths) if is_guessed else study.frontal().warnings + model.ignored(study)
    left_out = [f"left out {failure}" for failure in failures] + [
        f"left out {path}: oblique" for path in listed.obliques
    ]
    return study, list(dict.fromkeys([*paths, *map(str, listed.views)])), warnings + left_out


def _save(out: Path, lines: Sequence[str], model: ReportModel) -> None:
    if out.suffix.lower() == ".csv":
        findings = [] if model.thresholds is None else list(CHEXPERT.classes)
        write_csv(out, _COLUMNS + findings, (_row(json.loads(line)) for line in lines))
    else:
        with staged(out) as draft, draft.open("w", encoding="utf-8", newline="") as file:
            file.writelines(f"{line}\n" for line in lines)


def _row(result: StudyResult) -> dict[str, object]:
    """The probability of a finding that the model never saw means nothing, so its cell is blank."""
    unknown = result.get("untrained_findings", ())
    observations = (
        " ".join(filter(None, (each["side"], each["zone"], each["finding"]))) for each in result.get("observations", ())
    )
    return (
        result
        | {name: chance for name, chance in result.get("findings", {}).items() if name not in unknown}
        | {"paths": json.dumps(result["paths"], ensure_ascii=False), "observations": "; ".join(observations)}
        | {name: " | ".join(result.get(name, ())) for name in ("review_reasons", "warnings")}
    )
