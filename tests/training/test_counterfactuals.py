"""Mined splits and explanations, with the model that the short demo trains."""

import json
import os
import re
import shutil
from functools import partial

import manual
import numpy as np
import pytest
import torch
from datasets import ClassLabel, Image, load_dataset
from small_models import QUICK_RUN
from stock_models import put_llava

import cofe
from cofe.inference.loading import load_model
from cofe.patches import swap_patches
from cofe.processing.corpora.phantom_images import touched_patches
from cofe.processing.corpora.phantoms import PHANTOM_FINDINGS, draw_phantom
from cofe.processing.corpora.storage import load_prepared
from cofe.processing.reports.reading import read_findings
from cofe.processing.vocabulary import CHEXPERT, CLASSES, SIDES
from cofe.search import Flip
from cofe.training.counterfactuals.lookalikes import Lookalikes
from cofe.training.counterfactuals.miner import Case, Miner, Seen
from cofe.training.counterfactuals.negatives import build_bank
from cofe.training.counterfactuals.splits import read_splits
from cofe.training.data.studies import Studies, studies_by_split
from cofe.training.recipes.settings import MiningSettings

COLUMNS = (
    "id image report label negative_id negative_report negative_label bleu patches counterfactual_image "
    "counterfactual_label flipped sham_flipped sham_id outcome"
)


def mine(run, out, **options):
    return cofe.mine(run, run / "data", out, max_searches=40, **options)


