"""Datasets that the `datasets` library loads: on the Hub, saved to disk, or as Parquet files."""

import hashlib
import json
import os
import re
from pathlib import Path, PureWindowsPath
from typing import Any

from tqdm import tqdm

from cofe.processing.corpora.archives import unpack
from cofe.processing.corpora.cache import cache_folder
from cofe.processing.corpora.entries import UNKNOWN_TERMS, Entry, RawCorpus, ReadOptions
from cofe.processing.corpora.image_paths import image_locator
from cofe.processing.corpora.locating import IMAGE_SUFFIXES
from cofe.processing.corpora.own_table import find_columns, log_columns, study_from_cells
from cofe.processing.errors import InputError
from cofe.processing.files.outputs import staged
from cofe.processing.files.tables import Table

SAVED_DATASET_FILES = ("dataset_dict.json", "state.json")
# One slash is enough, because that is what `Path` leaves of the two.
_ADDRESS = re.compile(r"hf://?datasets/(?P<repo>[\w.-]+/[\w.-]+)(?::(?P<config>[^@/]+))?(?:@(?P<revision>.+))?/?")
# How `datasets` names an image inside a zip file. The member may not lead out of it.
_IN_ZIP = re.compile(r"zip://(?P<member>(?![/\\]|.*\.\.[/\\])[^:]+)::(?P<archive>.+)")


def is_hub_address(source: str) -> bool:
    return source.startswith("hf:/")


def read_hub_dataset(address: str, options: ReadOptions) -> RawCorpus:
    parts = _ADDRESS.fullmatch(address)
    if parts is None:
        raise InputError(f"{address}: not a dataset's address; write hf://datasets/ORG/NAME[:CONFIG][@REVISION]")
    cure = "check the name, and run `hf auth login` if it is private or gated"
    splits = _load(
        address, cure, path=f"hf://datasets/{parts['repo']}", name=parts["config"], revision=parts["revision"]
    )
    return RawCorpus(parts["repo"], UNKNOWN_TERMS, "hub", _studies(splits, Path(parts["repo"]), None, options))


def read_local_dataset(path: Path, options: ReadOptions) -> RawCorpus:
    arguments = {"path": str(path)}
    if path.is_file():
        arguments = {"path": str(path.parent), "data_files": path.name}
    splits = _load(str(path), "save or copy it again", **arguments)
    studies = _studies(splits, path, Path(arguments["path"]), options)
    return RawCorpus(path.name.removesuffix(".parquet"), UNKNOWN_TERMS, "dataset", studies)


def _load(source: str, cure: str, *, path: str, **arguments: Any) -> dict[str, Any]:
    import datasets

    try:
        is_saved = not arguments and any(Path(path, name).is_file() for name in SAVED_DATASET_FILES)
        loaded = datasets.load_from_disk(path) if is_saved else datasets.load_dataset(path, **arguments)
    except Exception as error:  # The library raises many kinds, and wraps most in one that says nothing.
        cause = " ".join(str(error.__cause__ or error).split())[:300]
        raise InputError(f"{source}: cannot be loaded ({cause}); {cure}") from error
    return dict(loaded) if isinstance(loaded, dict) else {"train": loaded}


def _studies(splits: dict[str, Any], source: Path, folder: Path | None, options: ReadOptions) -> list[Entry]:
    studies = []
    for split, dataset in splits.items():
        table = Table(source, dataset.column_names, [])
        columns = find_columns(table, options)
        log_columns(table, columns)
        images = _image_files(dataset, columns.pop("image"), folder, options)
        laterals: list[list[str]] = [[]] * len(images)
        if "lateral" in columns:
            laterals = _image_files(dataset, columns.pop("lateral"), folder, options)
        texts = {role: _texts(dataset, column) for role, column in columns.items()}
        for number, paths in enumerate(images):
            cells = {role: column[number] for role, column in texts.items()}
            # A dataset uploaded in one piece is all called "train", whatever its own split column says.
            if len(splits) > 1 or "split" not in cells:
                cells["split"] = str(split)
            studies.append(study_from_cells(cells, paths, f"{split}-{number}", laterals[number]))
    return studies


def _texts(dataset: Any, column: str) -> list[str]:
    names = getattr(dataset.features[column], "names", None)  # A ClassLabel stores positions in this list.
    values = dataset.with_format("arrow")[:][column].to_pylist()
    if names:
        values = [names[value] if value is not None and value >= 0 else None for value in values]
    return [_text(value).strip() for value in values]


def _text(value: object) -> str:
    if isinstance(value, list):
        return " ".join(map(_text, value))
    if isinstance(value, dict):
        return json.dumps(value, default=str)
    return "" if value is None else str(value)


def _image_files(dataset: Any, column: str, folder: Path | None, options: ReadOptions) -> list[list[str]]:
    """Each row's images as files. Reading the Arrow data leaves them undecoded, so no bit of depth is lost."""
    rows: list[list[str | Path]] = []
    batches = dataset.select_columns([column]).with_format("arrow").iter(batch_size=32)
    for batch in tqdm(batches, desc="Reading images", unit=" batches", disable=None, leave=False):
        for cell in batch[column].to_pylist():
            images = map(_file_or_name, cell if isinstance(cell, list) else [cell])
            rows.append([image for image in images if image])

    names = [image for images in rows for image in images if isinstance(image, str)]
    base = options.images or folder
    if base is None and names:
        raise InputError(f"column {column!r} names files, such as {names[0]!r}; give their folder with --images")
    if base is not None and folder is None:
        # Someone else's dataset may not choose which of this machine's files are read.
        outside = [name for name in names if PureWindowsPath(name).anchor or ".." in name.split("/")]
        if outside:
            raise InputError(f"column {column!r} names {outside[0]!r}, outside --images; use a table of your own")
    locate = image_locator(names, base, options.images) if base else str
    return [[locate(image) if isinstance(image, str) else str(image) for image in images] for images in rows]


def _file_or_name(image: object) -> Path | str:
    """A file in the cache, or else the name that the dataset gives."""
    content, name = (image.get("bytes"), image.get("path")) if isinstance(image, dict) else (image, image)
    if isinstance(content, bytes):
        return _stored(content)
    name = _text(name)
    if (zipped := _IN_ZIP.fullmatch(name)) and _is_downloaded(zipped["archive"]):
        return unpack(Path(zipped["archive"]), IMAGE_SUFFIXES) / zipped["member"]
    return Path(name) if _is_downloaded(name) else name.replace("\\", "/")


def _is_downloaded(name: str) -> bool:
    from datasets import config
    from huggingface_hub import constants

    caches = (constants.HF_HUB_CACHE, config.HF_DATASETS_CACHE, config.EXTRACTED_DATASETS_PATH)
    return any(Path(os.path.normpath(name)).is_relative_to(cache) for cache in caches)


def _stored(content: bytes) -> Path:
    digest = hashlib.sha256(content).hexdigest()
    path = cache_folder("images") / digest[:2] / digest
    if not path.is_file():
        with staged(path, replace=True) as draft:
            draft.write_bytes(content)
    return path
