"""The GPU recipes on a CPU, with stand-ins for the repositories that they name."""

import gc
import json
import logging
import os
import shutil
import subprocess
import weakref
from pathlib import Path

import numpy as np
import pytest
import torch
from corpus_files import private_cache, put, put_archive, put_table  # noqa: F401
from PIL import Image, ImageOps
from radiograph_files import deepen, dicom, picture
from small_models import QUICK_RUN, build, phantoms, training_batch
from stand_in_models import BERT, GPT2, NAMES, RAD_DINO, RESNET, SIGLIP, VIT, put_model
from transformers import AutoModel, AutoProcessor

import cofe
from cofe import InputError
from cofe.image_encoder import backbone_tokens
from cofe.training.counterfactuals.miner import Miner
from cofe.training.models.pretrained import check_pretrained, load_backbone, load_image_processor
from cofe.training.recipes.files import is_for_a_gpu, load_recipe, shipped_recipes
from cofe.training.runs import devices
from cofe.training.runs.stage import read_log
from cofe.training.stages.evaluation import Evaluation
from cofe.training.trainers.stage_trainer import StageTrainer

GPU_RECIPES = ["iu-gpu", "iu-paper", "mimic-gpu", "mimic-paper", "vanilla-paper"]


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    return folder, {name: put_model(folder, name) for name in NAMES}


@pytest.fixture
def originals(written, monkeypatch):
    """The stand-ins by name. From this folder, the recipes' Hub ids lead to them."""
    monkeypatch.chdir(written[0])
    return written[1]


@pytest.fixture
def no_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)


@pytest.mark.parametrize("name", GPU_RECIPES)
def test_a_recipes_models_open_and_its_resolution_is_the_encoders_own(name, originals, caplog):
    recipe = load_recipe(name)
    check_pretrained(recipe)
    assert "image_size" in recipe.model_fields_set
    assert load_image_processor(recipe).do_equalize == name.startswith("mimic")
    assert not [message for message in caplog.messages if "image_size" in message or "LOAD REPORT" in message]


@pytest.mark.parametrize(("encoder", "size"), [(RAD_DINO, 56), (SIGLIP, 224), (VIT, 224)])
def test_pretrained_parts_keep_their_weights_with_frozen_layers(encoder, size, originals, tmp_path):
    model, processor, collator = build(
        "iu-gpu", image_encoder=encoder, image_size=size, frozen_image_layers=1, vocabulary="chexpert"
    )
    batch = training_batch(processor, collator, size=1)
    model(**batch).loss.backward()
    text_states = model.eval().contrast.embedder.text_encoder(batch["text_input_ids"]).last_hidden_state
    torch.testing.assert_close(text_states, originals[BERT](batch["text_input_ids"]).last_hidden_state)
    assert batch["text_input_ids"][0, 0] == 2  # [CLS]
    assert 1 not in batch["text_input_ids"]  # [UNK]

    model.drop_training_parts()
    model.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    model, processor = AutoModel.from_pretrained(tmp_path), AutoProcessor.from_pretrained(tmp_path)
    pixels, original = batch["pixel_values"], originals[encoder]
    expected = original.forward_features(pixels) if encoder == VIT else original(pixels).last_hidden_state
    torch.testing.assert_close(model.image_encoder(model.image_stem(pixels)), expected)
    words = torch.tensor([processor.text_ids("The heart is enlarged.")])
    assert processor.tokenizer.decode(words[0]) == "The heart is enlarged."
    assert model.generation_config.eos_token_id == 50256
    torch.testing.assert_close(model(words).logits[..., :50257], originals[GPT2](words).logits)
    assert processor.image_processor.image_std == [0.2583 if encoder == RAD_DINO else 0.5] * 3


def test_a_timm_resnet_keeps_its_weights(originals):
    recipe, pixels = load_recipe("vanilla-paper"), torch.rand(1, 3, 64, 64)
    expected = originals[RESNET].forward_features(pixels).flatten(2).mT
    torch.testing.assert_close(backbone_tokens(load_backbone(recipe).eval(), pixels), expected)
    assert load_image_processor(recipe).image_mean == [0.485, 0.456, 0.406]


@pytest.mark.parametrize(("encoder", "own"), [(RAD_DINO, 518), (SIGLIP, 224), (RESNET, 224)])
def test_another_resolution_than_the_encoders_is_said(encoder, own, originals, caplog):
    check_pretrained(load_recipe("demo", {"image_encoder": encoder, "image_size": 448}))
    assert f"trained on images of {own} pixels a side, and image_size is 448" in caplog.text


