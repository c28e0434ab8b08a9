"""Answers requests in the form of Inference Endpoints. It is copied into the model's repository, and needs no cofe.

An image must be inside the request. No URL is fetched and no path is opened, whatever a request names.
"""

import base64
from collections.abc import Iterator
from typing import Any

import torch
from PIL import Image
from transformers import AutoModel, AutoProcessor

try:
    from cofe.inference.review import text_reasons
    from cofe.processing.vocabulary import vocabulary_of
except ImportError:
    READS_TEXT = False
else:
    READS_TEXT = True

MAX_IMAGES = 16
MAX_BEAMS = 8

# The keys that lead to an image in a payload of the image-to-text, image-text-to-text or chat kind.
_IMAGE_KEYS = ("inputs", "messages", "image", "images", "image_url", "url", "path", "base64")
_GROUPS = ("generate_kwargs", "generation_parameters")
_ALIASES = {"max_tokens": "max_new_tokens"}


class EndpointHandler:
    def __init__(self, path: str = "", loaded: tuple[Any, Any] | None = None) -> None:
        """`cofe serve` gives the model and processor that it has `loaded`."""
        device = "cuda" if torch.cuda.is_available() else "cpu"
        self.model: Any
        self.processor: Any
        self.model, self.processor = loaded or (
            AutoModel.from_pretrained(path, trust_remote_code=True).to(device),
            AutoProcessor.from_pretrained(path, trust_remote_code=True),
        )

    def __call__(self, data: dict[str, Any]) -> list[dict[str, Any]]:
        """`generated_text`, `findings`, `warnings`, `needs_review` and what `observe` gives, for each image.

        A bad request raises ValueError.
        """
        if not isinstance(data, dict):
            raise ValueError('the request must be an object, such as {"inputs": "<an image file in base64>"}')
        notes: list[str] = []
        sources = list(_images_in(data, notes))
        if not 0 < len(sources) <= MAX_IMAGES:
            raise ValueError(f'the request has {len(sources)} images; send 1 to {MAX_IMAGES} under "inputs"')
        generation = self._generation(data, notes)
        images = [self.processor.image_processor.read(_content(source)) for source in sources]

        inputs = self.processor(images=images, return_tensors="pt").to(self.model.device)
        reports = self.processor.post_process_image_text_to_text(self.model.generate(**inputs, **generation))
        probabilities = self.model.predict_findings(inputs["pixel_values"]).tolist()
        observed = self.model.observe(inputs["pixel_values"])
        config = self.model.config
        # As in `cofe generate`, `findings` keeps to CheXpert's classes whatever the vocabulary.
        added = [finding["name"] for finding in (config.vocabulary or {}).get("added", ())]
        if config.takes_lateral or config.indication_vocab_size:
            notes.append("each image was read alone, as a frontal; `cofe serve` takes a whole study at /v1/reports")
        if not READS_TEXT:
            notes.append("cofe is not installed here, so the report's text was not checked for defects")
        for image, report, seen in zip(images, reports, observed, strict=True):
            text = text_reasons(report, seen["observations"], vocabulary_of(config)) if READS_TEXT else []
            seen["review_reasons"] = [*image.review_reasons, *seen["review_reasons"], *text]
            seen["needs_review"] = bool(seen["review_reasons"])
        return [
            {
                "generated_text": report,
                "findings": {name: row[at] for at, name in enumerate(config.class_names) if name not in added},
                "warnings": [*image.warnings, *dict.fromkeys(notes)],
                **seen,
            }
            for image, report, row, seen in zip(images, reports, probabilities, observed, strict=True)
        ]

    def _generation(self, data: dict[str, Any], notes: list[str]) -> dict[str, Any]:
        """Only known settings reach `generate()`, some of whose others load code or have no bound on their cost."""
        limits = {
            "max_new_tokens": (int, 1, float("inf")),
            "num_beams": (int, 1, MAX_BEAMS),
            "do_sample": (bool, False, True),
            "temperature": (float, 0, 100),
            "top_k": (int, 0, float("inf")),
            "top_p": (float, 0, 1),
        }
        chosen = {}
        for given, value in _parameters(data).items():
            name = _ALIASES.get(given, given)
            if name not in limits:
                notes.append(f"the parameter {given[:40]!r} was ignored")
                continue
            kind, least, most = limits[name]
            if type(value) not in ((int, float) if kind is float else (kind,)) or not least <= value <= most:
                raise ValueError(f"{given} must be of type {kind.__name__}, from {least} to {most}")
            chosen[name] = kind(value)
        if not chosen.get("do_sample") and (chosen.get("temperature") or chosen.keys() & {"top_k", "top_p"}):
            notes.append("temperature, top_k and top_p have no effect without do_sample")
        if chosen.get("temperature") == 0:  # how chat clients ask for greedy decoding
            chosen |= {"temperature": 1.0, "do_sample": False}
        # The decoder has no positions for a longer report.
        longest = self.model.generation_config.max_new_tokens
        return chosen | {"max_new_tokens": min(chosen.get("max_new_tokens", longest), longest)}


def _parameters(data: dict[str, Any]) -> dict[str, Any]:
    """From `parameters` and the groups in it, and from the top level, where a chat request has them."""
    parameters = _mapping(data, "parameters")
    flat = data | parameters | {name: value for key in _GROUPS for name, value in _mapping(parameters, key).items()}
    others = (*_IMAGE_KEYS, *_GROUPS, "parameters", "text")
    return {name: value for name, value in flat.items() if name not in others and value is not None}


def _mapping(parent: dict[str, Any], key: str) -> dict[str, Any]:
    if not isinstance(parent.get(key) or {}, dict):
        raise ValueError(f"{key} must be an object")
    return parent.get(key) or {}


def _images_in(value: Any, notes: list[str]) -> Iterator[Any]:
    if isinstance(value, list):
        for item in value:
            yield from _images_in(item, notes)
    elif isinstance(value, dict):
        for key, item in value.items():
            is_prose = key in ("text", "content")
            if is_prose and isinstance(item, str) and item.strip():
                notes.append("the model has a learned prompt, so the request's text had no effect")
            elif key in _IMAGE_KEYS:
                yield from _images_in(item, notes)
            elif is_prose and isinstance(item, list):  # messages, or the parts of one
                yield from _images_in([{"text": part} if isinstance(part, str) else part for part in item], notes)
    elif value is not None:
        yield value


def _content(source: Any) -> bytes | Image.Image:
    """Never a string, which the image reader would take for a path."""
    if isinstance(source, bytes | Image.Image):
        return source
    if isinstance(source, str):
        encoded = source.partition(";base64,")[2] if source.startswith("data:") else source
        try:
            return base64.b64decode("".join(encoded.split()), validate=True)
        except ValueError:
            pass
    raise ValueError("an image must be a file in base64, or a data: URI; URLs and paths are not opened")
