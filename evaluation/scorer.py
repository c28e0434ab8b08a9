"""One set of references and settings, against which any number of systems are scored the same way."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from cofe.evaluation.checks import check_reports
from cofe.evaluation.clinical import (
    HEADLINES,
    UNCERTAIN_AS,
    clinical_breakdown,
    clinical_figures,
    clinical_tallies,
    present,
)
from cofe.evaluation.meteor import MeteorUnavailable, meteor_score, meteor_tallies
from cofe.evaluation.protocols import tokenize
from cofe.evaluation.radeval_scores import (
    METRICS,
    RadEvalUnavailable,
    checked_metrics,
    radeval_figures,
    radeval_tallies,
)
from cofe.evaluation.resampling import Figures, Resampler, interval, totals_of
from cofe.evaluation.text_metrics import Tallies, text_figures, text_tallies
from cofe.evaluation.vocabulary_scores import VOCABULARY_KEYS, VocabularyScorer, vocabulary_figures
from cofe.processing.errors import InputError
from cofe.processing.reports.interface import Labeler
from cofe.processing.reports.labelers import load_labeler
from cofe.processing.reports.languages import CURE, TOLERATED_SHARE, not_english, unreadable
from cofe.processing.reports.prior_studies import refers_to_prior_study
from cofe.processing.reports.text import clean_report
from cofe.processing.reports.vocabularies import load_vocabulary
from cofe.processing.vocabulary import Status, Vocabulary

logger = logging.getLogger(__name__)
# For the warnings that metrics.json keeps. A command that prints them beside the scores does not log them too.
kept_warnings = logging.getLogger("cofe.kept_warnings")

MAX_RESAMPLES = 100_000


def figures_from(totals: Tallies) -> Figures:
    """Every headline figure, from summed tallies."""
    figures = text_figures(totals)
    if "meteor" in totals:
        figures["meteor"] = meteor_score(totals["meteor"])
    if "correct" in totals:
        figures |= clinical_figures(totals)
    if "side_n" in totals:
        figures |= vocabulary_figures(totals)
    return figures | radeval_figures(totals) | {"prior_study_share": totals["prior_study"] / totals["reports"]}


@dataclass
class System:
    """One system's reports, and what each adds to the figures."""

    reports: list[str]
    words: list[list[str]]
    labels: np.ndarray
    empty: np.ndarray
    tallies: Tallies
    resampler: Resampler

    @cached_property
    def figures(self) -> dict[str, float]:
        """Those that are defined: there is no side accuracy where no finding has a side."""
        figures = figures_from(totals_of(self.tallies))
        return {name: float(value) for name, value in figures.items() if not np.isnan(value)}

    @cached_property
    def resampled(self) -> Figures:
        return self.resampler.bootstrap(self.tallies, figures_from)