@pytest.mark.parametrize(
    ("setting", "name", "lost"),
    [
        ("image_encoder", RAD_DINO, "model.safetensors"),
        ("decoder", GPT2, "pytorch_model.bin"),
        ("decoder", GPT2, "config.json"),
        ("text_encoder", BERT, "vocab.txt"),
    ],
)
def test_a_broken_model_is_refused_before_the_data_is_read(setting, name, lost, originals, tmp_path, no_gpu, caplog):
    (shutil.copytree(Path(name), tmp_path / "model") / lost).unlink()
    caplog.set_level(logging.INFO, "cofe")
    with pytest.raises(InputError, match=f"^{setting} is .*model', which cannot be used"):
        # The folder holds no corpus, so reading it first would give another error.
        cofe.train("mimic-gpu", tmp_path, out=tmp_path / "run", precision="fp32", **{setting: tmp_path / "model"})
    assert not (tmp_path / "run").exists()
    assert caplog.messages[0].startswith("mimic-gpu is meant for a GPU")
    assert "Running on the CPU, with 1 process, in fp32" in caplog.messages


def test_a_recipe_is_for_a_gpu_if_its_base_is(tmp_path):
    assert [name for name in shipped_recipes() if is_for_a_gpu(name)] == GPU_RECIPES
    put(tmp_path / "first.yaml", "base: mimic-gpu")
    assert is_for_a_gpu(put(tmp_path / "second.yaml", "base: first.yaml"))
    assert not is_for_a_gpu(put(tmp_path / "my-gpu", "base: iu-cpu"))


@pytest.mark.parametrize(
    ("visible", "built", "driver", "cause"),
    [
        ("", "13.0", "13.0", "CUDA_VISIBLE_DEVICES hides"),
        ("0", "13.0", None, "no NVIDIA driver"),
        ("0", None, "12.4", "built without CUDA"),
        ("0", "13.0", "12.4", "built for CUDA 13.0 and the driver has 12.4"),
        ("0", "12.8", "12.4", "check nvidia-smi"),
    ],
)
def test_the_likely_cause_of_a_missing_gpu(visible, built, driver, cause, no_gpu, monkeypatch, caplog):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    monkeypatch.setattr(torch.version, "cuda", built)
    monkeypatch.setattr(devices, "_driver_version", lambda: driver)
    devices.warn_without_gpu("iu-gpu")
    assert cause in caplog.text


def test_no_trainer_is_left_when_the_next_starts_or_the_evaluation_does(tmp_path, monkeypatch):
    trainers, alive, start = [], [], StageTrainer.__init__

    def count(*_):
        alive.append(sum(trainer() is not None for trainer in trainers))

    def watched(self, *args, **kwargs):
        count()
        trainers.append(weakref.ref(self))
        start(self, *args, **kwargs)

    def stop(_):
        count()
        raise KeyboardInterrupt

    monkeypatch.setattr(StageTrainer, "__init__", watched)
    monkeypatch.setattr(Evaluation, "run", stop)
    gc.disable()  # or it might collect them by chance
    try:
        with pytest.raises(KeyboardInterrupt):
            cofe.demo(
                tmp_path / "run", **QUICK_RUN | {"phantoms": 20, "planted_lesions": 0, "counterfactual_weight": 0}
            )
    finally:
        gc.enable()
    assert alive == [0, 0, 0, 0]


def test_the_slurm_example_gives_each_task_its_cpus_and_its_rank(tmp_path):
    programs = {
        "scontrol": "echo first; echo second",
        "srun": 'while [[ $1 == --* ]]; do echo "$1"; shift; done; SLURM_NODEID=1 exec "$@"',
        "accelerate": 'echo "$@"',
    }
    for name, script in programs.items():
        put(tmp_path / name, f"#!/usr/bin/env bash\n{script}\n").chmod(0o755)
    job = {"NNODES": "2", "GPUS_ON_NODE": "4", "JOB_NODELIST": "n[1-2]", "JOB_ID": "7", "CPUS_PER_TASK": "40"}
    environment = {f"SLURM_{name}": value for name, value in job.items()} | {"PATH": f"{tmp_path}:{os.defpath}"}
    script = Path(__file__).parents[2] / "examples/train.slurm"
    said = subprocess.check_output(["bash", script, "mimic-gpu"], env=environment, text=True)
    assert "--cpus-per-task=40\n" in said
    assert "--num_processes 8 --machine_rank 1 --main_process_ip first" in said


