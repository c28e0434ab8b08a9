import json
import logging

import numpy as np
import pytest
import yaml
from PIL import Image
from pins import assert_pinned, keys
from small_models import QUICK_RUN, phantoms

import cofe
from cofe.evaluation.audit_tables import coupled_pairs
from cofe.evaluation.variants import BoxedImages, VariantScores, paired_difference
from cofe.model_cards.ablation_table import ablation_latex, ablation_table
from cofe.processing.corpora.annotations import Box
from cofe.processing.files.tables import read_table, write_csv
from cofe.processing.reports.vocabularies import load_vocabulary
from cofe.processing.vocabulary import CHEXPERT
from cofe.training.ablations.plans import load_plan, shipped_plans


def write_plan(folder, **plan):
    (folder / "plan.yaml").write_text(yaml.safe_dump({"recipe": "demo"} | plan))
    return folder / "plan.yaml"


def write_predictions(folder, written, references):
    rows = [{"patient_id": "", "prediction": a, "reference": b} for a, b in zip(written, references, strict=True)]
    write_csv(folder / "predictions.csv", list(rows[0]), rows, replace=True)
    return folder / "predictions.csv"


@pytest.mark.plots
def test_rows_share_stages_match_a_plain_run_and_are_not_redone(tmp_path, caplog):
    plain = {"prompt": "plain", "counterfactual_weight": 0}
    rows = [{"name": "full"}, {"name": "a | b", "settings": plain}]
    rows.insert(1, {"name": "no contrast", "settings": plain | {"contrastive_weight": 0}})
    # From the demo's larger first weights, so raw a decoder can tell cached half-precision features from fresh ones.
    quick = QUICK_RUN | {"scratch_decoder": QUICK_RUN["scratch_decoder"] | {"initializer_range": 0.02}}
    plan = write_plan(tmp_path, settings=quick, seeds=[3], rows=rows)
    with caplog.at_level(logging.INFO, "cofe"):
        results = cofe.ablate(plan, out=tmp_path / "out")
        assert cofe.ablate(plan, out=tmp_path / "out") == results
    assert caplog.messages.count("Pre-training the discriminator") == 1
    assert caplog.messages.count("Pre-training the decoder") == 2
    assert caplog.messages.count("Joint training") == 3
    assert (tmp_path / "out/runs/a-b-seed3/data/cofe_data.json").samefile(
        tmp_path / "out/runs/full-seed3/data/cofe_data.json"
    )
    assert json.loads((tmp_path / "out/ablation.json").read_text()) == results
    parts = {"row": results["rows"][1], "difference": results["rows"][1]["differences"]["ce_findings_f1"]}
    inner = [f"{name}: {key}" for name, part in parts.items() for key in part]
    assert_pinned("ablation.txt", [*keys("ablation", tmp_path / "out/ablation.json"), *inner])
    assert "| a \\| b | 1 |" in (tmp_path / "out/ablation.md").read_text()
    assert "\na \\textbar{} b & full & " in (tmp_path / "out/ablation.tex").read_text()

    metrics = cofe.demo(tmp_path / "alone", **quick, **plain, seed=3)
    shared, alone = tmp_path / "out/runs/a-b-seed3", tmp_path / "alone"
    assert (shared / "model/model.safetensors").read_bytes() == (alone / "model/model.safetensors").read_bytes()
    ours, theirs = (read_table(run / "predictions.csv") for run in (shared, alone))
    assert ours.rows == [{name: row[name] for name in ours.columns} for row in theirs.rows]
    assert results["rows"][2]["mean"]["rouge_l"] == pytest.approx(metrics["rouge_l"])


