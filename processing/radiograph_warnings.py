"""What the pixels alone say is wrong with an image. benchmarks/radiograph_warnings.py measures the rates."""

import numpy as np
from PIL import Image

MIN_SIDE = 128

BLANK = "the image is blank or nearly so"
WASHED_OUT = "most of the image is pure white, as when 16 bits are clipped to 8; give the original file"
INVERTED = "the image looks inverted, with dark bones; the model expects bright bones"
UPSIDE_DOWN = "the image looks upside down"
NOT_FRONTAL = "the image does not look like a frontal chest radiograph; it may be lateral, turned or of something else"
NO_LUNGS = "the image shows no lungs; it may be of a limb or another body part"
PIXEL_FAULTS = (BLANK, WASHED_OUT, INVERTED, UPSIDE_DOWN, NOT_FRONTAL, NO_LUNGS)

# The regions below are rows and columns of a thumbnail of this side; contrasts are in its standard deviations.
_SIDE = 32


def pixel_warnings(pixels: np.ndarray) -> list[str]:
    """`pixels` is float32 [H, W] in 0..1."""
    height, width = pixels.shape
    found = [f"the image is tiny ({width} x {height} pixels)"] if min(height, width) < MIN_SIDE else []
    sample = pixels[:: max(1, height // 128), :: max(1, width // 128)]
    if sample.std() < 0.02:
        return [*found, BLANK]
    if np.mean(sample == 1) > 0.6:
        return [*found, WASHED_OUT]
    thumbnail = np.asarray(Image.fromarray(sample).resize((_SIDE, _SIDE), Image.Resampling.BOX))
    return found + _anatomy_warnings((thumbnail - thumbnail.mean()) / (thumbnail.std() + 1e-6))


def _anatomy_warnings(thumbnail: np.ndarray) -> list[str]:
    """An upright frontal chest is symmetric, with a bright mediastinum between dark lungs, above a bright abdomen."""
    if _symmetry(thumbnail) < 0.5:
        return [NOT_FRONTAL]
    across_lungs = thumbnail[7:19].mean(axis=0)
    centre_over_sides = across_lungs[14:18].mean() - (across_lungs[8:12].mean() + across_lungs[20:24].mean()) / 2
    abdomen_over_chest = thumbnail[22:30, 8:24].mean() - thumbnail[4:14, 8:24].mean()
    if _ridge(-across_lungs) > 0.5 and centre_over_sides + abdomen_over_chest / 2 < -0.6:
        return [INVERTED]
    if _ridge(across_lungs) < 0.5:
        return [NOT_FRONTAL]
    if _hollow(np.median(thumbnail[6:20], axis=0)) < 0.2:
        return [NO_LUNGS]
    return [UPSIDE_DOWN] if abdomen_over_chest < -0.4 else []


def _ridge(profile: np.ndarray) -> float:
    """How far the middle rises above the dips on both sides of it."""
    return float(profile[13:19].max() - max(profile[6:13].min(), profile[19:26].min()))


def _hollow(profile: np.ndarray) -> float:
    """The deepest dip between two brighter walls. A lung is one; a limb only darkens from its bone outwards."""
    walls = np.minimum(np.maximum.accumulate(profile), np.maximum.accumulate(profile[::-1])[::-1])
    return float((walls - profile).max())


def _symmetry(thumbnail: np.ndarray) -> float:
    """The best correlation with the mirror image about an axis near the middle."""
    correlations = []
    for shift in range(-6, 7, 2):
        part = thumbnail[:, max(shift, 0) : _SIDE + min(shift, 0)]
        part = part - part.mean()
        correlations.append(np.vdot(part, part[:, ::-1]) / (np.vdot(part, part) + 1e-6))
    return float(max(correlations))
