"""What the app shows. Nothing here knows of Gradio, and nothing outlives a call: the page sends its study anew."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import Base64Bytes, BaseModel, ValidationError

from cofe.evaluation.probe.cases import LESIONS, SIZES
from cofe.inference.cofe_model import CoFEReportModel
from cofe.inference.report_model import Prediction
from cofe.model_cards.explanation_page import at_page_size, shown_explanation
from cofe.model_cards.pages import render
from cofe.model_cards.plain_words import listed, named
from cofe.processing.corpora.phantoms import draw_phantom
from cofe.processing.errors import InputError
from cofe.processing.radiographs import Radiograph, read_radiograph
from cofe.processing.reports.languages import unreadable
from cofe.processing.reports.reading import read_findings, vocabulary_labeler
from cofe.processing.reports.sentences import split_sentences
from cofe.processing.study import Study, study_of_views
from cofe.processing.twins.twin import Planter
from cofe.processing.vocabulary import SIDES, Status

MAX_VIEWS = 2
_EXAMPLES = {
    "Normal": [],
    "Effusion": ["Pleural Effusion"],
    "Nodule": ["Lung Lesion"],
    "Two findings": ["Cardiomegaly", "Support Devices"],
}


class Upload(BaseModel):
    name: str
    content: Base64Bytes


class Drawing(BaseModel):
    lesion: Literal[tuple(LESIONS)]  # type: ignore[valid-type]
    size: Literal[tuple(SIZES)]  # type: ignore[valid-type]
    side: Literal["left", "right"]


class Request(BaseModel):
    """Asks for a study's report, unless it has a finding to `explain` or a lesion to `plant`."""

    files: list[Upload]
    indication: str = ""
    explain: str | None = None
    plant: Drawing | None = None


@dataclass(frozen=True)
class Shown:
    """A report and its boxes. A box's number is its place in `boxes`, from 1."""

    pixels: np.ndarray
    boxes: dict[str, list[float]]
    sentences: list[tuple[str, list[int]]]  # each with the boxes that it speaks of
    sides: dict[str, str | None]  # of each finding that the report affirms
    is_english: bool  # or else the rules have read nothing in it
    review_reasons: list[str]


def front_page(model: CoFEReportModel, name: str, is_local: bool) -> str:
    examples = {
        title: draw_phantom(findings, np.random.default_rng(1)).pixels / 255 for title, findings in _EXAMPLES.items()
    }
    config = model.model.config
    return render("app.html.jinja", model=model, config=config, name=name, is_local=is_local, examples=examples)


def answer(model: CoFEReportModel, asked: Any) -> str:
    """The HTML for a `Request`, or for what is wrong with it."""
    try:
        request = Request.model_validate(asked)
        study, names = _study(request)
        if request.plant:
            return _planted(model, study, request.plant)
        return _explained(model, study, request.explain) if request.explain else _reported(model, study, names)
    except ValidationError:
        return render("app_error.html.jinja", error="The app could not read that request; load the page again.")
    except InputError as error:
        return render("app_error.html.jinja", error=error)


def _study(request: Request) -> tuple[Study, list[str]]:
    """With the name of each view."""
    names = [file.name.encode(errors="replace").decode() for file in request.files]
    if not 0 < len(names) <= MAX_VIEWS:
        raise InputError(f"{len(names)} files were given. Give one study: its frontal view, and at most one more.")

    def read(name: str, file: Upload) -> Radiograph:
        try:
            return read_radiograph(file.content)
        except InputError as error:
            raise InputError(f"{name}: {error}") from None

    indication = request.indication.encode(errors="replace").decode().strip()
    study, order = study_of_views(map(read, names, request.files), lambda image: image, indication=indication)
    return study, [names[at] for at in order]


