"""Twins: a study changed in one known respect. A twin's sham is a like edit that should change no report."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import ndimage

from cofe.processing.radiographs import Radiograph
from cofe.processing.study import Study
from cofe.processing.twins.canvas import Canvas, smoothstep
from cofe.processing.twins.lungs import find_lungs, resized
from cofe.processing.twins.planting import Painter, paint

Corners = Sequence[float]  # x0, y0, x1, y1, as fractions of the image
Seed = int | Sequence[int]

# Drawing takes time by the pixel, so a lesion is drawn at this size and enlarged. The radiograph keeps its detail.
_DRAWN_AT = 320
_SHAM_SHIFT = 0.008  # of the image's height


@dataclass(frozen=True)
class Twin:
    """`study` has the changed frontal image and the report that is true of it. The rest says what changed.

    P-CSS changes no pixel: it hides `patches` of the image's features. Cube changes the report alone.
    """

    study: Study
    finding: str | None = None  # gained, moved or lost; None for a sham
    side: str | None = None
    zone: str | None = None
    boxes: Sequence[Corners] = ()  # where the image changed
    change: np.ndarray | None = field(default=None, repr=False)  # what a lesion added, at the size it was drawn
    mask: np.ndarray | None = field(default=None, repr=False)  # where that is visible, likewise
    patches: Sequence[int] = ()  # on the model's grid, where the change is made of those
    donor: int | None = None  # the study whose features fill them, if P-CSS does not put zeros there
    lost: Collection[str] = ()  # all that P-CSS took out of the report


class Planter:
    """Plants lesions on one study. Another `side` with the same seed moves a lesion, and another seed redraws it."""

    def __init__(self, study: Study) -> None:
        self.study, self.pixels = study, study.frontal().pixels
        self._small = within(self.pixels, _DRAWN_AT)
        lungs = find_lungs(self._small) or {}
        self._canvases = {side: Canvas(self._small, lungs, side, np.random.default_rng(0)) for side in lungs}

    def plant(self, finding: str, painter: Painter, side: str, size: float | None, seed: Seed) -> Twin | None:
        """`size` is from 0 to 1, or None to draw it. Gives None where no lung is found or the lesion would not show."""
        if (canvas := self._canvases.get(side)) is None:
            return None
        canvas.rng, canvas.size = np.random.default_rng(seed), size
        if (planted := paint(self._small, canvas, finding, painter)) is None:
            return None
        change = planted.pixels - self._small
        study = showing(self.study, self.pixels + resized(change, self.pixels.shape))
        return Twin(study, finding, side, planted.zone, [planted.box], change, planted.mask)

    def sham(self, planted: Twin, seed: Seed) -> Twin:
        """Shifts the tissue a little where the lesion was, and spreads the lesion's brightness over the whole image."""
        assert planted.change is not None
        area = resized(ndimage.gaussian_filter((planted.change != 0).astype(np.float32), 3), self.pixels.shape)
        angle = np.random.default_rng(seed).uniform(0, 2 * np.pi)
        rows, columns = np.nonzero(area)
        shift = _SHAM_SHIFT * len(area) * area[rows, columns] / area.max()  # blurring flattens a small lesion's area
        pixels = self.pixels.copy()
        sources = [rows + shift * np.sin(angle), columns + shift * np.cos(angle)]
        pixels[rows, columns] = ndimage.map_coordinates(self.pixels, sources, order=1, mode="nearest")
        return Twin(showing(self.study, pixels + planted.change.mean()), boxes=planted.boxes)


def patched(study: Study, boxes: Sequence[Corners], donor: np.ndarray, sources: Sequence[Corners]) -> Twin:
    """Each box is covered by the matching source box of `donor`, at this image's exposure and with a soft edge.

    A donor without the boxed finding removes it. One whose sources hold the same finding gives the sham.
    """
    original = study.frontal().pixels
    pixels = original.copy()
    donor = (donor - donor.mean()) * original.std() / max(float(donor.std()), 1e-6) + original.mean()
    for box, source in zip(boxes, sources, strict=True):
        target = _with_margin(box, pixels.shape)
        height, width = pixels[target].shape
        # The blend lies in the margin, so nothing of the box itself shows through.
        weight = np.outer(*(smoothstep(np.minimum(ramp, 1 - ramp) / 0.125) for ramp in map(_ramp, (height, width))))
        pixels[target] += weight * (resized(donor[_with_margin(source, donor.shape)], (height, width)) - pixels[target])
    return Twin(showing(study, pixels), boxes=boxes)


def blanked(study: Study) -> Twin:
    pixels = study.frontal().pixels
    return Twin(showing(study, np.full_like(pixels, pixels.mean())))


def speckled(study: Study, seed: Seed) -> Twin:
    """Each pixel moves by one grey level at most, which no eye can see."""
    pixels = study.frontal().pixels
    steps = np.random.default_rng(seed).integers(-1, 2, pixels.shape, dtype=np.int8)
    return Twin(showing(study, pixels + steps / np.float32(255)))


def showing(study: Study, pixels: np.ndarray) -> Study:
    """`study` with another frontal image. It has 8 bits, so that a model sees the same in memory as in a PNG file."""
    levels = (np.clip(pixels, 0, 1) * 255).round().astype(np.float32) / np.float32(255)
    return replace(study, views=(Radiograph(levels), *study.views[1:]))


def within(pixels: np.ndarray, side: int) -> np.ndarray:
    """Scaled down, if need be, so that its longer side is `side`."""
    scale = side / max(pixels.shape)
    return pixels if scale >= 1 else resized(pixels, tuple(max(round(scale * each), 1) for each in pixels.shape))


def _with_margin(box: Corners, shape: tuple[int, ...]) -> tuple[slice, slice]:
    """The box's rows and columns, and a sixth more on each side."""

    def span(low: float, high: float, length: int) -> slice:
        margin = (high - low) / 6
        return slice(max(int((low - margin) * length), 0), int((high + margin) * length) + 1)

    return span(box[1], box[3], shape[0]), span(box[0], box[2], shape[1])


def _ramp(length: int) -> np.ndarray:
    return (np.arange(length, dtype=np.float32) + 0.5) / length