class Scorer:
    """Holds the scoring options. `score_reports` describes them."""

    def __init__(
        self,
        references: Sequence[str],
        *,
        ids: Sequence[str] | None = None,
        patient_ids: Sequence[str] | None = None,
        labeler: Labeler | str | Path = "rules",
        reference_labels: Labeler | str | Path | None = None,
        vocabulary: Vocabulary | str | Path = "extended",
        protocol: str = "r2gen",
        cut_references: int | None = None,
        uncertain: str = "negative",
        meteor: bool = True,
        radeval: Sequence[str] = (),
        resamples: int = 1000,
        seed: int = 0,
        warnings: Sequence[str] = (),
    ) -> None:
        self.warnings: list[str] = []
        self.warn(*warnings)
        self._clean = cache(clean_report)
        self.references = [self._clean(report) for report in check_reports(references, "references")]
        check_settings(uncertain, resamples, seed)
        for name, values in (("ids", ids), ("patient ids", patient_ids)):
            if values is not None and len(values) != len(self.references):
                raise InputError(f"{len(values)} {name} for {len(self.references)} references; give one for each")
        self.protocol, self.cut_references, self.uncertain = protocol, cut_references, uncertain
        self.meteor_reason = None if meteor else "it was turned off"
        self.radeval_reasons: dict[str, str | None] = dict.fromkeys(checked_metrics(radeval))
        self.resampler = Resampler(len(self.references), resamples, seed, patient_ids)

        self.reference_words = tokenize(self.references, protocol, cut_references)
        self._empty_references = np.array([not words for words in self.reference_words])
        if self._empty_references.all():
            raise InputError("every reference is empty; check which file and column hold the references")
        if self._empty_references.any():
            logger.warning("%d references are empty, and no prediction can match them", self._empty_references.sum())

        self.labeler = load_labeler(labeler)
        if not self.labeler.reads_text:
            raise InputError(
                f"{self.labeler.name}: a label file cannot label predictions; give it as --reference-labels instead"
            )
        self._known_labels: dict[str, np.ndarray] = {}
        self.by_vocabulary = VocabularyScorer(self.references, load_vocabulary(vocabulary), uncertain)
        self.is_clinical = self.rules_can_read = True
        self._check_language(self.references, "references", TOLERATED_SHARE)
        if reference_labels is None:
            self._reference_labeler = self.labeler
            self.true_labels = self.label(self.references)
            self.true_labels[self._empty_references] = Status.UNMENTIONED
        else:
            self._reference_labeler = load_labeler(reference_labels)
            self.true_labels = self._reference_labeler.label(self.references, ids=ids)

    def warn(self, *sentences: str) -> None:
        """Add to the `warnings` of metrics.json. Cards show them, so they must name no study, patient or path."""
        for sentence in sentences:
            if sentence not in self.warnings:
                kept_warnings.warning("Warning: %s", sentence)
                self.warnings.append(sentence)

    def cleaned(self, reports: Sequence[str]) -> list[str]:
        return [self._clean(report) for report in reports]

    def label(self, reports: Sequence[str]) -> np.ndarray:
        """`Status` codes, [reports, 14]. Each text is labelled once, however many systems write it."""
        reports = self.cleaned(reports)
        unseen = [report for report in dict.fromkeys(reports) if report not in self._known_labels]
        if unseen:
            self._known_labels.update(zip(unseen, self.labeler.label(unseen), strict=True))
        return np.array([self._known_labels[report] for report in reports])

    def score(self, outputs: Mapping[str, Sequence[str]], *, quick: bool = False) -> dict[str, System]:
        """Tally each named list of reports. Pass them together, so that Java starts once and each model loads once.

        `quick` leaves out those metrics: METEOR and RadEval's.
        """
        checked = {name: check_reports(reports, name, len(self.references)) for name, reports in outputs.items()}
        for name in checked:
            if name.endswith("predictions") and self.is_clinical:
                # A poor model's garbage may look foreign now and then, and must not cost it its scores.
                self._check_language(self.cleaned(checked[name]), name, 0.5)
        systems = {name: self._tally(reports) for name, reports in checked.items()}
        if not quick:
            self._add_meteor(list(systems.values()))
            self._add_radeval(list(systems.values()))
        return systems

    def summarize(self, system: System) -> dict[str, Any]:
        """One system's part of metrics.json."""
        summary: dict[str, Any] = {
            "n": len(self.references),
            "distinct_reports": len({tuple(words) for words in system.words}),
            "empty_predictions": int(system.empty.sum()),
            **system.figures,
        }
        if "side_n" in system.tallies:
            summary |= self.by_vocabulary.counts(self.cleaned(system.reports), system.tallies)
        asked = ("meteor", *(key for metric in self.radeval_reasons for key in METRICS[metric]))
        summary |= {name: None for name in (*asked, *HEADLINES, *VOCABULARY_KEYS, "clinical") if name not in summary}
        if self.resampler.resamples:
            summary["intervals"] = {name: interval(system.resampled[name]) for name in system.figures}
        if not self.is_clinical:
            return summary
        summary["clinical"] = {
            f"uncertain_{uncertain}": clinical_breakdown(self._clinical_tallies(system.labels, system.empty, uncertain))
            for uncertain in UNCERTAIN_AS
        }
        return summary

    def describe(self) -> dict[str, Any]:
        """What the systems have in common: the settings, and facts about the references."""
        return {
            "protocol": self.protocol,
            "cut_references": self.cut_references,
            "labeler": self.labeler.name,
            "reference_labeler": self._reference_labeler.name,
            "vocabulary": self.by_vocabulary.vocabulary.name,
            "uncertain": self.uncertain,
            "resamples": self.resampler.resamples,
            "resampled_unit": "report" if self.resampler.units == len(self.references) else "patient",
            "resampled_units": self.resampler.units,
            "seed": self.resampler.seed,
            "meteor_reason": self.meteor_reason,
            **({"radeval_reasons": dict(self.radeval_reasons)} if self.radeval_reasons else {}),
            "warnings": list(self.warnings),
            "references": {
                "distinct_reports": len({tuple(words) for words in self.reference_words}),
                "empty": int(self._empty_references.sum()),
                "prior_study_share": float(_refer_to_prior_studies(self.references).mean()),
            },
        }

    def _check_language(self, reports: list[str], name: str, limit: float) -> None:
        """Reports that the labeler cannot read get no labels. From a share of `limit`, there is no clinical score."""
        # The references help to show which language a user's vocabulary is for.
        foreign = unreadable([*reports, *self.references], self.labeler)[: len(reports)]
        if foreign.any():
            self._known_labels |= dict.fromkeys(compress(reports, foreign), self.label([""])[0])
            self.is_clinical = bool(foreign.sum() < limit * sum(map(bool, reports)))
            outcome = "they count as stating nothing" if self.is_clinical else "there are no clinical scores"
            self.warn(f"{not_english(foreign, name)}, so {outcome}; {CURE}.")
        if self.labeler.name != "rules":  # it may know a language that the rules do not
            foreign = unreadable([*reports, *self.references], load_labeler("rules"))[: len(reports)]
        if foreign.any():
            self.by_vocabulary.foreign.update(compress(reports, foreign))
            self.rules_can_read &= bool(foreign.sum() < limit * sum(map(bool, reports)))

    def _tally(self, reports: list[str]) -> System:
        words, labels = tokenize(self.cleaned(reports), self.protocol), self.label(reports)
        empty = np.array([not report for report in words])
        tallies = text_tallies(words, self.reference_words) | self._clinical_tallies(labels, empty, self.uncertain)
        if self.rules_can_read:
            tallies |= self.by_vocabulary.tallies(self.cleaned(reports))
        tallies["prior_study"] = _refer_to_prior_studies(reports)
        return System(reports, words, labels, empty, tallies, self.resampler)

    def _clinical_tallies(self, labels: np.ndarray, empty: np.ndarray, uncertain: str) -> Tallies:
        if not self.is_clinical:
            return {"reports": np.ones(len(labels))}
        return clinical_tallies(present(labels, uncertain), present(self.true_labels, uncertain), empty)

    def _add_meteor(self, systems: list[System]) -> None:
        if self.meteor_reason:
            return
        predictions = [words for system in systems for words in system.words]
        try:
            tallies = meteor_tallies(predictions, self.reference_words * len(systems))
        except MeteorUnavailable as error:
            self.meteor_reason = str(error)
            return
        for system, part in zip(systems, np.split(tallies, len(systems)), strict=True):
            system.tallies["meteor"] = part

    def _add_radeval(self, systems: list[System]) -> None:
        for metric in self.radeval_reasons:
            try:
                tallies = radeval_tallies(metric, [self.cleaned(system.reports) for system in systems], self.references)
            except RadEvalUnavailable as error:
                self.radeval_reasons[metric] = str(error)
                logger.warning("%s was not computed: %s", metric, error)
                continue
            for system, part in zip(systems, tallies, strict=True):
                system.tallies |= part


def check_settings(uncertain: str, resamples: int, seed: int) -> None:
    if uncertain not in UNCERTAIN_AS:
        raise InputError(f"uncertain findings cannot count as {uncertain!r}; choose negative or positive")
    if resamples and not 100 <= resamples <= MAX_RESAMPLES:
        raise InputError(f"{resamples} resamples: give 100 to {MAX_RESAMPLES:,}, or 0 for no intervals")
    if seed < 0:
        raise InputError(f"seed {seed}: give 0 or more")


def _refer_to_prior_studies(reports: Sequence[str]) -> np.ndarray:
    refers = {report: refers_to_prior_study(report) for report in set(reports)}
    return np.array([refers[report] for report in reports])
