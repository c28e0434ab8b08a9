"""The page that `cofe audit` writes. Its heat maps are tables, so each cell can be read, searched and tapped."""

from dataclasses import dataclass
from typing import Any

from matplotlib import colormaps
from matplotlib.colors import to_hex

from cofe.evaluation.audit_counts import MIN_SUPPORT
from cofe.model_cards.audit_summary import counted, highlights, parts_of, settings, title_of
from cofe.model_cards.pages import render

# A colour map, and the values at its two ends.
_SCALES = {"share": ("Purples", 0, 1), "difference": ("RdBu_r", -1, 1), "order": ("BrBG_r", 0, 1)}


@dataclass(frozen=True)
class Cell:
    text: str
    details: str
    colour: str | None = None  # None where there are too few studies
    is_dark: bool = False
    is_clear: bool = False


def render_audit(audit: dict[str, Any], model: str) -> str:
    """`model` names what wrote the reports, if any were audited."""
    parts = {title_of(audit, part): audit[part] for part in parts_of(audit)}
    findings = audit[parts_of(audit)[0]]["findings"]
    mentioned = [name for name in findings if any(any(part["findings"][name].values()) for part in parts.values())]
    support = [
        [name, *("{present} / {denied}".format(**part["findings"][name]) for part in parts.values())]
        for name in mentioned
    ]
    return render(
        "audit.html.jinja",
        audit=audit,
        model=model,
        support=[["", *parts], *support],
        parts=parts,
        findings=mentioned,
        unmentioned=[name for name in findings if name not in mentioned],
        settings=settings(audit),
        highlights=highlights(audit),
        cells=cells,
        legend=legend,
        in_figures=in_figures,
    )


def cells(pairs: list[dict[str, Any]], measure: str, scale: str) -> dict[tuple[str, str], Cell]:
    return {(pair["a"], pair["b"]): _cell(pair, pair[measure], scale) for pair in pairs}


def legend(scale: str) -> list[Cell]:
    _, low, high = _SCALES[scale]
    values = [low + (high - low) * step / 4 for step in range(5)]
    return [Cell(f"{100 * value:.0f}", "", *_colour(value, scale)) for value in values]


def in_figures(measure: dict[str, Any]) -> str:
    """A share as `3 of 12, 25% (5 to 57)`, and a difference as `+25 points (+5 to +57), clear`."""
    if measure["value"] is None:
        return "no studies"
    value, low, high = (100 * each for each in (measure["value"], *measure["interval"]))
    if "of" in measure:
        return f"{counted(measure)}, {value:.0f}% ({low:.0f} to {high:.0f})"
    return f"{value:+z.0f} points ({low:+z.0f} to {high:+z.0f})" + ", clear" * measure["clear"]


def _cell(pair: dict[str, Any], measure: dict[str, Any], scale: str) -> Cell:
    value, support = measure["value"], measure["of" if "of" in measure else "support"]
    details = f"Row {pair['a']}, column {pair['b']}: {in_figures(measure)}."
    if value is not None:
        details += " In brackets is the 95% interval." + f" The smallest group has {support}." * ("support" in measure)
    if support < MIN_SUPPORT:
        return Cell("" if value is None else "·", details)
    return Cell(f"{100 * value:z.0f}", details, *_colour(value, scale), is_clear=measure.get("clear", False))


def _colour(value: float, scale: str) -> tuple[str, bool]:
    """The colour, and whether it needs white text."""
    name, low, high = _SCALES[scale]
    red, green, blue, _ = colormaps[name](float((value - low) / (high - low)))
    return to_hex((red, green, blue)), 0.299 * red + 0.587 * green + 0.114 * blue < 0.5