def _reported(model: CoFEReportModel, study: Study, names: list[str]) -> str:
    (prediction,) = model.generate([study])
    chances = zip(model.vocabulary.findings, np.asarray(prediction.probabilities), model.thresholds, strict=False)
    shown = _shown(model, study, prediction)
    return render(
        "app_result.html.jinja",
        model=model,
        study=study,
        names=names,
        shown=shown,
        stated=_in_words(shown.sides),
        second_view=at_page_size(read_radiograph(study.views[1]).pixels) if len(names) > 1 else None,
        warnings=[*study.frontal().warnings, *model.ignored(study)],
        chances=sorted((row for row in chances if row[0] not in model.untrained_findings), key=lambda row: -row[1]),
        diagnosed=[each["finding"] for each in prediction.observations or ()],
        lesions=LESIONS,
        sizes=SIZES,
    )


def _explained(model: CoFEReportModel, study: Study, finding: str) -> str:
    result, edits = model.explain(study.frontal(), model.vocabulary.find(finding))
    shown = shown_explanation(study.frontal().pixels, edits, result)
    return render("app_explanation.html.jinja", finding=finding, shown=shown)


def _planted(model: CoFEReportModel, study: Study, drawing: Drawing) -> str:
    lesion = LESIONS[drawing.lesion]
    finding, side = lesion.finding, drawing.side if lesion.finding in model.vocabulary.sided else None
    twin = Planter(study).plant(finding, lesion.painter, side or "left", SIZES[drawing.size], seed=0)
    if twin is None:
        raise InputError("Nothing was drawn: no lung was found there, or the lesion would not show. Try another.")
    studies = [study, twin.study]
    before, after = (_shown(model, *pair) for pair in zip(studies, model.generate(studies), strict=True))
    gained = {name: at for name, at in after.sides.items() if name not in before.sides and name != finding}
    lost = {name: at for name, at in before.sides.items() if name not in after.sides}
    was, now = before.sides.get(finding, "unstated"), after.sides.get(finding, "unstated")
    is_followed = now not in ("unstated", was) and (side is None or now in (side, "bilateral"))
    if now == "unstated":
        outcome = "The report misses it."
    elif now == was:
        outcome = f"The report already stated {_in_words({finding: now})}, and still does."
    else:
        outcome = (
            f"The report now states {_in_words({finding: now})}{'' if is_followed else ', without the true side'}."
        )
    notes = [f"It {verb} {_in_words(them)}." for verb, them in (("also adds", gained), ("drops", lost)) if them]
    if finding in model.untrained_findings:
        notes.append(f"The model was trained on no case of {finding}.")
    return render(
        "app_planted.html.jinja",
        drawing=drawing,
        side=side,
        drawn=twin.boxes,
        before=before,
        after=after,
        is_followed=is_followed,
        outcome=outcome,
        notes=notes,
    )


def _shown(model: CoFEReportModel, study: Study, prediction: Prediction) -> Shown:
    findings, sentences = model.vocabulary.findings, split_sentences(prediction.report)
    boxes = {each["finding"]: each["box"] for each in prediction.observations or () if each["box"]}
    reading = read_findings([*sentences, prediction.report], model.vocabulary)
    is_stated = np.isin(reading.statuses[:-1], (Status.POSITIVE, Status.UNCERTAIN))
    numbers = [[number for number, name in enumerate(boxes, 1) if row[findings.index(name)]] for row in is_stated]
    affirmed = np.flatnonzero(reading.statuses[-1] == Status.POSITIVE)
    return Shown(
        at_page_size(study.frontal().pixels),
        boxes,
        list(zip(sentences, numbers, strict=True)),
        {findings[at]: SIDES[reading.sides[-1, at]] for at in affirmed},
        not unreadable([prediction.report], vocabulary_labeler(model.vocabulary))[0],
        prediction.review_reasons,
    )


def _in_words(sides: dict[str, str | None]) -> str:
    places = {None: "", "left": " on the left", "right": " on the right", "bilateral": " on both sides"}
    ordered = sorted(sides.items(), key=lambda each: not each[1])  # a side at the end would seem to cover them all
    return listed(named(finding) + places[side] for finding, side in ordered) or "no finding"
