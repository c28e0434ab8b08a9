"""Draws chest-like images. Coordinates run from 0 to 1, and the patient's right is on the image's left."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter

SIDE = 192
# A lesion touches at most a tenth of the patches on each of these grids: the demo's, ViT/16's and DINOv2's.
GRIDS = (12, 14, 16)
_Y, _X = (np.mgrid[:SIDE, :SIDE].astype(np.float32) + 0.5) / SIDE
_OUTWARD = {"right": -1, "left": 1}
_SIDES, _ZONES = ("left", "right"), ("upper", "lower")


@dataclass(frozen=True)
class Lesion:
    change: np.ndarray  # added to the image; zero outside the mask
    place: dict[str, str]  # the words that a report needs: `side`, `zone`

    @property
    def mask(self) -> np.ndarray:
        return self.change != 0


class Anatomy:
    """One patient's build, position and healthy image."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.midline = rng.uniform(0.47, 0.53)
        self.lung_width = rng.uniform(0.145, 0.17)
        self.apex = rng.uniform(0.1, 0.16)
        self.base = rng.uniform(0.76, 0.84)
        self.heart_width = rng.uniform(0.115, 0.135)
        self.heart = self.heart_shape(0)
        self.lungs = {side: self._lung(side) for side in _OUTWARD}

        lungs = self.lungs["left"] + self.lungs["right"]
        body = _ellipse(self.midline, 0.62, 2 * self.lung_width + rng.uniform(0.13, 0.17), 0.68, edge=0.12)
        spine = np.exp(-(((_X - self.midline) / 0.035) ** 2)) * (1 + 0.15 * np.sin(_Y * 110))
        rib_phase = (_Y - rng.uniform(0.7, 1.1) * (_X - self.midline) ** 2) * rng.uniform(68, 82) + rng.uniform(0, 6)
        ribs = np.clip(np.sin(rib_phase), 0, 1) * rng.uniform(0.05, 0.09)
        self.pixels = (
            0.05
            + body * (0.5 + 0.12 * _Y + 0.12 * spine)
            + lungs * (ribs + 0.025 * _texture(rng, 1.6) - rng.uniform(0.33, 0.39))
            + 0.08 * self.heart
        )

    def lung_centre(self, side: str) -> float:
        return self.midline + _OUTWARD[side] * (self.lung_width + 0.035)

    def heart_shape(self, growth: float) -> np.ndarray:
        return _ellipse(self.midline + 0.035 + growth / 2, self.base - 0.14, self.heart_width + growth / 2, 0.125)

    def spot(self, side: str, zone: str, rng: np.random.Generator) -> tuple[float, float]:
        depth = rng.uniform(0.26, 0.38) if zone == "upper" else rng.uniform(0.54, 0.62)
        x = self.lung_centre(side) + _OUTWARD[side] * rng.uniform(0, 0.06)
        return x, self.apex + depth * (self.base - self.apex)

    def _lung(self, side: str) -> np.ndarray:
        centre, height = self.lung_centre(side), self.base - self.apex
        field = _ellipse(centre, self.apex + 0.7 * height, self.lung_width, 0.7 * height)
        dome = self.base - 0.06 + 2.2 * (_X - centre + _OUTWARD[side] * 0.03) ** 2
        return field * _ramp((dome - _Y) / 0.02) * (1 - self.heart)


def draw_chest(
    findings: list[str], rng: np.random.Generator, faintest: float = 1.0
) -> tuple[np.ndarray, dict[str, Lesion]]:
    """An 8-bit image with `findings`, and the lesion of each. A lesion keeps from `faintest` to all of its contrast."""
    while True:
        anatomy = Anatomy(rng)
        lesions = {name: LESIONS[name](anatomy, rng) for name in findings}
        if all(_is_small(lesion.mask) for lesion in lesions.values()):
            break
    # From a generator of their own, so that `faintest` changes nothing else.
    contrasts = rng.spawn(1)[0].uniform(faintest, 1, len(lesions)).tolist()
    pixels = anatomy.pixels + sum(each.change * kept for each, kept in zip(lesions.values(), contrasts, strict=True))
    return _exposed(pixels, rng), lesions


def draw_lateral(findings: list[str], has_hidden_nodule: bool, rng: np.random.Generator) -> np.ndarray:
    """The patient faces left. It shows any nodule or effusion, and alone shows a nodule behind the heart."""
    middle, depth, base = rng.uniform(0.46, 0.52), rng.uniform(0.25, 0.29), rng.uniform(0.74, 0.82)
    dome = base - 0.1 + 0.3 * (_X - middle) + 0.6 * (_X - middle) ** 2
    heart = _ellipse(middle - 0.16, base - 0.21, 0.13, 0.15, edge=0.3)
    lung = _ellipse(middle, 0.66, depth, rng.uniform(0.5, 0.55)) * _ramp((dome - _Y) / 0.02) * (1 - 0.8 * heart)
    spine = np.exp(-(((_X - middle - depth + 0.05 + 0.5 * (_Y - 0.5) ** 2) / 0.04) ** 2)) * (1 + 0.2 * np.sin(_Y * 110))
    ribs = np.clip(np.sin((_Y + 0.5 * _X) * rng.uniform(68, 82)), 0, 1) * rng.uniform(0.04, 0.07)
    pixels = 0.05 + _ellipse(middle + 0.02, 0.66, depth + 0.09, 0.75, edge=0.12) * (0.52 + 0.12 * _Y + 0.15 * spine)
    pixels += lung * (ribs + 0.025 * _texture(rng, 1.6) - rng.uniform(0.31, 0.37))
    if "Pleural Effusion" in findings:
        pixels += lung * _ramp((_Y - base + 0.1 + 0.25 * (_X - middle)) / 0.02) * (0.78 - pixels)
    if has_hidden_nodule or "Lung Lesion" in findings:
        x, y = (0.05, base - 0.22) if has_hidden_nodule else (0, 0.36)
        radius = rng.uniform(0.032, 0.042)
        pixels += 0.5 * _ellipse(
            middle + x + rng.uniform(-0.03, 0.05), y + rng.uniform(-0.05, 0.05), radius, radius, 0.3
        )
    return _exposed(pixels, rng)