@pytest.fixture(scope="module")
def mined(phantom_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mined") / "splits"
    mine(phantom_run, folder)
    return folder


@pytest.fixture(scope="module")
def trained(phantom_run):
    return load_model(phantom_run, torch.device("cpu"))


def test_plain_datasets_opens_the_splits(mined, tmp_path):
    dataset = load_dataset(str(mined), cache_dir=str(tmp_path))
    features = dataset["test"].features
    assert list(dataset) == ["train", "validation", "test"]
    assert list(features) == COLUMNS.split()
    assert (features["counterfactual_image"], features["label"]) == (Image(), ClassLabel(names=list(CLASSES)))
    streamed = next(iter(load_dataset(str(mined), split="test", streaming=True)))
    assert (streamed["id"], streamed["image"].size) == (dataset["test"][0]["id"], (96, 96))


def test_each_stored_flip_and_sham_is_true_of_the_stored_pixels(mined, trained, tmp_path):
    model, processor = trained
    dataset = load_dataset(str(mined), cache_dir=str(tmp_path))
    train = {row["id"]: row for row in dataset["train"]}

    def pixels(image):
        return processor(images=image, return_tensors="pt")["pixel_values"][0]

    def shows(image, label):
        return bool(model.predict_findings(image[None])[0, label] > model.discriminator.thresholds[label].sigmoid())

    flips = [row for row in dataset["test"] if row["flipped"]]
    assert len(flips) >= 15
    assert {row["sham_flipped"] for row in flips} >= {True, False}
    for row in flips:
        image, label = pixels(row["image"]), row["label"]
        negative, sham = (pixels(train[row[donor]]["image"]) for donor in ("negative_id", "sham_id"))
        assert row["negative_report"] == train[row["negative_id"]]["report"]
        assert pixels(row["counterfactual_image"]).equal(swap_patches(image, negative, row["patches"], 12))
        assert shows(image, label)
        assert shows(sham, label)
        assert not shows(pixels(row["counterfactual_image"]), label)
        assert row["sham_flipped"] != shows(swap_patches(image, sham, row["patches"], 12), label)
    summary = json.loads((mined / "mining.json").read_text())["splits"]["test"]
    assert (summary["flips"], summary["sham_flips"]) == (len(flips), sum(row["sham_flipped"] for row in flips))


@pytest.mark.parametrize(("appears", "outcome"), [(2, "flipped"), (13, "flipped"), (3, "wrong_direction")])
def test_a_flip_must_move_toward_the_donor(appears, outcome, trained):
    model, _ = trained
    donor_has_opacity = Studies(["d"], ["d"], [], [""], np.eye(14, dtype=bool)[[2]])
    miner = Miner(model, donor_has_opacity, None, MiningSettings())
    before, after = 2 * torch.eye(14)[[1, appears]] - 1
    assert miner.outcome(Case(Seen(None, None, before), 1, 0), Flip([0], after)) == outcome


def test_interrupted_mining_carries_on_and_ids_alone_rebuild_the_rest(phantom_run, mined, tmp_path, monkeypatch):
    chunks = []

    def dying_once(self, *arguments, original=Miner.mine):
        chunks.append(arguments[0])
        if len(chunks) == 5:
            raise KeyboardInterrupt
        return original(self, *arguments)

    monkeypatch.setattr(Miner, "mine", dying_once)
    with pytest.raises(KeyboardInterrupt):
        mine(phantom_run, tmp_path / "ids", ids_only=True)
    assert not (tmp_path / "ids").exists()
    mine(phantom_run, tmp_path / "ids", ids_only=True)

    assert len(chunks) == 9 + 1
    assert [path.name for path in tmp_path.iterdir()] == ["ids"]
    for name in ("default", "twins", "preference"):
        columns = load_dataset(
            str(tmp_path / "ids"), name, split="test", cache_dir=str(tmp_path / "cache")
        ).column_names
        assert not [name for name in columns if re.search("image|report|chosen|rejected", name)]
    cofe.rebuild_counterfactuals(tmp_path / "ids", phantom_run / "data", tmp_path / "whole")
    for file in (file for name in ("data", "twins", "preference") for file in (mined / name).iterdir()):
        assert (tmp_path / "whole" / file.relative_to(mined)).read_bytes() == file.read_bytes()


def test_two_processes_mine_the_rows_of_one(phantom_run, mined, tmp_path, in_two_processes):
    in_two_processes(
        "-m",
        "cofe.cli",
        "mine",
        phantom_run,
        "--data",
        phantom_run / "data",
        "--out",
        tmp_path / "two",
        "--max-searches",
        40,
        "--ids-only",
    )
    two, one = read_splits(tmp_path / "two"), read_splits(mined)
    assert (two.rows, two.twins) == (one.rows, one.twins)


def test_each_twin_differs_from_its_study_as_its_row_says(mined, phantom_run, tmp_path):
    twins, preference = (load_dataset(str(mined), name, cache_dir=str(tmp_path)) for name in ("twins", "preference"))
    studies = studies_by_split(load_prepared(phantom_run / "data"))
    assert all(set(rows["id"]) <= set(studies[split].ids) for split, rows in twins.items())
    assert set(twins["test"]["kind"]) == {"plant", "move", "remove"}
    seeds = [set(rows["seed"]) - {None} for rows in twins.values()]
    assert len(set().union(*seeds)) == sum(map(len, seeds))  # no lesion is drawn in two splits
    for row, preferred in zip(twins["test"], preference["test"], strict=True):
        before, after, sham = (np.asarray(row[name], int) for name in ("image", "twin_image", "sham_image"))
        changed = (np.argwhere(before != after)[:, ::-1] + 0.5) / 96  # the pixels' centres
        said, column = read_findings([row["report"], row["twin_report"]], CHEXPERT), CLASSES.index(row["finding"])
        affirmed, sides = (said.statuses[:, column] == 1).tolist(), [SIDES[code] for code in said.sides[:, column]]
        assert affirmed == {"plant": [False, True], "move": [True, True], "remove": [True, False]}[row["kind"]]
        assert (sham != before).any() and (sham != after).any()
        if row["kind"] == "move":
            assert sides[::-1] == [row["side"], {"left": "right", "right": "left"}[row["side"]]]
        else:
            assert (changed >= row["box"][:2]).all() and (changed < row["box"][2:]).all()
        if row["kind"] == "plant" and row["finding"] != "Support Devices":  # a line crosses the midline
            assert sides[1] == row["side"] == ("left" if changed[:, 0].mean() > 0.5 else "right")
        if row["kind"] == "remove":
            assert {row["donor_id"], row["sham_id"]} <= set(studies["train"].ids)
        assert np.array_equal(preferred["images"][0], after)
        assert [preferred[name][0]["content"] for name in ("chosen", "rejected")] == [row["twin_report"], row["report"]]


@pytest.mark.parametrize("is_real", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_the_manuals_example_trains_a_stock_model_on_the_preferences(is_real, mined, tmp_path, monkeypatch):
    trl = pytest.importorskip("trl")
    if is_real and not os.environ.get("COFE_TEST_DOWNLOADS"):
        pytest.skip("set COFE_TEST_DOWNLOADS=1 to download SmolVLM")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "DIR").symlink_to(mined)
    if not is_real:
        put_llava(tmp_path / "HuggingFaceTB/SmolVLM-256M-Instruct")
    short = {"max_steps": 3, "per_device_train_batch_size": 1, "logging_steps": 1, "learning_rate": 1e-4}
    short |= {"use_cpu": True, "bf16": False, "save_strategy": "no", "gradient_checkpointing": False}
    monkeypatch.setattr(trl, "DPOConfig", lambda *given, own=trl.DPOConfig, **named: own(*given, **named | short))
    # One pair, so that three steps can show that it is learned.
    load = partial(load_dataset, cache_dir="cache")
    monkeypatch.setattr("datasets.load_dataset", lambda *given, **named: load(*given, **named).select([0]))
    (snippet,) = manual.blocks((manual.ROOT / "docs/twins.md").read_text(), "py")
    assert "cofe" not in snippet
    exec(snippet, names := {})
    first, _, last = (entry["loss"] for entry in names["trainer"].state.log_history if "loss" in entry)
    assert first == pytest.approx(np.log(2), abs=0.01) and last < first


def test_a_donor_chosen_by_its_image_is_a_healthy_lookalike_and_its_sham_the_clearest_case():
    ramp = torch.linspace(0, 1, 32).expand(1, 32, 32)
    images = [ramp + 0.01 * torch.rand(1, 32, 32) for _ in range(36)] + [ramp.transpose(1, 2)] * 2
    labels = np.eye(3, dtype=bool)[[0, 0, 0, 1] + [2] * 34]
    margins = torch.zeros(38, 3)
    # The lowest scores go to the study's own patient, to one with another finding, and to one of another build.
    margins[[0, 1, 2, 3, 4, 37], 0] = torch.tensor([-1.0, 1, 2, -9, -9, -9])
    margins[5:36, 0] = -1
    train = Studies([str(at) for at in range(38)], [str(at) for at in range(38)], [], [], labels)
    alike = Lookalikes(train, build_bank(labels, 38, 0), lambda study: (images[study], margins[study]))
    donors = alike.donors(ramp, 0, patient="4")
    assert 5 <= donors.negative < 36 and donors.shams == [2, 1]


def test_training_takes_mined_splits_in_place_of_mining(phantom_run, mined, tmp_path, monkeypatch):
    monkeypatch.delattr(Miner, "mine")
    settings = QUICK_RUN | {"counterfactuals": mined, "batch_size": 60, "discriminator_batch_size": 60}
    with pytest.raises(cofe.InputError, match="12 patches a side and this image encoder has 4"):
        cofe.train("demo", phantom_run / "data", out=tmp_path / "run", **settings)
    with pytest.raises(cofe.InputError, match="is not in the train split"):
        cofe.demo(tmp_path / "few", **settings | {"image_size": 96})

    cofe.train("demo", phantom_run / "data", out=tmp_path / "run", **settings | {"image_size": 96})

    assert read_splits(tmp_path / "run/counterfactuals").rows["train"] == read_splits(mined).rows["train"]
    assert "counterfactual_loss" in (tmp_path / "run/checkpoints/best/log.json").read_text()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "mining.json").write_text('{"format_version": 2}'), "upgrade cofe"),
        (lambda folder: (folder / "mining.json").write_text("{"), "is damaged"),
        (lambda folder: next(folder.glob("data/test-*")).unlink(), "test has 0 of"),
        (lambda folder: next(folder.glob("data/test-*")).write_bytes(b"PAR1"), "is damaged"),
    ],
)
def test_damaged_or_newer_splits_are_refused(damage, message, mined, tmp_path):
    damage(shutil.copytree(mined, tmp_path / "copy"))
    with pytest.raises(cofe.InputError, match=message):
        read_splits(tmp_path / "copy")


