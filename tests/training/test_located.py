"""Reports that say where: their targets, what the maps learn from, and a run's outputs against the phantoms' masks."""

import json

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from small_models import QUICK_RUN, phantoms

import cofe
from cofe.cli.main import main
from cofe.observations import DENIED, UNSAID, place_of, slot_of
from cofe.processing.corpora.annotations import Box
from cofe.processing.corpora.phantoms import mask_path
from cofe.processing.files.tables import write_csv
from cofe.processing.reports.defects import find_defects
from cofe.processing.reports.reading import read_findings, vocabulary_labeler
from cofe.processing.reports.vocabularies import load_vocabulary
from cofe.processing.vocabulary import CHEXPERT, SIDES, ZONES
from cofe.training.data import state_cache
from cofe.training.data.images import ImageFiles
from cofe.training.data.located import LocatedReports, normal_report
from cofe.training.data.supervision import box_regions, with_no_finding
from cofe.training.recipes.recipe import Recipe

FULL = "Heart size is normal. The lungs are clear. No pleural effusion or pneumothorax."


def located(vocabulary):
    reports = [f"{FULL} The trachea is midline."] * 8 + ["The lungs are clear."] * 5
    normal, findings = normal_report(reports, list("abcdefghijklm"), vocabulary), len(vocabulary.findings)
    return LocatedReports(vocabulary, normal, np.zeros((1, findings), int), np.zeros(findings, bool))


@pytest.mark.parametrize(
    ("slots", "report"),
    [
        ({}, FULL),
        (
            {"Pneumothorax": slot_of(1, 0)},
            "There is a left pneumothorax. Heart size is normal. The lungs are clear. There is no pleural effusion.",
        ),
        ({"Edema": UNSAID}, "Heart size is normal. No pleural effusion or pneumothorax. There is no consolidation."),
    ],
)
def test_a_report_states_its_findings_and_denies_only_what_is_absent(slots, report):
    assert located(CHEXPERT).report(np.array([slots.get(name, DENIED) for name in CHEXPERT.findings])) == report


def test_the_normal_wording_is_the_commonest_sentences_and_not_one_writers_template():
    template = "The lungs are clear bilaterally. Specifically, no pneumothorax or effusion.. Heart size normal."
    hearts = ["Heart size is normal.", "Heart size is normal.", "Normal heart size."]
    pleuras = ["No pneumothorax.", "No pneumothorax.", "No effusion or pneumothorax.", "No effusion or pneumothorax."]
    varied = [f"{heart} The lungs are clear. {pleura}" for heart in hearts for pleura in pleuras] * 3
    reports = [template] * 13 + varied
    assert max(map(reports.count, varied)) < reports.count(template)
    normal = normal_report(reports, list(map(str, range(len(reports)))), CHEXPERT)
    assert " ".join(normal) == "Heart size is normal. The lungs are clear. No effusion or pneumothorax."


def test_any_made_up_report_reads_back_as_its_slots():
    vocabulary, rng = load_vocabulary("extended"), np.random.default_rng(0)
    reports = located(vocabulary)
    slots = np.array([reports.made_up(rng) for _ in range(300)])
    texts = list(map(reports.report, slots))
    read = read_findings(texts, vocabulary)
    assert np.array_equal(read.statuses == 1, slots > 0) and (slots > 0).any(axis=0).all()
    assert not ((read.statuses == 0) & (slots == UNSAID)).any()
    assert not find_defects(texts, vocabulary_labeler(vocabulary)).any()
    for row, column in np.argwhere(slots > 0):
        assert (SIDES[read.sides[row, column]], ZONES[read.zones[row, column]]) == place_of(slots[row, column])


def test_a_box_weighs_its_centre_most_and_no_finding_can_be_unknown():
    (weights,) = box_regions([Box(3, 0.5, 0.25, 0.75, 0.5)], 4).values()
    assert divmod(weights.argmax(), 4) == (1, 2)
    labels = np.zeros((3, 14), int)
    labels[0, 13], labels[1, 0], labels[2, :2] = 1, -1, (-1, 1)
    assert with_no_finding(labels)[:, -1].tolist() == [1, -1, 0]


