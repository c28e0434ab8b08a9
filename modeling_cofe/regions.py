"""Explains each diagnosed finding by a region: an edit there should remove it, and the same edit elsewhere not."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .edits import blurred, elsewhere, exposed_like, narrowed, pasted, smoothed
from .patches import box_around
from .search import FLIP_MARGIN, MAX_PATCH_SHARE, patch_limit, swap_effects

_SIZES = (0.2, 0.4, 0.68, 1.0)  # through which a region grows, as shares of the largest allowed
# Of the finding's map, beside the gradient's 1. Other findings' maps were never taught where to point.
_SIDED_WEIGHT, _HEART_WEIGHT = 0.7, 1.5
_TOO_WIDE = ("Cardiomegaly", "Enlarged Cardiomediastinum")  # on real chests, an average's blurred heart seldom cures it


@dataclass
class Region:
    """Where one finding is seen, and what came of two edits, each made alone: one there, and a control elsewhere.

    Attributes:
        patches, control_patches: Row-major indices into the grid, as many of each.
        box: `[x0, y0, x1, y1]` around `patches`, as fractions of the image.
        edit: What was painted over them: `average`, `narrow`, `blur`, or `bank` for a donor that was given.
        passed: The edit takes the finding below `threshold`, and the control does not.
        confidence: `low` unless it passed. `high` if the edit also ends `flip_margin` logits below the control, and
            brings in no `stray_findings`; otherwise `medium`.
        stray_findings: Those that the model sees only after the edit.
    """

    finding: str
    threshold: float
    probability_before: float
    probability_after: float
    probability_control: float
    patches: list[int]
    control_patches: list[int]
    box: list[float]
    edit: str
    passed: bool
    confidence: str
    stray_findings: list[str]
    edited_pixel_values: Tensor
    control_pixel_values: Tensor
    edited_report_ids: Tensor | None = None


class _Trial(NamedTuple):
    patches: list[int]
    pixel_values: Tensor
    states: Tensor
    margins: Tensor  # [findings]


class RegionFinder:
    """For one image. `diagnosed` are its findings' numbers, the likeliest first."""

    @torch.no_grad()
    def __init__(
        self, model: Any, image: Tensor, max_patch_share: float = MAX_PATCH_SHARE, flip_margin: float = FLIP_MARGIN
    ) -> None:
        self.model, self.max_patch_share, self.flip_margin = model, max_patch_share, flip_margin
        *self.findings, normal = model.config.class_names
        self.grid, discriminator = model.config.patch_grid, model.discriminator
        average = model.average_donor(normal)
        self.image, self.average = image, None if average is None else exposed_like(average.to(image), image)
        self.states = model.image_stem(image[None])
        # A released model's own code has no such part.
        self.maps = None if getattr(discriminator, "locator", None) is None else discriminator.maps(self.states)
        logits = discriminator(self.states) if self.maps is None else self.maps.logits
        self.probabilities, self.margins = logits[0].sigmoid().tolist(), discriminator.margins(logits)[0, :-1].cpu()
        by_probability = logits[0, :-1].argsort(descending=True, stable=True).tolist()
        self.likeliest, self.diagnosed = by_probability[0], [each for each in by_probability if self.margins[each] > 0]

    @torch.no_grad()
    def region(self, label: int, donor: Tensor | None = None, order: Sequence[int] | None = None) -> Region:
        """The region grows until the finding goes. The control is made once, and last, so nothing is chosen by it.

        With `order` the region is a start of that, and not of the model's choosing.
        """
        normal = smoothed(self.image) if self.average is None else self.average
        # On IU X-Ray the patient's other lung removed fewer findings than the average, and inpainting no more.
        paints = {"blur" if self.average is None else "average": normal}
        if donor is not None:
            paints = {"bank": exposed_like(donor, self.image)}
        elif self.findings[label] in _TOO_WIDE:
            paints["narrow"] = narrowed(self.image)
        edit, best = min(self._grow(label, paints, order), key=lambda tried: float(tried[1].margins[label]))
        control = self._trial(paints[edit], elsewhere(best.patches, normal, self.grid))

        after, with_control = best.margins[label], control.margins[label]
        passed = bool(after <= 0 < with_control)
        strays = list(compress(self.findings, ((best.margins > 0) & (self.margins <= 0)).tolist()))
        is_clear = with_control - after >= self.flip_margin and not strays
        threshold = self.model.discriminator.thresholds[label].float().cpu()
        return Region(
            finding=self.findings[label],
            threshold=float(threshold.sigmoid()),
            probability_before=self.probabilities[label],
            probability_after=float((after + threshold).sigmoid()),
            probability_control=float((with_control + threshold).sigmoid()),
            patches=best.patches,
            control_patches=control.patches,
            box=box_around(best.patches, self.grid),
            edit=edit,
            passed=passed,
            confidence="low" if not passed else "high" if is_clear else "medium",
            stray_findings=strays,
            edited_pixel_values=best.pixel_values,
            control_pixel_values=control.pixel_values,
        )

    def _grow(self, label: int, paints: dict[str, Tensor], order: Sequence[int] | None) -> Iterator[tuple[str, _Trial]]:
        """With one paint after another. Each step adds the patches that matter most to what is left of the finding."""
        for edit, paint in paints.items():
            paint_states = None if order else self.model.image_stem(paint[None])
            trial = _Trial([], self.image, self.states, self.margins)
            for count in sorted({patch_limit(size * self.max_patch_share, self.grid) for size in _SIZES}):
                ranked = order or self._ranked(label, trial.states, paint_states)
                trial = self._trial(paint, list(dict.fromkeys([*trial.patches, *ranked]))[:count])
                yield edit, trial
                if trial.margins[label] <= 0:
                    return

    def _ranked(self, label: int, states: Tensor, paint_states: Any) -> list[int]:
        (gains,) = -swap_effects(self.model.discriminator, states, paint_states, [label], self.grid)
        # Inside a dense lesion the gradient can have the wrong sign, so it may add to the map and never overrule it.
        gains = gains.clamp_min(0) / gains.max().clamp_min(1e-12)
        if self.maps is not None:
            name, sided = self.findings[label], self.model.config.sided_findings
            weight = _HEART_WEIGHT if name in _TOO_WIDE else _SIDED_WEIGHT * (name in sided)
            chances = blurred(self.maps.where[0, label].exp().view(self.grid, self.grid), 1 / self.grid).flatten()
            gains += weight * chances / chances.max()
        return gains.argsort(descending=True, stable=True).tolist()

    def _trial(self, paint: Tensor, patches: list[int]) -> _Trial:
        pixel_values = pasted(self.image, paint, patches, self.grid)[None]
        states = self.model.image_stem(pixel_values)
        return _Trial(patches, pixel_values, states, self.model.discriminator.diagnose(states)[0, :-1].cpu())
