"""Training on the lateral view and the indication, and the baseline that reads the indication alone."""

import json

import datasets
import numpy as np
import pytest
import torch
from scipy.special import expit
from small_models import QUICK_RUN

import cofe
from cofe.cli.main import main
from cofe.evaluation.indication import fit_words, reports_from_indications
from cofe.fusion import IndicationReader, LateralReader, fused
from cofe.processing.corpora.phantoms import HIDDEN_NODULE
from cofe.processing.corpora.storage import Corpus
from cofe.processing.study import Study, studies_of
from cofe.processing.study_inputs import indication_ids
from cofe.training.models.blend import Blend, fit_blend
from cofe.training.recipes.files import load_recipe

BOTH = {"use_lateral": True, "use_indication": True}


def test_the_blend_finds_the_weights_that_made_the_labels_and_distrusts_noise():
    rng = np.random.default_rng(0)
    frontal, lateral, noise = rng.normal(-1, 1.5, (3, 4000, 3))
    lateral[::2] = np.nan
    logits = frontal + np.nan_to_num(0.7 * (lateral + 1))
    blend = fit_blend(
        np.full(3, -1.0), (rng.random(logits.shape) < expit(logits)).astype(int), frontal, (lateral, noise)
    )
    assert (blend.frontal_weight, blend.lateral_weight, blend.words_weight) == pytest.approx((0, 0.7, 0), abs=0.08)


def test_the_readers_weights_hold_the_blend():
    config = cofe.CoFEConfig(vision_hidden_size=4, patch_grid=2, indication_vocab_size=2)
    studies = [Study((), str(number), indication=["cough", "cough, fall"][number % 2]) for number in range(10)]
    words = fit_words(studies, np.eye(2, dtype=int)[np.arange(10) % 2])
    blend, usual = Blend(np.array([-2.0, 1.0]), -0.3, 0.6, 0.1, 0.5, -0.2), torch.tensor([-2.0, 1.0])
    reader, bag, tokens, frontal = (
        LateralReader(config),
        IndicationReader(config),
        torch.rand(10, 5, 4),
        torch.rand(10, 2),
    )
    expected = frontal - 0.3 * (frontal - usual) + 0.6 * (reader(tokens) - usual) + 0.1
    expected += 0.5 * (torch.from_numpy(words.logits(studies)) - usual) - 0.2

    blend.fold_into(reader)
    bag.load_state_dict({"words.weight": blend.word_weights(words)})

    ids = torch.from_numpy(indication_ids([study.indication for study in studies], words.words))
    evidence = torch.stack([reader.frontal_weight.expand(10, 2), reader(tokens) + bag(ids)], dim=1)
    assert torch.allclose(fused(frontal, evidence, []), expected, atol=1e-5)


def test_the_baseline_gives_away_what_the_indication_does_and_learns_no_one_patients_words():
    sick = {"patient_id": "", "indication": "Known edema.", "report": "Edema.", "labels": [0] * 4 + [1] + [0] * 9}
    well = {"patient_id": "", "indication": "Check.", "report": "Clear.", "labels": [0] * 13 + [1]}
    named = well | {"patient_id": "p", "indication": "Check of Quillfeather, born 1950."}
    rows = [row | {"id": str(at), "image_path": ""} for at, row in enumerate([sick] * 6 + [well, named] * 20)]
    splits = {"train": datasets.Dataset.from_list(rows), "test": datasets.Dataset.from_list(rows[5:7])}
    assert reports_from_indications(Corpus(splits, "", "", ""), "test") == ["Edema.", "Clear."]
    assert fit_words(studies_of(splits["train"][:]), np.zeros((len(rows), 1))).words == ["check", "edema", "known"]


def test_a_run_takes_both_and_its_frontal_only_twin_shares_every_other_stage(tmp_path, capsys):
    def generate(*flags):
        assert main(["generate", str(run), study.views[0], "--json", *flags]) == 0
        return json.loads(capsys.readouterr().out)

    run, settings = tmp_path / "run", QUICK_RUN | {"counterfactual_weight": 0, "contrastive_weight": 0}
    metrics = cofe.demo(run, **settings, **BOTH)
    assert "indication" in metrics["baselines"]
    study = studies_of(cofe.load_prepared(run / "data").studies("test"))[0]
    whole = ["--lateral", study.views[1], "--indication", "Fever and cough."]
    alone, both = generate(), generate(*whole)
    assert alone["findings"] != both["findings"]
    assert not any("lateral" in warning for warning in set(both["warnings"]) - set(alone["warnings"]))
    assert "not swapped" in generate("--lateral", study.views[0])["warnings"][-1]
    assert not any(b"Fever and cough" in file.read_bytes() for file in (run / "model").iterdir())

    trained = (run / "checkpoints/best/model.safetensors").stat().st_mtime_ns
    cofe.demo(run, **settings, use_lateral=False, use_indication=True)
    assert (run / "checkpoints/best/model.safetensors").stat().st_mtime_ns == trained
    without = generate(*whole[:2])
    assert without["findings"] == alone["findings"]
    assert without["warnings"][-1] == "this model takes no lateral view, and ignored it"


def test_only_the_gpu_recipes_that_are_not_the_papers_take_both():
    for name in ("iu-gpu", "mimic-gpu", "iu-paper", "mimic-paper"):
        recipe = load_recipe(name, {"data": "DATA"})
        assert recipe.use_lateral == recipe.use_indication == name.endswith("gpu")
    with pytest.raises(cofe.InputError, match="--prompt predicted"):
        cofe.train("iu-paper", out="unused", data="DATA", use_lateral=True)


@pytest.mark.slow
def test_a_nodule_that_only_the_lateral_shows_is_found_with_it_and_not_without(tmp_path):
    cofe.demo(tmp_path / "run", meteor=False, **BOTH)
    studies = studies_of(cofe.load_prepared(tmp_path / "run/data").studies("test"))
    found = [
        [
            "Lung Lesion" in next(cofe.generate_reports(tmp_path / "run", study.views[0], lateral=view))["diagnosed"]
            for view in (study.views[1], None)
        ]
        for study in studies
        if HIDDEN_NODULE in study.report
    ]
    with_it, without = np.mean(found, axis=0)
    assert with_it >= 0.9 and without <= 0.1
