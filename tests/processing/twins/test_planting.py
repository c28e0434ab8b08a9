import csv

import numpy as np
import pytest
from scipy import ndimage

from cofe.processing.corpora.phantom_images import Anatomy
from cofe.processing.radiographs import Radiograph, read_radiograph
from cofe.processing.study import Study
from cofe.processing.twins.canvas import Canvas
from cofe.processing.twins.lungs import LUNG_SIDES, find_lungs, resized
from cofe.processing.twins.planting import PAINTERS, paint
from cofe.processing.twins.twin import Planter, Twin

PLANTABLE = tuple(PAINTERS)
IN_THE_LUNG = [finding for finding in PLANTABLE if finding != "Support Devices"]


def plant(pixels, finding, rng, side=None):
    if (lungs := find_lungs(pixels)) is None:
        return None
    canvas = Canvas(pixels.astype(np.float32), lungs, side or LUNG_SIDES[rng.integers(2)], rng)
    return paint(pixels, canvas, finding, PAINTERS[finding])


def phantom(seed):
    """A healthy image, and the lungs from which it was drawn."""
    anatomy = Anatomy(np.random.default_rng(seed))
    return anatomy.pixels.clip(0, 1).astype(np.float32), {side: lung > 0.3 for side, lung in anatomy.lungs.items()}


def cases(finding, count=8):
    for seed in range(count):
        pixels, lungs = phantom(seed)
        yield pixels, lungs, plant(pixels, finding, np.random.default_rng(seed))


def check_box_and_side(before, twin):
    assert (twin.pixels.shape, twin.pixels.dtype) == (before.shape, before.dtype)
    assert 0 <= twin.pixels.min() <= twin.pixels.max() <= 1
    x0, y0, x1, y1 = np.rint(np.array(twin.box) * (before.shape[::-1] * 2)).astype(int)
    changed = twin.pixels != before
    assert changed[y0:y1, x0:x1].sum() == changed.sum()
    assert twin.mask.any() and changed[twin.mask].all()
    assert twin.side == ("left" if twin.box[0] + twin.box[2] > 1 else "right")


@pytest.mark.parametrize("seed", range(6))
def test_the_lungs_found_are_those_that_were_drawn(seed):
    pixels, drawn = phantom(seed)
    for side, found in find_lungs(pixels).items():
        assert (found & drawn[side]).sum() / (found | drawn[side]).sum() > 0.8


@pytest.mark.parametrize("finding", PLANTABLE)
def test_the_box_holds_every_change_and_lies_on_the_stated_side(finding):
    for pixels, _, twin in cases(finding):
        check_box_and_side(pixels, twin)


@pytest.mark.parametrize("finding", IN_THE_LUNG)
def test_a_lesion_lies_in_the_drawn_lung_and_in_the_stated_third_of_it(finding):
    for _, lungs, twin in cases(finding):
        lung = lungs[twin.side]
        assert ndimage.binary_dilation(lung, iterations=3)[twin.mask].mean() > 0.9
        if twin.zone:
            apex, base = np.flatnonzero(lung.any(axis=1))[[0, -1]] / len(lung)
            thirds = 3 * ((twin.box[1] + twin.box[3]) / 2 - apex) / (base - apex)
            assert thirds == pytest.approx(["upper", "middle", "lower"].index(twin.zone) + 0.5, abs=0.65)


def test_fluid_sinks_and_brightens_while_air_rises_and_darkens():
    for finding, sign in [("Pleural Effusion", 1), ("Pneumothorax", -1)]:
        for pixels, lungs, twin in cases(finding):
            assert sign * (twin.pixels - pixels)[twin.mask].mean() > 0
            assert sign * (np.nonzero(twin.mask)[0].mean() - np.nonzero(lungs[twin.side])[0].mean()) > 0


