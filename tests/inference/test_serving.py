"""Chat messages, the endpoint's handler, and the options of `from_pretrained`."""

import base64
import io

import pytest
import torch
from jinja2 import TemplateError
from PIL import Image
from radiograph_files import deepen, dicom
from small_models import build, phantoms
from stand_in_hub import Repo, hub  # noqa: F401
from transformers import AutoModel, AutoModelForImageTextToText, pipeline

from cofe.inference.handler import EndpointHandler
from cofe.processing.prompts import PLACEHOLDERS
from cofe.processing.vocabulary import CLASSES

# ruff: noqa: F811

PIXELS = [phantom.pixels for phantom in phantoms(2)]
PIXELS[1] = 255 - PIXELS[1]


def png(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return file.getvalue()


ENCODED = base64.b64encode(png(PIXELS[0])).decode()
URI = f"data:image/png;base64,{ENCODED}"


def chat(*parts):
    return [{"role": "user", "content": list(parts)}]


def saved(folder, **settings):
    model, processor, _ = build(max_report_tokens=6, **settings)
    for parameter in [*model.language_model.parameters(), model.visual_projection.weight]:
        parameter.data.normal_(std=0.5)
    model.drop_training_parts()
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return model.eval(), processor


@pytest.fixture(scope="module")
def handler(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    saved(folder, prompt="plain")
    return EndpointHandler(str(folder))


@pytest.fixture(scope="module")
def reports(handler):
    ids = handler.model.generate(**handler.processor(images=PIXELS, return_tensors="pt"))
    first, second = handler.processor.post_process_image_text_to_text(ids)
    assert first != second
    return first, second


def test_a_chat_takes_an_image_in_any_form(handler, reports, hub, tmp_path):
    hub.repos["model", "org/name"] = Repo(private=False, files={"chest.png": png(PIXELS[0])})
    (tmp_path / "deep.png").write_bytes(png(deepen(PIXELS[0], 16)))
    parts = [
        {"type": "image", "image": Image.fromarray(PIXELS[0])},
        {"type": "image", "path": str(tmp_path / "deep.png")},
        {"type": "image", "url": f"{hub.address}/org/name/resolve/main/chest.png"},
        {"type": "image", "base64": ENCODED},
        {"type": "image_url", "image_url": {"url": URI}},
    ]
    pipe = pipeline("image-text-to-text", model=handler.model, processor=handler.processor)
    answers = pipe(text=[chat(part) for part in parts], return_full_text=False)
    assert [answer[0]["generated_text"] for answer in answers] == [reports[0]] * 5

    with pytest.warns(UserWarning, match="takes no indication"):
        answer = pipe(text=chat(parts[0], {"type": "text", "text": "Is there an <image> effusion?"}))
    assert answer[0]["generated_text"][-1] == {"role": "assistant", "content": reports[0]}
    alone = pipe(images=[Image.fromarray(pixels) for pixels in PIXELS], text=["", ""])
    assert tuple(answer["generated_text"] for answer in alone) == reports


@pytest.mark.parametrize(
    ("messages", "cause"),
    [
        (chat({"type": "text", "text": "Hello"}), "got 0"),
        (chat(*[{"type": "image", "url": URI}] * 3), "got 3"),
        (
            [*chat({"type": "image", "url": URI}), *[{"role": "assistant", "content": "The heart"}] * 2],
            "no conversation",
        ),
    ],
)
def test_a_chat_that_the_model_cannot_follow_is_refused(handler, messages, cause):
    with pytest.raises(TemplateError, match=cause):
        handler.processor.apply_chat_template(messages, tokenize=True)


def test_a_pipeline_never_writes_a_report_without_an_image(handler):
    pipe = pipeline("image-text-to-text", model=handler.model, processor=handler.processor)
    with pytest.raises(ValueError, match="needs an image"):
        pipe("chest.png")  # which it takes for text


def test_embeddings_stand_in_for_ids_even_where_all_placeholders_have_the_same(tmp_path):
    model, processor = saved(tmp_path)
    table, placeholders = model.get_input_embeddings(), processor.tokenizer.convert_tokens_to_ids(list(PLACEHOLDERS))
    table.weight.data[placeholders] = table.weight.data[placeholders[0]].clone()
    inputs = processor(images=PIXELS, return_tensors="pt")
    rest = {"pixel_values": inputs["pixel_values"], "attention_mask": inputs["attention_mask"]}
    embeddings, output = table(inputs["input_ids"]), model(**inputs)
    torch.testing.assert_close(model(inputs_embeds=embeddings, **rest).logits, output.logits)
    torch.testing.assert_close(model.get_output_embeddings()(output.last_hidden_state), output.logits)
    written = model.generate(**inputs)[:, embeddings.shape[1] :]
    assert model.generate(inputs_embeds=embeddings, **rest).tolist() == written.tolist()


def test_the_handler_takes_each_payload(handler, reports):
    messages = chat({"type": "image_url", "image_url": {"url": URI}}, {"type": "text", "text": "Describe it."})
    payloads = [
        {"inputs": Image.fromarray(PIXELS[0]).convert("RGB")},
        {"inputs": png(PIXELS[0])},
        {"inputs": base64.encodebytes(png(PIXELS[0])).decode(), "parameters": None},
        {"inputs": base64.b64encode(dicom(deepen(PIXELS[0], 16), 16)).decode()},
        {"inputs": {"image": URI, "text": ""}, "parameters": {"max_new_tokens": 500}},
        {"inputs": {"images": [ENCODED], "text": ["A report, please"]}},
        {"inputs": {"text": messages}},
        {"inputs": messages},
        {"messages": messages, "max_tokens": 100, "temperature": 0, "model": "org/name"},
    ]
    assert [[answer["generated_text"] for answer in handler(payload)] for payload in payloads] == [[reports[0]]] * 9

    first, second = handler({"inputs": [png(pixels) for pixels in PIXELS]})
    assert (first["generated_text"], second["generated_text"]) == reports
    assert list(first["findings"]) == list(CLASSES)
    parameters = {"generate_kwargs": {"max_new_tokens": 2, "custom_generate": "org/name"}}
    (short,) = handler({"inputs": messages, "parameters": parameters})
    assert reports[0].startswith(short["generated_text"].rstrip("\ufffd")) and short["generated_text"] != reports[0]
    assert "had no effect" in short["warnings"][-2] and "custom_generate" in short["warnings"][-1]
    assert "without do_sample" in handler({"inputs": messages, "temperature": 0.7})[0]["warnings"][-1]


def test_the_handler_keeps_to_the_14_classes_whatever_the_vocabulary():
    model, processor, _ = build(max_report_tokens=2, vocabulary="extended")
    (answer,) = EndpointHandler(loaded=(model.eval(), processor))({"inputs": ENCODED})
    probabilities = model.predict_findings(processor(images=PIXELS[0], return_tensors="pt")["pixel_values"])[0]
    assert list(answer["findings"]) == list(CLASSES)
    assert answer["findings"]["No Finding"] == pytest.approx(float(probabilities[-1]))


def test_the_handler_opens_no_url_and_no_path(handler, hub, tmp_path, monkeypatch):
    hub.repos["model", "org/name"] = Repo(private=False, files={"chest.png": png(PIXELS[0])})
    monkeypatch.chdir(tmp_path)
    for name in ("chest.png", "scan"):  # the second is valid base64 too
        (tmp_path / name).write_bytes(png(PIXELS[0]))
    named = [f"{hub.address}/org/name/resolve/main/chest.png", str(tmp_path / "chest.png"), "chest.png", "scan"]
    for source in named:
        parts = [{"type": "image", "path": source}, {"type": "image_url", "image_url": {"url": source}}]
        for inputs in (source, [source], {"image": source}, *map(chat, parts)):
            with pytest.raises(ValueError, match=r"are not opened|not a|cannot"):
                handler({"inputs": inputs})
    assert not hub.requests


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        ({}, "0 images"),
        ({"inputs": [ENCODED] * 17}, "17 images"),
        ({"inputs": 5}, "base64"),
        ({"inputs": ENCODED, "parameters": {"num_beams": 10**6}}, "num_beams"),
        ({"inputs": ENCODED, "parameters": {"max_new_tokens": "many"}}, "max_new_tokens"),
        ({"inputs": ENCODED, "parameters": "fast"}, "parameters must"),
    ],
)
def test_the_handler_names_what_is_wrong(handler, payload, cause):
    with pytest.raises(ValueError, match=cause):
        handler(payload)


