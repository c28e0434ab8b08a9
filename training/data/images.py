"""The images of a stage, as tensors: read from files, or with patches swapped."""

import hashlib
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from PIL import Image
from torch import Tensor

from cofe.patches import swap_patches
from cofe.processing.files.outputs import staged
from cofe.processing.image_processing_cofe import CoFEImageProcessor
from cofe.processing.radiographs import Radiograph, read_radiograph
from cofe.training.runs.fingerprints import file_stamp, fingerprint

FORMAT_VERSION = 1  # part of every key, so a picture of another version is made again
_KEPT_BYTES = 2**27  # of decoded pictures that have no place on disk
_WORTH_CACHING = 4  # times the model's pixels; a smaller image decodes about as fast as its copy is read

Swap = tuple[int, int, Sequence[int]]  # an image's index, its donor's, and the patches


class Images(Protocol):
    key: str  # the argument of `forward` that takes them

    def __len__(self) -> int: ...

    def __getitem__(self, index: int) -> Tensor: ...


def read_picture(path: str, size: int) -> np.ndarray:
    """The image at the model's size, in 8 bits, so that a PNG holds exactly what was trained on and searched."""
    return as_picture(read_radiograph(path), CoFEImageProcessor(size))


def as_picture(radiograph: Radiograph, image_processor: CoFEImageProcessor) -> np.ndarray:
    levels = image_processor.preprocess(radiograph, do_normalize=False, do_equalize=False)["pixel_values"][0, 0]
    return (levels * 255).round().astype(np.uint8)


def png_cell(picture: np.ndarray) -> dict[str, Any]:
    """As `datasets` stores an image in Parquet."""
    file = io.BytesIO()
    Image.fromarray(picture.astype(np.uint8)).save(file, "PNG")
    return {"bytes": file.getvalue(), "path": None}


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
        return self.normalised(self.picture(index))

    def picture(self, index: int) -> np.ndarray:
        return self._pictures[index] if index in self._pictures else self._read(index)

    def normalised(self, picture: np.ndarray) -> Tensor:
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
        picture = as_picture(radiograph, self.image_processor)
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
