"""The page that `cofe probe` writes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cofe.evaluation.probe.cases import OTHER_SIDE, SIZES, Case, Cases
from cofe.evaluation.probe.trials import TESTS, Trial
from cofe.model_cards import probe_summary
from cofe.model_cards.pages import render
from cofe.processing.twins.twin import Corners, within

_PICTURE_SIDE = 320


@dataclass(frozen=True)
class Shown:
    caption: str
    pixels: np.ndarray
    boxes: Sequence[Corners]
    report: str


def render_probe(result: dict[str, Any], trials: Sequence[Trial], cases: Cases) -> str:
    examples = {test: _examples([trial for trial in trials if trial.test == test], cases) for test in TESTS}
    return render("probe.html.jinja", result=result, examples=examples, words=probe_summary, sizes=list(SIZES))


def _examples(trials: list[Trial], cases: Cases) -> list[tuple[Trial, list[Shown]]]:
    """The first twin that passed and the first that failed, of the largest size that there is. None is hand-picked."""
    trials = sorted(trials, key=lambda trial: [*SIZES, trial.roles[1]].index(trial.roles[1]), reverse=True)
    chosen = [next((trial for trial in trials if trial.hit is hit), None) for hit in (True, False)]
    return [(trial, _pictures(trial, cases)) for trial in chosen if trial]


def _pictures(trial: Trial, cases: Cases) -> list[Shown]:
    case, twins = trial.case, cases.draw(trial.case.number).twins
    return [
        Shown(
            _caption(role, case),
            within(twins[role].study.frontal().pixels, _PICTURE_SIDE),
            twins[role].boxes,
            case.reports[role],
        )
        for role in trial.roles
    ]


def _caption(role: str, case: Case) -> str:
    if role in SIZES:
        return f"Drawn: {case.lesion}, {role}" + (f", on the patient's {case.side}" if case.side else "")
    return {
        "original": "The original",
        "blank": "Blank",
        "other_patient": "Another patient",
        "moved": f"Moved to the patient's {OTHER_SIDE.get(str(case.side))}",
        "removed": f"{case.removed} covered up",
        "speckled": "Harmless: faint noise",
        "shifted": "Harmless: the area shifted a little",
        "redrawn": f"Harmless: drawn anew on the {case.side}",
        "replaced": f"Harmless: another patient's {case.removed}",
    }[role]
