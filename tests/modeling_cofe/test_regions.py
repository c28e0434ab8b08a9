"""Regions and their controls, against the phantoms' own masks and against models whose behaviour is known."""

import numpy as np
import pytest
import torch
from small_models import build

from cofe.edits import elsewhere, exposed_like, narrowed, pasted, smoothed
from cofe.inference.loading import load_model
from cofe.processing.corpora.phantom_images import touched_patches
from cofe.processing.corpora.phantoms import PHANTOM_FINDINGS, draw_phantom
from cofe.regions import RegionFinder


def phantom(findings, seed=0):
    return draw_phantom(findings, np.random.default_rng([99, seed]))


def pixel_values(drawn):
    return torch.from_numpy(drawn.pixels / 255).float().expand(3, -1, -1)


@pytest.mark.parametrize("has_average", [True, False])
def test_regions_lie_on_lesions_and_their_figures_are_the_models_own(has_average, phantom_run):
    model, processor = load_model(phantom_run)
    if not has_average:
        model.config.donor_classes = []
    regions = []
    for seed, finding in enumerate(PHANTOM_FINDINGS * 2):
        drawn, label = phantom([finding], seed), model.config.class_names.index(finding)
        found = model.explain(**processor(images=drawn.pixels, return_tensors="pt"), finding=finding, max_new_tokens=1)
        assert len(found.regions) == (finding in found.diagnosed_findings)
        for region in found.regions:
            edited = torch.cat([region.edited_pixel_values, region.control_pixel_values])
            after, control = model.predict_findings(edited)[:, label].tolist()
            assert (region.probability_after, region.probability_control) == pytest.approx((after, control), abs=1e-4)
            assert region.passed == (after <= region.threshold < control)
            regions.append(
                region.passed and not set(region.patches).isdisjoint(touched_patches(drawn.masks[finding], 12))
            )
    assert len(regions) >= 8
    assert np.mean(regions) >= 0.75


@pytest.mark.parametrize(
    ("after", "control", "stray", "confidence"),
    [(-2, 1, -1, "high"), (-0.1, 0.1, -1, "medium"), (-2, 1, 1, "medium"), (-2, -1, -1, "low"), (0.5, 1, -1, "low")],
)
def test_a_failed_test_lowers_the_confidence_and_keeps_the_region(after, control, stray, confidence, monkeypatch):
    """The model has no maps. Its margins are scripted, by whether an edit reaches the corner where `order` starts."""
    model, processor, _ = build()
    image = processor(images=phantom([]).pixels, return_tensors="pt")["pixel_values"][0]
    finder = RegionFinder(model.eval(), image)
    assert finder.maps is None and finder.region(0).patches
    finder.margins = torch.tensor([1.0] + [-1] * 12)

    def margins(edited):
        is_region = (edited[0, 0, 0, 0] - image[0, 0, 0]).abs() > 1e-4
        return torch.tensor([[after if is_region else control, stray] + [-1.0] * 12])

    monkeypatch.setattr(model.image_stem, "forward", lambda pixels: pixels)
    monkeypatch.setattr(model.discriminator, "diagnose", margins)
    region = finder.region(0, donor=-image, order=range(finder.grid**2))

    assert (region.confidence, region.passed) == (confidence, confidence != "low")
    assert region.patches[0] == 0 and region.box[:2] == [0, 0]
    assert region.stray_findings == ["Cardiomegaly"] * (stray > 0)


@pytest.mark.parametrize("grid", [2, 12, 37])
def test_a_control_is_as_large_as_its_region_and_apart_from_it(grid):
    image, rng = pixel_values(phantom([])), np.random.default_rng(0)
    for count in (1, grid**2 // 4):
        for patches in (list(range(count)), rng.permutation(grid**2)[:count].tolist()):
            assert len(set(elsewhere(patches, image, grid)) - set(patches)) == count


def test_the_control_for_a_square_of_lung_is_a_square_of_lung():
    image = pixel_values(phantom([]))
    control = sorted(elsewhere([51, 52, 63, 64], image, 12))
    assert [patch - control[0] for patch in control] == [0, 1, 12, 13]
    assert torch.nn.functional.avg_pool2d(image, 16)[0].flatten()[control].mean() < 0.35  # the body is at 0.55


@pytest.mark.parametrize("has_donor", [True, False])
def test_an_edit_takes_out_a_nodule_and_leaves_the_rest(has_donor):
    drawn, overexposed = phantom(["Lung Lesion"]), 0.5 * pixel_values(phantom([], 1)) + 1
    image, nodule = pixel_values(drawn), drawn.masks["Lung Lesion"]
    around = np.any([np.roll(nodule, step, axis) for step in (-8, 8) for axis in (0, 1)], axis=0)
    paint = exposed_like(overexposed, image) if has_donor else smoothed(image)
    edited = pasted(image, paint, touched_patches(around, 12).tolist(), 12)
    assert edited[0][nodule].mean() < image[0][nodule].mean() - 0.15
    assert ((edited - image).abs() > 0.01).float().mean() < 0.1


def test_narrowing_shrinks_a_heart_and_leaves_the_chests_walls():
    chest = torch.ones(3, 100, 100)
    chest[..., 10:30] = chest[..., 70:90] = 0
    is_bright = narrowed(chest)[0, 0] > 0.5
    assert 24 <= is_bright[10:90].sum() <= 32
    assert is_bright[:10].all() and is_bright[90:].all() and not is_bright[[10, 89]].any()
