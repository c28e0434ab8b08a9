"""Paints over a region of an image, with no need of another patient's. Images are [channels, height, width]."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from .finding_map import patch_centres
from .patches import patch_masks

_FEATHER = 0.25  # of a patch
_TEXTURE = 0.02  # of the image's side: what is finer counts as texture
_ANATOMY = 0.1  # likewise: a blur this wide leaves the lungs, and no lesion
_MIDLINE_REACH = 0.1  # of the image's width, either way from its centre


class Editor:
    """Edits one image. `average` is that of many normal chests, if the model has one."""

    def __init__(self, image: Tensor, grid: int, average: Tensor | None) -> None:
        self.image, self.grid, self.axis = image, grid, midline(image)
        self.average = None if average is None else like(average.to(image), image)
        self.anatomy = blurred(image, _ANATOMY) if self.average is None else self.average

    def edited(self, edit: str, patches: Sequence[int], donor: Tensor | None = None) -> Tensor:
        # A hard seam is something that the model may react to.
        mask = blurred(patch_masks([patches], self.image, self.grid)[0].to(self.image), _FEATHER / self.grid)
        if edit == "mirror":
            paint = mirrored(self.image, self.axis)
        elif edit == "inpaint":
            paint = inpainted(self.image, mask)
        else:
            paint = self.anatomy if donor is None else like(donor, self.image)
        return torch.lerp(self.image, paint, mask)

    def elsewhere(self, patches: Sequence[int]) -> list[int]:
        return comparable_patches(patches, self.anatomy, self.grid, self.axis)


def blurred(image: Tensor, spread: float) -> Tensor:
    """By a Gaussian whose deviation is `spread` of the square's side."""
    steps = torch.arange(image.shape[-1], device=image.device) / image.shape[-1]
    weights = (-((steps[:, None] - steps) ** 2) / (2 * spread**2)).softmax(dim=1).to(image)
    return weights @ image @ weights.T


def midline(image: Tensor) -> float:
    """The x about which the chest is most nearly symmetric. Few patients stand in the very centre."""
    width, smooth = image.shape[-1], blurred(image[0], _TEXTURE)
    shifts, inner = range(-round(2 * _MIDLINE_REACH * width), round(2 * _MIDLINE_REACH * width) + 1), width // 5
    misfit = [(smooth.flip(-1).roll(shift, -1) - smooth)[:, inner:-inner].abs().mean() for shift in shifts]
    return 0.5 + shifts[int(torch.stack(misfit).argmin())] / (2 * width)


def mirrored(image: Tensor, axis: float) -> Tensor:
    width = image.shape[-1]
    return image[..., (round(2 * axis * width) - 1 - torch.arange(width, device=image.device)).clamp(0, width - 1)]


def like(donor: Tensor, image: Tensor) -> Tensor:
    """`donor` at the brightness and contrast of `image`."""
    (spread, mean), (own_spread, own_mean) = (
        torch.std_mean(blurred(each, _TEXTURE), dim=(1, 2), keepdim=True) for each in (donor, image)
    )
    return (donor - mean) * own_spread / spread.clamp_min(1e-6) + own_mean


def inpainted(image: Tensor, mask: Tensor) -> Tensor:
    """What lies around `mask`, spread smoothly inward: each pixel takes the nearest scale that reaches outside."""
    outside, filled = (1 - mask)[None] ** 4, image.mean(dim=(1, 2), keepdim=True)
    for spread in (0.16, 0.08, 0.04, 0.02):
        filled = (blurred(image * outside, spread) + 0.02 * filled) / (blurred(outside, spread) + 0.02)
    return filled


def comparable_patches(patches: Sequence[int], anatomy: Tensor, grid: int, axis: float) -> list[int]:
    """As many patches, in one clump, where `anatomy` is about as bright and the image's centre about as far.

    They avoid the region, its rim and its mirror image as far as there is room: a mirror edit there would copy the
    finding, and so could hardly fail as a control.
    """
    own = torch.zeros(1, grid, grid)
    own.view(-1)[list(patches)] = 1
    near = functional.max_pool2d(torch.maximum(own, mirrored(own, axis)), 3, 1, 1)
    avoided = (8 * own + 2 * mirrored(own, axis) + 0.2 * near).flatten()
    centres = patch_centres(grid)
    distances, clumps = (torch.cdist(centres, centres) + avoided).sort(dim=1, stable=True)
    distances, clumps = distances[:, : len(patches)], clumps[:, : len(patches)]
    levels = functional.adaptive_avg_pool2d(anatomy[:1].float().cpu(), grid).flatten()
    levels, radii = levels / levels.std().clamp_min(1e-6), 6 * (centres - 0.5).norm(dim=1)
    misfit = sum((each[clumps].mean(dim=1) - each[list(patches)].mean()).abs() for each in (levels, radii))
    return clumps[(misfit + 6 * distances.mean(dim=1)).argmin()].tolist()
