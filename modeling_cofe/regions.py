"""Explains each diagnosed finding by a region: an edit there should remove it, and the same edit elsewhere not."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .edits import Editor, blurred
from .search import FLIP_MARGIN, MAX_PATCH_SHARE, patch_limit, rank_patches

# Each try is an edit and a share of the patches. The first that removes the finding is kept.
_TRIES = (("mirror", 0.04), ("average", 0.04), ("average", 0.1), ("average", 0.25))
_MAP_BLUR = 1.0  # in patches


@dataclass
class Region:
    """Where one finding is seen, and what came of two edits, each made alone: one there, and a control elsewhere.

    Attributes:
        patches, control_patches: Row-major indices into the grid, as many of each.
        box: `[x0, y0, x1, y1]` around `patches`, as fractions of the image.
        edit: What was painted over them: `mirror`, `inpaint`, `average`, or `bank` for a donor that was given.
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
    edit: str
    patches: list[int]
    pixel_values: Tensor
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
        self.editor = Editor(image, self.grid, model.average_donor(normal))
        self.states = model.image_stem(image[None])
        # A released model's own code has no such part.
        self.maps = None if getattr(discriminator, "locator", None) is None else discriminator.maps(self.states)
        logits = discriminator(self.states) if self.maps is None else self.maps.logits
        self.probabilities, self.margins = logits[0].sigmoid().tolist(), discriminator.margins(logits)[0, :-1].cpu()
        by_probability = logits[0, :-1].argsort(descending=True, stable=True).tolist()
        self.likeliest, self.diagnosed = by_probability[0], [each for each in by_probability if self.margins[each] > 0]

    @torch.no_grad()
    def region(self, label: int, donor: Tensor | None = None, order: Sequence[int] | None = None) -> Region:
        """The region is a start of `order`, by default the model's own. The control is made once, and last."""
        order = list(order or self.order(label))
        trials = []
        for edit, count in self._tries(has_donor=donor is not None):
            trials.append(self._trial(edit, order[:count], donor))
            if trials[-1].margins[label] <= 0:
                break
        best = min(trials, key=lambda trial: float(trial.margins[label]))
        control = self._trial(best.edit, self.editor.elsewhere(best.patches), donor)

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
            box=_box(best.patches, self.grid),
            edit=best.edit,
            passed=passed,
            confidence="low" if not passed else "high" if is_clear else "medium",
            stray_findings=strays,
            edited_pixel_values=best.pixel_values,
            control_pixel_values=control.pixel_values,
        )

    def order(self, label: int) -> list[int]:
        """The patches by the finding's map; without maps, by how far a normal chest there should lower the finding."""
        if self.maps is None:
            normal = self.model.image_stem(self.editor.anatomy[None])
            return rank_patches(self.model.discriminator, self.states, normal, [label], self.grid)[0]
        chances = blurred(self.maps.where[0, label].exp().view(self.grid, self.grid), _MAP_BLUR / self.grid)
        return chances.flatten().argsort(descending=True, stable=True).tolist()

    def _tries(self, has_donor: bool) -> list[tuple[str, int]]:
        def available(edit: str) -> str:
            return "bank" if has_donor else "inpaint" if edit == "average" and self.editor.average is None else edit

        tries = ((available(edit), patch_limit(min(share, self.max_patch_share), self.grid)) for edit, share in _TRIES)
        return list(dict.fromkeys(tries))

    def _trial(self, edit: str, patches: list[int], donor: Tensor | None) -> _Trial:
        pixel_values = self.editor.edited(edit, patches, donor)[None]
        margins = self.model.discriminator.diagnose(self.model.image_stem(pixel_values))
        return _Trial(edit, patches, pixel_values, margins[0, :-1].cpu())


def _box(patches: Sequence[int], grid: int) -> list[float]:
    rows, columns = zip(*(divmod(patch, grid) for patch in patches), strict=True)
    return [round(edge / grid, 4) for edge in (min(columns), min(rows), max(columns) + 1, max(rows) + 1)]
