"""The code of a part that transformers lacks, such as a user's own encoder, goes with the model.

A model's folder has a copy in `own_code/`, which is never run from there. What runs is the copy in transformers' cache
of modules, named by its digest. That is made only from code that this user has run already, or has said to trust.
"""

import ast
import hashlib
import inspect
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from transformers import CONFIG_MAPPING, AutoConfig, AutoModel, AutoModelForCausalLM
from transformers.dynamic_module_utils import get_class_from_dynamic_module, get_relative_import_files
from transformers.utils import HF_MODULES_CACHE, cached_file, logging

logger = logging.get_logger(__name__)

FOLDER = "own_code"
_AUTO_CLASSES: dict[str, Any] = {
    "vision_config": AutoModel,
    "text_config": AutoModelForCausalLM,
    "text_encoder_config": AutoModel,
}
_REFERENCE = r"\w+\.\w+"  # module.Class
_HUB_OPTIONS = ("revision", "token", "cache_dir", "local_files_only")


def save_own_code(config: Any, folder: Path) -> dict[str, Any] | None:
    """Gives what config.json records of it; None if every part is transformers' own."""
    files: dict[str, bytes] = {}
    classes = {}
    for name, auto_class in _AUTO_CLASSES.items():
        part = getattr(config, name)
        if part is None or type(part).__module__.startswith("transformers."):
            continue
        try:
            classes[name] = _add_sources(name, (type(part), auto_class._model_mapping[type(part)]), files)
        except (OSError, TypeError, KeyError, ValueError) as error:
            logger.warning_once(  # type: ignore[attr-defined]
                f"The code of {part.model_type!r} cannot be saved with the model ({error}), which will load only where "
                "that is registered first; define its classes at the top level of a Python file of their own"
            )
    if not classes:
        return None
    (folder / FOLDER).mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / FOLDER / name).write_bytes(content)
    return {"digest": _trust(files), "files": sorted(files), "classes": classes}


def trust_own_code(settings: Mapping[str, Any], source: str | Path, **options: Any) -> None:
    """Take the code in the folder or repository `source`, whose config.json has these `settings`, as safe to run."""
    if record := settings.get("own_code"):
        hub = {name: options[name] for name in _HUB_OPTIONS if options.get(name)}
        names = [_checked(name, r"\w+\.py") for name in record["files"]]
        files = {name: Path(str(cached_file(source, f"{FOLDER}/{name}", **hub))).read_bytes() for name in names}
        if _trust(files) != record["digest"]:
            raise ValueError(f"its {FOLDER}/ has changed since the model was saved; restore it")


def register_own_code(settings: Mapping[str, Any]) -> None:
    """Unless the parts' types are registered already."""
    record = settings.get("own_code") or {"classes": {}}
    for name, references in record["classes"].items():
        part = settings.get(name)
        if not isinstance(part, dict) or part["model_type"] in CONFIG_MAPPING:
            continue
        if not (trusted := _place_of(record["digest"])).is_dir():
            raise ValueError(
                f"its {part['model_type']!r} part is its author's own code; read {FOLDER}/ in it, and if you trust "
                "that, run `cofe generate` on it once with --trust-remote-code"
            )
        config_class, model_class = (
            get_class_from_dynamic_module(_checked(each, _REFERENCE), trusted) for each in references
        )
        AutoConfig.register(part["model_type"], config_class, exist_ok=True)
        _AUTO_CLASSES[name].register(config_class, model_class, exist_ok=True)


def _add_sources(part: str, kinds: Sequence[type], files: dict[str, bytes]) -> list[str]:
    """Gives `module.Class` for each of `kinds`."""
    references = []
    for kind in kinds:
        if kind.__qualname__ != kind.__name__:
            raise ValueError(f"{kind.__name__} is defined inside a function or a class")
        path = Path(inspect.getfile(kind))
        if kind.__module__ == "__main__":
            in_script = {each.__name__ for each in kinds if each.__module__ == "__main__"}
            module, files[f"{part}.py"] = part, _definitions(path.read_text(encoding="utf-8"), in_script).encode()
        else:
            module = path.stem
            files |= {each.name: each.read_bytes() for each in (path, *map(Path, get_relative_import_files(path)))}
        references.append(_checked(f"{module}.{kind.__name__}", _REFERENCE))
    return references


def _trust(files: Mapping[str, bytes]) -> str:
    digest = hashlib.sha256(repr(sorted(files.items())).encode()).hexdigest()
    if not (place := _place_of(digest)).is_dir():
        place.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=place.parent) as temporary, suppress(OSError):  # another process may be first
            (draft := Path(temporary, "draft")).mkdir()
            for name, content in files.items():
                (draft / name).write_bytes(content)
            draft.rename(place)
    return digest


def _place_of(digest: str) -> Path:
    return Path(HF_MODULES_CACHE, "cofe_own_code", f"code_{_checked(digest, '[0-9a-f]{64}')}")


def _checked(name: str, pattern: str) -> str:
    if not re.fullmatch(pattern, name):
        raise ValueError(f"{name[:80]!r} cannot name a part's code")
    return name


def _definitions(script: str, wanted: set[str]) -> str:
    """Those that are `wanted`, and what they use. The rest of a script would train again, and may be private."""
    body, names = ast.parse(script).body, {*wanted, "annotations"}
    kept: list[ast.stmt] = []
    while found := [node for node in body if node not in kept and _defined_by(node) & names]:
        kept += found
        names |= {each.id for node in found for each in ast.walk(node) if isinstance(each, ast.Name)}
    for node in kept:
        if isinstance(node, ast.Assign | ast.AnnAssign) and any(isinstance(each, ast.Call) for each in ast.walk(node)):
            raise ValueError(f"it uses what line {node.lineno} of the script computes")
    if missing := wanted.difference(*map(_defined_by, kept)):
        raise ValueError(f"the script does not define {min(missing)} at its top level")
    return "\n\n".join(ast.unparse(node) for node in body if node in kept) + "\n"


def _defined_by(node: ast.stmt) -> set[str]:
    if isinstance(node, ast.ClassDef | ast.FunctionDef):
        return {node.name}
    if isinstance(node, ast.Import | ast.ImportFrom):
        return {(each.asname or each.name).partition(".")[0] for each in node.names}
    is_assignment = isinstance(node, ast.Assign | ast.AnnAssign)
    stored = (each for each in ast.walk(node) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store))
    return {each.id for each in stored if is_assignment}
