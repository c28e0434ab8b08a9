"""Any transformers image-text-to-text model as a `ReportModel`."""

import json
import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.utils import find_adapter_config_file

from cofe.inference.loading import locate_model
from cofe.inference.outside import OutsideModel, is_pipeline
from cofe.inference.report_model import Origin
from cofe.inference.resuming import origin_of
from cofe.processing.errors import InputError
from cofe.processing.study import Study

logger = logging.getLogger(__name__)

DEFAULT_PROMPT = "Write the radiology report for this chest X-ray. Say what you find, and on which side."
_LATERAL, _INDICATION = "{lateral}", "{indication}"  # where a prompt wants them
_MAX_NEW_TOKENS = 256
_OWN_TYPES = ("cofe", "cofe_vanilla")
# Older repositories that bring their own code list their model under the later names.
_AUTO_CLASSES = ("AutoModelForImageTextToText", "AutoModelForCausalLM", "AutoModel")


class StockModel(OutsideModel):
    """`processor` is one object, or an image processor and a tokenizer where the model has no such class."""

    def __init__(self, model: Any, processor: Any, name: str, prompt: str | None, max_new_tokens: int | None) -> None:
        self.model, self.name, self.prompt = model, name, prompt
        self.processor, self.tokenizer = (
            processor if isinstance(processor, tuple) else (processor, getattr(processor, "tokenizer", processor))
        )
        if prompt is not None and isinstance(processor, tuple):
            raise InputError(f"{name}: reads an image alone, and takes no prompt; leave out --prompt")
        self.takes_lateral, self.takes_indication = _LATERAL in (prompt or ""), _INDICATION in (prompt or "")
        if self.takes_lateral and not getattr(processor, "chat_template", None):
            raise InputError(f"{name}: has no chat template, so it takes one image; leave {_LATERAL} out of --prompt")
        self.max_new_tokens = max_new_tokens or model.generation_config.max_new_tokens or _MAX_NEW_TOKENS
        self._has_warned = False

    def answer(self, studies: list[Study], **generation: Any) -> list[str]:
        # Sampling would change a report when the image has not changed.
        generation = {"do_sample": False, "max_new_tokens": self.max_new_tokens} | generation
        inputs = self._inputs(studies).to(self.model.device, self.model.dtype)
        was_training = self.model.training
        try:
            ids = self.model.eval().generate(**inputs, **generation, return_dict_in_generate=False)
        finally:
            self.model.train(was_training)
        prompt = inputs.get("input_ids", ids[:, :0])
        if torch.equal(ids[:, : prompt.shape[1]], prompt):
            ids = ids[:, prompt.shape[1] :]
        is_cut = ids.shape[1] >= generation["max_new_tokens"] and not self._has_warned
        if is_cut and set(ids[:, -1].tolist()) - set(self.tokenizer.all_special_ids):
            self._has_warned = True
            limit = generation["max_new_tokens"]
            logger.warning("Warning: a report was cut off after %d tokens; --max-new-tokens raises the limit", limit)
        # Some captioning models repeat the prompt in other tokens than they were given.
        asked = self.tokenizer.batch_decode(prompt, skip_special_tokens=True)
        answers = self.tokenizer.batch_decode(ids, skip_special_tokens=True)
        return [answer.removeprefix(question) for answer, question in zip(answers, asked, strict=True)]

    def _inputs(self, studies: list[Study]) -> Any:
        processor, prompt = self.processor, DEFAULT_PROMPT if self.prompt is None else self.prompt
        options = {"padding": True, "padding_side": "left"}
        if getattr(processor, "chat_template", None):
            chats = [[{"role": "user", "content": _content(study, prompt)}] for study in studies]
            as_tensors = {"tokenize": True, "return_dict": True, "return_tensors": "pt"}
            return processor.apply_chat_template(
                chats, add_generation_prompt=True, processor_kwargs=options, **as_tensors
            )
        images = [replace(study, views=study.views[:1]).images[0] for study in studies]
        token = getattr(processor, "image_token", None)
        if isinstance(token, str) and not hasattr(processor, "num_query_tokens"):  # BLIP-2's adds the token itself
            prompt = prompt if token in prompt else token + prompt
        elif self.prompt is None:
            return processor(images=images, return_tensors="pt")
        texts = [prompt.replace(_INDICATION, study.indication) for study in studies]
        return processor(images=images, text=texts, return_tensors="pt", **options)


