"""Whole runs: what they learn, what they write, and what a second run reuses."""

import json
import logging
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import new_python
import pytest
import torch
from filelock import FileLock
from safetensors.torch import load_file
from small_models import QUICK_RUN, QUICK_VANILLA
from transformers import TrainerCallback

import cofe
from cofe.cli.main import main
from cofe.model_cards.estimate_table import format_estimate
from cofe.processing.files.tables import read_table, write_csv
from cofe.training.pipeline import Pipeline
from cofe.training.recipes import files as recipe_files
from cofe.training.recipes.files import load_recipe
from cofe.training.runs.context import opened_run
from cofe.training.runs.folder import RunFolder
from cofe.training.trainers.cofe_trainer import CoFETrainer


def metrics_of(run):
    return json.loads((run / "metrics.json").read_text())


def weights_of(run):
    return load_file(run / "model/model.safetensors")


@pytest.fixture(scope="module")
def quick_run(tmp_path_factory):
    run = tmp_path_factory.mktemp("quick") / "run"
    cofe.demo(run, **QUICK_RUN)
    return run


@pytest.fixture
def run(quick_run, tmp_path):
    return shutil.copytree(quick_run, tmp_path / "run")


def stages_redone(run, **changes):
    files = {
        "cache": "cache/train.npy",
        "discriminator": "discriminator/log.json",
        "counterfactuals": "counterfactuals/mining.json",
        "joint": "checkpoints/best/log.json",
        "model": "model/config.json",
        "evaluation": "metrics.json",
    }
    before = {stage: (run / name).stat().st_mtime_ns for stage, name in files.items()}
    cofe.demo(run, **QUICK_RUN | changes)
    return [stage for stage, name in files.items() if (run / name).stat().st_mtime_ns != before[stage]]


def test_a_short_demo_reads_the_images(phantom_run):
    metrics = metrics_of(phantom_run)
    assert metrics["n"] == 96
    assert metrics["ce_findings_f1"] > 0.6 > 0.45 > metrics["baselines"]["shuffled_images"]["ce_findings_f1"]


def test_each_loss_is_logged_and_the_queue_fills(phantom_run):
    log = json.loads((phantom_run / "checkpoints/best/log.json").read_text())
    for loss in ("contrastive_loss", "generation_loss", "counterfactual_loss"):
        assert min(entry[loss] for entry in log if loss in entry) > 0
    assert load_file(phantom_run / "checkpoints/best/model.safetensors")["contrast.queued"] == 128


@pytest.mark.parametrize("score", ["cider", "findings"])
def test_the_epoch_with_the_best_score_is_published(score, run, monkeypatch):
    scores, seen = iter([0.1, 0.9, 0.5]), []

    def evaluate(self, *arguments, original=CoFETrainer.evaluate, **options):
        seen.append(self.model.visual_projection.weight.detach().clone())
        return original(self, *arguments, **options) | {f"eval_{score}": next(scores)}

    monkeypatch.setattr(CoFETrainer, "evaluate", evaluate)
    cofe.demo(run, **QUICK_RUN | {"epochs": 3, "first_validation_epoch": 1, "best_epoch_by": score})

    assert [weights_of(run)["visual_projection.weight"].equal(weight) for weight in seen] == [False, True, False]


def test_the_predictions_and_the_model_score_the_same_again(phantom_run, tmp_path):
    metrics = metrics_of(phantom_run)
    assert cofe.evaluate_model(phantom_run, phantom_run / "data", out=tmp_path / "again", meteor=False) == metrics
    assert (tmp_path / "again/predictions.csv").read_text() == (phantom_run / "predictions.csv").read_text()
    rescored = cofe.evaluate_files(phantom_run / "predictions.csv", meteor=False)
    assert all(rescored[name] == metrics[name] for name in ("bleu_4", "cider", "ce_findings_f1", "intervals"))


def test_the_page_shows_curves_heat_maps_and_samples(phantom_run):
    page = (phantom_run / "report.html").read_text()
    assert all(f'alt="{title}, against the epoch"' in page for title in ("Generation loss", "Counterfactual loss"))
    assert page.count('alt="phantom-') == page.count('alt="Before (') == page.count('alt="After: ') == 6
    assert 'alt="All: white is ' in page
    assert str(phantom_run) not in page


def test_test_reports_reach_neither_the_model_nor_its_predictions_and_stay_text(run, tmp_path):
    corpus = shutil.copytree(run / "phantoms", tmp_path / "corpus")
    table = read_table(corpus / "studies.csv")
    rows = [row | {"report": "<script>Large pneumothorax."} if row["split"] == "test" else row for row in table.rows]
    write_csv(corpus / "studies.csv", table.columns, rows, replace=True)

    cofe.train("demo", corpus, out=tmp_path / "other", **QUICK_RUN)

    torch.testing.assert_close(weights_of(tmp_path / "other"), weights_of(run), rtol=0, atol=0)
    ours, theirs = (read_table(folder / "predictions.csv").rows for folder in (run, tmp_path / "other"))
    assert [row["prediction"] for row in ours] == [row["prediction"] for row in theirs]
    assert "&lt;script&gt;Large" in (tmp_path / "other/report.html").read_text()


