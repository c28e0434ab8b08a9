"""An adapted model beside its base, on the same studies, and whether those are enough to tell the two apart."""

from collections.abc import Sequence
from typing import Any

from cofe.evaluation.resampling import TIE
from cofe.evaluation.scorer import Scorer
from cofe.evaluation.scoring import differences
from cofe.evaluation.verdict import FEW_UNITS, METRIC_NAMES, VOCABULARY_METRIC_NAMES
from cofe.processing.reports.defects import find_defects

_TITLES = METRIC_NAMES | VOCABULARY_METRIC_NAMES
_SHOWN = ("ce_findings_f1", "side_accuracy", "bleu_4", "rouge_l", "cider")
_WIDEST_USEFUL = 0.2  # the interval of the difference in findings F1, from end to end


def beside_base(
    reports: Sequence[str], base_reports: Sequence[str], references: Sequence[str], **options: Any
) -> dict[str, Any]:
    """`base_model` in an adapted run's metrics.json. `Scorer` lists the options."""
    scorer = Scorer(references, **options, meteor=False)
    systems = scorer.score({"adapted": reports, "base": base_reports})
    gaps = differences(*systems.values())
    scores: dict[str, dict[str, Any]] = {
        metric: {name: system.figures[metric] for name, system in systems.items()} | gaps[metric]
        for metric in _SHOWN
        if metric in gaps
    }
    defective = {
        name: int(find_defects(system.reports, scorer.labeler).any(axis=1).sum()) for name, system in systems.items()
    }
    low, high = scores.get("ce_findings_f1", {}).get("interval", (0, 0))
    if (units := scorer.resampler.units) < FEW_UNITS:
        lack = f"it has {units} patients, and the intervals need at least {FEW_UNITS}"
    elif low <= 0 <= high and high - low > _WIDEST_USEFUL:
        lack = f"findings F1 may have fallen by {-low:.2f} or risen by {high:.2f}"
    else:
        lack = ""
    sentences = [] if units < FEW_UNITS else _changes(scores)
    sentences += [f"This split is too small to tell which model is better: {lack}. Add studies to it."] if lack else []
    return {"scores": scores, "defective_reports": defective, "too_small": bool(lack), "sentences": sentences}


def _changes(scores: dict[str, dict[str, Any]]) -> list[str]:
    better = [metric for metric, score in scores.items() if score["interval"][0] > TIE]
    worse = [metric for metric, score in scores.items() if score["interval"][1] < -TIE]
    groups = {
        "The adapted model is better than its base on": better,
        "The adapted model is worse than its base on": worse,
        "These studies show no difference on": [metric for metric in scores if metric not in better + worse],
    }
    return [f"{start} {', '.join(_TITLES[each] for each in metrics)}." for start, metrics in groups.items() if metrics]
