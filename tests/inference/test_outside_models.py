"""Other people's models, in every command: a function, and tiny untrained stock models."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers
from corpus_files import put, put_table
from PIL import Image
from radiograph_files import deepen, dicom
from stock_models import VISION, put_llava, tokenizer

import cofe
from cofe.cli.main import main
from cofe.processing.files.tables import read_table
from cofe.processing.reports.answers import section_of, without_chat

pytestmark = pytest.mark.usefixtures("unfinished")
QUICK = {"meteor": False, "resamples": 0}
FLAKY = """
from pathlib import Path
print("loading")
def write(studies):
    done = Path("done").read_text().split() if Path("done").exists() else []
    if len(done) >= 16 and Path("broken").exists():
        raise RuntimeError("out of\\nmemory")
    Path("done").write_text(" ".join(done + [study.id for study in studies]))
    print("writing")
    return [study.report for study in studies]
"""


@pytest.fixture(scope="module")
def images(phantom_data):
    return sorted((phantom_data.parent / "images").iterdir())[:3]


@pytest.fixture(scope="module")
def llava(tmp_path_factory):
    return put_llava(tmp_path_factory.mktemp("llava"))


def by_hand(folder, image, text, model=None):
    processor = transformers.AutoProcessor.from_pretrained(folder)
    model = model or transformers.AutoModelForImageTextToText.from_pretrained(folder)
    inputs = processor(images=Image.open(image).convert("RGB"), text=text, return_tensors="pt")
    return processor.decode(model.generate(**inputs, do_sample=False)[0, -6:])


def reports(model, images, **options):
    return [result["report"] for result in cofe.generate_reports(model, images, **options)]


def test_a_stock_model_is_asked_as_transformers_asks_it(llava, images, caplog):
    expected = [by_hand(llava, image, "user <image> describe it answer") for image in images]
    pipeline = transformers.pipeline("image-text-to-text", llava)
    for model in (llava, pipeline, pipeline.model, (pipeline.model, pipeline.processor)):
        assert reports(model, images, prompt="describe it") == expected
    assert reports(llava, images, prompt="left lungs") != expected
    assert "cut off after 6 tokens" in caplog.text

    pipeline.processor.chat_template = None
    assert reports(pipeline, images[:1], prompt=" describe") == [by_hand(llava, images[0], "<image> describe")]


def test_an_outside_model_gets_the_rest_of_a_study_or_says_that_it_ignored_it(llava, images):
    pipeline, rest = transformers.pipeline("image-text-to-text", llava), {"lateral": images[1], "indication": "left"}
    opened = [Image.open(image).convert("RGB") for image in images[:2]]
    inputs = pipeline.processor(images=opened, text="user <image> it <image> left lungs answer", return_tensors="pt")
    expected = pipeline.processor.decode(pipeline.model.generate(**inputs, do_sample=False)[0, -6:])
    assert reports(pipeline, images[:1], prompt="it{lateral}{indication} lungs", **rest) == [expected]
    (result,) = cofe.generate_reports(pipeline, images[0], **rest)
    assert sum("ignored it" in warning for warning in result["warnings"]) == 2

    def function(studies):
        return [f"{len(study.images)} views, {study.indication}" for study in studies]

    assert reports(function, images[:1], **rest) == ["2 views, left"]
    with pytest.raises(cofe.InputError, match="belongs to one study"):
        reports(function, images, **rest)


def test_every_command_takes_a_stock_model(llava, images, phantom_data, tmp_path, capsys):
    data, asking = ["--data", phantom_data, "--split", "validation"], ["--prompt", "describe", "--max-new-tokens", 2]
    printed = {}
    for command, words in {
        "generate": images[:1],
        "evaluate": [*data, "--no-meteor", "--resamples", 0, "--out", tmp_path / "scores"],
        "audit": data,
        "probe": [*data, "--limit", 1],
    }.items():
        assert main([command, *map(str, [llava, *words, *asking]), "--json"]) == 0
        printed[command] = json.loads(capsys.readouterr().out)
    assert printed["evaluate"]["n"] == printed["audit"]["model"]["n"] == 6 and printed["probe"]["studies"] == 1
    assert (
        printed["generate"]["report"].split() == by_hand(llava, images[0], "user <image> describe answer").split()[:2]
    )
    assert {len(row["prediction"].split()) for row in read_table(tmp_path / "scores/predictions.csv").rows} == {2}


def test_an_adapter_is_applied_to_its_stock_base(llava, images, tmp_path):
    from peft import LoraConfig, get_peft_model

    torch.manual_seed(0)
    lora = LoraConfig(target_modules=["down_proj"], init_lora_weights=False, lora_alpha=400)
    adapted = get_peft_model(transformers.AutoModelForImageTextToText.from_pretrained(llava), lora)
    adapted.save_pretrained(tmp_path / "lora")
    expected = [by_hand(llava, images[0], "user <image> describe answer", adapted)]
    assert reports(tmp_path / "lora", images[:1], prompt="describe") == expected
    assert reports(adapted, images[:1], prompt="describe") == expected != reports(llava, images[:1], prompt="describe")


def test_a_captioning_model_needs_no_prompt_and_no_processor_class(images, tmp_path):
    torch.manual_seed(0)
    text = transformers.GPT2Config(vocab_size=15, n_embd=16, n_layer=1, n_head=2, bos_token_id=2, eos_token_id=2)
    config = transformers.VisionEncoderDecoderConfig.from_encoder_decoder_configs(
        transformers.ViTConfig(**VISION), text
    )
    model, pixels = transformers.VisionEncoderDecoderModel(config).eval(), transformers.ViTImageProcessor(size=16)
    model.generation_config.update(decoder_start_token_id=0, pad_token_id=0, suppress_tokens=[0, 1, 2, 3])
    for part in (model, pixels, tokenizer()):
        part.save_pretrained(tmp_path / "captioner")
    ids = model.generate(**pixels(Image.open(images[0]).convert("RGB"), return_tensors="pt"), max_new_tokens=3)
    assert reports(tmp_path / "captioner", images[:1], max_new_tokens=3) == [tokenizer().decode(ids[0, 1:])]
    with pytest.raises(cofe.InputError, match="takes no prompt"):
        reports(tmp_path / "captioner", images, prompt="describe")

    text.save_pretrained(tmp_path / "text")
    with pytest.raises(cofe.InputError, match=r"'gpt2' model.*module:function"):
        reports(tmp_path / "text", images)


def test_a_models_own_code_runs_only_when_trusted(llava, images, tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    monkeypatch.setattr(sys, "path", list(sys.path))
    folder, mark = shutil.copytree(llava, tmp_path / "own"), tmp_path / "ran"
    code = f"""import transformers
