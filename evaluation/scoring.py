"""Scores for anyone's reports, and the paired test between two systems."""

from collections.abc import Sequence
from typing import Any

from cofe.evaluation.resampling import interval
from cofe.evaluation.scorer import Scorer, System, figures_from
from cofe.processing.errors import InputError
from cofe.processing.reports.defects import DEFECTS, find_defects

FORMAT_VERSION = 1


def score_reports(predictions: Sequence[str], references: Sequence[str], **options: Any) -> dict[str, Any]:
    """Score a list of reports against their references, and return what metrics.json holds.

    The `options` follow.

    Args:
        ids: one per reference; needed to look references up in `reference_labels`.
        patient_ids: one per reference; intervals and tests then resample patients instead of reports.
        labeler: what `load_labeler` takes or gives. The protocol does not change what it reads.
        reference_labels: a label file, or a labeler, for the references alone.
        vocabulary: the findings of the side and zone scores and of `per_finding`: "extended", "chexpert" or a file.
        protocol: how both sides are normalised for the text metrics: "r2gen", "words" or "none".
        cut_references: keep this many words of each reference for the text metrics.
        uncertain: whether an uncertain finding counts as "negative" or "positive" in the headline scores.
        meteor: whether to run METEOR, which starts Java.
        radeval: metrics of the RadEval library to add, such as ["radgraph", "bertscore"]; needs the `radeval` extra.
        resamples: for intervals and paired tests; 0 turns them off.
        seed: for the resamples and the shuffled baseline.
        warnings: sentences on why the scores may mislead, to be kept with them and shown beside them.
    """
    scorer = Scorer(references, **options)
    return metrics_of(scorer.score({"predictions": predictions})["predictions"], scorer)


def compare_reports(
    predictions: Sequence[str], other_predictions: Sequence[str], references: Sequence[str], **options: Any
) -> dict[str, Any]:
    """`score_reports`, with a paired test against a second system's reports under `comparison`."""
    scorer = Scorer(references, **options)
    first, second = scorer.score({"predictions": predictions, "other predictions": other_predictions}).values()
    return metrics_of(first, scorer) | {"comparison": comparison_of(first, second, scorer)}


def metrics_of(system: System, scorer: Scorer) -> dict[str, Any]:
    found = find_defects(system.reports, scorer.labeler)
    defects = dict(zip(DEFECTS, found.sum(axis=0).tolist(), strict=True)) | {"any": int(found.any(axis=1).sum())}
    return {"format_version": FORMAT_VERSION, **scorer.describe(), **scorer.summarize(system), "defects": defects}


def comparison_of(system: System, other: System, scorer: Scorer) -> dict[str, Any]:
    """The other system's scores, and per metric the difference, its interval and a permutation p-value."""
    if not scorer.resampler.resamples:
        raise InputError("a paired test needs resamples; give 100 or more")
    p_values = scorer.resampler.p_values(system.tallies, other.tallies, figures_from)
    gaps = {name: gap | {"p_value": p_values[name]} for name, gap in differences(system, other).items()}
    return scorer.summarize(other) | {"differences": gaps}


def differences(system: System, other: System) -> dict[str, dict[str, Any]]:
    """For each figure that both have."""
    return {name: difference(system, other, name) for name in system.figures if name in other.figures}


def difference(system: System, other: System, metric: str) -> dict[str, Any]:
    """`system` minus `other`, with the paired bootstrap interval where there are resamples."""
    gap: dict[str, Any] = {"difference": system.figures[metric] - other.figures[metric]}
    if system.resampler.resamples:
        gap["interval"] = interval(system.resampled[metric] - other.resampled[metric])
    return gap
