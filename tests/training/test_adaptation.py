import json
import logging
import shutil

import numpy as np
import pytest
import torch
from corpus_files import put, put_table
from peft import PeftModel
from PIL import Image
from radiograph_files import deepen, dicom
from safetensors.torch import load_file, save_file
from small_models import QUICK_RUN, build, phantoms, training_batch
from stand_in_hub import Repo, hub  # noqa: F401
from transformers import AutoModel

import cofe
from cofe import InputError
from cofe.evaluation.base_comparison import beside_base
from cofe.inference.adapters import FILES
from cofe.inference.loading import load_model
from cofe.model_cards.terminal import format_table
from cofe.processing.vocabulary import CLASSES
from cofe.training.data.studies import studies_by_split
from cofe.training.models.lora import lora_inside, with_adapter
from cofe.training.recipes.files import load_recipe
from cofe.training.stages.adapter_training import AdapterTrainer
from cofe.training.stages.refit import is_improvement, learnable_classes

QUICK = {"epochs": 2, "learning_rate": 0.01, "precision": "fp32", "meteor": False} | {
    "discriminator_epochs": 2,
    "discriminator_batch_size": 4,
    "discriminator_learning_rate": 0.1,
}
BASE_CORPUS = {"name": "MIMIC-CXR", "terms": "PhysioNet credentialed"}
RESNET = {"model_type": "resnet", "layer_type": "basic", "embedding_size": 8, "hidden_sizes": [8], "depths": [1]}