open({str(mark)!r}, "w").close()
class Config(transformers.LlavaConfig):
    model_type = "own_llava"
class Model(transformers.LlavaForConditionalGeneration):
    config_class = Config
"""
    put(folder / "own.py", code)
    own = {"model_type": "own_llava", "auto_map": {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}}
    put(folder / "config.json", json.dumps(json.loads((llava / "config.json").read_text()) | own))
    transformers.AutoModelForImageTextToText.from_pretrained(llava).save_pretrained(
        tmp_path / "plain", save_original_format=False
    )
    shutil.copyfile(tmp_path / "plain/model.safetensors", folder / "model.safetensors")
    with pytest.raises(cofe.InputError, match="add --trust-remote-code"):
        reports(folder, images)
    assert not mark.exists()
    assert reports(folder, images, trust_remote_code=True) == reports(llava, images) and mark.exists()


def test_a_function_gets_pil_images_whatever_the_file(images, tmp_path):
    pixels = np.asarray(Image.open(images[0]))
    put(tmp_path / "IM0001", dicom(deepen(pixels, 12), 12))
    seen = []
    assert reports(lambda studies: seen.extend(studies) or ["Clear."], tmp_path / "IM0001") == ["Clear."]
    (image,) = seen[0].images
    assert image.mode == "RGB" and np.corrcoef(np.asarray(image)[..., 0].ravel(), pixels.ravel())[0, 1] > 0.999


@pytest.mark.parametrize(
    ("answer", "findings", "impression"),
    [
        ("Small left effusion.", "Small left effusion.", "Small left effusion."),
        ("Findings: Clear lungs. Impression: No pneumonia.", "Clear lungs.", "No pneumonia."),
        ("Assistant: IMPRESSION: No pneumonia.", "No pneumonia.", "No pneumonia."),
        (
            "<think>Is it a mass?</think>Sure! Here is the report for this X-ray:\n\n**Findings:**\n- Left effusion\n"
            "- Normal heart\n\n**Impression:**\nEffusion.\n\n**Disclaimer:** I cannot exclude cancer. Ask a doctor.\n\n"
            "Let me know if you need more!",
            "Left effusion. Normal heart.",
            "Effusion.",
        ),
        ("I am an AI, but there is a mass. Please consult a doctor.", *["I am an AI, but there is a mass."] * 2),
        ("Here is a left effusion. Please note that the heart is large.", *[None] * 2),
        ("Sorry, I am unable to help.", *[None] * 2),
        ("Here is a chest X-ray with findings of pneumonia. No effusion.", *[None] * 2),
        ("As an AI, I see a left effusion.", *[None] * 2),
        ("Disclaimer: I am an AI. **Findings:** Clear lungs. **Impression:** Normal.", "Clear lungs.", "Normal."),
        ("USER: <image>\nIs there a mass? ASSISTANT: Clear lungs.</s>", *["Clear lungs."] * 2),
        ("system\nYou are a helpful assistant.\nuser\nReport.\nassistant\nClear.<|im_end|>", *["Clear."] * 2),
    ],
)
def test_chat_goes_and_findings_stay(answer, findings, impression):
    assert section_of(without_chat(answer), "findings") == (findings or answer)
    assert section_of(without_chat(answer), "impression") == (impression or answer)


def test_the_section_that_the_data_holds_is_scored(images, tmp_path):
    said = {"findings": "There is a small left pleural effusion.", "impression": "No acute disease is seen here."}
    answer = f"Certainly! FINDINGS: {said['findings']} IMPRESSION: {said['impression']} I hope this helps."
    rows = [[image, f"FINDINGS: {said['findings']} IMPRESSION: {said['impression']}", "test"] for image in images]
    put_table(tmp_path / "studies.csv", [["image", "report", "split"], *rows])
    for section in ("findings", "impression", "both"):
        cofe.prepare(tmp_path / "studies.csv", tmp_path / section, section=section)
        metrics = cofe.evaluate_model(lambda studies: [answer] * len(studies), tmp_path / section, **QUICK)
        assert metrics["rouge_l"] == pytest.approx(1)


@pytest.fixture
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    put(tmp_path / "flaky_model.py", FLAKY)
    yield tmp_path
    sys.modules.pop("flaky_model", None)


def test_a_model_that_raises_is_named_and_carries_on_where_it_stopped(own_folder, phantom_data, unfinished, capsys):
    command = ["evaluate", "flaky_model:write", "--data", str(phantom_data), "--no-meteor", "--resamples", "0"]
    put(own_folder / "broken", "")
    assert main(command) == 1
    error = capsys.readouterr().err.splitlines()[-1]
    assert "raised RuntimeError (out of memory) at flaky_model.py, line 7" in error and "16 finished reports" in error
    (file,) = unfinished.iterdir()
    file.write_bytes(file.read_bytes() + b'\n{"format_version": 1, "model_v')  # as a kill leaves it

    (own_folder / "broken").unlink()
    assert main([*command, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["rouge_l"] == pytest.approx(1)
    assert (own_folder / "done").read_text().split() == list(cofe.load_prepared(phantom_data).splits["test"]["id"])
    assert not any(unfinished.iterdir())


def test_what_a_functions_own_program_prints_stays_out_of_standard_output(images, capfd):
    def write(studies):
        subprocess.run(["echo", "loading"], check=True)
        return ["Clear."]

    assert reports(write, images[0]) == ["Clear."]
    subprocess.run(["echo", "afterwards"], check=True)
    assert capfd.readouterr() == ("afterwards\n", "loading\n")


def test_data_without_reports_is_warned_of_before_a_function_writes_any(images, tmp_path, caplog):
    put_table(tmp_path / "labels.csv", [["image", "Edema", "split"], *([image, 1, "test"] for image in images)])
    with pytest.raises(cofe.InputError, match="returned None"):
        cofe.evaluate_model(lambda studies: None, tmp_path, **QUICK)
    assert "so nothing will be scored" in caplog.text


def test_reports_of_another_model_of_the_same_name_are_not_mixed_in(phantom_data, tmp_path):
    def model(report, fails_after):
        calls = iter(range(fails_after))
        return lambda studies: [report] * (len(studies) if next(calls, None) is not None else 1)

    with pytest.raises(cofe.InputError, match=r"returned 1 report\(s\) for 8 studies.*24 finished reports are kept"):
        cofe.evaluate_model(model("Edema.", 3), phantom_data, **QUICK)
    cofe.evaluate_model(model("No edema.", 8), phantom_data, out=tmp_path / "scores", **QUICK)
    assert {row["prediction"] for row in read_table(tmp_path / "scores/predictions.csv").rows} == {"No edema."}


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda studies: None, "returned None for 8 studies"),
        (lambda studies: "12345678", "returned one str for 8 studies"),
        (lambda studies: [{"text": "Clear."}] * 8, "returned one dict as the report of 'phantom-00016'"),
        (lambda studies: [" "] * 8, "returned 24 empty reports in a row"),
        (lambda studies: (1 / 0 for _ in studies), "raised ZeroDivisionError"),
        (lambda studies: sys.exit(2), "raised SystemExit"),
    ],
)
def test_a_bad_answer_gets_a_clear_message(function, message, phantom_data):
    with pytest.raises(cofe.InputError, match=message):
        cofe.evaluate_model(function, phantom_data, **QUICK)


def test_a_few_empty_reports_are_counted_and_only_empty_ones_are_refused(phantom_data, caplog):
    metrics = cofe.evaluate_model(lambda studies: ["", *["Clear."] * 7], phantom_data, **QUICK)
    assert metrics["empty_predictions"] == 8 and "8 of its 64 reports are empty" in caplog.text
    with pytest.raises(cofe.InputError, match="nothing but empty reports"):
        cofe.evaluate_model(lambda studies: [""] * 6, phantom_data, split="validation", **QUICK)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("absent_model:write", "absent_model was not found"),
        ("flaky_model.py", "name its function, as in flaky_model.py:"),
        ("flaky_model:wirte", "has no function wirte"),
        (
            "lacking.py:write",
            "importing it raised ModuleNotFoundError (No module named 'absent_library') at lacking.py",
        ),
        ("json.py:loads", "rename your file"),
        ("flaky_model.py:write --prompt hello", "--prompt is for other transformers models"),
        ("flaky_model:write --num-beams 2", "leave out num_beams"),
    ],
)
def test_a_badly_named_function_gets_a_clear_message(words, message, own_folder, images, capsys):
    put(own_folder / "lacking.py", "import absent_library")
    model, *flags = words.split()
    assert main(["generate", model, str(images[0]), *flags]) == 1
    assert message in capsys.readouterr().err
