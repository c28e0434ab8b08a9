"""Plants a lesion on a frontal radiograph, and says exactly where it is."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cofe.processing.twins import devices, lesions
from cofe.processing.twins.canvas import Canvas, smoothstep
from cofe.processing.vocabulary import ZONES

Painter = Callable[[Canvas], np.ndarray]
PAINTERS: dict[str, Painter] = {
    "Lung Lesion": lesions.nodule,
    "Consolidation": lesions.consolidation,
    "Lung Opacity": lesions.infiltrate,
    "Atelectasis": lesions.atelectasis,
    "Pleural Effusion": lesions.effusion,
    "Pneumothorax": lesions.pneumothorax,
    "Support Devices": devices.device,
    "Granuloma": lesions.granuloma,
}
_GREY_STEP = 1 / 255
_LEAST_VISIBLE = 12 * _GREY_STEP
_ATTEMPTS = 4


@dataclass(frozen=True)
class Planted:
    pixels: np.ndarray
    finding: str
    side: str  # the patient's: `left` is on the image's right
    zone: str | None  # the third of the lung that holds the box's centre; None for a device or most of a lung
    box: list[float]  # around all that changed: x0, y0, x1, y1, as fractions of the image
    mask: np.ndarray  # where the lesion is visible, which leaves out its faint margin


def paint(pixels: np.ndarray, canvas: Canvas, finding: str, painter: Painter) -> Planted | None:
    """Draws on a copy of `pixels`, which are grey levels from 0 to 1. None where the lesion would not show."""
    for _ in range(_ATTEMPTS):
        change = np.clip(painter(canvas), -canvas.pixels, 1 - canvas.pixels)
        # The faintest margin fades to exactly nothing, so that the box holds every changed pixel without a seam.
        change *= smoothstep((np.abs(change) / _GREY_STEP - 1.5) / 5)
        peak = np.abs(change).max()
        if peak >= _LEAST_VISIBLE:
            mask = np.abs(change) >= min(0.25 * peak, 1.5 * _LEAST_VISIBLE)
            return _located(pixels, np.clip(pixels + change, 0, 1).astype(pixels.dtype), finding, canvas, mask)
    return None


def _located(before: np.ndarray, pixels: np.ndarray, finding: str, canvas: Canvas, mask: np.ndarray) -> Planted:
    rows, columns = np.nonzero(pixels != before)
    x0, y0, x1, y1 = int(columns.min()), int(rows.min()), int(columns.max()) + 1, int(rows.max()) + 1
    zone = None
    if finding != "Support Devices" and y1 - y0 < 0.8 * canvas.height:
        zone = ZONES[1 + int(np.clip(3 * ((y0 + y1) / 2 - canvas.apex) / canvas.height, 0, 2))]
    height, width = mask.shape
    return Planted(pixels, finding, canvas.side, zone, [x0 / width, y0 / height, x1 / width, y1 / height], mask)
