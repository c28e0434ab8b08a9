"""Finds and loads a trained CoFE model."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from huggingface_hub.errors import HFValidationError
from huggingface_hub.utils import validate_repo_id
from safetensors import SafetensorError, safe_open
from torch import nn

from cofe.configuration_cofe import FORMAT_VERSION, CoFEConfig
from cofe.familiarity import Familiarity
from cofe.inference.adapters import CONFIG as ADAPTER_CONFIG
from cofe.inference.adapters import find_adapter, merge_adapter
from cofe.inference.cofe_model import CoFEReportModel
from cofe.modeling_cofe import CoFEForConditionalGeneration
from cofe.own_code import trust_own_code
from cofe.processing.errors import InputError
from cofe.processing.files.formats import NewerFormatError, check_version
from cofe.processing.processing_cofe import CoFEProcessor
from cofe.processing.study import Study

# A run, a folder, a Hub id or `module:function`; a loaded model, alone or with its processor; or a function.
ModelSource = str | Path | nn.Module | tuple[Any, Any] | Callable[[list[Study]], Sequence[str]]


def load_model(
    name: str | Path, device: torch.device | None = None, revision: str | None = None
) -> tuple[CoFEForConditionalGeneration, CoFEProcessor]:
    """From a Hub id, a model folder or a run. An adapter is merged into its base model.

    The installed code is used; none from the folder or the Hub is run.
    """
    source = locate_model(name)
    try:
        model, processor = _load(source, revision)
    except NewerFormatError:
        raise
    except Exception as error:
        if (damaged := _damaged_file(Path(source))) is not None:
            raise InputError(f"{damaged}: is cut short or damaged; copy or download it again") from error
        if not isinstance(error, OSError | ValueError | RuntimeError | SafetensorError):
            raise
        cause = str(error).strip().splitlines()[0][:300]
        raise InputError(f"{name}: cannot be loaded ({cause}); name a run, a model folder or a Hub id") from error
    return model.to(device or ("cuda" if torch.cuda.is_available() else "cpu")), processor


def locate_model(name: str | Path) -> str:
    """The folder that holds the model's or the adapter's files, or else its Hub id."""
    path = Path(name)
    if path.exists():
        for folder in (path, path / "model"):
            if (folder / "config.json").is_file() or (folder / ADAPTER_CONFIG).is_file():
                return str(folder)
        raise InputError(f"{name}: holds no model; name a finished run or its model folder")
    try:
        validate_repo_id(str(name))
    except HFValidationError:
        raise InputError(f"{name}: no such folder; check the path") from None
    # `run` or `runs/iu` with a typo looks like a Hub id, and asking the Hub for it would only confuse.
    if isinstance(name, Path) or path.parent.is_dir():
        raise InputError(f"{name}: no such folder; check the path")
    return name


def trust_code_of(name: str | Path) -> None:
    """From now on this user's commands run the code of its parts, if its author wrote any."""
    source = locate_model(name)
    try:
        adapter = find_adapter(source)
        if adapter is None:
            trust_own_code(CoFEConfig.get_config_dict(source)[0], source)
        else:
            settings, _ = CoFEConfig.get_config_dict(adapter.base_model, revision=adapter.base_revision)
            trust_own_code(settings, adapter.base_model, revision=adapter.base_revision)
    except (OSError, ValueError) as error:
        raise InputError(f"{name}: cannot be loaded ({str(error).splitlines()[0][:300]})") from error


def open_cofe(model: ModelSource, device: torch.device | None = None) -> CoFEReportModel:
    """A model that is already loaded stays on its device, and by default takes the processor that it was saved with."""
    if isinstance(model, str | Path):
        return CoFEReportModel(*load_model(model, device))
    loaded: Any
    loaded, processor = model if isinstance(model, tuple) else (model, None)
    if getattr(getattr(loaded, "config", None), "model_type", None) != CoFEConfig.model_type:
        raise InputError(f"a {type(loaded).__name__} is not a CoFE model; give one, or a run, a folder or a Hub id")
    if processor is None:
        try:
            processor = CoFEProcessor.from_pretrained(locate_model(loaded.name_or_path), trust_remote_code=False)
        except (OSError, ValueError) as error:
            raise InputError(
                "the model's processor was not found where it came from; give (model, processor)"
            ) from error
    return CoFEReportModel(loaded, processor)


def _load(
    source: str, revision: str | None = None, adapters: tuple[str, ...] = ()
) -> tuple[CoFEForConditionalGeneration, CoFEProcessor]:
    """`adapters` are those that wait for this model as their base."""
    adapter = find_adapter(source, revision)
    if adapter is None:
        model, processor = _load_whole(source, revision)
    else:
        if source in adapters:
            raise ValueError("it is its own base model")
        if Path(adapter.base_model).is_absolute() and not Path(adapter.base_model).is_dir():
            raise ValueError(f"correct the base model in its {ADAPTER_CONFIG}: {adapter.base_model} is not there")
        base = locate_model(adapter.base_model) if Path(adapter.base_model).is_dir() else adapter.base_model
        model, processor = _load(base, adapter.base_revision, (*adapters, source))
        model = merge_adapter(model, adapter)
        processor.max_report_tokens = model.generation_config.max_new_tokens
    if model.generation_config.max_new_tokens is None:
        raise ValueError("generation_config.json is missing or sets no max_new_tokens, so reports would be cut")
    Familiarity.of(model.config)  # a damaged one should fail now
    return model, processor


def _load_whole(source: str, revision: str | None) -> tuple[CoFEForConditionalGeneration, CoFEProcessor]:
    pinned: dict[str, Any] = {"revision": revision} if revision else {}
    settings, _ = CoFEConfig.get_config_dict(source, **pinned)
    if settings.get("model_type") == "cofe_vanilla":
        raise ValueError(
            "it is a Vanilla Transformer or R2Gen, whose run only `cofe generate`, `evaluate`, `audit` and `probe` take"
        )
    if settings.get("model_type") != CoFEConfig.model_type:
        raise ValueError("it is not a CoFE model")
    check_version(settings.get("format_version"), FORMAT_VERSION, source)
    loaded: Any = CoFEForConditionalGeneration.from_pretrained(source, output_loading_info=True, **pinned)
    model, report = loaded
    if report["missing_keys"]:
        raise ValueError(f"its weights lack {min(report['missing_keys'])}")
    return model, CoFEProcessor.from_pretrained(source, trust_remote_code=False, **pinned)


def _damaged_file(folder: Path) -> Path | None:
    """The libraries' own errors do not say which file they were reading."""
    for file in sorted(folder.glob("*.*")):
        try:
            if file.suffix == ".json":
                json.loads(file.read_bytes())
            elif file.suffix == ".safetensors":
                safe_open(file, "np")
        except (OSError, ValueError, RecursionError, SafetensorError):
            return file
    return None
