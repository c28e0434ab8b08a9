"""How often each reason for review is given, and how the rest score as the least trusted reports are withheld.

Two measures are shown, as they part ways. The share of reports that are exactly right rises whenever abnormal studies
are withheld, even for a model that ignores the image. F1 gives no credit for a normal study.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cofe.evaluation.clinical import present
from cofe.evaluation.resampling import Figures, interval, totals_of
from cofe.evaluation.scorer import Scorer
from cofe.evaluation.text_metrics import Tallies
from cofe.inference.report_model import Prediction, ReportModel
from cofe.inference.review import REASONS
from cofe.processing.reports.reading import label_findings

SHARES = (0, 0.1, 0.2, 0.3, 0.4, 0.5)
JUDGED_SHARE = 0.2
MEASURES = ("exact", "findings_f1", "always_normal")


def given_reasons(predictions: Sequence[Prediction]) -> dict[str, np.ndarray]:
    """For each of `REASONS`, [predictions], true where it is given."""
    return {
        name: np.array([any(reason.startswith(phrase) for reason in each.review_reasons) for each in predictions])
        for name, phrase in REASONS.items()
    }


def review_of(model: ReportModel, predictions: Sequence[Prediction], scorer: Scorer) -> dict[str, Any]:
    """The `review` of metrics.json."""
    given = given_reasons(predictions)
    is_flagged = np.any(list(given.values()), axis=0)
    review = {"flagged": int(is_flagged.sum()), "reasons": {name: int(marks.sum()) for name, marks in given.items()}}
    if not scorer.is_clinical or (model.thresholds is None and not is_flagged.any()):
        return review | {"withheld": []}
    tallies = _tallies(model, [each.report for each in predictions], scorer)
    places = least_trusted_first(predictions, given, model.thresholds, scorer.resampler.seed).argsort()
    rows = [{"share": share} | _kept(tallies, places >= int(share * len(places)), scorer) for share in SHARES]
    return review | {"withheld": rows}


def least_trusted_first(
    predictions: Sequence[Prediction], given: dict[str, np.ndarray], thresholds: np.ndarray | None, seed: int
) -> np.ndarray:
    """Those with a fault of the text or image, and then by how near any finding is to its threshold. Ties by lot."""
    keys = [np.random.default_rng(seed).random(len(predictions))]
    if thresholds is not None:
        probabilities = np.array([each.probabilities for each in predictions])[:, :-1]
        keys.append(abs(_logits(probabilities) - _logits(thresholds)).min(axis=1))
    faults = [marks for name, marks in given.items() if name not in ("unchecked", "near_threshold")]
    return np.lexsort([*keys, ~np.any(faults, axis=0)])


def _logits(probabilities: np.ndarray) -> np.ndarray:
    within = probabilities.astype(float).clip(1e-30, 1 - 1e-12)
    return np.log(within / (1 - within))


def _tallies(model: ReportModel, reports: list[str], scorer: Scorer) -> Tallies:
    """Over the findings of the model's vocabulary."""
    said, true = (
        present(label_findings(texts, scorer.labeler, model.vocabulary, known)[:, :-1], scorer.uncertain)
        for texts, known in ((scorer.cleaned(reports), scorer.label(reports)), (scorer.references, scorer.true_labels))
    )
    return {
        "reports": np.ones(len(reports)),
        "exact": (said == true).all(axis=1) & np.array([any(map(str.isalpha, report)) for report in reports]),
        "normal": ~true.any(axis=1),
        "matched": 2 * (said & true).sum(axis=1),
        "named": said.sum(axis=1) + true.sum(axis=1),
    }


def _kept(tallies: Tallies, is_kept: np.ndarray, scorer: Scorer) -> dict[str, Any]:
    """Withholding at random leaves each score as it is on average, so the gain over that is the gain over all."""
    both = tallies | {f"kept {name}": tally * is_kept for name, tally in tallies.items()}

    def gains(totals: Tallies) -> Figures:
        kept, whole = _scores(totals, "kept "), _scores(totals)
        return {name: kept[name] - whole[name] for name in MEASURES}

    totals = totals_of(both)
    row: dict[str, Any] = {"kept": int(is_kept.sum())}
    row |= {name: float(score) for name, score in _scores(totals, "kept ").items()}
    row["gains"] = {name: {"difference": float(gain)} for name, gain in gains(totals).items()}
    if scorer.resampler.resamples:
        for name, resampled in scorer.resampler.bootstrap(both, gains).items():
            row["gains"][name]["interval"] = interval(resampled)
    return row


def _scores(totals: Tallies, part: str = "") -> Figures:
    ratios = zip(MEASURES, ("exact", "matched", "normal"), ("reports", "named", "reports"), strict=True)
    return {name: totals[part + above] / np.maximum(totals[part + below], 1) for name, above, below in ratios}