def test_the_demo_points_at_the_lesions_whose_masks_it_never_saw(phantom_run):
    test = cofe.load_prepared(phantom_run / "data").splits["test"][:]
    near, sides = [], []
    for study, result in zip(test["id"], cofe.generate_reports(phantom_run, test["image_path"]), strict=True):
        assert len(result["findings"]) == 14 and "Edema" in result["untrained_findings"]
        assert set(result["points"]) == set(CHEXPERT.findings) - set(result["untrained_findings"])
        for seen in result["observations"]:
            if seen["side"] and (mask := mask_path(phantom_run / "phantoms", study, seen["finding"])).exists():
                pixels = np.asarray(Image.open(mask))
                centre = np.argwhere(pixels).mean(axis=0)[::-1] / len(pixels)
                near.append(np.linalg.norm(centre - seen["point"]) < 0.2)
                sides.append(seen["side"] == ("left" if centre[0] > 0.5 else "right"))
    assert len(sides) > 30 and np.mean(sides) > 0.9 and np.mean(near) > 0.8
    metrics = json.loads((phantom_run / "metrics.json").read_text())
    assert metrics["side_accuracy"] > 0.8 > metrics["baselines"]["shuffled_images"]["side_accuracy"]


def test_a_run_learns_a_users_finding_from_boxes_alone_and_says_whose_they_were(tmp_path, capsys):
    (tmp_path / "extra").mkdir()
    for number, phantom in enumerate(phantoms(12)):
        Image.fromarray(phantom.pixels).save(tmp_path / f"extra/{number}.png")
    box = {"finding": "Bulla", "x0": 0.6, "y0": 0.1, "x1": 0.9, "y1": 0.4}
    write_csv(tmp_path / "extra/boxes.csv", ["image", *box], [{"image": f"{number}.png"} | box for number in range(12)])
    (tmp_path / "mine.yaml").write_text(
        "format_version: 1\nfindings:\n  Bulla:\n    phrases: [bulla]\n    side: true\n"
    )
    settings = {"discriminator_pooling": "map", "discriminator_image_learning_rate": 0, "discriminator_epochs": 8}
    settings |= {"vocabulary": str(tmp_path / "mine.yaml"), "planted_lesions": 4, "discriminator_learning_rate": 0.02}
    (tmp_path / "recipe.yaml").write_text(json.dumps({"base": "demo", **QUICK_RUN, **settings}))
    run, extra = tmp_path / "run", tmp_path / "extra"

    assert main(["train", str(tmp_path / "recipe.yaml"), "--extra-data", str(extra), "--out", str(run)]) == 0

    (tmp_path / "mine.yaml").unlink()
    (result,) = cofe.generate_reports(run, run / "phantoms/images/phantom-00000.png")
    x, y = result["points"]["Bulla"]
    assert 0.6 < x < 0.9 and 0.1 < y < 0.4 and list(result["findings"]) == list(cofe.CLASSES)
    assert len(json.loads((run / "model/config.json").read_text())["corpora"]) == 2
    assert "was trained on" in " ".join(cofe.evaluate_model(run, extra, split="train", resamples=0)["warnings"])
    assert "discriminator.locator.position.weight" in load_file(run / "model/model.safetensors")


def test_the_shared_cache_follows_the_layers_and_the_pixels_and_not_the_path(tmp_path, monkeypatch):
    monkeypatch.setattr(state_cache, "cache_folder", lambda purpose: tmp_path / purpose)
    stem, encoded = torch.nn.Sequential(torch.nn.Flatten(2), torch.nn.Linear(64, 4)), []
    stem.register_forward_hook(lambda _, inputs, output: encoded.append(len(output)))

    def cached(name, pictures):
        for number, pixels in enumerate(pictures):
            Image.fromarray(pixels).save(tmp_path / f"{name}{number}.png")
        files = ImageFiles([str(tmp_path / f"{name}{number}.png") for number in range(2)], cofe.CoFEImageProcessor(8))
        encoded.clear()
        state_cache.cache_states(stem, files, tmp_path / f"{name}.npy", Recipe(shared_cache=True, precision="fp32"))
        return np.load(tmp_path / f"{name}.npy"), 2 in encoded

    a, b, c = (phantom.pixels for phantom in phantoms(3))
    (first, was_encoded), (moved, was_encoded_again) = cached("first", [a, b]), cached("moved", [b, a])
    assert was_encoded and not was_encoded_again and np.array_equal(moved, first[::-1])
    assert cached("other", [a, c])[1]
    stem[1].bias.data += 1
    assert cached("retrained", [a, b])[1]
