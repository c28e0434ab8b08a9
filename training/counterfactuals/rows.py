"""What mining found for one (study, label), and the figures of a whole run."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Any

from cofe.processing.vocabulary import CHEXPERT

FLIPPED = "flipped"
MISDIAGNOSED = "misdiagnosed"
NO_FLIP = "no_flip"
WRONG_DIRECTION = "wrong_direction"
NO_NEGATIVE = "no_negative"
NOT_SEARCHED = "not_searched"
OUTCOMES = {
    FLIPPED: "the swap removed the label, and brought in no finding that the donor lacks",
    MISDIAGNOSED: "the discriminator did not see the label in the original",
    NO_FLIP: "the label outlasted the most patches allowed",
    WRONG_DIRECTION: "the swap brought in a finding that the donor does not have",
    NO_NEGATIVE: "every study in the bank has the label, or is the same patient's",
    NOT_SEARCHED: "past the limit on searches",
}


@dataclass(frozen=True)
class Counterfactual:
    """Labels are indices into CheXpert's classes. `sham_flipped` is None where there was no flip, or no sham donor."""

    id: str
    label: int
    outcome: str
    negative_id: str | None = None
    negative_label: int | None = None
    bleu: float | None = None
    patches: list[int] = field(default_factory=list)
    counterfactual_label: int | None = None
    sham_id: str | None = None
    sham_flipped: bool | None = None

    @property
    def flipped(self) -> bool:
        return self.outcome == FLIPPED

    @property
    def is_removal(self) -> bool:
        """It took a finding away, and its sham did not."""
        return self.flipped and self.sham_flipped is False and self.label < len(CHEXPERT.findings)


def summarize(rows: Sequence[Counterfactual]) -> dict[str, Any]:
    by_label = {name: [row for row in rows if row.label == label] for label, name in enumerate(CHEXPERT.classes)}
    return {
        "studies": len({row.id for row in rows}),
        "studies_with_counterfactual": len({row.id for row in rows if row.flipped}),
        "studies_with_finding": len({row.id for row in rows if row.label < len(CHEXPERT.findings)}),
        "studies_with_removal": len({row.id for row in rows if row.is_removal}),
        **_rates(rows),
        "outcomes": dict(Counter(row.outcome for row in rows).most_common()),
        "by_label": {name: _rates(group) for name, group in by_label.items() if group},
    }


def describe(summary: dict[str, Any]) -> str:
    text = f"{summary['studies_with_counterfactual']} of {summary['studies']} studies have a counterfactual."
    if summary["flips"]:
        text += (
            f" {summary['flips']} of {summary['searches']} searches flipped ({summary['flip_rate']:.0%}),"
            f" with a median of {summary['median_patches']:g} patches."
        )
    if summary["sham_checks"]:
        text += (
            f" The sham flipped too in {summary['sham_flips']} of {summary['sham_checks']}"
            f" ({summary['sham_flip_rate']:.0%})."
        )
        text += (
            f" Of the {summary['studies_with_finding']} studies with a finding, {summary['studies_with_removal']}"
            " have a removal that its sham does not match."
        )
    others = [
        f"{count} {outcome.replace('_', ' ')}" for outcome, count in summary["outcomes"].items() if outcome != FLIPPED
    ]
    return text + (f" The other (study, label) pairs: {', '.join(others)}." if others else "")


def _rates(rows: Sequence[Counterfactual]) -> dict[str, Any]:
    searches = sum(row.outcome in (FLIPPED, NO_FLIP, WRONG_DIRECTION) for row in rows)
    flips = [row for row in rows if row.flipped]
    shams = [row.sham_flipped for row in flips if row.sham_flipped is not None]
    return {
        "pairs": len(rows),
        "searches": searches,
        "flips": len(flips),
        "flip_rate": len(flips) / searches if searches else None,
        "median_patches": median(len(row.patches) for row in flips) if flips else None,
        "sham_checks": len(shams),
        "sham_flips": sum(shams),
        "sham_flip_rate": sum(shams) / len(shams) if shams else None,
    }
