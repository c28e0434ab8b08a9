"""Swapping patches between two images (section 3.4). Patches are numbered from 0, row by row."""

from collections.abc import Sequence

import torch
from torch import Tensor


def swap_patches(image: Tensor, donor: Tensor, patches: Sequence[int], grid: int) -> Tensor:
    """I' = (1 - u) * I + u * I-, where u marks `patches`. image, donor and result: [channels, height, width]."""
    return torch.where(patch_masks([patches], image, grid)[0], donor, image)


def patch_masks(choices: Sequence[Sequence[int]], image: Tensor, grid: int) -> Tensor:
    """[choices, height, width]: u for each choice of patches. They reach the image's device in one transfer."""
    chosen = torch.zeros(len(choices), grid**2, dtype=torch.bool)
    for row, patches in zip(chosen, choices, strict=True):
        row[list(patches)] = True
    return chosen.to(image.device)[:, patch_numbers(image, grid)]


def box_around(patches: Sequence[int], grid: int) -> list[float]:
    rows, columns = zip(*(divmod(patch, grid) for patch in patches), strict=True)
    return [round(edge / grid, 4) for edge in (min(columns), min(rows), max(columns) + 1, max(rows) + 1)]


def sum_by_patch(values: Tensor, grid: int) -> Tensor:
    """[channels, height, width] to [grid ** 2]."""
    numbers = patch_numbers(values, grid).flatten()
    return values.new_zeros(grid**2).index_add_(0, numbers, values.sum(dim=0).flatten())


def patch_numbers(image: Tensor, grid: int) -> Tensor:
    """[height, width]: the patch that each pixel lies in."""
    rows, columns = (torch.arange(side, device=image.device) * grid // side for side in image.shape[-2:])
    return rows[:, None] * grid + columns
