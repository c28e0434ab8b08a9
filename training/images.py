"""The images of a stage, as tensors: read from files, with patches swapped, or cached past the frozen layers."""

import hashlib
import io
import math
import os
import uuid
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from accelerate import PartialState
from accelerate.utils import gather_object
from torch import Tensor, nn
from torch.utils.data import DataLoader
from tqdm import tqdm

from cofe.patches import swap_patches
from cofe.processing.image_processing_cofe import CoFEImageProcessor
from cofe.processing.outputs import remove, staged
from cofe.processing.radiographs import Radiograph, read_radiograph
from cofe.training.devices import autocast
from cofe.training.recipe import Recipe
from cofe.training.run_folder import file_stamp, fingerprint, on_main_process, weights_fingerprint

FORMAT_VERSION = 1  # of both caches; it is part of every key, so files of another version are made again
_CACHE_BATCH = 8
_KEPT_BYTES = 2**27  # of decoded pictures that have no place on disk
_WORTH_CACHING = 4  # times the model's pixels; a smaller image decodes about as fast as its copy is read

Swap = tuple[int, int, Sequence[int]]  # an image's index, its donor's, and the patches


class Images(Protocol):
    key: str  # the argument of `forward` that takes them

    def __len__(self) -> int: ...

    def __getitem__(self, index: int) -> Tensor: ...


def read_picture(path: str, size: int) -> np.ndarray:
    """The image at the model's size, in 8 bits, so that a PNG holds exactly what was trained on and searched."""
    return _shrink(read_radiograph(path), size)


def _shrink(radiograph: Radiograph, size: int) -> np.ndarray:
    levels = CoFEImageProcessor(size).preprocess(radiograph, do_normalize=False)["pixel_values"][0, 0]
    return (levels * 255).round().astype(np.uint8)


class ImageFiles:
    """With a `cache` folder, a large image is decoded once, by whichever process first reads it, and kept there."""

    key = "pixel_values"

    def __init__(self, paths: Sequence[str], image_processor: Any, cache: Path | None = None) -> None:
        self.paths = list(paths)
        self.image_processor = image_processor
        self.cache = cache
        self._pictures: dict[int, np.ndarray] = {}

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Tensor:
        picture = self._pictures[index] if index in self._pictures else self._read(index)
        return self.image_processor(Radiograph(picture / np.float32(255)), return_tensors="pt")["pixel_values"][0]

    def fingerprint(self) -> str:
        digest = hashlib.sha256(self.image_processor.to_json_string().encode())
        for path in self.paths:
            digest.update(self._key(path).encode())
        return digest.hexdigest()

    def _read(self, index: int) -> np.ndarray:
        path, size = self.paths[index], self.image_processor.size
        copy = None if self.cache is None else self.cache / (key := self._key(path))[:2] / key
        if copy is not None and copy.is_file() and len(stored := copy.read_bytes()) == size**2:
            return np.frombuffer(stored, np.uint8).reshape(size, size)
        radiograph = read_radiograph(path)
        picture = _shrink(radiograph, size)
        if copy is not None and radiograph.pixels.size >= _WORTH_CACHING * picture.size:
            with staged(copy, replace=True) as draft:
                draft.write_bytes(picture.tobytes())
        elif len(self._pictures) * picture.nbytes < _KEPT_BYTES:
            self._pictures[index] = picture
        return picture

    def _key(self, path: str) -> str:
        return fingerprint(FORMAT_VERSION, str(path), file_stamp(path), self.image_processor.size)


class SwappedImages:
    key = "pixel_values"

    def __init__(self, images: ImageFiles, swaps: Sequence[Swap], grid: int) -> None:
        self.images = images
        self.swaps = swaps
        self.grid = grid

    def __len__(self) -> int:
        return len(self.swaps)

    def __getitem__(self, index: int) -> Tensor:
        image, donor, patches = self.swaps[index]
        return swap_patches(self.images[image], self.images[donor], patches, self.grid)

    def fingerprint(self) -> str:
        swaps = [[int(number) for number in (image, donor, *patches)] for image, donor, patches in self.swaps]
        return fingerprint(self.images.fingerprint(), swaps, self.grid)


class CachedStates:
    """Reads one row at a time, so memory does not grow with the corpus."""

    key = "image_states"

    def __init__(self, path: Path) -> None:
        stored = np.load(path, mmap_mode="r")
        self.path, self.offset, self.shape = path, stored.offset, stored.shape

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: int) -> Tensor:
        size = self.shape[1] * self.shape[2]
        row = np.fromfile(self.path, np.float16, size, offset=self.offset + 2 * size * range(len(self))[index])
        return torch.from_numpy(row).view(self.shape[1:]).float()


@torch.no_grad()
def cache_states(stem: nn.Module, images: Images, path: Path, recipe: Recipe) -> None:
    """Write what the frozen layers make of `images` to `path`. The processes share the work, and one writes.

    The file grows under a name that says what it is of, and ends with that name, so the same work is never redone.
    """
    state = PartialState()
    stem = stem.to(state.device).eval()
    shape = (len(images), *stem(torch.zeros(1, 3, recipe.image_size, recipe.image_size, device=state.device)).shape[1:])
    key = on_main_process(lambda: _states_key(stem, images, recipe.precision))
    if on_main_process(lambda: _ends_with(path, key)):
        return
    draft = path.with_name(f"{path.stem}.{key}.unfinished")
    done = on_main_process(lambda: _resume_draft(draft, path.stem, shape))
    batches = [range(len(images))[start : start + _CACHE_BATCH] for start in range(done, len(images), _CACHE_BATCH)]
    share = batches[state.process_index :: state.num_processes]
    loader = iter(DataLoader(images, batch_sampler=share, num_workers=recipe.loader_workers))  # type: ignore[arg-type,var-annotated]
    for _ in tqdm(batches[:: state.num_processes], desc=f"Caching {path.stem}", disable=not state.is_main_process):
        rows = b""
        if (pixel_values := next(loader, None)) is not None:
            with autocast(state.device, recipe.precision):
                rows = stem(pixel_values.to(state.device)).half().cpu().numpy().tobytes()
        on_main_process(partial(_append, draft, gather_object([rows])))
    on_main_process(lambda: _append(draft, [key.encode()]).replace(path))


def _states_key(stem: nn.Module, images: Images, precision: str) -> str:
    content = images.fingerprint() if isinstance(images, ImageFiles | SwappedImages) else uuid.uuid4().hex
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
