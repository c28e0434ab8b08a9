"""Batching, caches and the settings of speed change nothing that they should not."""

import os
import re
from unittest.mock import create_autospec

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from small_models import build, phantoms
from small_training import NO_DROPOUT, SGD, make_trainer, trained
from transformers import Trainer

from cofe import InputError
from cofe.inference.cofe_model import CoFEReportModel
from cofe.inference.generating import predict
from cofe.inference.processes import read_ahead
from cofe.processing.image_processing_cofe import CoFEImageProcessor
from cofe.processing.study import Study
from cofe.processing.vocabulary import CHEXPERT
from cofe.training.counterfactuals.miner import Miner
from cofe.training.counterfactuals.mining import mine_split
from cofe.training.counterfactuals.planted import plant_split
from cofe.training.counterfactuals.twins import Split
from cofe.training.data import images
from cofe.training.data.batches import SeededSamples, StepBatches, sample_rng
from cofe.training.data.images import ImageFiles
from cofe.training.data.state_cache import CachedStates, cache_states
from cofe.training.data.studies import Studies
from cofe.training.recipes.files import load_recipe
from cofe.training.runs.folder import RunFolder
from cofe.training.stages.adapter_training import AdapterTrainer
from cofe.training.trainers.cofe_trainer import CoFETrainer
from cofe.training.trainers.pushing import SafePushing
from cofe.training.trainers.sharding import ShardedTrainer
from cofe.training.trainers.stage_trainer import StageTrainer

SMALL_NUMBERS = st.integers(1, 4)


@given(st.integers(1, 200), SMALL_NUMBERS, SMALL_NUMBERS, SMALL_NUMBERS, st.booleans())
def test_a_step_holds_the_same_samples_however_it_is_divided(samples, size, accumulation, processes, is_grouped):
    lengths = [index % 7 for index in range(samples)] if is_grouped else None
    whole = list(StepBatches(samples, size * accumulation * processes, 0, lengths=lengths))
    shares = [list(StepBatches(samples, size, 0, accumulation, processes, rank, lengths)) for rank in range(processes)]

    joined = [key for batches in zip(*shares, strict=True) for batch in batches for key in batch]
    assert joined == [key for step in whole for key in step]
    assert {index for _, index in joined} == set(range(samples))
    assert len(joined) - samples < len(whole[0])


def test_grouping_saves_padding_and_epochs_differ():
    lengths = np.random.default_rng(0).integers(10, 200, 1024)
    plain, grouped = StepBatches(1024, 16, 0), StepBatches(1024, 16, 0, lengths=lengths)
    assert lengths[grouped.steps()].max(axis=1).mean() < 0.65 * lengths[plain.steps()].max(axis=1).mean()
    first = {frozenset(step) for step in grouped.steps()}
    grouped.set_epoch(1)
    assert first.isdisjoint(frozenset(step) for step in grouped.steps())


def test_a_samples_draws_follow_from_seed_epoch_and_index_alone():
    class Draws:
        def __getitem__(self, index):
            return float(torch.rand(())), sample_rng().random()

    keys = [(seed, (epoch, index)) for seed in (0, 1) for epoch in (0, 1) for index in (0, 1)]
    state = torch.get_rng_state()
    drawn = [SeededSamples(Draws(), seed)[key] for seed, key in keys]
    assert torch.get_rng_state().equal(state)
    torch.rand(5)
    assert drawn[::-1] == [SeededSamples(Draws(), seed)[key] for seed, key in reversed(keys)]
    assert len(set(np.ravel(drawn))) == 16


def test_accumulation_and_gradient_checkpointing_give_the_weights_of_one_large_batch(tmp_path):
    plain = trained(make_trainer(tmp_path / "plain", 8, NO_DROPOUT, **SGD))
    settings = NO_DROPOUT | {"gradient_checkpointing": True}
    trainer = make_trainer(tmp_path / "lean", 4, settings, gradient_accumulation_steps=2, **SGD)
    passes = []
    trainer.model.language_model.transformer.h[0].ln_1.register_forward_hook(lambda *_: passes.append(1))

    torch.testing.assert_close(trained(trainer), plain, rtol=0, atol=1e-5)
    assert len(passes) == 2 * 12  # each batch's forward pass, and its recomputation


@pytest.mark.slow
def test_compiled_blocks_give_the_same_weights(tmp_path):
    plain = trained(make_trainer(tmp_path / "plain", 8, NO_DROPOUT, validate=True, **SGD))
    trainer = make_trainer(tmp_path / "compiled", 8, NO_DROPOUT | {"torch_compile": True}, validate=True, **SGD)
    torch.testing.assert_close(trained(trainer), plain, rtol=0, atol=1e-5)
    assert torch._dynamo.utils.counters["stats"]["unique_graphs"] >= 3


