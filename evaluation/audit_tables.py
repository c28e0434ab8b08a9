"""The tables of an audit, for every ordered pair of findings (A, B). The paper is Song et al. (2024)."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from cofe.evaluation.audit_counts import MIN_SUPPORT, CountedShare, Difference, JudgedDifference, Share, share_of
from cofe.evaluation.clinical import present
from cofe.processing.errors import InputError
from cofe.processing.reports.interface import Labeler
from cofe.processing.reports.languages import CURE, TOLERATED_SHARE, not_english, unreadable
from cofe.processing.reports.reading import label_findings
from cofe.processing.reports.sentences import split_sentences
from cofe.processing.reports.text import clean_report
from cofe.processing.vocabulary import CHEXPERT, Status, Vocabulary

Pair = tuple[int, int]
logger = logging.getLogger(__name__)

NOT_DESCRIBED = -1


@dataclass(frozen=True)
class Readings:
    """What some reports say. `patients` is [reports], and the others [reports, findings]."""

    present: np.ndarray
    denied: np.ndarray
    first_sentence: np.ndarray
    patients: np.ndarray
    vocabulary: Vocabulary = CHEXPERT

    @property
    def findings(self) -> tuple[str, ...]:
        return self.vocabulary.findings

    def share(self, hits: np.ndarray, group: np.ndarray) -> Share:
        return share_of(hits, group, self.patients)


def read_findings(
    reports: Sequence[str],
    patients: np.ndarray,
    labeler: Labeler,
    uncertain: str,
    labels: np.ndarray | None = None,
    vocabulary: Vocabulary = CHEXPERT,
) -> Readings:
    """`labels` are the whole reports' `Status` codes, where those are known already."""
    reports = [clean_report(report) for report in reports]
    if (foreign := unreadable(reports, labeler)).any():
        if foreign.mean() >= TOLERATED_SHARE:
            raise InputError(f"{not_english(foreign)}; {CURE}")
        logger.warning("Warning: %s, so they count as stating nothing", not_english(foreign))
        reports = ["" if is_foreign else report for report, is_foreign in zip(reports, foreign, strict=True)]
    labels = label_findings(reports, labeler, vocabulary, labels)[:, :-1]
    first = first_sentences(reports, labeler, vocabulary)
    return Readings(present(labels, uncertain), labels == Status.NEGATIVE, first, patients, vocabulary)


def first_sentences(reports: Sequence[str], labeler: Labeler, vocabulary: Vocabulary = CHEXPERT) -> np.ndarray:
    """[reports, findings]: the number of the first sentence that affirms, doubts or denies each finding."""
    progress = tqdm(reports, desc="Splitting sentences", unit="report", delay=2, leave=False, disable=None)
    split = [split_sentences(report) for report in progress]
    distinct = list(dict.fromkeys(sentence for sentences in split for sentence in sentences))
    statuses = label_findings(distinct, labeler, vocabulary)[:, :-1]
    describes = dict(zip(distinct, statuses != Status.UNMENTIONED, strict=True))
    first = np.full((len(reports), len(vocabulary.findings)), NOT_DESCRIBED)
    for row, sentences in zip(first, split, strict=True):
        for number in reversed(range(len(sentences))):
            row[describes[sentences[number]]] = number
    return first


def conditional_table(readings: Readings, a: int, b: int) -> dict[str, Share]:
    """Table 1: P(B+ | A+), P(B- | A+), P(B+ | A-) and P(B- | A-).

    As there, a column need not sum to one: a report may neither affirm nor deny B.
    """
    states = {"present": readings.present, "denied": readings.denied}
    return {
        f"{of_b}_given_{of_a}": readings.share(states[of_b][:, b], states[of_a][:, a])
        for of_a in states
        for of_b in states
    }


def coupling(readings: Readings, a: int, b: int) -> Difference:
    """P(B+ | A+) less P(B+ | not A+): zero for independent findings, and one for findings that always go together."""
    has_a, has_b = readings.present[:, a], readings.present[:, b]
    return Difference((readings.share(has_b, has_a),), (readings.share(has_b, ~has_a),))


def coupled_pairs(present: np.ndarray, patients: np.ndarray) -> list[list[str]]:
    """The pairs of CheXpert's findings that an audit calls clearly coupled, in either order."""
    readings = Readings(present, np.zeros_like(present), np.full(present.shape, NOT_DESCRIBED), patients)
    judged = _judged(_for_each_pair(coupling, readings), readings)
    clear = {tuple(sorted(pair)) for pair, described in judged.items() if described["clear"]}
    return [[readings.findings[column] for column in pair] for pair in sorted(clear)]


