"""Explains one diagnosis by the patches whose replacement removes it."""

from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

import torch
from torch import Tensor

from .patches import swap_patches
from .regions import Region
from .search import Goal, patch_limit, pruned, rank_patches, ranked_search, run_searches

_PRUNING_TRIES = 16


@dataclass
class Explanation:
    """What `explain` found: `regions`, and the paper's own search for `finding`, which the rest describes.

    Where `flipped` is false that search gives no patches, and no counterfactual.

    Attributes:
        regions: One for each finding that is explained, the likeliest first.
        diagnosed_findings: All that the model sees in the image, in that order.
        patches: Row-major indices into `grid`, the most promising first.
        threshold: The probability above which the finding is diagnosed.
        probability_after: With `patches` swapped; None where nothing flipped.
        sham_flipped: Whether the same patches from a donor that has the finding remove it too. If so, the flip may
            come from the seams. None where there was no flip, or no donor in which the model sees the finding.
        stray_findings: Findings that the swap brought in, although the model sees them in neither image. Any make the
            flip doubtful.
    """

    finding: str
    grid: tuple[int, int]
    threshold: float
    probability_before: float
    patches: list[int]
    probability_after: float | None = None
    flipped: bool = False
    sham_flipped: bool | None = None
    stray_findings: tuple[str, ...] = ()
    counterfactual_pixel_values: Tensor | None = None
    report_ids: Tensor | None = None
    counterfactual_report_ids: Tensor | None = None
    regions: list[Region] = field(default_factory=list)
    diagnosed_findings: tuple[str, ...] = ()


@torch.no_grad()
def explain_diagnosis(
    model: Any,
    finding: str,
    probability: float,
    image: Tensor,
    donor: Tensor | None,
    sham_donor: Tensor | None,
    max_patch_share: float,
    flip_margin: float,
) -> Explanation:
    """The search, without the reports. `probability` is the model's for `finding` in `image`."""
    stem, discriminator, grid = model.image_stem, model.discriminator, model.config.patch_grid
    label = model.config.class_names.index(finding)
    threshold = discriminator.thresholds[label].float().cpu()
    unexplained = Explanation(finding, (grid, grid), float(threshold.sigmoid()), probability, patches=[])
    if probability <= unexplained.threshold or donor is None:
        return unexplained

    def diagnose(pixel_values: Tensor) -> Tensor:
        return discriminator.diagnose(stem(pixel_values))

    states = stem(torch.stack([image, donor]))
    (order,) = rank_patches(discriminator, states[:1], states[1:], [label], grid)
    goal = Goal(label, flip_margin)
    search = pruned(ranked_search(goal, order, patch_limit(max_patch_share, grid)), goal, _PRUNING_TRIES)
    (flip,) = run_searches(diagnose, [search], [image], [donor], grid)
    if flip is None:
        return unexplained
    is_stray = (flip.margins > 0) & (discriminator.diagnose(states) <= 0).all(dim=0).cpu()
    sham_flipped = None
    if sham_donor is not None and diagnose(sham_donor[None])[0, label] > 0:
        sham_flipped = bool(diagnose(swap_patches(image, sham_donor, flip.patches, grid)[None])[0, label] < 0)
    return replace(
        unexplained,
        patches=flip.patches,
        probability_after=float((flip.margins[label] + threshold).sigmoid()),
        flipped=True,
        sham_flipped=sham_flipped,
        stray_findings=tuple(compress(model.config.class_names[:-1], is_stray.tolist())),
        counterfactual_pixel_values=swap_patches(image, donor, flip.patches, grid)[None],
    )