@pytest.mark.parametrize(
    ("change", "redone"),
    [
        ({}, []),
        ({"num_beams": 2}, ["model", "evaluation"]),
        ({"prompt": "paper", "schedule": "step", "max_report_tokens": 8}, ["joint", "model", "evaluation"]),
        ({"search": "raster", "negatives": "random"}, ["counterfactuals", "joint", "model", "evaluation"]),
        ({"discriminator_epochs": 2}, ["discriminator", "counterfactuals", "joint", "model", "evaluation"]),
    ],
)
def test_a_rerun_redoes_what_a_setting_touches(run, change, redone):
    assert stages_redone(run, **change) == redone
    assert not (run / "set-aside").exists()


@pytest.mark.parametrize(
    "mistake",
    [
        {"decoder": "./gone"},
        {"image_encoder": "./gone"},
        {"counterfactuals": "gone"},
        {"discriminator_learning_rate": 1e30},
    ],
)
def test_a_failed_rerun_costs_no_finished_stage(run, mistake):
    with pytest.raises(cofe.InputError):
        cofe.demo(run, **QUICK_RUN | mistake)
    assert stages_redone(run) == []


def test_a_users_own_folder_inside_a_run_is_neither_removed_nor_replaced(run):
    without = QUICK_RUN | {"counterfactual_weight": 0}
    cofe.demo(run, **without)
    (run / "counterfactuals").mkdir()
    (run / "counterfactuals/notes.txt").write_text("keep")

    cofe.demo(run, **without)
    with pytest.raises(cofe.InputError, match="already exists"):
        cofe.demo(run, **QUICK_RUN)

    assert (run / "counterfactuals/notes.txt").read_text() == "keep"


def test_a_model_without_its_generation_settings_is_refused(run):
    (run / "model/generation_config.json").unlink()
    with pytest.raises(cofe.InputError, match="generation_config"):
        cofe.generate_reports(run, [])


def files_in(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_a_dry_run_prices_the_stages_that_the_run_then_does_and_writes_nothing(run, tmp_path, monkeypatch, caplog):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "temporary"))
    settings, before = QUICK_RUN | {"fine_tuning": "cube", "fine_tuning_epochs": 1, "epochs": 2}, files_in(run)
    stages = cofe.demo(run, dry_run=True, **settings)["stages"]
    assert files_in(run) == before
    assert not list((tmp_path / "temporary").glob("cofe*"))
    assert [stage["name"] for stage in stages if stage["bytes"]] == ["joint training", "fine-tuning"]

    class Counting(TrainerCallback):
        def on_train_end(self, args, state, control, **kwargs):
            self.steps = state.global_step

    with caplog.at_level(logging.INFO, "cofe"):
        cofe.demo(run, callbacks=[counting := Counting()], **settings)
    left = [f"Stage {n} of {len(stages)}: {each['name']}" for n, each in enumerate(stages, 1) if not each["finished"]]
    assert [line for line in caplog.messages if line.startswith("Stage")] == left
    assert len(left) == 4
    assert counting.steps == 2 * 3


def test_a_dry_run_finds_a_full_disk_and_leaves_no_folder(phantom_data, tmp_path, monkeypatch, capsys):
    (tmp_path / "small.yaml").write_text(json.dumps({"base": "demo", **QUICK_RUN, "planted_lesions": 4}))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=1000))
    assert main(["train", "small.yaml", "--data", str(phantom_data), "--dry-run"]) == 1
    assert "its disk has 1.00kB free" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [tmp_path / "small.yaml"]


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["adapt", "vanilla-cpu"])
def test_a_dry_run_prices_the_other_kinds_of_run(recipe, run, tmp_path):
    settings = {"base_model": run} if recipe == "adapt" else QUICK_VANILLA | {"fine_tuning": "mixed"}
    estimate = cofe.train(recipe, run / "data", out=tmp_path / "new", dry_run=True, **settings)
    assert "joint training" in format_estimate(estimate)
    assert estimate["seconds"] > estimate["data"]["seconds"]


def test_a_changed_image_redoes_everything(run):
    shutil.copyfile(run / "phantoms/images/phantom-00001.png", run / "phantoms/images/phantom-00000.png")
    before = weights_of(run)
    assert len(stages_redone(run)) == 6
    (kept,) = (run / "set-aside").iterdir()
    torch.testing.assert_close(weights_of(kept), before, rtol=0, atol=0)