def test_false_partners_and_unfinished_rows(tmp_path):
    heart, effusion, normal = "The heart is enlarged.", "There is a pleural effusion.", "The lungs are clear."
    both = f"{heart} {effusion}"
    references = [heart, heart, effusion, effusion, both, normal]
    scores = VariantScores("rules", [("Cardiomegaly", "Pleural Effusion")])
    for name, written in {"biased": [both, heart, both, heart, both, both], "right": references}.items():
        scores.add(name, 0, write_predictions(tmp_path, written, references))
    biased = scores.summarize("biased", None)["mean"]
    assert (biased["false_partner_rate"], biased["lone_recall"], biased["false_alone_rate"]) == (3 / 4, 3 / 4, 1)
    assert scores.summarize("right", "biased")["differences"]["false_partner_rate"]["difference"] == -3 / 4

    rows = [{"name": name, "against": "biased"} | scores.summarize(name, "biased") for name in ("right", "later")]
    table = ablation_table({"rows": rows, "n": 6, "split": "test"})
    assert "| later | not run |" in table
    assert "**" not in table  # one seed shows nothing


def test_sides_extended_findings_and_pointing_are_scored_where_a_seed_has_them(tmp_path):
    left, right, spine = "Left pleural effusion.", "Right pleural effusion.", "There is scoliosis."
    fluid, heart = map(CHEXPERT.findings.index, ("Pleural Effusion", "Cardiomegaly"))
    low, high = Box(fluid, 0.6, 0.6, 0.9, 0.9), Box(fluid, 0.1, 0.1, 0.3, 0.3)
    boxed = BoxedImages(list("abc"), list("abc"), [[low, Box(heart, 0, 0, 1, 1)], [low], [high]], [[high]])
    scores = VariantScores("rules", vocabulary=load_vocabulary("extended"), boxed=boxed)
    lower, upper = ({"Pleural Effusion": [[at, at]] * 3, "Cardiomegaly": [[0.5, 0.5]] * 3} for at in (0.7, 0.2))
    runs = {
        ("old", 0): ([left, left, ""], upper),
        ("old", 1): (["", "", spine], None),  # it has no side accuracy, and does not point
        ("new", 0): ([left, right, spine], lower),
        ("new", 1): ([right, left, spine], {"Cardiomegaly": upper["Cardiomegaly"]}),
    }
    for (name, seed), (written, points) in runs.items():
        scores.add(name, seed, write_predictions(tmp_path, written, [left, right, spine]), points)
    old, new = scores.summarize("old", None), scores.summarize("new", "old")
    assert old["mean"]["extended_findings_f1"] == pytest.approx((4 / 5 + 2 / 4) / 2)
    assert [its["pointing"] for its in new["by_seed"].values()] == [2 / 3, 0] and scores.blind["pointing"] == 1 / 3
    assert new["differences"]["side_accuracy"]["difference"] == 1 / 2
    assert new["differences"]["pointing"]["difference"] == pytest.approx(1 / 3)

    rows = [{"name": "old", "against": None} | old, {"name": "[a] 5% & \\x_1", "against": "old"} | new]
    latex = ablation_latex({"rows": rows, "n": 3, "split": "test"})
    assert "\n{[}a{]} 5\\% \\& \\textbackslash{}x\\_1 & 2 & 1.000 $\\pm$ 0.000 & " in latex
    assert "& 0.500 $\\pm$ 0.707 & 0.333 $\\pm$ 0.471 &" in latex


def test_without_a_planted_pair_the_partners_are_the_findings_that_go_together():
    present = np.random.default_rng(0).random((400, 13)) < 0.2
    present[:300, 5] = present[:300, 1]
    assert coupled_pairs(present, np.arange(400)) == [[CHEXPERT.findings[1], CHEXPERT.findings[5]]]