def _content(study: Study, prompt: str) -> list[dict[str, Any]]:
    """The frontal view, then the prompt with whatever it asks for and the study has."""
    before, asks, after = prompt.partition(_LATERAL)
    frontal, *lateral = replace(study, views=study.views[: 2 if asks and study.has_lateral else 1]).images
    parts = [frontal, before, *lateral, after] if lateral else [frontal, before + after]
    return [
        {"type": "text", "text": part.replace(_INDICATION, study.indication)}
        if isinstance(part, str)
        else {"type": "image", "image": part}
        for part in parts
    ]


def open_stock(
    source: Any, device: torch.device | None, prompt: str | None, max_new_tokens: int | None, trust_remote_code: bool
) -> StockModel | None:
    """None where `source` is a model of cofe's own, or no model: its own loader then says what is wrong."""
    if max_new_tokens is not None and (type(max_new_tokens) is not int or max_new_tokens < 1):
        raise InputError(f"max_new_tokens is {max_new_tokens!r}; give a whole number above zero")
    processor: Any
    if isinstance(source, str | Path):
        name, folder, processor = str(source), locate_model(source), None
        base, settings = _settings(folder)
        if not settings.get("model_type") or settings["model_type"] in _OWN_TYPES:
            return None
        model = _load(name, folder, settings, trust_remote_code)
        model.to(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        origin = origin_of(folder)
    else:
        pair = (source.model, source.processor) if is_pipeline(source) else source
        model, processor = pair if isinstance(pair, tuple) else (pair, None)
        kind = getattr(getattr(model, "config", None), "model_type", None)
        if kind in _OWN_TYPES or not hasattr(model, "generate") or not (processor or _reads_images(kind)):
            return None
        base = folder = model.name_or_path
        name = folder or type(model).__name__
        origin = Origin(name)
    if processor is None:
        processor = _load_processor(name, (folder, base), trust_remote_code)
    opened = StockModel(model, processor, name, prompt, max_new_tokens)
    opened.origin = Origin(repr((origin.key, prompt, opened.max_new_tokens)), origin.version)
    return opened


def _settings(folder: str) -> tuple[str, dict[str, Any]]:
    """Where its config.json is, and what that holds. An adapter's is its base model's."""
    try:
        if adapter := find_adapter_config_file(folder):
            folder = json.loads(Path(adapter).read_bytes())["base_model_name_or_path"]
        return folder, transformers.PreTrainedConfig.get_config_dict(folder)[0]
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return folder, {}


def _reads_images(model_type: str | None) -> bool:
    from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES

    return model_type in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES


def _load(name: str, folder: str, settings: dict[str, Any], trust_remote_code: bool) -> Any:
    auto_class = _AUTO_CLASSES[0]
    if not _reads_images(settings["model_type"]):
        if not (own_code := [each for each in _AUTO_CLASSES if each in settings.get("auto_map", ())]):
            raise InputError(
                f"{name}: is a {settings['model_type']!r} model, which is not a CoFE model nor one that transformers "
                "knows to write about images; name such a model, or wrap this one as module:function"
            )
        if not trust_remote_code:
            raise InputError(f"{name}: needs the code that comes with it; read that, then add --trust-remote-code")
        auto_class = own_code[0]
    try:
        model, report = getattr(transformers, auto_class).from_pretrained(
            folder,
            trust_remote_code=trust_remote_code,
            dtype="auto" if torch.cuda.is_available() else torch.float32,  # half precision is slow on most CPUs
            output_loading_info=True,
        )
        if report["missing_keys"]:
            raise ValueError(f"its weights lack {min(report['missing_keys'])}")
    except Exception as error:  # its own code may raise anything
        raise InputError(
            f"{name}: cannot be loaded ({_cause(error)}); copy it again, or if it needs other libraries, run it in "
            "its own environment on the images of `cofe probe --export`, or score its reports with --predictions"
        ) from error
    return model


def _load_processor(name: str, folders: tuple[str, ...], trust_remote_code: bool) -> Any:
    """From the first of `folders` that has one: an adapter is often saved without."""
    causes = []
    for folder in filter(None, dict.fromkeys(folders)):
        try:
            processor = transformers.AutoProcessor.from_pretrained(folder, trust_remote_code=trust_remote_code)
            if isinstance(processor, transformers.ProcessorMixin):
                return processor
            kinds: tuple[Any, ...] = (transformers.AutoImageProcessor, transformers.AutoTokenizer)
            return tuple(kind.from_pretrained(folder, trust_remote_code=trust_remote_code) for kind in kinds)
        except Exception as error:
            causes.append(f" ({_cause(error)})")
    raise InputError(
        f"{name}: its processor cannot be loaded{''.join(causes[:1])}; save it beside the model, or in Python give "
        "(model, processor)"
    )


def _cause(error: Exception) -> str:
    return " ".join(str(error).split())[:300] or type(error).__name__
