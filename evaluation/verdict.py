"""Says in plain words whether a model beats its baselines."""

from typing import Any, TypedDict

from cofe.evaluation.resampling import TIE

METRIC_NAMES = {
    "bleu_1": "BLEU-1",
    "bleu_2": "BLEU-2",
    "bleu_3": "BLEU-3",
    "bleu_4": "BLEU-4",
    "rouge_l": "ROUGE-L",
    "cider": "CIDEr-D",
    "meteor": "METEOR",
    "ce_micro_f1": "micro F1",
    "ce_macro_f1": "macro F1",
    "ce_example_f1": "per-example F1",
    "ce_findings_f1": "findings F1",
}
JUDGED = tuple(metric for metric in METRIC_NAMES if metric not in ("bleu_1", "bleu_2", "bleu_3"))
# Shown with the others, and no part of the verdict, since some rest on few findings or none.
VOCABULARY_METRIC_NAMES = {
    "extended_findings_f1": "extended findings F1",
    "side_accuracy": "correct side",
    "stated_side_accuracy": "correct side, if stated",
    "side_stated_share": "side stated",
    "zone_accuracy": "correct zone",
}
COUNT_NAMES = {
    "side_n": "findings with a side",
    "zone_n": "findings with a zone",
    "distinct_reports": "distinct reports",
}
IMAGE_BLIND = ("constant", "shuffled_images")
FEW_UNITS = 30
_BEATS_NONE = "The model does not beat the image-blind baselines on any metric."
_RIVALS = {
    "constant": "a constant report, which is blind to the image,",
    "shuffled_images": "its own reports shuffled among the images, an image-blind baseline,",
    "indication": "the indication read without the image",
    "retrieval": "nearest-neighbour retrieval",
}


class Verdict(TypedDict):
    beats_image_blind: bool
    not_beaten: dict[str, list[str]]  # per baseline, the metrics on which the model has no clear lead
    sentences: list[str]


def verdict_of(metrics: dict[str, Any], takes_indication: bool = False) -> Verdict:
    blind = [*IMAGE_BLIND, *["indication"] * (takes_indication and "indication" in metrics["baselines"])]
    judged = [metric for metric in JUDGED if metrics[metric] is not None]
    not_beaten = {
        name: [metric for metric in judged if not leads(baseline, metric)]
        for name, baseline in metrics["baselines"].items()
    }
    beats_image_blind = not any(not_beaten[name] for name in blind)
    won = [metric for metric in judged if not any(metric in not_beaten[name] for name in blind)]

    if not won:
        sentences = [_BEATS_NONE]
    else:
        scope = "every metric" if beats_image_blind else f"{_listed(won)} only"
        sentences = [f"The model beats {'both' if len(blind) == 2 else 'all three'} image-blind baselines on {scope}."]
    for name, lost in not_beaten.items():
        if lost:
            scope = "any metric" if lost == judged else _listed(lost, "or")
            sentences.append(f"It does not beat {_RIVALS[name]} on {scope}.")
        elif name not in blind:
            sentences.append(f"It beats {_RIVALS[name]} on every metric.")
    sentences += _cautions(metrics)
    return {"beats_image_blind": beats_image_blind, "not_beaten": not_beaten, "sentences": sentences}


def beats_none(metrics: dict[str, Any]) -> bool:
    return _BEATS_NONE in metrics["verdict"]["sentences"]


def leads(baseline: dict[str, Any], metric: str) -> bool:
    """Whether the model is ahead, with the whole interval of its lead above zero."""
    rivals = [baseline, baseline.get("per_metric", baseline)]
    gaps = [rival["differences"][metric] for rival in rivals if metric in rival["differences"]]
    return all(min([gap["difference"], *gap.get("interval", [])]) > TIE for gap in gaps)


def _cautions(metrics: dict[str, Any]) -> list[str]:
    count, distinct = metrics["n"], metrics["distinct_reports"]
    cautions = []
    if distinct == 1 and count > 1:
        cautions.append(f"It wrote the same report for all {count} images.")
    elif distinct * 10 <= metrics["references"]["distinct_reports"]:
        cautions.append(f"It wrote only {distinct} distinct reports for {count} images.")
    if not metrics["resamples"]:
        cautions.append("There were no resamples, so any lead may be chance.")
    elif metrics["resampled_units"] < FEW_UNITS:
        unit = metrics["resampled_unit"]
        cautions.append(f"With fewer than {FEW_UNITS} {unit}s, the intervals and this verdict are unreliable.")
    return cautions


def _listed(metrics: list[str], conjunction: str = "and") -> str:
    *others, last = (METRIC_NAMES[metric] for metric in metrics)
    return f"{', '.join(others)} {conjunction} {last}" if others else last
