"""metrics.json as sentences and tables of text, for the terminal. A run's page sets the same ones in HTML."""

import textwrap
from itertools import accumulate
from typing import Any

from cofe.evaluation.radeval_scores import RADEVAL_NAMES
from cofe.evaluation.verdict import COUNT_NAMES, METRIC_NAMES, VOCABULARY_METRIC_NAMES
from cofe.model_cards.comparison_rows import MARKS, comparison_rows, shown_metrics

Rows = list[list[str]]  # the header first
TITLES = METRIC_NAMES | RADEVAL_NAMES | VOCABULARY_METRIC_NAMES | {"prior_study_share": "cite a prior study"}
_WIDTH = 120


def format_table(metrics: dict[str, Any]) -> str:
    """The settings, the scores beside any baselines, warnings, the table per class, paired tests, the verdict."""
    warnings = [f"Warning: {sentence}" for sentence in metrics.get("warnings", [])]
    observed = [_aligned(rows) for rows in (auroc(metrics), pointing(metrics)) if rows]
    if not metrics.get("has_reports", True):
        opening = f"{metrics['n']} studies without reports, so there are no text scores.{_resampling(metrics)}"
        parts = [_wrapped([opening]), *observed, _wrapped(observed_notes(metrics)), _wrapped(warnings)]
        return "\n\n".join(part for part in parts if part)
    parts = [_wrapped([settings(metrics)]), _aligned(scores(metrics)), _wrapped(warnings)]
    if metrics["clinical"]:
        parts.append(_aligned(per_class(metrics)))
    if metrics.get("per_finding"):
        parts.append(_aligned(per_finding(metrics)))
    parts += observed
    if metrics.get("review"):
        # Imported late: scoring files of reports needs no torch.
        from cofe.model_cards.withholding import review_sentences, withheld_rows

        parts += [_aligned(rows) for rows in [withheld_rows(metrics)] if rows]
        parts.append(_wrapped(review_sentences(metrics)))
    systems = metrics.get("systems", [])
    parts += [_aligned(_paired_test(systems[0], other)) for other in systems[1:]]
    parts += [_wrapped(_notes(metrics)), _wrapped(metrics.get("verdict", {}).get("sentences", []))]
    if systems:
        added = [f"Warning: {sentence}" for sentence in systems[0]["warnings"] if sentence not in metrics["warnings"]]
        parts += [_aligned(_side_by_side(systems)), _wrapped([MARKS, *added])]
    if "base_model" in metrics:
        parts += [_aligned(beside_base(metrics)), _wrapped(metrics["base_model"]["sentences"])]
    return "\n\n".join(part for part in parts if part)


def settings(metrics: dict[str, Any]) -> str:
    cut = f"cut to {metrics['cut_references']} words" if metrics["cut_references"] else "not cut"
    labeler = metrics["labeler"]
    if metrics["reference_labeler"] != labeler:
        labeler += f" (references: {metrics['reference_labeler']})"
    text = f"{metrics['n']} reports. Protocol: {metrics['protocol']}, references {cut}. "
    text += f"Labeler: {labeler}, uncertain as {metrics['uncertain']}."
    return text + _resampling(metrics)


def _resampling(metrics: dict[str, Any]) -> str:
    units = f"{metrics['resampled_units']} {metrics['resampled_unit']}s"
    return f" In brackets: 95% intervals from {metrics['resamples']} resamples of {units}." * bool(metrics["resamples"])


def scores(metrics: dict[str, Any], *, leading_zeros: bool = False) -> Rows:
    systems = {"model" if "baselines" in metrics else "predictions": metrics}
    for name, baseline in metrics.get("baselines", {}).items():
        systems[name.replace("_", " ")] = baseline
        if "per_metric" in baseline:
            systems["constant per metric"] = baseline["per_metric"]
    rows = [["", *systems]]
    for metric, title in TITLES.items():
        if metric in metrics:  # an earlier release wrote fewer
            rows.append([title, *(_cell(system, metric, leading_zeros) for system in systems.values())])
    for count, title in COUNT_NAMES.items():
        if metrics.get(count) is not None:
            rows.append([title, *(str(system.get(count, "-")) for system in systems.values())])
    return rows


def _cell(system: dict[str, Any], metric: str, leading_zeros: bool) -> str:
    if system.get(metric) is None:
        return "-"
    if "intervals" not in system:
        return f"{system[metric]:.3f}"
    # Without their leading zeros, more columns of intervals fit in a terminal.
    low, high = (f"{bound:.3f}".removeprefix("" if leading_zeros else "0") for bound in system["intervals"][metric])
    return f"{system[metric]:.3f} [{low}, {high}]"


def per_class(metrics: dict[str, Any]) -> Rows:
    breakdown = metrics["clinical"][f"uncertain_{metrics['uncertain']}"]

    def measures(scores: dict[str, float]) -> list[str]:
        return [f"{scores[measure]:.3f}" for measure in ("precision", "recall", "f1", "accuracy")]

    rows = [["", "support", "predicted", "precision", "recall", "F1", "accuracy"]]
    for name, scores in breakdown["per_class"].items():
        support, predicted = scores["support"], scores["predicted"]
        has_cases = (predicted, support, support + predicted, True)  # without any, a share is not 0 but undefined
        cells = [cell if is_defined else "-" for cell, is_defined in zip(measures(scores), has_cases, strict=True)]
        rows.append([name, str(support), str(predicted), *cells])
    for classes in ("14", "13", "5"):
        for average, title in (("micro", "micro"), ("macro", "macro"), ("example", "per example")):
            rows.append([f"{classes} classes, {title}", "", "", *measures(breakdown[classes][average])])
    return rows