def touched_patches(mask: np.ndarray, grid: int) -> np.ndarray:
    rows, columns = np.nonzero(mask)
    return np.unique(rows * grid // mask.shape[0] * grid + columns * grid // mask.shape[1])


def _exposed(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    exposed = pixels * rng.uniform(0.92, 1.08) + rng.uniform(-0.03, 0.03) + rng.normal(0, 0.012, pixels.shape)
    return (exposed.clip(0, 1) * 255).round().astype(np.uint8)


def _is_small(mask: np.ndarray) -> bool:
    return all(0 < len(touched_patches(mask, grid)) <= grid**2 / 10 for grid in GRIDS)


def _cardiomegaly(anatomy: Anatomy, rng: np.random.Generator) -> Lesion:
    grown = anatomy.heart_shape(rng.uniform(0.09, 0.12))
    beyond_old_border = _ramp((_X - anatomy.midline - 0.06) / 0.03)
    shadow = grown * beyond_old_border * _ramp(anatomy.lungs["left"] * 20)
    return Lesion(shadow * (0.7 - anatomy.pixels), {})


def _effusion(anatomy: Anatomy, rng: np.random.Generator) -> Lesion:
    side = str(rng.choice(_SIDES))
    outward = (_X - anatomy.lung_centre(side)) * _OUTWARD[side]
    meniscus = anatomy.base - rng.uniform(0.09, 0.12) - 3.5 * np.clip(outward, 0, None) ** 2
    fluid = _ramp((_Y - meniscus) / 0.02) * _ramp((outward + 0.04) / 0.05) * anatomy.lungs[side]
    return Lesion(fluid * (0.78 - anatomy.pixels), {"side": side})


def _pneumothorax(anatomy: Anatomy, rng: np.random.Generator) -> Lesion:
    side = str(rng.choice(_SIDES))
    pleura = anatomy.apex + rng.uniform(0.09, 0.13) + 4 * (_X - anatomy.lung_centre(side)) ** 2
    air = _ramp((pleura - _Y) / 0.01)
    line = _ramp(2 - np.abs(_Y - pleura) / 0.006)
    return Lesion(anatomy.lungs[side] * (0.35 * line - air * (anatomy.pixels - 0.02)), {"side": side})


def _nodule(anatomy: Anatomy, rng: np.random.Generator) -> Lesion:
    side, zone = str(rng.choice(_SIDES)), str(rng.choice(_ZONES))
    radius = rng.uniform(0.032, 0.042)
    disc = _ellipse(*anatomy.spot(side, zone, rng), radius, radius, edge=0.3)
    return Lesion(rng.uniform(0.46, 0.54) * disc, {"side": side, "zone": zone})


def _consolidation(anatomy: Anatomy, rng: np.random.Generator) -> Lesion:
    side, zone = str(rng.choice(_SIDES)), str(rng.choice(_ZONES))
    cloud = _ellipse(*anatomy.spot(side, zone, rng), rng.uniform(0.09, 0.11), rng.uniform(0.08, 0.1), edge=0.35)
    mottling = np.clip(0.22 + 0.07 * _texture(rng, 1.2), 0.02, None)
    return Lesion(cloud * mottling * anatomy.lungs[side], {"side": side, "zone": zone})


def _pacemaker(anatomy: Anatomy, rng: np.random.Generator) -> Lesion:
    side = str(rng.choice(_SIDES))
    x = anatomy.lung_centre(side) + _OUTWARD[side] * rng.uniform(0.08, 0.11)
    y = anatomy.apex + rng.uniform(0.16, 0.2)
    case = _ramp((0.045 - np.abs(_X - x)) / 0.008) * _ramp((0.035 - np.abs(_Y - y)) / 0.008)
    return Lesion(case * (0.98 - anatomy.pixels), {"side": side})


LESIONS: dict[str, Callable[[Anatomy, np.random.Generator], Lesion]] = {
    "Cardiomegaly": _cardiomegaly,
    "Lung Lesion": _nodule,
    "Consolidation": _consolidation,
    "Pneumothorax": _pneumothorax,
    "Pleural Effusion": _effusion,
    "Support Devices": _pacemaker,
}


def _ramp(values: np.ndarray) -> np.ndarray:
    return np.clip(values, 0, 1)


def _ellipse(x: float, y: float, width: float, height: float, edge: float = 0.08) -> np.ndarray:
    return _ramp((1 - np.hypot((_X - x) / width, (_Y - y) / height)) / edge)


def _texture(rng: np.random.Generator, grain: float) -> np.ndarray:
    noise = gaussian_filter(rng.standard_normal((SIDE, SIDE), dtype=np.float32), grain)
    return noise / noise.std()