def save_base(folder, **settings):
    model, processor, _ = build(max_report_tokens=16, targets="reports", **settings)
    model.drop_training_parts()
    model.config.corpora = [BASE_CORPUS]
    for part in (model, processor):
        part.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A base model, a folder of DICOMs with their table, and the run that adapts the one to the other."""
    folder = tmp_path_factory.mktemp("hospital")
    rows = []
    for number, phantom in enumerate(phantoms(44)):
        pixels = phantom.pixels[::4, ::4].copy()
        pixels[10 : 10 + 40 * (number % 2)] = 255  # a finding that even an untrained encoder can see
        put(folder / f"images/{number}.dcm", dicom(deepen(pixels, 12), 12))
        report = "Cardiomegaly is present." if number % 2 else "Clear chest."
        report += " Zq" * (number < 4)
        split = "train" if number < 32 else "validation" if number < 41 else "test"
        rows.append({"file": f"images/{number}.dcm", "report": report, "split": split})
    put_table(folder / "ours.csv", [list(rows[0]), *(row.values() for row in rows)])
    cofe.train("adapt", folder / "ours.csv", out=folder / "run", base_model=save_base(folder / "base"), **QUICK)
    return folder


def record_of(run):
    return json.loads((run / "metrics.json").read_text())["adaptation"]


def test_a_consensus_base_is_warned_of_and_learns_cleaned_reports(site, tmp_path, caplog, monkeypatch):
    base = shutil.copytree(site / "base", tmp_path / "base")
    config = json.loads((base / "config.json").read_text())
    (base / "config.json").write_text(json.dumps(config | {"targets": "consensus"}))
    table = (site / "ours.csv").read_text().replace("Clear chest.", "Clear chest. Unchanged from the prior study.")
    put(tmp_path / "ours.csv", table.replace("images/", f"{site}/images/"))
    taught = set()

    def recording(self, reports, hints=(), original=cofe.CoFEProcessor.encode_reports):
        taught.update(reports)
        return original(self, reports, hints)

    monkeypatch.setattr(cofe.CoFEProcessor, "encode_reports", recording)
    with caplog.at_level(logging.WARNING, "cofe"):
        cofe.train("adapt", tmp_path / "ours.csv", out=tmp_path / "run", base_model=base, targets="cleaned", **QUICK)
    assert "writes stock sentences" in caplog.text
    assert "Clear chest." in taught and not any("prior" in report for report in taught)
    assert load_model(tmp_path / "run")[0].config.targets == "cleaned"


def batch_of(processor):
    drawn = phantoms(3)
    return processor(
        images=[each.pixels for each in drawn], reports=[each.report for each in drawn], return_tensors="pt"
    )


@torch.no_grad()
def behaviour(model, processor):
    batch = batch_of(processor)
    prompt = processor(images=[each.pixels for each in phantoms(3)], return_tensors="pt")
    return model(**batch).logits, model.predict_findings(batch["pixel_values"]), model.generate(**prompt)


@pytest.mark.filterwarnings("ignore:fan_in_fan_out")
def test_the_adapter_and_the_merged_model_agree_and_differ_from_the_base(site):
    base, processor = load_model(site / "base")
    before = behaviour(base, processor)
    merged = behaviour(AutoModel.from_pretrained(site / "run/model"), processor)
    by_peft = PeftModel.from_pretrained(AutoModel.from_pretrained(site / "base"), site / "run/adapter")
    torch.testing.assert_close(behaviour(by_peft, processor), merged, atol=1e-4, rtol=0)
    torch.testing.assert_close(behaviour(*load_model(site / "run/adapter")), merged)
    assert not torch.allclose(before[0], merged[0], atol=0.1)


@torch.no_grad()
def test_the_validation_losses_are_those_of_the_two_models(site):
    studies = studies_by_split(cofe.load_prepared(site / "run/data"))["validation"]
    record = record_of(site / "run")
    for name, folder in (("before", "base"), ("after", "run")):
        model, processor = load_model(site / folder)
        batch = processor(images=studies.image_paths, reports=studies.reports, return_tensors="pt")
        output = model(**batch, finding_labels=torch.from_numpy(studies.labels[:, :-1]))
        assert record[f"validation_loss_{name}"] == pytest.approx(output.generation_loss.item(), abs=5e-3)
    assert record["validation_loss_after"] < record["validation_loss_before"] - 0.5


def test_findings_that_the_corpus_lacks_keep_their_probabilities_and_prompt(site):
    (base, processor), (adapted, _) = load_model(site / "base"), load_model(site / "run")
    record, pixels = record_of(site / "run"), batch_of(processor)["pixel_values"]
    moved = (base.predict_findings(pixels) != adapted.predict_findings(pixels)).any(dim=0)
    assert [CLASSES[label] for label in moved.nonzero()] == record["refitted_classes"] == ["Cardiomegaly", "No Finding"]
    present = (base.finding_embeddings.weight != adapted.finding_embeddings.weight).any(dim=1)[1::2]
    assert [CLASSES[label] for label in present.nonzero()] == ["Cardiomegaly"]
    assert set(record["lacking_findings"]) == set(CLASSES) - set(record["refitted_classes"])


def test_only_the_tokens_of_five_patients_get_new_embeddings(site):
    (base, processor), (adapted, _) = load_model(site / "base"), load_model(site / "run")
    moved = (base.get_output_embeddings().weight != adapted.get_output_embeddings().weight).any(dim=1)
    common = {*processor.text_ids("Cardiomegaly is present."), *processor.text_ids("Clear chest.")}
    assert set(moved.nonzero().flatten().tolist()) == common
    assert set(processor.text_ids("Zq")) - common


def test_the_result_carries_both_corporas_terms_and_one_local_path(site):
    corpora = [BASE_CORPUS, {"name": "ours", "terms": "unknown"}]
    assert load_model(site / "run")[0].config.corpora == record_of(site / "run")["corpora"] == corpora
    files = [*(site / "run/adapter").iterdir(), *(site / "run/model").iterdir()]
    assert [file.name for file in files if site.name.encode() in file.read_bytes()] == ["adapter_config.json"]
    assert {file.name for file in (site / "run/adapter").iterdir()} == set(FILES)


def test_it_ends_beside_its_base_and_says_that_three_studies_cannot_tell(site):
    metrics = json.loads((site / "run/metrics.json").read_text())
    base = cofe.evaluate_model(site / "base", site / "run/data", meteor=False)
    rouge = metrics["base_model"]["scores"]["rouge_l"]
    assert (rouge["base"], rouge["adapted"]) == (base["rouge_l"], metrics["rouge_l"])
    *_, table, ending = format_table(metrics).split("\n\n")
    assert table.split()[:3] == ["base", "model", "adapted"]
    assert ending.startswith("This split is too small to tell which model is better: it has 3 patients")


def test_enough_studies_with_few_findings_cannot_tell_either():
    references = ["Cardiomegaly is present."] * 40 + ["The lungs are clear."] * 40
    silent = ["The lungs are clear."] * 80
    clear = beside_base(references, silent, references)
    assert not clear["too_small"]
    assert clear["sentences"][0].startswith("The adapted model is better than its base on findings F1")
    few = references[38:]
    assert beside_base([few[0], *silent[:41]], [silent[0], *few[1:]], few)["too_small"]


def test_an_interrupted_run_ends_the_same_and_a_finished_one_is_reused(site, tmp_path, monkeypatch, caplog):
    def interrupted(self, *arguments, step=AdapterTrainer.training_step):
        if self.state.global_step == 5:
            raise KeyboardInterrupt
        return step(self, *arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(AdapterTrainer, "training_step", interrupted)
        cofe.train(site / "run/recipe.yaml", out=tmp_path)
    caplog.set_level("INFO")
    metrics = cofe.train(site / "run/recipe.yaml", out=tmp_path)
    assert "Resuming from" in caplog.text
    assert metrics["adaptation"] == record_of(site / "run")
    torch.testing.assert_close(*(load_file(run / "adapter" / FILES[1]) for run in (tmp_path, site / "run")))

    monkeypatch.setattr(AdapterTrainer, "training_step", None)
    cofe.train(site / "run/recipe.yaml", out=tmp_path, num_beams=2)
    assert [load_model(tmp_path / name)[0].generation_config.num_beams for name in ("adapter", "model")] == [2, 2]


@pytest.mark.filterwarnings("error:Unable to fetch remote file")
def test_a_base_and_its_adapter_load_from_the_hub(site, tmp_path, hub, monkeypatch):  # noqa: F811
    def publish(folder, name):
        hub.repos["model", name] = Repo(True, {file.name: file.read_bytes() for file in folder.iterdir()})

    publish(site / "base", "org/base")
    cofe.train(site / "run/recipe.yaml", out=tmp_path / "run", base_model="org/base")
    config = json.loads((tmp_path / "run/adapter/adapter_config.json").read_text())
    assert (config["base_model_name_or_path"], config["revision"]) == ("org/base", hub.repos["model", "org/base"].sha)
    publish(tmp_path / "run/adapter", "org/adapter")
    torch.testing.assert_close(behaviour(*load_model("org/adapter")), behaviour(*load_model(site / "run")))

    hub.repos["model", "org/base"].files["README.md"] = b"An edit to the card is no reason to train again."
    assert hub.repos["model", "org/base"].sha != config["revision"]
    monkeypatch.setattr(AdapterTrainer, "training_step", None)
    cofe.train(site / "run/recipe.yaml", out=tmp_path / "run", base_model="org/base")


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def rebase(adapter, base):
    edit(adapter / "adapter_config.json", base_model_name_or_path=str(base))


def drop_a_tensor(adapter):
    tensors = load_file(adapter / FILES[1])
    del tensors[next(name for name in tensors if "lora_B" in name)]
    save_file(tensors, adapter / FILES[1])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda adapter: edit(adapter / "adaptation.json", format_version=2), "upgrade"),
        (lambda adapter: (adapter / "adaptation.json").unlink(), "lacks adaptation.json"),
        (lambda adapter: (adapter / "adapter_config.json").write_text("[1"), "adapter_config.json: is cut short"),
        (lambda adapter: (adapter / FILES[1]).write_bytes(b"cut"), "adapter_model.safetensors: is cut short"),
        (lambda adapter: rebase(adapter, adapter.parent / "gone"), "gone is not there"),
        (lambda adapter: rebase(adapter, adapter), "its own base"),
        (
            lambda adapter: rebase(adapter, save_base(adapter.parent / "b", discriminator_hidden_size=8)),
            "other weights",
        ),
        (drop_a_tensor, "do not fit"),
    ],
)
def test_a_damaged_adapter_gets_one_line(site, tmp_path, damage, message):
    damage(shutil.copytree(site / "run/adapter", tmp_path / "adapter"))
    with pytest.raises(InputError, match=message) as raised:
        load_model(tmp_path / "adapter")
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    ("recipe", "settings", "message"),
    [
        ("adapt", {}, "add --base-model"),
        ("adapt", {"base_model": "a/b", "decoder": "healx/gpt-2-pubmed-medium"}, "decoder: cannot be set"),
        ("adapt", {"base_model": "a/b", "counterfactual_weight": 1}, "counterfactual_weight: cannot be set"),
        ("adapt", {"base_model": "a/b", "lora": None}, "add --lora"),
        ("iu-cpu", {"base_model": "a/b"}, "start from the adapt recipe"),
        ("iu-paper", {"lora_rank": 4}, "add --lora"),
        ("iu-paper", {"lora": "both", "fine_tuning": "cube"}, "without LoRA"),
        ("demo", {"lora": "decoder"}, "random decoder"),
    ],
)
def test_a_setting_that_would_not_be_read_is_refused(recipe, settings, message):
    with pytest.raises(InputError, match=message):
        load_recipe(recipe, settings)


def test_a_run_never_replaces_its_base_or_outgrows_its_decoder(site, tmp_path):
    with pytest.raises(InputError, match="its own base model"):
        cofe.train("adapt", site / "ours.csv", out=site / "run", base_model=site / "run")
    with pytest.raises(InputError, match="holds an adapted model"):
        cofe.train("demo", out=site / "run")
    with pytest.raises(InputError, match="has room for"):
        cofe.train("adapt", site / "ours.csv", out=tmp_path / "run", base_model=site / "run", max_report_tokens=999)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("lora", "parts"),
    [
        ("decoder", {"language_model"}),
        ("image_encoder", {"image_encoder"}),
        ("both", {"language_model", "image_encoder"}),
    ],
)
def test_training_changes_only_what_the_adapter_holds(lora, parts):
    """The encoder here has batch norms, whose statistics move without a gradient."""
    model, processor, _ = build(scratch_image_encoder=RESNET, frozen_image_layers=0)
    model.drop_training_parts()
    adapted = with_adapter(model, load_recipe("adapt", {"base_model": "a/b", "lora": lora}))
    before = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    adapted(**batch_of(processor)).loss.backward()
    torch.optim.SGD(model.parameters(), lr=1).step()
    changed = [name for name, tensor in model.state_dict().items() if not torch.equal(tensor, before[name])]
    assert {name.split(".")[0] for name in changed if ".lora_" in name} == parts
    whole = {name.partition(".modules_to_save.")[0] for name in changed if ".lora_" not in name}
    assert whole == {"visual_projection", "prompt_embeddings", "finding_embeddings"}


def test_lora_in_joint_training_leaves_an_ordinary_model_with_a_low_rank_change():
    model, processor, collator = build()
    before = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    with lora_inside(model, load_recipe("iu-paper", {"lora": "both", "lora_rank": 2})):
        model(**training_batch(processor, collator)).loss.backward()
        torch.optim.SGD(model.parameters(), lr=1).step()
        model.contrast.update_momentum_copies(model.image_encoder, 0.5)
    after = model.state_dict()
    assert after.keys() == before.keys()
    changed = [name for name in after if not torch.equal(after[name], before[name])]
    for part in ("language_model", "image_encoder"):
        updates = [after[name] - before[name] for name in changed if name.startswith(part)]
        assert max(int(torch.linalg.matrix_rank(update, atol=1e-5)) for update in updates) == 2


def test_an_ordinary_recipe_trains_with_lora(tmp_path):
    cofe.demo(tmp_path, **QUICK_RUN | {"phantoms": 24, "decoder_epochs": 0, "lora": "image_encoder", "lora_rank": 2})
    model, _ = load_model(tmp_path)
    start = model.discriminator.encoder.state_dict()
    updates = [tensor - start[name] for name, tensor in model.image_encoder.state_dict().items()]
    assert not any(update.any() for update in updates if update.ndim == 1)
    assert max(int(torch.linalg.matrix_rank(update, atol=1e-6)) for update in updates if update.ndim == 2) == 2


def test_a_refit_needs_cases_and_must_not_worsen_the_decisions():
    labels = np.zeros((40, 14), bool)
    labels[:9, 0], labels[:31, 2], labels[:20, 13] = True, True, True
    assert learnable_classes(labels) == []
    labels[:10, 1] = True
    assert learnable_classes(labels) == [1, 13]
    start = {"eval_loss": 0.5, "eval_findings_f1": 0.4}
    ends = [(0.4, 0.4), (0.4, 0.3), (0.6, 0.9)]
    assert [is_improvement([start, dict(zip(start, end, strict=True))]) for end in ends] == [True, False, False]


def test_too_few_steps_for_a_new_wording_are_warned_of(phantom_run, tmp_path, caplog):
    cofe.train("adapt", out=tmp_path, base_model=phantom_run, phantoms=24, epochs=2, batch_size=24, meteor=False)
    assert "Too few steps (2) to learn your wording, so sentences may be garbled; try --epochs 300" in caplog.text


def test_an_adapter_knows_its_own_images_and_its_verdict(site, tmp_path):
    Image.fromarray(phantoms(1)[0].pixels[::-1].T).save(tmp_path / "turned.png")
    images = [*(site / f"images/{number}.dcm" for number in range(41, 44)), tmp_path / "turned.png"]
    adapter, merged = (
        [result["review_reasons"] for result in cofe.generate_reports(site / "run" / name, images)]
        for name in ("adapter", "model")
    )
    assert adapter == merged
    assert ["The image is unlike the training images." in reasons for reasons in adapter] == [False] * 3 + [True]
    has_lost = "does not beat the image-blind baselines on any" in (site / "run/metrics.json").read_text()
    assert {"The model beat no baseline" in "".join(reasons) for reasons in adapter} == {has_lost}
