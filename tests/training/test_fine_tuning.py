"""P-CSS and Cube on their three hosts, and in the counterfactual dataset."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from datasets import load_dataset
from safetensors.torch import load_file
from small_models import QUICK_RUN, QUICK_VANILLA

import cofe
from cofe.processing.corpora.phantoms import write_phantoms
from cofe.processing.reports.sentences import split_sentences
from cofe.processing.reports.tokenizer import learn_tokenizer
from cofe.training.ablations.plans import load_plan
from cofe.training.counterfactuals.prototype_files import read_prototypes
from cofe.training.data.augmented import AugmentedStudies
from cofe.training.data.collator import PlainCollator
from cofe.training.models.vanilla import VanillaTransformer
from cofe.training.pipeline import Pipeline
from cofe.training.recipes.files import load_recipe
from cofe.training.runs.context import opened_run
from cofe.training.runs.folder import RunFolder
from cofe.training.trainers.cofe_trainer import CoFETrainer

EXAMPLE = Path(__file__).parents[2] / "examples/show_tell.py"
TUNING = {"fine_tuning_epochs": 2, "fine_tuning_learning_rate": 1e-3, "pcss_share": 1, "cube_share": 1}
VANILLA = TUNING | QUICK_VANILLA


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fine_tuning")
    write_phantoms(folder / "phantoms", 64)
    cofe.prepare(folder / "phantoms", folder / "data")
    return folder / "data"


@pytest.fixture(scope="module")
def cofe_run(data):
    cofe.train("demo", data, out=data.parent / "run", **QUICK_RUN | TUNING | {"fine_tuning": "mixed"})
    return data.parent / "run"


@pytest.fixture
def steps(monkeypatch):
    """The batches that any trainer is given."""
    batches = []

    def recording(self, model, inputs, *rest, original=CoFETrainer.compute_loss, **options):
        batches.append(inputs)
        return original(self, model, inputs, *rest, **options)

    monkeypatch.setattr(CoFETrainer, "compute_loss", recording)
    return batches


def train_model(recipe, data, out, **settings):
    with opened_run(load_recipe(recipe, {"data": data, **settings}), RunFolder(out)) as context:
        Pipeline(context).train()
    return load_file(out / "model/model.safetensors")


def changed_parts(run):
    before, after = (load_file(run / f"checkpoints/{name}/model.safetensors") for name in ("best", "fine_tuned"))
    return {name.split(".")[0] for name in before.keys() & after.keys() if not before[name].equal(after[name])}


def test_cofe_publishes_its_fine_tuned_decoder_and_the_prototypes(cofe_run):
    assert changed_parts(cofe_run) == {"language_model", "visual_projection", "prompt_embeddings", "finding_embeddings"}
    tuned, published = (
        load_file(cofe_run / name / "model.safetensors") for name in ("checkpoints/fine_tuned", "model")
    )
    assert published["visual_projection.weight"].equal(tuned["visual_projection.weight"])
    assert read_prototypes(cofe_run / "prototypes").grid == 4
    assert (cofe_run / "prototypes/prototypes.png").is_file()
    assert "P-CSS prototypes" in (cofe_run / "report.html").read_text()


def test_forgetting_the_flag_loses_no_fine_tuning(cofe_run, tmp_path, steps, caplog):
    run = shutil.copytree(cofe_run, tmp_path / "run")
    tuned = load_file(run / "model/model.safetensors")["visual_projection.weight"]
    untuned = train_model(cofe_run / "recipe.yaml", load_recipe(run / "recipe.yaml").data, run, fine_tuning="none")
    assert not untuned["visual_projection.weight"].equal(tuned)
    assert "leaves out this run's earlier fine-tuning" in caplog.text
    again = train_model(cofe_run / "recipe.yaml", load_recipe(run / "recipe.yaml").data, run)
    assert again["visual_projection.weight"].equal(tuned) and not steps


def test_an_interrupted_sequence_ends_with_the_same_weights(cofe_run, data, tmp_path, monkeypatch):
    settings = QUICK_RUN | TUNING | {"fine_tuning": "sequence", "pcss_form": "swap"}
    whole = train_model("demo", data, shutil.copytree(cofe_run, tmp_path / "whole"), **settings)

    def dying(self, index, original=AugmentedStudies.__getitem__):
        if self.pcss is not None:
            raise KeyboardInterrupt
        return original(self, index)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(AugmentedStudies, "__getitem__", dying)
        train_model("demo", data, shutil.copytree(cofe_run, tmp_path / "cut"), **settings)
    monkeypatch.delattr(cofe.Cube, "__call__")  # its epoch must not be repeated
    resumed = train_model("demo", data, tmp_path / "cut", **settings)
    assert all(resumed[name].equal(tensor) for name, tensor in whole.items())


def test_the_dataset_has_both_configurations_and_ids_alone_rebuild_them(cofe_run, data, tmp_path):
    def load(folder, name):
        return load_dataset(str(folder), name, split="train", cache_dir=str(tmp_path / "cache"))

    ids = cofe_run / "counterfactuals"
    assert load(ids, "pcss").column_names == ["id", "sentences", "order", "label", "masked_labels", "patches"]
    assert load(ids, "cube").column_names == ["id", "sentences", "order"]
    cofe.rebuild_counterfactuals(ids, data, tmp_path / "whole")

    matrix, labeler = read_prototypes(tmp_path / "whole").matrix, cofe.load_labeler()
    assert matrix.equal(read_prototypes(cofe_run / "prototypes").matrix)
    masked, shuffled = load(tmp_path / "whole", "pcss"), load(tmp_path / "whole", "cube")
    assert len(masked) == len(shuffled) == 48
    for row in masked:
        unrelated = [text for text in split_sentences(row["report"]) if labeler.label([text])[0, row["label"]] == -2]
        assert row["counterfactual_report"] == " ".join(unrelated)
        assert row["patches"] == np.flatnonzero(matrix[row["masked_labels"]].any(dim=0)).tolist()
    for row in shuffled:
        assert sorted(split_sentences(row["counterfactual_report"])) == sorted(split_sentences(row["report"]))
    assert any(row["counterfactual_report"] != row["report"] for row in shuffled)


def test_every_order_takes_the_same_steps_on_the_vanilla_transformer(data, tmp_path, steps):
    train_model("vanilla-cpu", data, tmp_path, **VANILLA | {"fine_tuning": "none"})
    masked, labels = {}, {}
    for order in ("pcss", "mixed", "sequence", "cube", "control"):
        steps.clear()
        train_model("vanilla-cpu", data, tmp_path, **VANILLA | {"fine_tuning": order})
        masked[order] = "".join("m" if "kept_patches" in batch else "-" for batch in steps)
        labels[order] = [batch["labels"].tolist() for batch in steps]
    assert masked == {"pcss": "mmmmmm", "mixed": "mmmmmm", "sequence": "---mmm", "cube": "------", "control": "------"}
    assert labels["sequence"] == labels["cube"][:3] + labels["pcss"][3:]
    assert len({json.dumps(batches) for batches in labels.values()}) == 5
    assert not (tmp_path / "prototypes").exists()


@pytest.mark.plots
def test_the_vanilla_transformer_trains_its_encoder_then_freezes_it_and_is_evaluated(data, tmp_path):
    settings = VANILLA | {"frozen_image_encoder": False, "schedule": "step", "num_beams": 2}
    metrics = cofe.train("vanilla-cpu", data, out=tmp_path, **settings)
    trained = load_file(tmp_path / "checkpoints/best/model.safetensors")
    assert {int(tensor) for name, tensor in trained.items() if name.endswith("num_batches_tracked")} == {3}
    assert changed_parts(tmp_path) == {"projection", "transformer"}
    assert (metrics["n"], set(metrics["baselines"])) == (10, {"constant", "shuffled_images"})
    assert "Vanilla Transformer on" in (tmp_path / "report.html").read_text()
    again = cofe.evaluate_model(tmp_path, data, out=tmp_path / "again", meteor=False, resamples=0)
    assert (tmp_path / "again/predictions.csv").read_text() == (tmp_path / "predictions.csv").read_text()
    assert again["rouge_l"] == metrics["rouge_l"]


def test_the_papers_vanilla_transformer_has_its_shapes_and_ignores_masked_features():
    resnet = {"model_type": "timm_wrapper", "architecture": "resnet101"}
    recipe = load_recipe("vanilla-paper", {"image_encoder": None, "scratch_image_encoder": resnet})
    tokenizer = learn_tokenizer(["No effusion."] * 5, 400)
    model = VanillaTransformer.from_recipe(recipe, tokenizer).eval()
    assert (model.config.patch_grid, model.config.vision_hidden_size) == (7, 2048)
    batch = PlainCollator(tokenizer, 100)([{"image_states": torch.rand(49, 2048), "report": "No effusion."}])
    batch["image_states"].requires_grad_()
    kept = torch.arange(49)[None] >= 7
    model(**batch, kept_patches=kept)["loss"].backward()
    assert batch["image_states"].grad.any(dim=2).equal(kept)


@pytest.mark.parametrize(
    ("recipe", "settings", "message"),
    [
        ("demo", {"frozen_image_encoder": True}, "for the vanilla host"),
        ("vanilla-cpu", {"fine_tuning_epochs": 1}, "2 or more"),
        ("demo", {"host": "vanilla"}, "base it on vanilla-cpu"),
        ("vanilla-cpu", VANILLA | {"max_report_tokens": 500}, "raise max_position_embeddings"),
        ("vanilla-cpu", VANILLA | {"prototype_threshold": 1}, "no class has a prototype"),
    ],
)
def test_settings_that_cannot_work_are_refused(recipe, settings, message, data, tmp_path):
    with pytest.raises(cofe.InputError, match=message):
        cofe.train(recipe, data, out=tmp_path, **settings)


@pytest.mark.parametrize("plan", ["pcss-phantoms", "pcss-iu"])
def test_a_plans_rows_differ_in_the_fine_tuning_method_alone(plan):
    rows = load_plan(plan, {})
    assert [row.recipes[0].fine_tuning for row in rows[:4]] == ["control", "pcss", "cube", "sequence"]
    assert {name for row in rows for name in row.changes} <= {
        "fine_tuning",
        "pcss_form",
        "pcss_share",
        "pcss_swap_parts",
    }


def test_the_lstm_example_runs_with_and_without_its_few_added_lines(data, monkeypatch, capsys):
    lines = EXAMPLE.read_text().splitlines()
    plain = [line for line in lines if not line.endswith("# added")]
    assert 0 < len(lines) - len(plain) <= 10
    torch.manual_seed(0)
    encoder = timm.create_model("test_resnet")
    monkeypatch.setattr(timm, "create_model", lambda *_, **__: encoder)
    monkeypatch.setattr(sys, "argv", ["show_tell.py", str(data), "--epochs", "1", "--fine-tuning-epochs", "1"])
    augmented, baseline = {"__name__": "__main__"}, {"__name__": "baseline"}
    exec("\n".join(lines), augmented)
    exec("\n".join(plain), baseline)
    assert "ce_findings_f1" in capsys.readouterr().out

    train = cofe.load_prepared(data).splits["train"][:]
    studies = (torch.rand(48, 4, 8), train["report"], train["labels"])
    for fine_tuning_epochs, is_same in ((0, True), (1, False)):
        first, second = (script["train"](*studies, 1, fine_tuning_epochs) for script in (augmented, baseline))
        assert first.say.weight.equal(second.say.weight) == is_same
    # Cube brings forward words that stood past the limit.
    model = augmented["ShowTell"](["No edema. " * 40 + "Vertebroplasty."], 8)
    assert model(torch.rand(2, 4, 8), ["Vertebroplasty. No edema."] * 2).isfinite()
