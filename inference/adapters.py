"""An adapter folder: PEFT's two files, the generation config, and a record of what it was trained from."""

import hashlib
import json
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors.torch import load_file
from transformers import GenerationConfig
from transformers.utils import cached_file, find_adapter_config_file

from cofe.modeling_cofe import CoFEForConditionalGeneration
from cofe.processing.files.formats import read_record

FORMAT_VERSION = 1
RECORD = "adaptation.json"
CONFIG, WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
FILES = (CONFIG, WEIGHTS, RECORD, "generation_config.json")


@dataclass(frozen=True)
class Adapter:
    folder: Path
    base_model: str  # a Hub id, or the absolute path of a folder
    base_revision: str | None
    record: dict[str, Any]


def find_adapter(source: str, revision: str | None = None) -> Adapter | None:
    """The adapter that a folder or a Hub repository holds; `None` if it holds none."""
    config_file = find_adapter_config_file(source, revision=revision)
    if config_file is None:
        return None
    folder = Path(config_file).parent

    def fetch(name: str) -> Path:
        if not (folder / name).is_file():
            if Path(source).is_dir():
                raise ValueError(f"it lacks {name}, which `cofe train adapt` writes with an adapter")
            cached_file(source, name, revision=folder.name)  # a snapshot's folder is named after its commit
        return folder / name

    record = read_record(fetch(RECORD), FORMAT_VERSION, "copy it again", f"{source}/{RECORD}")
    for name in FILES:
        fetch(name)
    config = _read_object(folder / CONFIG)
    if not isinstance(record.get("corpora"), list) or not {"base_fingerprint", "targets"} <= record.keys():
        raise ValueError(f"its {RECORD} is incomplete")
    base = config.get("base_model_name_or_path")
    if config.get("peft_type") != "LORA" or not isinstance(base, str) or not base:
        raise ValueError(f"its {CONFIG} does not describe LoRA on a named base model")
    return Adapter(folder, base, config.get("revision"), record)


def merge_adapter(base: CoFEForConditionalGeneration, adapter: Adapter) -> CoFEForConditionalGeneration:
    """Add the adapter into `base`'s own weights, in full precision."""
    from peft import LoraConfig, PeftModel, get_peft_model_state_dict, set_peft_model_state_dict

    if adapter.record["base_fingerprint"] != base_fingerprint(base):
        raise ValueError(f"it was trained on other weights than {adapter.base_model} now holds")
    tensors = load_file(adapter.folder / WEIGHTS)
    with without_layout_warnings():
        wrapped = PeftModel(base.float(), LoraConfig.from_pretrained(str(adapter.folder)))
    # peft would only warn, and leave the layer as it was.
    if strays := tensors.keys() ^ get_peft_model_state_dict(wrapped, save_embedding_layers=False).keys():
        raise ValueError(f"its weights do not fit its base model at {min(strays)}")
    set_peft_model_state_dict(wrapped, tensors)
    model = wrapped.merge_and_unload(safe_merge=True)
    model.generation_config = GenerationConfig.from_pretrained(adapter.folder)
    model.config.corpora, model.config.targets = adapter.record["corpora"], adapter.record["targets"]
    # Without a summary of its own images, an adapter has the base model's.
    model.config.familiarity = adapter.record.get("familiarity") or model.config.familiarity
    model.config.beat_no_baseline = adapter.record.get("beat_no_baseline", False)
    refitted = adapter.record.get("refitted_classes", ())
    model.config.untrained_findings = [name for name in model.config.untrained_findings if name not in refitted]
    return model.requires_grad_(True).eval()


def base_fingerprint(model: CoFEForConditionalGeneration) -> str:
    """Tells trained models apart by two layers that training always changes, and that transformers never renames."""
    tensors = [*model.visual_projection.parameters(), *model.discriminator.mlp.parameters()]
    values = b"".join(tensor.detach().float().cpu().numpy().tobytes() for tensor in tensors)
    return hashlib.sha256(values).hexdigest()[:16]


@contextmanager
def without_layout_warnings() -> Iterator[None]:
    """GPT-2 stores its matrices transposed. peft gets each layer right, but warns whenever the layout changes."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "fan_in_fan_out is set")
        yield


def _read_object(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        content = None
    if not isinstance(content, dict):
        raise ValueError(f"its {path.name} is damaged")
    return content