def test_ribs_show_through_a_consolidation():
    for pixels, lungs, twin in cases("Consolidation"):
        inside = twin.mask & ndimage.binary_erosion(lungs[twin.side], iterations=6)
        before, after = ((image - ndimage.gaussian_filter(image, 3))[inside] for image in (pixels, twin.pixels))
        assert np.corrcoef(before, after)[0, 1] > 0.5


@pytest.mark.parametrize("finding", PLANTABLE)
def test_the_seed_decides_the_lesion_and_the_input_is_left_alone(finding):
    pixels, _ = phantom(0)
    first, again, other = (plant(pixels, finding, np.random.default_rng(seed)).pixels for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    assert np.array_equal(pixels, phantom(0)[0])


@pytest.mark.parametrize(
    ("shape", "dtype", "side"),
    [((64, 64), np.float32, "left"), ((500, 410), np.float64, "right"), ((200, 260), np.float32, "left")],
)
def test_any_size_takes_every_finding_on_the_side_asked_for(shape, dtype, side):
    pixels = resized(phantom(3)[0], shape).astype(dtype)
    for finding in PLANTABLE:
        twin = plant(pixels, finding, np.random.default_rng(0), side)
        assert (twin.finding, twin.side) == (finding, side)
        check_box_and_side(pixels, twin)


def test_nothing_is_planted_where_there_are_no_lungs():
    rng = np.random.default_rng(0)
    ramp = np.tile(np.linspace(0, 1, 224), (224, 1))
    for pixels in (np.zeros((224, 224)), np.ones((224, 224)), rng.random((224, 224)), ramp, np.zeros((1, 1))):
        assert plant(pixels, "Lung Lesion", rng) is None


def test_real_radiographs_take_every_finding(real_data):
    with (real_data / "iu-xray/indiana_projections.csv").open() as table:
        names = [row["filename"] for row in csv.DictReader(table) if row["projection"] == "Frontal"]
    paths = [real_data / "iu-xray/images/images_normalized" / name for name in names[:30]]
    images = [read_radiograph(path).pixels for path in paths if path.exists()]
    usable = [pixels for pixels in images if find_lungs(pixels)]
    assert len(usable) >= 0.85 * len(images)
    rng = np.random.default_rng(0)
    for pixels, finding in zip(usable, PLANTABLE * 4, strict=False):
        twin = plant(pixels, finding, rng)
        check_box_and_side(pixels, twin)
        if finding in IN_THE_LUNG:  # it covers air, which is darker than the spine
            assert pixels[twin.mask].mean() < pixels[64:192, 118:138].mean()


def test_the_nodules_that_a_radiologist_marked_lie_in_the_lungs_found(real_data):
    with (real_data / "nih/boxes.csv").open() as table:
        boxes = [row for row in csv.DictReader(table) if row["finding"] == "Nodule"]
    inside = []
    for box in boxes[:25]:
        pixels = read_radiograph(real_data / "nih" / box["image"]).pixels
        if lungs := find_lungs(pixels):
            x, y = ((float(box[f"{axis}0"]) + float(box[f"{axis}1"])) / 2 for axis in "xy")
            inside.append(lungs["left" if x > 0.5 else "right"][int(y * pixels.shape[0]), int(x * pixels.shape[1])])
    assert len(inside) >= 18 and np.mean(inside) >= 0.7


@pytest.mark.parametrize("width", [2, 40])
def test_a_sham_shifts_the_tissue_as_far_for_a_small_lesion_as_for_a_large_one(width):
    change, moved = np.zeros((100, 100), np.float32), []
    change[30 : 30 + width, 30 : 30 + width] = 1e-6
    for ramp in np.indices((100, 100), np.float32) / 100:  # each pixel's grey says where it came from
        study = Study((Radiograph(ramp),))
        sham = Planter(study).sham(Twin(study, change=change), seed=0)
        moved.append(100 * (sham.study.frontal().pixels - ramp))
    assert np.hypot(*moved).max() == pytest.approx(0.8, abs=0.3)  # pixels; a grey level is 0.4 of one
