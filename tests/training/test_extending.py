"""Extending without forking. The page's snippets train, so they are fenced as `py` and run here, once."""

import shutil

import manual
import new_python
import pytest
import torch
from PIL import Image
from small_models import build, phantoms, training_batch
from transformers import CONFIG_MAPPING, AutoModel, Trainer

import cofe
from cofe.training.stages.adapter_training import AdapterTrainer
from cofe.training.trainers.extension import Extension

LOSS, ENCODER, RUN, LOOP, TRL = manual.blocks((manual.ROOT / "docs/extending.md").read_text(), "py")
AS_A_SCRIPT = "import runpy, sys; sys.path.append('.'); runpy.run_path('script.py', run_name='__main__')"
COMMANDS = """
import sys
from cofe.cli.main import main
print([main(words.split()) for words in sys.argv[1:]])
"""


@pytest.fixture
def folder(phantom_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs").mkdir()
    (tmp_path / "runs/demo").symlink_to(phantom_run)
    shutil.copyfile(min((phantom_run / "phantoms/images").iterdir()), "chest.png")
    return tmp_path


def test_a_loop_and_trl_each_teach_a_published_model_a_report(folder):
    pytest.importorskip("trl")
    exec(LOOP + TRL, {"cofe": cofe, "torch": torch, "AutoModel": AutoModel})
    image = cofe.load_prepared("runs/demo/data").splits["train"][0]["image_path"]
    reports = [next(cofe.generate_reports(model, image))["report"] for model in ("looped", "tuned")]
    assert reports == ["No pneumothorax.", "No effusion."]


@pytest.mark.slow
@pytest.mark.parametrize("is_in_script", [True, False])
def test_a_run_with_its_own_loss_and_encoder_opens_in_new_processes(is_in_script, folder):
    (folder / "patches.py").write_text(ENCODER)
    counted = LOSS.replace("        return (", "        print('penalised')\n        return (")
    encoder = ENCODER if is_in_script else "import patches\n"
    (folder / "script.py").write_text(f"TOKEN = 'private'\n{counted}{encoder}{RUN}")
    own, other = new_python.offline(folder / "own"), new_python.offline(folder / "other")
    trained = new_python.output_of("-c", AS_A_SCRIPT, env=own)
    assert trained.count("penalised") == 2
    (folder / "patches.py").unlink()
    (saved,) = (folder / "runs/own/model/own_code").iterdir()
    assert "private" not in saved.read_text()

    generate, explain = "generate runs/own chest.png", "explain runs/own chest.png --finding Cardiomegaly"
    commands = [generate, "push runs/own org/name --dry-run staged", "train runs/own/recipe.yaml --out again"]
    opened = new_python.run("-c", COMMANDS, *commands[: 3 if is_in_script else 1], env=own)
    assert opened.stdout.endswith("[0, 0, 0]\n" if is_in_script else "[0]\n"), opened.stderr[-2000:]
    if is_in_script:
        assert (folder / "again/metrics.json").is_file()
        assert "trust_code_of" in (folder / "staged/model/Dockerfile").read_text()
        refused = new_python.run("-c", COMMANDS, generate, f"{generate} --trust-remote-code", explain, env=other)
        assert refused.stdout.endswith("[1, 0, 0]\n"), refused.stderr[-2000:]
        assert "once with --trust-remote-code" in refused.stderr


def test_an_encoders_code_is_run_only_where_it_was_saved_or_trusted(tmp_path, monkeypatch):
    (tmp_path / "patches.py").write_text(ENCODER)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("cofe.own_code.HF_MODULES_CACHE", tmp_path / "author")
    import patches  # noqa: F401

    model, processor, _ = build(
        scratch_image_encoder={"model_type": "patches"}, frozen_image_layers=0, max_report_tokens=3
    )
    model.drop_training_parts()
    for part in (model, processor):
        part.save_pretrained(folder := tmp_path / "model")

    def report(**options):
        CONFIG_MAPPING._extra_content.pop("patches", None)  # as in a new process
        return next(cofe.generate_reports(folder, tmp_path / "chest.png", **options))["report"]

    Image.fromarray(phantoms(1)[0].pixels).save(tmp_path / "chest.png")
    expected = report()
    monkeypatch.setattr("cofe.own_code.HF_MODULES_CACHE", tmp_path / "reader")
    with pytest.raises(cofe.InputError, match="once with --trust-remote-code"):
        report()
    assert report(trust_remote_code=True) == report() == expected
    (folder / "own_code/patches.py").write_text("raise SystemExit")
    assert report() == expected


def test_a_trainer_class_goes_over_the_stages_own_and_into_the_fingerprint():
    names = {}
    exec(LOSS, names)
    first = Extension(trainer_class=names["PenalisedTrainer"])
    exec(LOSS.replace("0.01", "0.02"), names)
    assert Extension().reads() == []
    assert first.reads() != Extension(trainer_class=names["PenalisedTrainer"]).reads()
    mixed = first.trainer_over(AdapterTrainer)
    assert mixed.compute_loss is first.trainer_class.compute_loss
    assert mixed.prediction_step is AdapterTrainer.prediction_step
    with pytest.raises(cofe.InputError, match="subclass of cofe"):
        Extension(trainer_class=Trainer)


def test_a_collator_says_when_it_leaves_counterfactuals_out():
    _, processor, _ = build()
    with pytest.warns(UserWarning, match="counterfactuals are left out"):
        assert len(training_batch(processor, cofe.CoFECollator(processor))["pixel_values"]) == 3
