"""Keeps what frozen layers make of each image in one file, which is written resumably and read a row at a time."""

import hashlib
import io
import math
import os
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from accelerate import PartialState
from accelerate.utils import gather_object
from torch import Tensor, nn
from torch.utils.data import DataLoader
from tqdm import tqdm

from cofe.inference.processes import in_batches, on_main_process
from cofe.processing.corpora.cache import cache_folder
from cofe.processing.files.outputs import remove, staged
from cofe.training.data.images import Images
from cofe.training.recipes.recipe import Recipe
from cofe.training.runs.devices import autocast
from cofe.training.runs.fingerprints import fingerprint, weights_fingerprint

FORMAT_VERSION = 1  # part of every key, so a file of another version is made again
_CACHE_BATCH = 8


class CachedStates:
    """Reads one row at a time, so memory does not grow with the corpus."""

    def __init__(self, path: Path, key: str = "image_states") -> None:
        self.key = key
        stored = np.load(path, mmap_mode="r")
        self.path, self.offset, self.shape = path, stored.offset, stored.shape

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: int) -> Tensor:
        size = self.shape[1] * self.shape[2]
        row = np.fromfile(self.path, np.float16, size, offset=self.offset + 2 * size * range(len(self))[index])
        return torch.from_numpy(row).view(self.shape[1:]).float()


class SharedStates:
    """The same states in a folder that all runs share: a file for each image, named by the layers and its pixels."""

    def __init__(self, stem: nn.Module, precision: str) -> None:
        self.folder = cache_folder("states") / fingerprint(FORMAT_VERSION, weights_fingerprint(stem), precision)

    def file_of(self, image: Tensor) -> Path:
        name = hashlib.sha256(image.numpy().tobytes()).hexdigest()[:32]
        return self.folder / name[:2] / name

    def rows(self, batch: Tensor, encode: Callable[[Tensor], bytes]) -> bytes:
        files = [self.file_of(image) for image in batch]
        # A power cut can leave a file empty.
        if all(file.is_file() and file.stat().st_size for file in files):
            return b"".join(file.read_bytes() for file in files)
        rows = encode(batch)
        size = len(rows) // len(files)
        for place, file in enumerate(files):
            with staged(file, replace=True) as draft:
                draft.write_bytes(rows[place * size : (place + 1) * size])
        return rows


@torch.no_grad()
def cache_states(stem: nn.Module, images: Images, path: Path, recipe: Recipe) -> None:
    """Write what the frozen layers make of `images` to `path`. The processes share the work, and one writes.

    The file grows under a name that says what it is of, and ends with that name, so the same work is never redone.
    """
    state = PartialState()
    stem = stem.to(state.device).eval()
    shape = (len(images), *stem(images[0][None].to(state.device)).shape[1:])
    key = on_main_process(lambda: _states_key(stem, images, recipe.precision))
    if on_main_process(lambda: _ends_with(path, key)):
        return
    draft = path.with_name(f"{path.stem}.{key}.unfinished")
    done = on_main_process(lambda: _resume_draft(draft, path.stem, shape))
    batches = in_batches(range(done, len(images)), _CACHE_BATCH)
    share = batches[state.process_index :: state.num_processes]
    loader = iter(DataLoader(images, batch_sampler=share, num_workers=recipe.loader_workers))  # type: ignore[arg-type,var-annotated]
    shared = SharedStates(stem, recipe.precision) if recipe.shared_cache and images.key == "pixel_values" else None

    def encode(batch: Tensor) -> bytes:
        with autocast(state.device, recipe.precision):
            return stem(batch.to(state.device)).half().cpu().numpy().tobytes()

    for _ in tqdm(batches[:: state.num_processes], desc=f"Caching {path.stem}", disable=not state.is_main_process):
        rows = b""
        if (pixel_values := next(loader, None)) is not None:
            rows = shared.rows(pixel_values, encode) if shared else encode(pixel_values)
        on_main_process(partial(_append, draft, gather_object([rows])))
    on_main_process(lambda: _append(draft, [key.encode()]).replace(path))


def _states_key(stem: nn.Module, images: Images, precision: str) -> str:
    content = images.fingerprint() if hasattr(images, "fingerprint") else uuid.uuid4().hex
    return fingerprint(FORMAT_VERSION, weights_fingerprint(stem), content, precision)


def _ends_with(path: Path, key: str) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - len(key), 0))
        return file.read() == key.encode()


def _resume_draft(draft: Path, name: str, shape: tuple[int, ...]) -> int:
    """Cut the draft back to whole batches, or start it, and return how many rows it has."""
    for other in set(draft.parent.glob(f"{name}.*.unfinished")) - {draft}:
        remove(other)
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f2", "fortran_order": False, "shape": shape})
    row_bytes = 2 * math.prod(shape[1:])
    rows = min(max(draft.stat().st_size - header.tell(), 0) // row_bytes, shape[0]) if draft.exists() else 0
    rows -= rows % _CACHE_BATCH
    if rows:
        os.truncate(draft, header.tell() + rows * row_bytes)
    else:
        draft.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(header.getvalue())
    return rows


def _append(path: Path, parts: list[bytes]) -> Path:
    with path.open("ab") as file:
        file.writelines(parts)
    return path
