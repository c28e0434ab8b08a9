"""The `review` of metrics.json as sentences, a table and charts."""

from typing import Any

from cofe.evaluation.resampling import TIE
from cofe.evaluation.verdict import beats_none
from cofe.evaluation.withholding import JUDGED_SHARE, MEASURES
from cofe.inference.review import REASONS

_TITLES = {"exact": "exactly right findings", "findings_f1": "F1 of findings", "always_normal": "always saying normal"}


def review_sentences(metrics: dict[str, Any]) -> list[str]:
    if not (review := metrics.get("review")):
        return []
    counts = [f"{REASONS[name].lower()} ({count})" for name, count in review["reasons"].items() if count]
    sentences = [f"{review['flagged']} of {metrics['n']} reports need review{': ' * bool(counts)}{'; '.join(counts)}."]
    if "verdict" in metrics and beats_none(metrics):
        sentences.append("Beside that, every report is flagged because the model beat no baseline.")
    if review["withheld"]:
        whole, kept = (next(row for row in review["withheld"] if row["share"] == at) for at in (0, JUDGED_SHARE))
        exact, f1, normal = (_change(whole, kept, measure) for measure in MEASURES)
        sentences += [
            f"With the least trusted fifth withheld, the share of reports whose findings are exactly right {exact}. "
            f"Their F1 {f1}. Withholding at random would change neither.",
            f"The share of normal studies, which is what always saying normal would score, {normal}.",
        ]
    return sentences


def withheld_rows(metrics: dict[str, Any]) -> list[list[str]]:
    """The header first; empty if there is nothing to show."""
    if not (withheld := (metrics.get("review") or {}).get("withheld")):
        return []

    def cell(row: dict[str, Any], measure: str) -> str:
        gain = row["gains"][measure]
        bounds = " [{:+.3f}, {:+.3f}]".format(*gain["interval"]) if "interval" in gain else ""
        return f"{row[measure]:.3f}" + (f", {gain['difference']:+.3f}{bounds}" if row["share"] else "")

    return [["withheld", "kept", *_TITLES.values()]] + [
        [
            f"least trusted {row['share']:.0%}" if row["share"] else "none, or at random",
            str(row["kept"]),
            *(cell(row, measure) for measure in MEASURES),
        ]
        for row in withheld
    ]


def withholding_charts(metrics: dict[str, Any]) -> dict[str, str]:
    """By title. The band is the 95% interval of the gain over withholding at random."""
    from matplotlib.figure import Figure  # the terminal needs none of it
    from matplotlib.ticker import PercentFormatter

    from cofe.model_cards.figures import svg_image

    rows, charts = (metrics.get("review") or {}).get("withheld"), {}
    for measure, title in (("exact", "Reports with exactly right findings"), ("findings_f1", "F1 of findings")):
        if not rows:
            break
        figure, shares, whole = Figure((3.4, 3.1), layout="constrained"), [row["share"] for row in rows], rows[0]
        axes = figure.add_subplot()
        axes.plot(shares, [row[measure] for row in rows], "o-", color="#2b6cb0", label="least trusted first")
        if "interval" in whole["gains"][measure]:
            low, high = ([whole[measure] + row["gains"][measure]["interval"][end] for row in rows] for end in (0, 1))
            axes.fill_between(shares, low, high, color="#2b6cb0", alpha=0.2, linewidth=0, label="its 95% interval")
        axes.axhline(whole[measure], color="grey", linestyle="--", label="at random")
        if measure == "exact":
            axes.plot(shares, [row["always_normal"] for row in rows], ":", color="#c05621", label="always “normal”")
        axes.set_title(title, fontsize=10, loc="left")
        axes.set_xlabel("reports withheld")
        axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
        axes.spines[["top", "right"]].set_visible(False)
        figure.legend(loc="outside lower center", ncols=2, frameon=False, fontsize=9, columnspacing=0.8)
        charts[title] = svg_image(figure)
    return charts


def _change(whole: dict[str, Any], kept: dict[str, Any], measure: str) -> str:
    low, high = kept["gains"][measure].get("interval", (0, 0))
    figures = f"from {whole[measure]:.3f} to {kept[measure]:.3f}"
    if low > TIE or high < -TIE:
        return f"{'rises' if low > TIE else 'falls'} {figures}"
    return f"goes {figures}, which may be chance"
