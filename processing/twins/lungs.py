"""Finds the lung fields of a frontal radiograph: the dark basins between the mediastinum and each chest wall."""

import numpy as np
from PIL import Image
from scipy import ndimage

GRID = 96  # the search runs on a square of this size, whatever the image's
LUNG_SIDES = ("right", "left")  # the patient's, in their order across the image
OTHER_SIDE = dict(zip(LUNG_SIDES, LUNG_SIDES[::-1], strict=True))


def find_lungs(pixels: np.ndarray) -> dict[str, np.ndarray] | None:
    """A mask of each aerated lung, by the patient's side, or None where two plausible lungs cannot be seen."""
    small = ndimage.gaussian_filter(resized(pixels, (GRID, GRID)), 1)
    first, last = int(0.36 * GRID), int(0.64 * GRID)
    columns = small[int(0.2 * GRID) : int(0.6 * GRID)].mean(axis=0)
    midline = first + int(ndimage.gaussian_filter1d(columns, 2)[first:last].argmax())

    right, left = np.zeros((2, GRID, GRID), np.float32)
    right[:, :midline] = _field(small[:, : midline + 3])[:, :midline]
    left[:, midline:] = _field(small[:, midline - 3 :][:, ::-1])[:, ::-1][:, 3:]
    if not _plausible(right > 0, left > 0):
        return None
    # Each lung bounds the other, where one has leaked into the neck, or the left into the stomach.
    right_rows, left_rows = np.flatnonzero(right.any(axis=1)), np.flatnonzero(left.any(axis=1))
    above = max(right_rows[0] - 2, left_rows[0] - 2, 0)
    right[:above] = left[:above] = left[right_rows[-1] + 6 :] = 0
    smooth = [resized(ndimage.gaussian_filter(field, 1.2), pixels.shape) for field in (right, left)]
    return {side: field > 0.5 for side, field in zip(LUNG_SIDES, smooth, strict=True)}


def resized(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    image = Image.fromarray(np.ascontiguousarray(values, np.float32))
    return np.asarray(image.resize((shape[1], shape[0]), Image.Resampling.BILINEAR))


def outline(pixels: np.ndarray) -> np.ndarray:
    """The product of two is high where the chests have a like build and position."""
    thumbnail = resized(pixels, (32, 32))
    return (thumbnail - thumbnail.mean()) / (thumbnail.std() + 1e-6)


def _field(half: np.ndarray) -> np.ndarray:
    """The lung in half an image, whose columns run from outside the body to the midline."""
    chest_wall = np.maximum.accumulate(half, axis=1)
    mediastinum = np.maximum.accumulate(half[:, ::-1], axis=1)[:, ::-1]
    basin = np.minimum(chest_wall, mediastinum) - half
    # A thin chest wall is hardly brighter than the lung, so the mediastinum's brightness counts as well.
    depth = np.minimum(4 * basin, 0.5 * (basin + mediastinum - half))
    deep = np.quantile(depth[int(0.2 * GRID) : int(0.7 * GRID), -int(0.36 * GRID) :], 0.9)
    if deep < 0.03:
        return np.zeros(half.shape, bool)

    # Opening cuts the thin links to the stomach's gas, the neck and the gap beside the arm.
    parts, count = ndimage.label(ndimage.binary_opening(depth > 0.4 * deep, iterations=2))
    if not count:
        return np.zeros(half.shape, bool)
    near_midline = np.linspace(0, 1, half.shape[1])
    lung = parts == 1 + np.bincount(parts.ravel(), (depth * near_midline).ravel())[1:].argmax()
    lung = ndimage.binary_dilation(lung, iterations=3, mask=depth > 0.33 * deep)
    # Ribs, clavicles and hila cut notches, which belong to the lung.
    return ndimage.grey_closing(lung, size=(9, 5), mode="nearest")


def _plausible(right: np.ndarray, left: np.ndarray) -> bool:
    areas = sorted([right.mean(), left.mean()])
    if areas[0] < 0.035 or areas[1] > 0.32 or areas[0] < 0.35 * areas[1]:
        return False
    if max(right[:, 0].mean(), left[:, -1].mean()) > 0.2:  # it has leaked into the air beside the patient
        return False
    rows = [np.flatnonzero(lung.any(axis=1)) / GRID for lung in (right, left)]
    tall = all(row[-1] - row[0] > 0.25 for row in rows)
    return tall and abs(rows[0][0] - rows[1][0]) < 0.15 and abs(rows[0][-1] - rows[1][-1]) < 0.2
