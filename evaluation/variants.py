"""Compares variants of a model, each trained with several seeds and run on the same studies."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from cofe.evaluation.detection import hits_by_study
from cofe.evaluation.resampling import Figures, Resampler, totals_of
from cofe.evaluation.scorer import Scorer, figures_from
from cofe.evaluation.text_metrics import Tallies
from cofe.processing.corpora.annotations import Box
from cofe.processing.errors import InputError
from cofe.processing.files.tables import read_table
from cofe.processing.reports.vocabularies import load_vocabulary
from cofe.processing.vocabulary import CHEXPERT, Vocabulary

METRICS = ("ce_findings_f1", "extended_findings_f1", "side_accuracy", "cider", "bleu_4", "rouge_l")
POWER = 0.8
_RESAMPLES = 1000

Points = Mapping[str, Sequence[Sequence[float]]]  # for each finding that a model knows, an x and a y for each image


@dataclass(frozen=True)
class BoxedImages:
    """Held-out images with their boxes. The image-blind guess is chosen on `other_boxes`, those of other splits."""

    paths: list[str]
    patients: list[str]
    boxes: list[list[Box]]
    other_boxes: list[list[Box]]


class VariantScores:
    """Reporting one finding of one of the `pairs`, in a study that has only the other, counts as a false partner."""

    def __init__(
        self,
        labeler: str,
        pairs: Sequence[Sequence[str]] = (),
        vocabulary: Vocabulary = CHEXPERT,
        boxed: BoxedImages | None = None,
    ) -> None:
        self.labeler, self.pairs, self.vocabulary, self.boxed = labeler, pairs, vocabulary, boxed
        self.studies = 0
        self.blind: dict[str, float] = {}  # the first variant's reports on the wrong images, and the commonest spots
        self._scorer: Scorer | None = None
        self._figures: dict[str, dict[int, dict[str, float]]] = defaultdict(dict)
        self._resampled: dict[str, dict[int, Figures]] = defaultdict(dict)

    def add(self, variant: str, seed: int, predictions: Path, points: Points | None = None) -> None:
        """`points` are for the `boxed` images."""
        rows = read_table(predictions).rows
        reports = [row["prediction"] for row in rows]
        if self._scorer is None:
            self._scorer, self.studies = self._new_scorer(rows), len(rows)
        scorer = self._scorer
        if not scorer.is_clinical:
            raise InputError(f"{predictions}: variants are compared by their findings. {scorer.warnings[-1]}")
        system = scorer.score({variant: reports})[variant]
        if not self.blind:
            shuffled = [reports[row] for row in np.random.default_rng(0).permutation(len(reports))]
            self.blind = _defined(
                self._report_figures, self._tallies(scorer.score({variant: shuffled})[variant].tallies)
            )
        tallies = self._tallies(system.tallies)
        figures = _defined(self._report_figures, tallies)
        resampled = scorer.resampler.bootstrap(tallies, self._report_figures)
        if points and self.boxed is not None:
            tallies = _pointing_tallies(points, self.boxed, self.vocabulary)
            figures |= _defined(_pointing, tallies)
            self.blind |= _defined(_pointing, tallies | {"hits": tallies["blind"]})
            patients = self.boxed.patients
            resampled |= Resampler(len(patients), _RESAMPLES, 0, patients).bootstrap(tallies, _pointing)
        self._resampled[variant][seed] = {name: resampled[name] for name in figures}
        self._figures[variant][seed] = figures | {"distinct_reports": len({tuple(words) for words in system.words})}

    def summarize(self, variant: str, against: str | None) -> dict[str, Any]:
        """Each seed's figures, their means, and the differences from `against` over the seeds that both have.

        A seed may lack a figure: a model that names no finding has no side accuracy.
        """
        by_seed, others = self._figures[variant], {} if against is None else self._resampled[against]
        names = dict.fromkeys(name for figures in by_seed.values() for name in figures)
        summary: dict[str, Any] = {
            "by_seed": {str(seed): figures for seed, figures in by_seed.items()},
            "mean": {name: float(np.mean([its[name] for its in by_seed.values() if name in its])) for name in names},
            "differences": {},
        }
        for name in names:
            seeds = [seed for seed in by_seed if name in by_seed[seed] and name in others.get(seed, ())]
            if seeds and against is not None:
                gaps, resampled = (
                    np.array([table[variant][seed][name] - table[against][seed][name] for seed in seeds])
                    for table in (self._figures, self._resampled)
                )
                summary["differences"][name] = paired_difference(gaps, resampled)
        return summary

    def _new_scorer(self, rows: list[dict[str, Any]]) -> Scorer:
        # As in `cofe evaluate`, sides are scored for the extended findings, or for a user's own.
        extended = load_vocabulary("extended")
        return Scorer(
            [row["reference"] for row in rows],
            patient_ids=[row["patient_id"] for row in rows],
            labeler=self.labeler,
            vocabulary=extended if set(self.vocabulary.findings) <= set(extended.findings) else self.vocabulary,
            meteor=False,
            resamples=_RESAMPLES,
        )

    def _tallies(self, tallies: Tallies) -> Tallies:
        if not self.pairs:
            return tallies
        columns = [[CHEXPERT.classes.index(name) for name in pair] for pair in self.pairs]
        said, true = tallies["said"][:, columns], tallies["true"][:, columns]  # [studies, pairs, 2]
        alone, neither = true.sum(axis=2) == 1, true.sum(axis=2) == 0
        strays, found = (said & ~true).any(axis=2), (said & true).any(axis=2)
        counts = {"alone": alone, "false_partner": alone & strays, "lone_found": alone & found}
        counts |= {"neither": neither, "false_alone": neither & strays}
        return tallies | {name: count.sum(axis=1) for name, count in counts.items()}

    def _report_figures(self, totals: Tallies) -> Figures:
        figures = {name: value for name, value in figures_from(totals).items() if name in METRICS}
        if self.vocabulary == CHEXPERT:
            figures.pop("extended_findings_f1", None)
        if self.pairs:
            figures["false_partner_rate"] = totals["false_partner"] / np.maximum(totals["alone"], 1)
            # Without these two, silence would look unbiased, and guessing biased.
            figures["lone_recall"] = totals["lone_found"] / np.maximum(totals["alone"], 1)
            figures["false_alone_rate"] = totals["false_alone"] / np.maximum(totals["neither"], 1)
        return figures


def paired_difference(gaps: np.ndarray, resampled: np.ndarray) -> dict[str, Any]:
    """The mean of `gaps` [seeds], with a 95% interval for other patients and other seeds.

    `resampled` [seeds, resamples] holds the gaps under a bootstrap of the patients. So few seeds cannot be
    bootstrapped, so their part is Student's t, and the two half-widths add in quadrature. With one seed the interval
    covers the patients alone.

    `detectable` is the smallest true difference whose interval would exclude zero in `POWER` of such experiments. One
    seed cannot tell that, and nor can a gap that never varies, as between two rows that both score zero.
    """
    means = resampled.mean(axis=0)
    margins = [stats.norm.ppf([0.975, POWER]) * means[np.isfinite(means)].std()]
    if len(gaps) > 1:
        margins.append(stats.t.ppf([0.975, POWER], len(gaps) - 1) * stats.sem(gaps))
    mean, half_width = float(gaps.mean()), float(np.linalg.norm([margin[0] for margin in margins]))
    detectable = float(np.linalg.norm([margin.sum() for margin in margins]))
    return {
        "difference": mean,
        "interval": [mean - half_width, mean + half_width],
        "detectable": detectable if len(gaps) > 1 and detectable else None,
    }


def _defined(formula: Callable[[Tallies], Figures], tallies: Tallies) -> dict[str, float]:
    return {name: float(value) for name, value in formula(totals_of(tallies)).items() if not np.isnan(value)}


def _pointing_tallies(points: Points, boxed: BoxedImages, vocabulary: Vocabulary) -> Tallies:
    """A finding that the model does not know is a miss, so that every variant is scored on the same boxes."""
    nowhere = [(-1, -1)] * len(boxed.paths)
    in_order = np.array([points.get(name, nowhere) for name in vocabulary.findings]).swapaxes(0, 1)
    tally = hits_by_study(in_order, boxed.boxes, boxed.other_boxes, vocabulary.findings)
    return dict(zip(("boxed", "hits", "blind"), tally.T, strict=True))


def _pointing(totals: Tallies) -> Figures:
    with np.errstate(invalid="ignore"):
        return {"pointing": totals["hits"] / totals["boxed"]}