def put_mimic(folder, count):
    """MIMIC-CXR-JPG as PhysioNet describes it, with a phantom for each study."""
    splits, views, reports = [["dicom_id", "study_id", "subject_id", "split"]], [["dicom_id", "ViewPosition"]], {}
    for number, phantom in enumerate(phantoms(count)):
        study, subject, image = 50000000 + number, 10000000 + number, f"{number:08x}-{'0' * 8}"
        name = f"files/p10/p{subject}/s{study}"
        equalised = ImageOps.equalize(Image.fromarray(phantom.pixels).resize((1040, 1100)))
        put(folder / name / f"{image}.jpg", picture(np.asarray(equalised), "JPEG"))
        sections = ("HISTORY:  ___ with cough.", f"CHEST, PA AND LAT:  {phantom.report}", "IMPRESSION:  As above.")
        reports[f"{name}.txt"] = "   FINAL REPORT\n " + "\n \n ".join(sections)
        splits.append([image, study, subject, {0: "validate", 1: "test"}.get(number % 8, "train")])
        views.append([image, "PA"])
        if number % 3:
            put(folder / name / f"{image}-side.jpg", picture(phantom.pixels.T.copy(), "JPEG"))
            splits.append([f"{image}-side", *splits[-1][1:]])
            views.append([f"{image}-side", "LATERAL"])
    put_table(folder / "mimic-cxr-2.0.0-split.csv.gz", splits)
    put_table(folder / "mimic-cxr-2.0.0-metadata.csv.gz", views)
    put_archive(folder / "mimic-cxr-reports.zip", reports)
    return folder


def miner_that_can_flip(classifier, train, files, *others):
    """A stand-in learns nothing from so few studies, so it is made to see one finding, and only just."""
    label = train.labels[:, :-1].sum(axis=0).argmax()
    images = torch.stack([files[study] for study in np.flatnonzero(train.labels[:, label])])
    thresholds = classifier.discriminator.thresholds.fill_(99)
    thresholds[label] = classifier.eval()(images.to(thresholds.device))["logits"][:, label].max().item() - 1e-5
    return Miner(classifier, train, files, *others)


@pytest.mark.slow
@pytest.mark.parametrize("name", GPU_RECIPES)
def test_every_stage_runs_on_a_mimic_shaped_corpus(name, originals, tmp_path, monkeypatch):
    """The recipe keeps its models, resolution, search and targets, and only gets less of everything."""
    monkeypatch.setattr("cofe.training.stages.mining.Miner", miner_that_can_flip)
    less = {"epochs": 1, "batch_size": 8, "loader_workers": 2, "meteor": False}
    stages = {"joint training", "model", "evaluation"}
    if name == "vanilla-paper":
        less |= {"fine_tuning_epochs": 2, "max_report_tokens": 32}
        stages |= {"prototypes", "fine-tuning"}
    else:
        less |= {"discriminator_epochs": 1, "flip_margin": 0, "max_report_tokens": 32}
        stages |= {"discriminator", "counterfactuals"}
    if name.endswith("-gpu"):
        less |= {"planted_lesions": 8, "decoder_epochs": 1}
        stages |= {"visual tokens", "decoder", "lateral and indication"}
    run = tmp_path / "run"
    metrics = cofe.train(name, put_mimic(tmp_path / "mimic", 32), out=run, **less)

    finished = {
        stage for stage, record in json.loads((run / "stages.json").read_text())["stages"].items() if record["finished"]
    }
    assert finished == stages
    assert metrics["n"] == 4
    if name == "vanilla-paper":
        return
    assert any("counterfactual_loss" in entry for entry in read_log(run / "checkpoints/best"))
    original = np.asarray(Image.fromarray(phantoms(1)[0].pixels).resize((1040, 1100)))
    files = [put(tmp_path / "chest.dcm", dicom(deepen(original, 12), 12)), next(tmp_path.rglob("00000000-*.jpg"))]
    assert [len(result["findings"]) for result in cofe.generate_reports(run, files)] == [14, 14]
    from_dicom, from_jpeg = (
        AutoProcessor.from_pretrained(run / "model").image_processor(files, do_normalize=False).pixel_values
    )
    assert from_dicom.shape[1] == (518 if name.endswith("-gpu") else 224)
    assert (np.abs(from_dicom - from_jpeg).mean() < 0.02) == name.startswith("mimic")
