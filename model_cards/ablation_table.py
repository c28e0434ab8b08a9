"""An ablation's results: a table of scores and one of effects, in Markdown and LaTeX, and a plot of the effects."""

import html
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from cofe.model_cards.pages import as_markdown_text
from cofe.processing.files.outputs import staged, write_text

_TITLES = {
    "ce_findings_f1": "findings F1",
    "extended_findings_f1": "extended F1",
    "side_accuracy": "side accuracy",
    "pointing": "pointing",
    "false_partner_rate": "false partner",
    "false_alone_rate": "false with neither",
    "lone_recall": "lone recall",
    "cider": "CIDEr",
    "bleu_4": "BLEU-4",
    "rouge_l": "ROUGE-L",
}
_TEXT_METRICS = ("cider", "bleu_4", "rouge_l")
_EFFECTS = (
    "Each effect is the paired difference from the row that it is against, ± its 95% interval, in bold where that "
    "excludes zero and covers more than one seed. In parentheses is the smallest effect that would be detected four "
    "times in five."
)
_LATEX = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    # At the start of a row, these would be read as an argument of the line break before them.
    | {"[": "{[}", "]": "{]}", "*": "{*}"}
)


@dataclass(frozen=True)
class _Table:
    lines: list[list[str]]  # the first is the header
    note: str


def write_ablation(folder: Path, results: dict[str, Any]) -> None:
    write_text(folder / "ablation.md", ablation_table(results) + "\n", replace=True)
    write_text(folder / "ablation.tex", ablation_latex(results) + "\n", replace=True)


def draw_ablation(folder: Path, results: dict[str, Any]) -> None:
    with staged(folder / "ablation.png", replace=True) as draft:
        _plot(results).savefig(draft, format="png", dpi=110)


def ablation_table(results: dict[str, Any]) -> str:
    parts = []
    for table in _tables(results, _as_markdown, "**{}**".format):
        header, *lines = table.lines
        parts += ["\n".join(f"| {' | '.join(line)} |" for line in (header, ["---"] * len(header), *lines)), table.note]
    return "\n\n".join(parts)


def ablation_latex(results: dict[str, Any]) -> str:
    parts = [r"% Needs \usepackage{booktabs,adjustbox}"]
    for table in _tables(results, _as_latex, r"\textbf{{{}}}".format):
        header, *lines = (" & ".join(line) + r" \\" for line in table.lines)
        parts += [r"\begin{table*}", r"\centering", rf"\caption{{{table.note}}}"]
        parts += [r"\begin{adjustbox}{max width=\textwidth}", rf"\begin{{tabular}}{{{'l' * len(table.lines[0])}}}"]
        parts += [r"\toprule", header, r"\midrule", *lines, r"\bottomrule"]
        parts += [r"\end{tabular}", r"\end{adjustbox}", r"\end{table*}"]
    return "\n".join(parts)


def _as_markdown(text: str) -> str:
    return html.escape(as_markdown_text(text), quote=False)


def _as_latex(text: str) -> str:
    return " ".join(text.split()).translate(_LATEX)


def _tables(results: dict[str, Any], escaped: Callable[[str], str], bold: Callable[[str], str]) -> list[_Table]:
    metrics = _metrics(results)
    titles = [_TITLES[metric] for metric in metrics]
    scores, effects = [["row", "seeds", *titles, "distinct"]], [["row", "against", *titles]]
    for row in results["rows"]:
        name, seeds = escaped(row["name"]), list(row["by_seed"].values())
        cells = [escaped(_score([its[metric] for its in seeds if metric in its])) for metric in metrics]
        distinct = f"{row['mean']['distinct_reports']:.0f}" if seeds else ""
        scores.append([name, str(len(seeds) or "not run"), *cells, distinct])
        if row["differences"]:
            gaps = [_effect(row["differences"].get(metric), len(seeds)) for metric in metrics]
            cells = [bold(escaped(text)) if is_clear else escaped(text) for text, is_clear in gaps]
            effects.append([name, escaped(row["against"]), *cells])
    if blind := results.get("image_blind"):
        scores.append(["image-blind", "", *(f"{blind[name]:.3f}" if name in blind else "" for name in metrics), ""])
    tables = [_Table(scores, escaped(_scores_note(results))), _Table(effects, escaped(_EFFECTS))]
    return [table for table in tables if len(table.lines) > 1]


def _scores_note(results: dict[str, Any]) -> str:
    note = f"Each score is the mean ± the standard deviation over seeds, on {results['n']} {results['split']} studies."
    if results.get("boxed_n"):
        note += f" Pointing is on {results['boxed_n']} images of the extra data, without Cardiomegaly."
    if pairs := results.get("pairs"):
        note += f" Partners are {'; '.join(' and '.join(pair) for pair in pairs)}."
    return note


def _metrics(results: dict[str, Any]) -> list[str]:
    """A planted pair means phantoms, whose wording is drawn at random, so the text metrics are left out."""
    scored = {metric for row in results["rows"] for metric in row["mean"]}
    left_out = _TEXT_METRICS if results.get("pair") else ()
    return [metric for metric in _TITLES if metric in scored and metric not in left_out]


def _score(values: list[float]) -> str:
    spread = f" ± {statistics.stdev(values):.3f}" if len(values) > 1 else ""
    return f"{statistics.fmean(values):.3f}{spread}" if values else ""


def _effect(gap: dict[str, Any] | None, seeds: int) -> tuple[str, bool]:
    """The text, and whether the effect is clear."""
    if gap is None:
        return "", False
    low, high = gap["interval"]
    # An earlier release's results lack `detectable`.
    detectable, covers_seeds = gap.get("detectable"), bool(gap.get("detectable", seeds > 1))
    text = f"{gap['difference']:+.3f} ± {(high - low) / 2:.3f}" + (f" ({detectable:.3f})" if detectable else "")
    return text, covers_seeds and (low > 0 or high < 0)


def _plot(results: dict[str, Any]) -> Figure:
    metrics, rows = _metrics(results), [row for row in results["rows"] if row["differences"]]
    figure = Figure(figsize=(3.5 + 2.2 * len(metrics), 1.2 + 0.4 * len(rows)), layout="constrained")
    for axes, metric in zip(figure.subplots(1, len(metrics), sharey=True), metrics, strict=True):
        for place, row in enumerate(rows):
            if gap := row["differences"].get(metric):
                axes.plot(gap["interval"], [-place] * 2, color="#2b6cb0")
                axes.plot(gap["difference"], -place, "o", color="#2b6cb0")
        axes.axvline(0, color="grey", linewidth=0.8)
        axes.set_title(_TITLES[metric])
        labels = [f"{row['name']}\nagainst {row['against']}" for row in rows]
        axes.set_yticks([-place for place in range(len(rows))], labels, fontsize=8, parse_math=False)
    figure.supxlabel("difference, with its 95% interval", fontsize=9)
    return figure
