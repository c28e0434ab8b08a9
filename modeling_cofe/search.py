"""The search for patches whose replacement changes a diagnosis (section 3.4).

A search is a generator: it yields choices of patches to try, and is sent the discriminator's margins for the image
with each choice swapped. That lets `run_searches` put many studies through the discriminator together.
"""

from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

import torch
from torch import Tensor

from .discriminator import Discriminator
from .patches import patch_masks, sum_by_patch

# Pixels [batch, channels, height, width] to margins [batch, classes], positive where a class is diagnosed.
Diagnose = Callable[[Tensor], Tensor]


# The paper's settings, which every search can be given, are no margin and no cap. On real radiographs a diagnosis
# that only just crosses its threshold is mostly noise, and most of a large swap is irrelevant to it.
FLIP_MARGIN = 0.5
MAX_PATCH_SHARE = 0.25
_SMOOTHING = 1.0  # in patches


@dataclass(frozen=True)
class Goal:
    """Bring `label` this far below its threshold, in logits."""

    label: int
    margin: float = 0.0


@dataclass(frozen=True)
class Flip:
    """Patches that remove a diagnosis, in the order swapped, and the margins [classes] with them swapped."""

    patches: list[int]
    margins: Tensor


Search = Generator[list[list[int]], Tensor, Flip | None]


def patch_limit(max_patch_share: float, grid: int) -> int:
    return max(int(max_patch_share * grid**2), 1)


def first_flip(candidates: Iterable[Sequence[int]], goal: Goal, at_once: int = 1) -> Search:
    """Trying several `at_once` wastes those after the flip, and spares a GPU the wait for each answer."""
    waiting = map(list, candidates)
    while tried := list(islice(waiting, at_once)):
        answers = yield tried
        for patches, margins in zip(tried, answers, strict=True):
            if margins[goal.label] < -goal.margin:
                return Flip(patches, margins)
    return None


def raster_search(goal: Goal, max_patches: int, at_once: int = 1) -> Search:
    """The paper's: swap from the first patch on, keeping each swap, until the diagnosis changes."""
    return first_flip((range(count) for count in range(1, max_patches + 1)), goal, at_once)


def single_search(goal: Goal, grid: int, at_once: int = 1) -> Search:
    """The paper's `u` read as one-hot: try each patch alone."""
    return first_flip(([patch] for patch in range(grid**2)), goal, at_once)


def ranked_search(goal: Goal, order: Sequence[int], max_patches: int, slack: float = 0) -> Search:
    """Swap a growing start of `order` until it flips, then bisect. The result may be `slack` longer than need be."""
    too_few = 0
    for count in sorted({min(max(len(order) // part, 1), max_patches) for part in (8, 4, 2, 1)}):
        flip = yield from first_flip([order[:count]], goal)
        if flip is not None:
            break
        too_few = count
    while flip is not None and len(flip.patches) - too_few > max(slack * len(flip.patches), 1):
        count = (too_few + len(flip.patches)) // 2
        shorter = yield from first_flip([order[:count]], goal)
        if shorter is None:
            too_few = count
        else:
            flip = shorter
    return flip


def pruned(search: Search, goal: Goal, tries: int) -> Search:
    """Then put back, least promising first, each patch that the flip does not need."""
    flip = yield from search
    if flip is None:
        return None
    for patch in flip.patches[::-1][:tries]:
        if rest := [other for other in flip.patches if other != patch]:
            flip = (yield from first_flip([rest], goal)) or flip
    return flip


def rank_patches(
    discriminator: Discriminator, states: Tensor, donor_states: Tensor, labels: Sequence[int], grid: int
) -> list[list[int]]:
    """For each image, its patches by how far swapping one should lower the label's margin."""
    return swap_effects(discriminator, states, donor_states, labels, grid).argsort(dim=1, stable=True).tolist()


def swap_effects(
    discriminator: Discriminator, states: Tensor, donor_states: Tensor, labels: Sequence[int], grid: int
) -> Tensor:
    """[batch, patches]: what swapping each should add to the label's margin, as gradient times difference.

    `states` and `donor_states` come from the frozen stem, so only the layers after it are differentiated. They are
    tokens [batch, tokens, width], or pixels where nothing is frozen.
    """
    with torch.inference_mode(False), torch.enable_grad():
        inputs = states.clone().requires_grad_()
        margins = discriminator.margins(discriminator(inputs, smooth=True))
        (gradient,) = torch.autograd.grad(margins[range(len(labels)), list(labels)].sum(), inputs)
    change = gradient.float() * (donor_states - states).float()
    if change.ndim == 4:
        by_patch = torch.stack([sum_by_patch(image, grid) for image in change])
    else:
        by_patch = change[:, -(grid**2) :].sum(dim=2)
    # A lesion is a region. Lone patches that score well are mostly noise, which any donor could exploit.
    steps = torch.arange(grid, device=by_patch.device)
    blur = torch.exp(-((steps[:, None] - steps) ** 2) / (2 * _SMOOTHING**2))
    blur /= blur.sum(dim=1, keepdim=True)
    return (blur @ by_patch.view(-1, grid, grid) @ blur.T).flatten(1)


@torch.no_grad()
def run_searches(
    diagnose: Diagnose, searches: Sequence[Search], images: Sequence[Tensor], donors: Sequence[Tensor], grid: int
) -> list[Flip | None]:
    """Run search i on images[i] and donors[i]. Every answer comes from real pixels, a batch for each round."""
    results: list[Flip | None] = [None] * len(searches)
    answers: dict[int, Tensor | None] = dict.fromkeys(range(len(searches)))
    while True:
        tried = {}
        for index, margins in answers.items():
            try:
                tried[index] = next(searches[index]) if margins is None else searches[index].send(margins)
            except StopIteration as finished:
                results[index] = finished.value
        if not tried:
            return results
        counts = [len(choices) for choices in tried.values()]
        masks = patch_masks([choice for choices in tried.values() for choice in choices], images[0], grid)
        pairs = zip(tried, masks[:, None].split(counts), strict=True)
        swapped = torch.cat([torch.where(mask, donors[index], images[index]) for index, mask in pairs])
        answers = dict(zip(tried, diagnose(swapped).cpu().split(counts), strict=True))
