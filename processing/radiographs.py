"""The one reader of radiographs: any file, image, array or tensor becomes grey levels with bones bright."""

import io
import os
import re
import stat
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image

from .dicom import SNIFF_BYTES, is_dicom, read_dicom
from .dicom_header import FOR_PROCESSING, LATERAL, OTHER_BODY_PART, OTHER_MODALITY
from .errors import InputError
from .grey_levels import MAX_FILE_BYTES, check_pixel_count, grey_levels
from .pictures import picture_levels, read_picture
from .radiograph_warnings import PIXEL_FAULTS, pixel_warnings

NOT_A_FRONTAL_CHEST = "The image may not be an ordinary frontal chest radiograph"
_VIEW_FAULTS = (LATERAL, OTHER_BODY_PART, OTHER_MODALITY, FOR_PROCESSING, *PIXEL_FAULTS)

# Files that usually lie beside images. Anything else is tried, so that it gets a report or an error.
_OTHER_SUFFIXES = {
    *(".txt", ".md", ".csv", ".tsv", ".json", ".jsonl", ".xml", ".yaml", ".yml", ".xlsx", ".xls", ".parquet"),
    *(".html", ".htm", ".css", ".js", ".log", ".ini", ".inf", ".exe", ".dll", ".py", ".ipynb", ".sh", ".docx"),
}
_OTHER_NAMES = {"dicomdir", "thumbs.db", ".ds_store", ".gitattributes", ".gitignore", ".gitkeep", "readme", "license"}
_TOOL_FOLDERS = {".git", ".ipynb_checkpoints", "__MACOSX"}
_IMAGE_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"II*\0", b"MM\0*")
_APPLE_SIDECAR = b"\x00\x05\x16\x07"


@dataclass(eq=False)
class Radiograph:
    pixels: np.ndarray = field(repr=False)
    """float32 [H, W] in 0..1, upright, bones bright."""
    warnings: list[str] = field(default_factory=list)

    @property
    def review_reasons(self) -> list[str]:
        """Why any report on it needs review."""
        faults = [warning.partition(";")[0] for warning in self.warnings if warning.startswith(_VIEW_FAULTS)]
        return [f"{NOT_A_FRONTAL_CHEST}: {'; '.join(faults)}."] if faults else []


def read_radiograph(source: Any) -> Radiograph:
    """Read a path, a file's bytes, a PIL image, an array or a tensor. Never opens a URL.

    Raises InputError when it cannot be read. What can be read but looks wrong is named in `warnings`.
    """
    if isinstance(source, Radiograph):
        return source
    is_path = isinstance(source, str | os.PathLike)
    try:
        pixels, warnings = _read_path(os.fspath(source)) if is_path else _read_object(source)
    except (InputError, MemoryError) as error:
        cause = error if isinstance(error, InputError) else "not enough memory to read the image; scale it down"
        raise InputError(f"{_printable(os.fspath(source))}: {cause}" if is_path else str(cause)) from None
    return Radiograph(pixels, warnings + pixel_warnings(pixels))


def find_radiographs(folder: str | Path) -> list[Path]:
    """Every file under `folder` that may be an image, sorted. Links are followed, each folder once.

    A broken link or a folder that cannot be listed is returned too, so that reading it reports the cause.
    """
    if not Path(folder).is_dir():
        raise InputError(f"{folder}: not a folder; check the path")
    found: list[Path] = []
    visited = set()
    for parent, folders, names in os.walk(
        folder, followlinks=True, onerror=lambda error: found.append(Path(error.filename))
    ):
        real_path = Path(parent).resolve()
        if real_path in visited:
            folders.clear()
            continue
        visited.add(real_path)
        folders[:] = sorted(set(folders) - _TOOL_FOLDERS)
        found.extend(path for name in names if _may_be_image(path := Path(parent, name)))
    return sorted(found)


def _may_be_image(path: Path) -> bool:
    name = path.name.lower()
    is_other = name in _OTHER_NAMES or Path(name.removesuffix(".gz")).suffix in _OTHER_SUFFIXES
    if not (is_other or name.startswith("._")):
        return True
    if name == "dicomdir" or not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            start = file.read(SNIFF_BYTES)
    except OSError:
        return not is_other
    return (is_dicom(start) or start.startswith(_IMAGE_SIGNATURES)) if is_other else start[:4] != _APPLE_SIDECAR


def _read_path(name: str) -> tuple[np.ndarray, list[str]]:
    if re.match(r"[a-zA-Z][a-zA-Z0-9+]+://|data:image/", name):
        raise InputError("URLs are not opened; download the image and give its path")
    try:
        status = Path(name).stat()
        if stat.S_ISDIR(status.st_mode):
            next(Path(name).iterdir(), None)  # a folder that cannot be listed says why
            raise InputError("a folder, not an image; name a file in it")
        if not stat.S_ISREG(status.st_mode):
            raise InputError("not a regular file; save the image to a file first")
        with Path(name).open("rb") as file:
            return _read_file(file, status.st_size)
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(f"{(getattr(error, 'strerror', '') or 'cannot be opened').lower()}; check the path") from None


def _read_file(file: IO[bytes], size: int) -> tuple[np.ndarray, list[str]]:
    if size == 0:
        raise InputError("the file is empty; copy it again")
    if size > MAX_FILE_BYTES:
        raise InputError(f"the file is past the limit of {MAX_FILE_BYTES:,} bytes; export a single image")
    start = file.read(SNIFF_BYTES)
    file.seek(0)
    return read_dicom(file) if is_dicom(start) else read_picture(file)


def _read_object(source: Any) -> tuple[np.ndarray, list[str]]:
    if isinstance(source, bytes | bytearray | memoryview):
        return _read_file(io.BytesIO(source), len(source))
    if isinstance(source, Image.Image):
        return picture_levels(source)
    torch = sys.modules.get("torch")  # whoever holds a tensor has imported it, and nobody else should wait for it
    if torch is not None and isinstance(source, torch.Tensor):
        source = (source.float() if source.is_floating_point() else source).numpy(force=True)
    if isinstance(source, np.ndarray):
        return grey_levels(_channels_last(np.asarray(source)))
    raise InputError(f"cannot read a {type(source).__name__}; give a path, bytes, a PIL image, an array or a tensor")


def _channels_last(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind not in "buif":
        raise InputError(f"an array of {values.dtype} is not an image; give real numbers")
    if values.ndim == 4 and len(values) == 1:
        values = values[0]
    if values.ndim == 3 and 1 <= values.shape[0] <= 4 and values.shape[2] > 4:
        values = np.moveaxis(values, 0, -1)
        if values.shape[2] in (2, 4) and np.ptp(values[..., -1].astype(np.float32)) > 0:
            # With two or four planes first, the last is as likely another image as transparency.
            raise InputError(f"{values.shape[2]} planes may be one image or several; give a list of [H, W] images")
    if not (values.ndim == 2 or (values.ndim == 3 and 1 <= values.shape[2] <= 4)):
        raise InputError(f"shape {values.shape} is not one image; give [H, W], [H, W, C] or [C, H, W]")
    check_pixel_count(*values.shape[:2])
    return values


def _printable(name: str) -> str:
    shown = name if name.isprintable() else repr(name)
    return shown if len(shown) <= 1000 else shown[:80] + "..."