def test_an_interrupted_run_resumes_from_its_checkpoint(run, tmp_path, monkeypatch, caplog):
    settings = QUICK_RUN | {"epochs": 2, "first_validation_epoch": 2}
    whole = shutil.copytree(run, tmp_path / "whole")
    cofe.demo(whole, **settings)

    def interrupted(self, *arguments, step=CoFETrainer.training_step):
        if self.state.epoch > 1:
            raise KeyboardInterrupt
        return step(self, *arguments)

    earlier = metrics_of(run)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(CoFETrainer, "training_step", interrupted)
        cofe.demo(run, **settings)
    assert metrics_of(run) == earlier
    with caplog.at_level(logging.INFO, "cofe"):
        cofe.demo(run, **settings)

    assert "Resuming from" in caplog.text
    torch.testing.assert_close(weights_of(run), weights_of(whole))


def test_a_folder_that_is_not_free_is_left_alone(run, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/notes.txt").write_text("keep")
    with pytest.raises(cofe.InputError, match="not a cofe run"):
        cofe.demo(tmp_path / "mine")
    assert [path.name for path in (tmp_path / "mine").iterdir()] == ["notes.txt"]
    with FileLock(run / ".lock"), pytest.raises(cofe.InputError, match="another run is using it"):
        cofe.demo(run)


def test_two_processes_under_accelerate_finish_every_stage(tmp_path, free_port):
    recipe = tmp_path / "recipe.yaml"
    settings = QUICK_RUN | {"image_size": 96, "use_lateral": True, "use_indication": True}
    settings |= {"planted_lesions": 12, "moved_lesions": 4, "twins": ["plant", "move"]}
    recipe.write_text(json.dumps({"base": "demo", **settings, "batch_size": 4}))

    # --multi_gpu is what starts several processes; --cpu starts one.
    launch = ["-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", "2"]
    launch += ["--main_process_ip", "127.0.0.1", "--main_process_port", free_port]
    launch += [Path(__file__).parents[2] / "training/run.py", recipe, "--out", tmp_path / "run", "--json"]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
    output = new_python.output_of(*launch, env=environment)

    assert json.loads(output)["n"] == 9
    log = json.loads((tmp_path / "run/checkpoints/best/log.json").read_text())
    assert log[-1]["step"] == 6  # 45 studies, 4 a batch, in each of 2 processes
    mining = json.loads((tmp_path / "run/counterfactuals/mining.json").read_text())["splits"]["train"]
    assert mining["pairs"] - mining["outcomes"]["not_searched"] == 20
    with opened_run(load_recipe(recipe, {}), RunFolder(tmp_path / "alone")) as alone:
        planted = Pipeline(alone).mining.discriminator.planting.result() / "rows.json"
    assert planted.read_bytes() == (tmp_path / "run/cache/planted/rows.json").read_bytes()


@pytest.mark.slow
def test_a_short_training_on_real_radiographs(real_data, tmp_path):
    free_text = {"targets": "reports", "decoder_epochs": 0, "learning_rate": 3e-3, "max_report_tokens": 24}
    metrics = cofe.train("demo", real_data / "iu-xray", out=tmp_path / "run", batch_size=32, **QUICK_RUN | free_text)

    log = json.loads((tmp_path / "run/checkpoints/best/log.json").read_text())
    losses = [entry["generation_loss"] for entry in log if "generation_loss" in entry]
    assert metrics["n"] == 590
    assert losses[-1] < losses[0] - 0.5
    results = list(cofe.generate_reports(tmp_path / "run", real_data / "radiographs"))
    assert [bool(result["report"]) for result in results] == [True] * 3


def test_a_changed_recipe_sets_the_old_results_aside(run, tmp_path, monkeypatch, caplog):
    before, predictions = weights_of(run), (run / "predictions.csv").read_text()
    shipped = shutil.copytree(recipe_files.SHIPPED, tmp_path / "recipes") / "demo.yaml"
    shipped.write_text(shipped.read_text().replace("\nlearning_rate: 5.0e-4", "\nlearning_rate: 1.0e-2"))
    monkeypatch.setattr(recipe_files, "SHIPPED", shipped.parent)

    assert stages_redone(run) == ["joint", "model", "evaluation"]
    assert stages_redone(run) == []

    (kept,) = (run / "set-aside").iterdir()
    assert f"another learning_rate, so its results so far are kept in {kept}" in caplog.text
    torch.testing.assert_close(weights_of(kept), before, rtol=0, atol=0)
    assert not weights_of(run)["visual_projection.weight"].equal(before["visual_projection.weight"])
    assert (kept / "predictions.csv").read_text() == predictions
    monkeypatch.undo()
    with caplog.at_level(logging.INFO, "cofe"):
        cofe.demo(kept, **QUICK_RUN)
    assert "Reusing: evaluation" in caplog.text