def test_tensorboard_gets_each_loss_where_it_outlasts_the_stage(tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    with RunFolder(tmp_path).claimed():
        trained(make_trainer(tmp_path / "checkpoints/joint", settings={"report_to": "tensorboard"}, num_train_epochs=1))
    scalars = events.EventAccumulator(str(tmp_path / "logs/joint")).Reload().Tags()["scalars"]
    assert {"train/loss", "train/generation_loss", "train/counterfactual_loss"} <= set(scalars)
    with pytest.raises(InputError, match="report_to names 'tensorbored'"):
        make_trainer(tmp_path, settings={"report_to": ["tensorbored"]})


def pictures(folder, count):
    paths = [str(folder / f"{number}.png") for number in range(count)]
    for number, path in enumerate(paths):
        Image.fromarray(np.random.default_rng(number).integers(256, size=(40, 48), dtype=np.uint8)).save(path)
    return paths


def test_a_picture_is_decoded_once_unless_it_changes_or_its_copy_is_damaged(tmp_path, monkeypatch):
    paths, processor, decoded = pictures(tmp_path, 2), CoFEImageProcessor(16), []
    expected = list(ImageFiles(paths, processor))
    monkeypatch.setattr(
        images, "read_radiograph", lambda path, read=images.read_radiograph: decoded.append(path) or read(path)
    )

    def first():
        return ImageFiles(paths, processor, tmp_path / "cache")[0]

    assert first().equal(expected[0]) and first().equal(expected[0]) and len(decoded) == 1
    os.truncate(next(tmp_path.glob("cache/*/*")), 10)
    assert first().equal(expected[0]) and len(decoded) == 2
    (tmp_path / "1.png").replace(paths[0])
    os.utime(paths[0], (0, 0))
    assert first().equal(expected[1])


def test_cached_states_carry_on_after_an_interruption_and_follow_their_inputs(tmp_path):
    files, path = ImageFiles(pictures(tmp_path, 20), CoFEImageProcessor(16)), tmp_path / "cache/train.npy"
    recipe, seen = load_recipe("demo", {"image_size": 16}), []
    stem = torch.nn.Sequential(torch.nn.Flatten(2), torch.nn.Linear(256, 4))

    def count(_, inputs):
        seen.append(len(inputs[0]))
        if len(seen) == 4:
            raise KeyboardInterrupt

    with stem.register_forward_pre_hook(count):
        with pytest.raises(KeyboardInterrupt):
            cache_states(stem, files, path, recipe)
        os.truncate(draft := next(path.parent.iterdir()), draft.stat().st_size - 5)  # killed while writing
        cache_states(stem, files, path, recipe)
        cache_states(stem, files, path, recipe)
    assert seen == [1, 8, 8, 4, 1, 8, 4, 1]  # each call starts with one image, to learn the shape

    for _ in range(2):
        expected = stem.cpu()(torch.stack(list(files))).half().float()
        torch.testing.assert_close(torch.stack(list(CachedStates(path))), expected, atol=2e-3, rtol=0)
        stem[1].bias.data += 1
        cache_states(stem, files, path, recipe)
    assert list(path.parent.iterdir()) == [path]


def test_workers_read_in_order_in_other_processes_and_draw_nothing():
    state = torch.get_rng_state()
    items, readers = zip(*read_ahead(lambda item: (item, os.getpid()), range(5), 2), strict=True)
    assert items == (0, 1, 2, 3, 4)
    assert len(set(readers) - {os.getpid()}) == 2
    assert torch.get_rng_state().equal(state)


def test_workers_change_no_prediction_counterfactual_or_planted_lesion(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("cofe.training.counterfactuals.mining._MANY_PASSES", 100)
    drawn, ids = phantoms(20), [str(number) for number in range(20)]
    paths = [str(tmp_path / f"{number}.png") for number in ids]
    for phantom, path in zip(drawn, paths, strict=True):
        Image.fromarray(phantom.pixels).save(path)
    model, processor, _ = build(max_report_tokens=4)
    loaded, files = CoFEReportModel(model, processor), ImageFiles(paths, processor.image_processor)
    model.discriminator.thresholds.copy_(model.predict_findings(torch.stack(list(files))).logit().mean(dim=0)[:-1])
    model.discriminator.thresholds[2:] = 99
    train = Studies(ids, ids, paths, [phantom.report for phantom in drawn], np.eye(14, dtype=bool)[[0, 1] * 10])
    miner = Miner(model, train, files, load_recipe("iu-paper"))

    def results(workers, at_once):
        loaded.workers, miner.at_once = workers, at_once
        predictions = predict(loaded, [Study((path,)) for path in paths])
        rows = mine_split(miner, train, files, 0, tmp_path / str(workers), workers)
        assert any(row.flipped for row in rows)
        split = Split(train, ImageFiles(paths, CoFEImageProcessor(96)))
        planted = [each.row for each in plant_split(split, CHEXPERT.findings, 3, 1, 12, 0, workers)]
        return [(each.report, each.probabilities.tolist()) for each in predictions], rows, planted

    assert results(2, at_once=4) == results(0, at_once=1)
    assert "up to 320 images" in caplog.text  # 20 raster searches of 16 patches
    loaded.workers = 2
    with pytest.raises(InputError, match=r"^gone\.png: no such file"):
        predict(loaded, [Study((path,)) for path in [*paths, "gone.png"]])


def test_the_launchers_precision_does_not_override_the_recipes(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", "bf16")
    assert make_trainer(tmp_path, settings={"precision": "fp32"}).accelerator.mixed_precision == "no"
    assert "not in Accelerate's bf16" in caplog.text


def test_trainer_still_calls_each_private_method_that_is_overridden(tmp_path, monkeypatch):
    """No documented hook makes a save atomic or a load strict. If transformers renames one, ours would go unused."""
    private = {
        (kind, name)
        for kind in (StageTrainer, CoFETrainer, SafePushing, ShardedTrainer, AdapterTrainer)
        for name in vars(kind)
        if re.match("_[a-z]", name) and name != "_abc_impl" and hasattr(Trainer, name)
    }
    names = {"_save_checkpoint", "_load_optimizer_and_scheduler", "_issue_warnings_after_load"}
    assert private == {(StageTrainer, name) for name in names}
    spies = {name: create_autospec(getattr(Trainer, name), side_effect=getattr(StageTrainer, name)) for name in names}
    for name, spy in spies.items():
        monkeypatch.setattr(StageTrainer, name, spy)
    for epochs in (1, 2):
        trained(make_trainer(tmp_path, num_train_epochs=epochs))
    assert {name for name, spy in spies.items() if spy.called} == names