def per_finding(metrics: dict[str, Any]) -> Rows:
    columns = ["support", "predicted", "correct"]
    rows = [[name, *(str(counts[column]) for column in columns)] for name, counts in metrics["per_finding"].items()]
    return [["read by the rules", *columns], *rows]


def auroc(metrics: dict[str, Any]) -> Rows:
    if not (found := metrics.get("auroc")):
        return []
    rows = [["", "studies", "present", "AUROC", "shuffled images"]]
    for name, each in found["per_finding"].items():
        counts = str(each["n"]), str(each["positives"])
        rows.append([name, *counts, _estimate(each["auroc"], each["interval"]), f"{each['shuffled']:.3f}"])
    return [*rows, ["mean", "", "", _estimate(found["mean"], found["interval"]), f"{found['shuffled']:.3f}"]]


def pointing(metrics: dict[str, Any]) -> Rows:
    if not (found := metrics.get("pointing")):
        return []
    totals = {"overall": found["overall"], "without Cardiomegaly": found["without_cardiomegaly"]}
    return [["", "boxed", "pointing", "commonest spot"]] + [
        [
            name,
            str(hits["n"]),
            _estimate(hits["rate"], hits["interval"]),
            _estimate(hits["blind"], hits["blind_interval"]),
        ]
        for name, hits in (found["per_finding"] | totals).items()
        if hits
    ]


def observed_notes(metrics: dict[str, Any]) -> list[str]:
    notes = ["A model that never sees the image has an AUROC of 0.5."] if metrics.get("auroc") else []
    if found := metrics.get("pointing"):
        own = [name for name, hits in found["per_finding"].items() if hits["blind_chosen_on"] == "scored split"]
        but = f", but for {', '.join(own)} on the scored boxes, which flatters it" if own else ""
        notes.append(f"The commonest spot is one point for each finding, chosen on the other splits' boxes{but}.")
    if (share := metrics.get("observations_agreement")) is not None:
        notes.append(f"{share:.1%} of the reports state exactly the findings, sides and zones of their observations.")
    return notes


def _estimate(figure: float, interval: list[float] | None) -> str:
    return f"{figure:.3f}" + (" [{:.3f}, {:.3f}]".format(*interval) if interval else "")


def comparison(metrics: dict[str, Any]) -> Rows:
    return _paired_test(metrics, metrics["comparison"])


def _paired_test(metrics: dict[str, Any], other: dict[str, Any]) -> Rows:
    rows = [["paired test", metrics.get("name", "this"), other.get("name", "other"), "difference", "95% interval", "p"]]
    for metric, gap in other["differences"].items():
        scores = [f"{metrics[metric]:.3f}", f"{other[metric]:.3f}", f"{gap['difference']:+.3f}"]
        rows.append([TITLES[metric], *scores, "[{:+.3f}, {:+.3f}]".format(*gap["interval"]), f"{gap['p_value']:.2g}"])
    return rows


def beside_base(metrics: dict[str, Any]) -> Rows:
    rows, defective = [["", "base model", "adapted", "difference"]], metrics["base_model"]["defective_reports"]
    for metric, score in metrics["base_model"]["scores"].items():
        gap = "{:+.3f} [{:+.3f}, {:+.3f}]".format(score["difference"], *score["interval"])
        rows.append([TITLES[metric], f"{score['base']:.3f}", f"{score['adapted']:.3f}", gap])
    return [*rows, ["reports with a defect", str(defective["base"]), str(defective["adapted"]), ""]]


def _side_by_side(systems: list[dict[str, Any]]) -> Rows:
    metrics = shown_metrics(systems)
    rows = [[row.name, *map(row.marked_score, metrics)] for row in comparison_rows(systems)]
    return [["system", *(TITLES[metric] for metric in metrics)], *rows]


def not_computed(metrics: dict[str, Any]) -> list[str]:
    reasons = {"METEOR": metrics["meteor_reason"]} | metrics.get("radeval_reasons", {})
    return [f"{name} was not computed: {reason}." for name, reason in reasons.items() if reason]


def _notes(metrics: dict[str, Any]) -> list[str]:
    notes = not_computed(metrics)
    if metrics["empty_predictions"]:
        notes.append(f"Empty predictions, scored as zero: {metrics['empty_predictions']}.")
    if metrics["references"]["empty"]:
        notes.append(f"Empty references, which nothing can match: {metrics['references']['empty']}.")
    defects = dict(metrics["defects"])
    if faulty := defects.pop("any"):
        kinds = ", ".join(f"{name.replace('_', ' ')} {count}" for name, count in defects.items() if count)
        notes.append(f"Predictions with a defect: {faulty} ({kinds}).")
    if calibration := metrics.get("calibration"):
        notes.append(
            f"Finding probabilities: expected calibration error {calibration['expected_error']:.4f}; "
            f"{calibration['agreement']:.1%} of the reports affirm exactly the findings that they diagnose."
        )
    return notes + observed_notes(metrics)


def _aligned(rows: Rows) -> str:
    """Columns that do not fit go below, with the rows' titles again."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    fitting = max(2, sum(end - 2 <= _WIDTH for end in accumulate(width + 2 for width in widths)))
    if fitting < len(widths):
        rest = [[title, *cells[fitting - 1 :]] for title, *cells in rows]
        return f"{_aligned([row[:fitting] for row in rows])}\n\n{_aligned(rest)}"
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _wrapped(paragraphs: list[str]) -> str:
    return "\n".join(textwrap.fill(paragraph, _WIDTH, break_on_hyphens=False) for paragraph in paragraphs)
