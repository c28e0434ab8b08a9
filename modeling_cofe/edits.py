"""Paints over a region of an image, and finds a place for the control. Images are [channels, side, side]."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from .finding_map import patch_centres
from .patches import patch_masks

_FEATHER = 0.25  # of a patch
_TEXTURE = 0.02  # of the image's side: what is finer does not count toward its contrast
_ANATOMY = 0.1  # likewise: a blur this wide leaves the lungs, and no lesion
_CHEST_WALL, _NARROWING = 0.4, 0.06  # likewise: its distance from the middle, and the most that a pixel moves


def blurred(image: Tensor, spread: float) -> Tensor:
    """By a Gaussian whose deviation is `spread` of the side."""
    steps = torch.arange(image.shape[-1], device=image.device) / image.shape[-1]
    weights = (-((steps[:, None] - steps) ** 2) / (2 * spread**2)).softmax(dim=1).to(image)
    return weights @ image @ weights.T


def pasted(image: Tensor, paint: Tensor, patches: Sequence[int], grid: int) -> Tensor:
    """With soft edges, as a model may react to a seam."""
    return torch.lerp(image, paint, blurred(patch_masks([patches], image, grid)[0].to(image), _FEATHER / grid))


def exposed_like(donor: Tensor, image: Tensor) -> Tensor:
    """`donor` at the brightness and contrast of `image`."""
    (spread, mean), (own_spread, own_mean) = (
        torch.std_mean(blurred(each, _TEXTURE), dim=(1, 2), keepdim=True) for each in (donor, image)
    )
    return (donor - mean) * own_spread / spread.clamp_min(1e-6) + own_mean


def smoothed(image: Tensor) -> Tensor:
    return blurred(image, _ANATOMY)


def narrowed(image: Tensor) -> Tensor:
    """Squeezed in the middle, and stretched beside it, so that the heart shrinks and the chest's walls stay."""
    side = image.shape[-1]
    columns = torch.arange(side, device=image.device)
    from_middle = ((columns + 0.5) / side - 0.5) / _CHEST_WALL
    sources = (columns + _NARROWING * side * torch.sin(torch.pi * from_middle.clamp(-1, 1))).clamp(0, side - 1)
    return torch.lerp(image[..., sources.floor().long()], image[..., sources.ceil().long()], sources.frac().to(image))


def elsewhere(patches: Sequence[int], anatomy: Tensor, grid: int) -> list[int]:
    """The shape of `patches`, moved or mirrored to where `anatomy` is most nearly as bright and the centre as far.

    It keeps off the region's rim where it can. Patches that would land in the region go to the shape's own rim.
    """
    own, chosen = torch.zeros(grid**2), torch.tensor(list(patches))
    own[chosen] = 1
    rim = functional.max_pool2d(own.view(1, grid, grid), 3, 1, 1).flatten()
    levels = functional.adaptive_avg_pool2d(anatomy[:1].float().cpu(), grid).flatten()
    looks = torch.stack([levels / levels.std().clamp_min(1e-6), 4 * (patch_centres(grid) - 0.5).norm(dim=1)], dim=1)

    steps = torch.arange(1 - grid, grid)[:, None]
    rows = (chosen // grid + steps)[:, None]
    columns = torch.cat([chosen % grid + steps, grid - 1 - chosen % grid + steps])
    moved = (rows % grid * grid + columns % grid).flatten(0, 1)
    is_wrapped = ((rows % grid != rows) | (columns % grid != columns)).flatten(0, 1)
    misfit = (looks[moved] - looks[chosen]).abs().sum(dim=2) + 2 * (is_wrapped + rim[moved]) + 4 * own[moved]
    shape = torch.zeros(grid**2).index_fill(0, moved[misfit.mean(dim=1).argmin()], 1)
    preference = shape + blurred(shape.view(grid, grid), 1 / grid).flatten() - 3 * own
    return preference.argsort(descending=True, stable=True)[: len(patches)].tolist()