def test_explanations_point_at_the_lesion(trained):
    model, processor = trained
    hits = []
    for seed, finding in enumerate(PHANTOM_FINDINGS * 3):
        phantom = draw_phantom([finding], np.random.default_rng([99, seed]))
        explanation = model.explain(
            **processor(images=phantom.pixels, return_tensors="pt"), finding=finding, max_new_tokens=2
        )
        if explanation.flipped:
            after = model.predict_findings(explanation.counterfactual_pixel_values)[0, CLASSES.index(finding)]
            assert explanation.probability_after == pytest.approx(float(after), abs=1e-4)
            assert explanation.probability_before > explanation.threshold > after
            hits.append(explanation.patches[0] in touched_patches(phantom.masks[finding], 12))
    assert len(hits) >= 10
    assert np.mean(hits) >= 0.8


def test_a_built_in_donor_is_an_average_of_fifty_patients(phantom_run, trained):
    model, processor = trained
    train = studies_by_split(load_prepared(phantom_run / "data"))["train"]
    assert model.config.donor_classes == [
        name for name, count in zip(CLASSES, train.labels.sum(0), strict=True) if count >= 50
    ]
    normal = [train.image_paths[study] for study in np.flatnonzero(train.labels[:, -1])]
    images = processor(images=normal, return_tensors="pt")["pixel_values"][:, 0].flatten(1).double()

    shares = torch.linalg.lstsq(images.T, model.average_donor("No Finding")[0].reshape(-1, 1).double()).solution

    assert (shares > 0.01).sum() == 50
    assert shares.max() < 0.025
