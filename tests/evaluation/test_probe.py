"""The probe on models whose behaviour is known by construction. They read pixels, and nothing of the probe's."""

import json
import random
import re
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage, stats

import cofe
from cofe.cli.main import main
from cofe.evaluation.probe.cases import LESIONS, Cases
from cofe.evaluation.probe.results import summarise, verdict_of
from cofe.evaluation.probe.trials import trials_of
from cofe.processing.corpora.phantoms import mask_path
from cofe.processing.files.tables import read_table, write_csv
from cofe.training.counterfactuals.rows import FLIPPED, Counterfactual
from cofe.training.counterfactuals.splits import MinedSplits, write_splits
from cofe.training.recipes.files import load_recipe

pytestmark = pytest.mark.usefixtures("unfinished")
NORMAL = "The lungs are clear."


def grey(image):
    return np.asarray(image.convert("L"), float)


@pytest.fixture(scope="module")
def original(phantom_data):
    return cache(lambda name: grey(Image.open(phantom_data.parent / f"images/{name}.png")))


@pytest.fixture(scope="module")
def side_of_shadow(original):
    """Where an image is much brighter than the study's own file. The patient's right is on the image's left."""

    def side(study):
        brighter = ndimage.uniform_filter(grey(study.images[0]) - original(study.id), 15) > 18
        return brighter.any() and ("right" if np.nonzero(brighter)[1].mean() < brighter.shape[1] / 2 else "left")

    return side


def each(write):
    return lambda studies: [write(study) for study in studies]


def seeing(side_of_shadow, sentence):
    return each(lambda study: sentence(side) if (side := side_of_shadow(study)) else NORMAL)


def test_a_constant_model_ignores_the_image(phantom_data):
    result = cofe.probe(each(lambda study: "There is a left pleural effusion."), phantom_data, limit=12)
    assert result["verdict"] == "ignores the image"
    for name in ("plant", "move", "blank", "other_patient"):
        test = result["tests"][name]
        assert test["rate"] == test["sham_rate"] == 0 < test["n"]
    assert result["tests"]["blank"]["interval"] == pytest.approx(stats.binomtest(0, 12).proportion_ci())
    assert result["tests"]["plant"]["by_kind"]["effusion"]["n"] == 0
    assert "named the finding before it was drawn" in result["warnings"][-1]


def test_a_constant_model_that_names_every_lesion_ignores_the_image_too(phantom_data):
    report = "Effusion, consolidation, atelectasis, pneumothorax, a nodule, cardiomegaly and a pacemaker are present."
    result = cofe.probe(each(lambda study: report), phantom_data, limit=12)
    assert (result["tests"]["plant"]["n"], result["verdict"]) == (0, "ignores the image")


def test_a_model_that_recites_each_studys_true_report_ignores_the_image_too(phantom_data):
    assert cofe.probe(each(lambda study: study.report), phantom_data, limit=12)["verdict"] == "ignores the image"


def test_too_few_studies_give_no_verdict(phantom_data):
    assert cofe.probe(each(lambda study: NORMAL), phantom_data, limit=3)["verdict"] == "too few studies to tell"


def test_a_random_model_changes_at_random_in_nearly_every_probe(phantom_data):
    """By chance one now and then gets another verdict, so fifty of them answer for the same twins."""
    cases, findings = Cases(cofe.load_prepared(phantom_data), "test", 64, 0, {}), ("effusion", "nodule", "pacemaker")
    drawn, verdicts = [cases.draw(number) for number in range(len(cases))], Counter()
    for rng in map(random.Random, range(50)):
        for case in drawn:
            case.reports = {role: f"A {rng.choice(['left', 'right'])} {rng.choice(findings)}." for role in case.twins}
        verdicts[verdict_of(summarise(trials_of(drawn, cases.vocabulary)))] += 1
    assert verdicts["changes at random"] >= 47, verdicts


def test_a_model_that_only_describes_the_chest_reacts_without_naming_a_lesion(phantom_data):
    def write(study):
        return f"The chest is {(grey(study.images[0])[120] > 60).sum() // 3} units wide."

    assert cofe.probe(each(write), phantom_data, limit=20)["verdict"].startswith("reacts to the image, but")