ENCODERS = {
    "vit": {},
    "resnet": {
        "scratch_image_encoder": {"model_type": "resnet", "embedding_size": 8, "hidden_sizes": [8], "depths": [1]},
        "frozen_image_layers": 0,
    },
    "timm": {
        "scratch_image_encoder": {
            "model_type": "timm_wrapper",
            "architecture": "vit_tiny_patch16_224",
            "model_args": {"img_size": 32, "patch_size": 8, "depth": 2, "embed_dim": 12},
        }
    },
}


@pytest.mark.filterwarnings("ignore:The following device_map keys")
@pytest.mark.parametrize("encoder", ENCODERS)
def test_dtype_device_map_and_attention_change_nothing_but_precision(encoder, tmp_path):
    model, processor = saved(tmp_path / "model", **ENCODERS[encoder])
    inputs = processor(images=PIXELS, return_tensors="pt")
    logits, probabilities = model(**inputs).logits, model.predict_findings(inputs["pixel_values"])

    # transformers cannot offload a timm model.
    kept = ("image_stem", "image_encoder", "discriminator") if encoder == "timm" else ()
    offloaded = {name: "cpu" if name in kept else "disk" for name, _ in model.named_children()} | {"donors": "cpu"}
    for options in (
        {"attn_implementation": "eager"},
        {"attn_implementation": "sdpa"},
        {"device_map": "auto"},
        {"device_map": offloaded, "offload_folder": tmp_path / "offloaded"},
    ):
        loaded = AutoModelForImageTextToText.from_pretrained(tmp_path / "model", **options)
        assert loaded.language_model.config._attn_implementation == options.get("attn_implementation", "sdpa")
        torch.testing.assert_close(loaded(**inputs).logits, logits, rtol=1e-3, atol=1e-3)
        assert loaded.generate(**inputs).equal(model.generate(**inputs))
    for dtype in (torch.bfloat16, torch.float16):
        loaded = AutoModel.from_pretrained(tmp_path / "model", dtype=dtype)
        assert {parameter.dtype for parameter in loaded.parameters()} == {dtype}
        torch.testing.assert_close(loaded.predict_findings(inputs["pixel_values"]), probabilities, rtol=0, atol=0.02)
        pipe = pipeline("image-text-to-text", model=loaded, processor=processor)
        assert pipe(Image.fromarray(PIXELS[0]), text="")[0]["generated_text"]