def sentence_order(readings: Readings, a: int, b: int) -> tuple[Share, int]:
    """Figure 1(c): how often A's sentence comes before B's; and the reports that bring both up in one sentence."""
    of_a, of_b = readings.first_sentence[:, a], readings.first_sentence[:, b]
    has_both = (of_a != NOT_DESCRIBED) & (of_b != NOT_DESCRIBED)
    return readings.share(of_a < of_b, has_both & (of_a != of_b)), int((has_both & (of_a == of_b)).sum())


def false_reports(predicted: Readings, truth: Readings, a: int, b: int) -> Difference:
    """Among studies that lack B: how often it is reported where A is there, less how often where A is not."""
    says_b, has_a, lacks_b = predicted.present[:, b], truth.present[:, a], ~truth.present[:, b]
    return Difference((truth.share(says_b, lacks_b & has_a),), (truth.share(says_b, lacks_b & ~has_a),))


def describe(readings: Readings) -> dict[str, Any]:
    """One set of reports, as plain data."""
    couplings = _for_each_pair(coupling, readings)
    pairs: list[dict[str, Any]] = []
    for (a, b), described in _judged(couplings, readings).items():
        a_first, same_sentence = sentence_order(readings, a, b)
        shares = conditional_table(readings, a, b) | {"present_given_absent": couplings[a, b].subtracted[0]}
        pairs.append(
            {"a": readings.findings[a], "b": readings.findings[b]}
            | {name: share.described() for name, share in shares.items()}
            | {"coupling": described, "a_first": a_first.described(), "same_sentence": same_sentence}
        )
    states = {"present": readings.present, "denied": readings.denied}
    states["described"] = readings.first_sentence != NOT_DESCRIBED
    return {
        "n": len(readings.patients),
        "findings": {
            name: {state: int(array[:, column].sum()) for state, array in states.items()}
            for column, name in enumerate(readings.findings)
        },
        "usual_order_share": _usual_order_share([pair["a_first"] for pair in pairs]),
        "pairs": pairs,
    }


def compare(predicted: Readings, truth: Readings) -> list[dict[str, Any]]:
    """A model's reports against the references of the same studies, pair by pair."""
    own, errors = _for_each_pair(coupling, predicted), _for_each_pair(false_reports, predicted, truth)
    excesses = {pair: own[pair] - coupling(truth, *pair) for pair in own}
    coupled, excess, gap = (_judged(measure, predicted, truth) for measure in (own, excesses, errors))
    return [
        {
            "a": truth.findings[a],
            "b": truth.findings[b],
            "excess_coupling": excess[a, b],
            # A model that merely fails to keep two findings apart has an excess too, and couples nothing.
            "over_coupled": excess[a, b]["clear"] and coupled[a, b]["clear"],
            "false_reports": error.added[0].described(),
            "false_reports_without_a": error.subtracted[0].described(),
            "excess_false_reports": gap[a, b],
        }
        for (a, b), error in errors.items()
    ]


def _for_each_pair(measure: Callable[..., Difference], *sources: Readings) -> dict[Pair, Difference]:
    return {pair: measure(*sources, *pair) for pair in permutations(range(len(sources[0].findings)), 2)}


def _judged(differences: dict[Pair, Difference], *sources: Readings) -> dict[Pair, JudgedDifference]:
    """One measure for every pair. A pair is tested if its groups are large enough, and any report states B."""
    is_stated = np.any([source.present.any(axis=0) for source in sources], axis=0)
    tested = {(a, b) for (a, b), one in differences.items() if one.support >= MIN_SUPPORT and is_stated[b]}
    # The same words state a finding and the one that it counts as, so these go together by definition.
    for names in sources[0].vocabulary.counts_as.items():
        a, b = map(sources[0].findings.index, names)
        tested -= {(a, b), (b, a)}
    return {pair: one.described(pair in tested, len(tested)) for pair, one in differences.items()}


def _usual_order_share(orders: list[CountedShare]) -> float | None:
    """How often two findings come in the commoner of their two orders: near a half if shuffled, one if fixed."""
    supported = [order for order in orders if order["of"] >= MIN_SUPPORT]
    usual = sum(max(order["count"], order["of"] - order["count"]) for order in supported)
    return usual / sum(order["of"] for order in supported) if supported else None