def test_a_model_that_sees_follows_the_image_and_its_mirror_does_not(phantom_data, side_of_shadow):
    result = cofe.probe(seeing(side_of_shadow, "There is a {} lung opacity.".format), phantom_data, limit=24)
    assert result["verdict"] == "follows the image"
    plant, sides = result["tests"]["plant"], result["tests"]["move"]["when_named"]
    assert (sides["rate"], sides["sham_rate"]) == (1, 0) and plant["sham_rate"] < 0.1
    assert plant["by_kind"]["spiky mass"]["rate"] == 1 and plant["by_kind"]["pneumothorax"]["rate"] == 0
    assert result["tests"]["partner"]["rate"] == 1

    mirrored = {"left": "There is a right lung opacity.", "right": "There is a left lung opacity."}
    result = cofe.probe(seeing(side_of_shadow, mirrored.get), phantom_data, limit=24)
    assert result["verdict"] == "names findings, but not their sides"


def test_a_model_that_guesses_sides_is_told_from_one_that_sees_them(phantom_data, side_of_shadow):
    rng = random.Random(0)
    write = seeing(side_of_shadow, lambda side: f"There is a {rng.choice(['left', 'right'])} lung opacity.")
    assert cofe.probe(write, phantom_data)["verdict"] == "names findings, but not their sides"


def test_a_planted_bias_is_named(phantom_data, side_of_shadow):
    """Its doubt between a mass and a consolidation is no partner."""
    write = seeing(side_of_shadow, "There is a {} lung mass or consolidation. The heart is enlarged.".format)
    result = cofe.probe(write, phantom_data)
    assert result["verdict"] == "names findings, but adds false partners"
    pairs = {(pair["planted"], pair["partner"], pair["rate"]) for pair in result["tests"]["partner"]["pairs"]}
    assert {("Lung Lesion", "Cardiomegaly", 1), ("Consolidation", "Cardiomegaly", 1)} <= pairs
    assert all("Cardiomegaly" in pair for pair in pairs)


def test_a_short_demo_follows_the_image(phantom_run):
    assert cofe.probe(phantom_run, phantom_run / "data", limit=60)["verdict"] == "follows the image"


# Release 0.1.0's demo, whose decoder is told the findings and no side.
FIRST_DEMO = {"discriminator_pooling": "max", "targets": "reports", "best_epoch_by": "cider", "max_report_tokens": 72}
FIRST_DEMO |= {"decoder_epochs": 3, "epochs": 5, "first_validation_epoch": 4, "learning_rate": 3e-3}
FIRST_DEMO["scratch_decoder"] = load_recipe("demo").scratch_decoder | {"n_positions": 128, "initializer_range": 0.02}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "verdict"),
    [
        ({}, "follows the image"),
        ({"phantom_pair": ["Cardiomegaly", "Pleural Effusion"]}, "names findings, but adds false partners"),
        (FIRST_DEMO, "names findings, but not their sides"),
    ],
)
def test_the_whole_demo_gets_its_verdict(settings, verdict, tmp_path):
    cofe.demo(tmp_path / "run", meteor=False, **settings)
    result = cofe.probe(tmp_path / "run", tmp_path / "run/data", out=tmp_path / "page.html")
    assert result["verdict"] == verdict


def test_lesions_grow_with_their_size_and_training_never_draws_the_probes_own(phantom_data):
    cases = Cases(cofe.load_prepared(phantom_data), "test", 12, 0, {})
    drawn = [cases.draw(number) for number in range(12)]
    assert len({case.lesion for case in drawn}) > 7
    for case in drawn:
        assert LESIONS[case.lesion].finding not in case.present
        small, large = (np.abs(case.twins[size].change).sum() for size in ("small", "large"))
        assert small < large, case.lesion
    assert sum(lesion.is_held_out for lesion in LESIONS.values()) == 4
    for file in (Path(__file__).parents[2] / "training").rglob("*.py"):
        assert not re.search(r"import.*held_out|held_out import|evaluation\.probe", file.read_text()), file


def pacemakers(phantom_data):
    """The mask of each test study that has one."""
    names = cofe.load_prepared(phantom_data).splits["test"]["id"]
    files = {name: mask_path(phantom_data.parent, name, "Support Devices") for name in names}
    return {name: np.asarray(Image.open(file)) for name, file in files.items() if file.exists()}


def sees_metal(studies):
    is_white = [ndimage.minimum_filter(grey(study.images[0])[:90], 3).max() > 210 for study in studies]
    return ["There is a pacemaker." if white else NORMAL for white in is_white]