@pytest.mark.slow
def test_every_row_points_as_evaluate_says_and_the_images_are_encoded_once(tmp_path):
    (extra := tmp_path / "extra").mkdir()
    for number, phantom in enumerate(phantoms(40)):
        Image.fromarray(phantom.pixels).save(extra / f"{number}.png")
    box = {"finding": "Pneumothorax", "x0": 0.5, "y0": 0, "x1": 1}
    rows = [{"image": f"{number}.png", "y1": 0.2 + number % 4 / 5} | box for number in range(40)]
    write_csv(extra / "boxes.csv", list(rows[0]), rows)
    rows = [{"name": "without"}, {"name": "with", "settings": {"extra_data": [str(extra)]}}]
    settings = QUICK_RUN | {"discriminator_pooling": "map", "counterfactual_weight": 0}
    results = cofe.ablate(write_plan(tmp_path, settings=settings, seeds=[0], rows=rows), out=tmp_path / "out")
    runs = [tmp_path / f"out/runs/{name}-seed0" for name in ("without", "with")]
    assert (runs[0] / "cache/boxed.npy").samefile(runs[1] / "cache/boxed.npy")
    for run, row in zip(runs, results["rows"], strict=True):
        hits = cofe.evaluate_model(run, extra, resamples=0)["pointing"]["without_cardiomegaly"]
        assert (row["mean"]["pointing"], results["image_blind"]["pointing"]) == (hits["rate"], hits["blind"])
    assert results["boxed_n"] == hits["n"] and "pointing" in row["differences"]


def test_an_effect_of_the_detectable_size_is_found_four_times_in_five():
    rng = np.random.default_rng(0)

    def experiment(effect):
        gaps = effect + rng.normal(0, 0.2, (5, 1)) + rng.normal(0, 1, (1, 100))
        return paired_difference(gaps.mean(axis=1), gaps[:, rng.integers(100, size=(100, 100))].mean(axis=-1))

    detectable = np.mean([experiment(0)["detectable"] for _ in range(50)])
    assert 0.75 < np.mean([experiment(detectable)["interval"][0] > 0 for _ in range(200)]) < 0.9
    assert paired_difference(np.zeros(5), np.zeros((5, 100)))["detectable"] is None


def test_the_interval_covers_the_true_difference_across_seeds_and_patients():
    rng = np.random.default_rng(0)
    covered = 0
    for _ in range(300):
        gaps = 0.3 + rng.normal(0, 0.2, (3, 1)) + rng.normal(0, 1, (1, 100))
        resampled = gaps[:, rng.integers(100, size=(200, 100))].mean(axis=-1)
        low, high = paired_difference(gaps.mean(axis=1), resampled)["interval"]
        covered += low < 0.3 < high
    assert 0.93 < covered / 300 < 1


@pytest.mark.parametrize("plan", shipped_plans())
def test_each_shipped_plan_loads_with_several_seeds(plan):
    assert {len(row.recipes) for row in load_plan(plan, {})} <= {3, 5}


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        ({}, "rows: field required"),
        ({"rows": [{"name": "a", "epochs": 1}]}, "rows.0.epochs"),
        ({"rows": [{"name": "a", "settings": {"epoch": 1}}]}, "row 'a'.*did you mean 'epochs'"),
        ({"rows": [{"name": "a", "settings": {"phantoms": 9}}]}, "all rows must share"),
        ({"rows": [{"name": "a", "against": "b"}, {"name": "b"}]}, "earlier row"),
        ({"rows": [{"name": "a b"}, {"name": "A/B"}]}, "rename one"),
        ({"rows": [{"name": "a"}, {"name": "b", "settings": {"pcss_form": "swap"}}]}, "same model as 'a'"),
        (
            {
                "settings": {"counterfactuals": "d"},
                "rows": [{"name": "a"}, {"name": "b", "settings": {"bank_size": 9}}],
            },
            "same model as 'a'",
        ),
        ({"rows": [{"name": "a"}, {"name": "b", "settings": {"use_lateral": True}}]}, "other phantoms"),
        ({"rows": [{"name": "a"}], "format_version": 2}, "upgrade"),
    ],
)
def test_a_bad_plan_is_refused_before_any_work(tmp_path, plan, message):
    with pytest.raises(cofe.InputError, match=message):
        cofe.ablate(write_plan(tmp_path, **plan), out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_someone_elses_folder_is_left_alone(tmp_path):
    with pytest.raises(cofe.InputError, match="not an ablation"):
        cofe.ablate(write_plan(tmp_path, rows=[{"name": "a"}]), out=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["plan.yaml"]
