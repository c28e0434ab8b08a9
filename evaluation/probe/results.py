"""From trials to each test's figures, and from those to the verdict."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from cofe.evaluation.audit_counts import ERROR_RATE, Difference, share_of
from cofe.evaluation.probe.cases import LESIONS, SIZES, Case
from cofe.evaluation.probe.trials import TESTS, Trial
from cofe.evaluation.resampling import number_patients

FORMAT_VERSION = 1
Figures = dict[str, Any]

IGNORES = "ignores the image"
RANDOM = "changes at random"
REACTS = "reacts to the image, but names no drawn lesion"
NO_SIDES = "names findings, but not their sides"
PARTNERS = "names findings, but adds false partners"
NO_SIDES_AND_PARTNERS = "names findings, but not their sides, and adds false partners"
IN_PART = "follows the image in part"
FOLLOWS = "follows the image"
UNDECIDED = "too few studies to tell"

_NEGLIGIBLE = 0.4  # a lead over the sham counts as none only where its interval rules out one this large
_UNSTEADY = 0.2  # of the reports change under noise that no eye can see
_MOSTLY = 0.5
_RELIABLY = 0.75  # a guess gets both sides of a move right a quarter of the time
_QUESTIONS = 5  # that a verdict asks of a lead: plant, move, remove, and other_patient by its words and its findings


def describe(cases: Sequence[Case], trials: Sequence[Trial], in_split: int, warnings: list[str]) -> dict[str, Any]:
    tests = summarise(trials)
    reports = [report for case in cases for report in case.reports.values()]
    unplanted = sum(case.lesion is None for case in cases)
    stated = len(cases) - unplanted - len({trial.case.number for trial in trials if trial.test == "plant"})
    empty = sum(not report.strip() for case in cases for role, report in case.reports.items() if role != "blank")
    counted = {
        f"{unplanted} of the {len(cases)} studies got no lesion, mostly as their lungs could not be found.": unplanted,
        f"{stated} of the {len(cases)} studies are left out of the tests that draw a lesion, as the report "
        f"{'was empty or ' if empty else ''}named the finding before it was drawn.": stated,
        f"{empty} of the {len(reports)} reports are empty, and their images are left out.": empty,
    }
    return {
        "studies": len(cases),
        "studies_in_split": in_split,
        "reports": len(reports),
        "tests": tests,
        "verdict": verdict_of(tests),
        "warnings": [*warnings, *(sentence for sentence, count in counted.items() if count)],
    }


def figures_of(trials: Sequence[Trial], questions: int = _QUESTIONS) -> Figures:
    """`lead` is the interval of the rate less the sham's. It is `clear` if it stays above zero when the error rate is
    shared among `questions` (Bonferroni).
    """
    if not trials:
        return {"n": 0, **dict.fromkeys(("rate", "interval", "sham_rate", "sham_interval", "lead")), "clear": False}
    patients, every = number_patients([trial.case.patient for trial in trials]), np.ones(len(trials), bool)
    twin = share_of(np.array([trial.hit for trial in trials]), every, patients)
    sham = share_of(np.array([trial.sham_hit for trial in trials]), every, patients)
    lead = Difference((twin,), (sham,))
    return {
        "n": len(trials),
        "rate": twin.value,
        "interval": list(twin.bounds()),
        "sham_rate": sham.value,
        "sham_interval": list(sham.bounds()),
        "lead": list(lead.bounds()),
        "clear": lead.bounds(ERROR_RATE / questions)[0] > 0,
    }


def summarise(trials: Sequence[Trial]) -> dict[str, Figures]:
    by_test = defaultdict(list)
    for trial in trials:
        by_test[trial.test].append(trial)
    tests = {name: figures_of(by_test[name]) for name in TESTS}
    for name, part in (("move", "when_named"), ("blank", "findings"), ("other_patient", "findings")):
        tests[name][part] = figures_of(by_test[f"{name}.{part}"])

    def by_size(planted: list[Trial]) -> Figures:
        sizes = {size: figures_of([trial for trial in planted if trial.roles[1] == size]) for size in SIZES}
        return figures_of(planted) | {"by_size": sizes}

    planted = by_test["plant"]
    tests["plant"] = by_size(planted) | {
        "held_out": figures_of([trial for trial in planted if LESIONS[str(trial.case.lesion)].is_held_out]),
        "by_kind": {
            name: {"finding": lesion.finding, "held_out": lesion.is_held_out}
            | by_size([trial for trial in planted if trial.case.lesion == name])
            for name, lesion in LESIONS.items()
        },
    }
    tests["partner"]["pairs"] = _false_partners(by_test["partner.pairs"])
    return tests


def verdict_of(tests: dict[str, Figures]) -> str:
    """Only a clear difference from the sham counts for a model, and only a narrow interval counts against it."""
    plant, sides, other = tests["plant"], tests["move"]["when_named"], tests["other_patient"]
    if plant["clear"]:
        lacks_sides = sides["n"] > 0 and not sides["clear"] and sides["interval"][1] < _RELIABLY
        if tests["partner"]["pairs"]:
            return NO_SIDES_AND_PARTNERS if lacks_sides else PARTNERS
        if lacks_sides:
            return NO_SIDES
        # A model may rightly ignore a kind of drawing, so one that it mostly names is enough.
        best = max(kind["rate"] or 0 for kind in plant["by_kind"].values())
        return FOLLOWS if sides["clear"] and min(sides["rate"], best) >= _MOSTLY else IN_PART
    if not other["n"] or (plant["n"] and plant["lead"][1] >= _NEGLIGIBLE):
        return UNDECIDED
    if other["clear"] or other["findings"]["clear"] or tests["remove"]["clear"]:
        return REACTS if plant["n"] else UNDECIDED
    if max(other["lead"][1], other["findings"]["lead"][1]) >= _NEGLIGIBLE:
        return UNDECIDED
    return RANDOM if other["sham_rate"] >= _UNSTEADY else IGNORES


def _false_partners(trials: Sequence[Trial]) -> list[Figures]:
    """The findings that come with a planted one in most reports, and clearly more often than with its sham.

    Every pair is tried, since the pairs that a model has learned are those of its own corpus, which may be unknown.
    """
    pairs = defaultdict(list)
    for trial in trials:
        pairs[LESIONS[str(trial.case.lesion)].finding, trial.subject].append(trial)
    seen = {pair: its for pair, its in sorted(pairs.items()) if any(trial.hit for trial in its)}
    tries = _QUESTIONS + len(seen)
    rows: list[Figures] = [{"planted": a, "partner": b} | figures_of(its, tries) for (a, b), its in seen.items()]
    return [row for row in rows if row["clear"] and row["rate"] >= _MOSTLY]