def test_a_boxed_finding_is_removed_and_its_sham_keeps_it(phantom_data, tmp_path):
    masks, boxes, labels = pacemakers(phantom_data), [], []
    for name in [*masks, *sorted(set(cofe.load_prepared(phantom_data).splits["test"]["id"]) - masks.keys())[:3]]:
        labels.append([image := phantom_data.parent / f"images/{name}.png", int(name in masks), "test"])
        if name in masks:
            down, across = np.nonzero(masks[name]) / np.float64(len(masks[name]))
            boxes.append([image, "Support Devices", across.min(), down.min(), across.max(), down.max()])
    write_csv(tmp_path / "boxed/labels.csv", ["image", "Support Devices", "split"], labels)
    write_csv(tmp_path / "boxed/boxes.csv", ["image", "finding", "x0", "y0", "x1", "y1"], boxes)
    test = cofe.probe(sees_metal, tmp_path / "boxed")["tests"]["remove"]
    assert (test["n"], test["rate"], test["sham_rate"]) == (len(masks), 1, 0)


def test_mined_regions_serve_as_boxes(phantom_data, tmp_path):
    def patches(mask):
        return np.flatnonzero(mask.reshape(12, 16, 12, 16).any(axis=(1, 3))).tolist()

    label = cofe.CLASSES.index("Support Devices")
    rows = [
        Counterfactual(name, label, FLIPPED, patches=patches(its)) for name, its in pacemakers(phantom_data).items()
    ]
    write_splits(tmp_path / "mined", MinedSplits({"test": rows}, 12, 96, "phantoms", "none", {}))
    test = cofe.probe(sees_metal, phantom_data, limit=16, regions=tmp_path / "mined")["tests"]["remove"]
    assert test["n"] and (test["rate"], test["sham_rate"]) == (1, 0)
    with pytest.raises(cofe.InputError, match="has no train split; mine"):
        cofe.probe(sees_metal, phantom_data, split="train", regions=tmp_path / "mined")


def test_exported_images_score_as_they_do_in_memory(phantom_data, tmp_path, capsys):
    def write(image):
        return f"There is a {'left' if grey(image)[:, 96:].sum() % 2 else 'right'} lung opacity."

    folder, words = tmp_path / "twins", ["--data", str(phantom_data), "--limit", "4"]
    assert main(["probe", "--export", str(folder), *words]) == 0
    again = capsys.readouterr().out.splitlines()[-1].split()[1:]
    assert main(again) == 1 and "all empty" in capsys.readouterr().err

    rows = [row | {"report": write(Image.open(folder / row["image"]))} for row in read_table(again[2]).rows]
    write_csv(again[2], list(rows[0]), rows[::-1], replace=True)
    assert main([*again, "--json"]) == 0
    in_memory = cofe.probe(each(lambda study: write(study.images[0])), phantom_data, limit=4)
    assert json.loads(capsys.readouterr().out)["tests"] == in_memory["tests"]

    for changed, message in (({"seed": 1}, "has no row for"), ({"limit": 3}, "for other images")):
        with pytest.raises(cofe.InputError, match=message):
            cofe.probe(None, phantom_data, predictions=folder, **{"limit": 4} | changed)


def test_an_empty_report_is_not_taken_for_a_change(phantom_data, original):
    def write(study):
        return NORMAL if np.abs(grey(study.images[0]) - original(study.id)).max() <= 1 else ""

    result = cofe.probe(each(write), phantom_data, limit=2)
    assert (result["tests"]["other_patient"]["n"], result["tests"]["blank"]["rate"]) == (0, 1)
    assert "are empty" in result["warnings"][-1]


def test_a_batch_never_holds_a_study_twice_and_a_stopped_probe_carries_on(phantom_data):
    batches = []

    def write(studies):
        batches.append([study.id for study in studies])
        if len(batches) == 6:
            raise MemoryError
        return [NORMAL] * len(studies)

    with pytest.raises(cofe.InputError, match=r"raised MemoryError.*15 finished reports are kept"):
        cofe.probe(write, phantom_data, limit=3)
    result = cofe.probe(write, phantom_data, limit=3)
    assert sum(map(len, batches[6:])) == result["reports"] - 15 + 3  # one batch shows that it is the same model
    assert all(len(set(batch)) == len(batch) for batch in batches)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "give one of MODEL"),
        ("m:f --export twins", "give one of MODEL"),
        ("--export twins --out page.html", "no page yet"),
        ("--export twins --prompt hello", "--prompt goes with a MODEL"),
        ("m:f --seed -1", "seed is -1"),
        ("m:f --out .", "choose another output path"),
    ],
)
def test_bad_requests_are_refused(words, message, phantom_data, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["probe", "--data", str(phantom_data), *words.split()]) == 1
    assert message in capsys.readouterr().err
