"""Whether an image can be read, judged from its header and its last bytes where those settle it."""

import os
import stat
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from PIL import Image

from cofe.processing.corpora.entries import Reason
from cofe.processing.dicom import is_dicom, quiet
from cofe.processing.dicom_header import LATERAL, OTHER_BODY_PART, View, frame_count, header_view, header_warnings
from cofe.processing.errors import InputError
from cofe.processing.grey_levels import MAX_FILE_BYTES, MAX_PIXELS
from cofe.processing.radiographs import read_radiograph

_PICTURE_ENDINGS = {"JPEG": b"\xff\xd9", "PNG": b"IEND\xaeB`\x82"}
_END_OF_COMPRESSED_DICOM = b"\xfe\xff\xdd\xe0\0\0\0\0"
_DEFLATED_DICOM = b"1.2.840.10008.1.2.1.99"
_PIXEL_DATA_TAG, _PIXEL_DATA_HEADER_BYTES = b"\xe0\x7f\x10\x00", 8
_START_BYTES = 1024

_Glance = tuple[bool, View | None, list[str]]  # whether the file looks whole, and its header's view and warnings
_DOUBTFUL: _Glance = (False, None, [])


@dataclass(frozen=True, slots=True)
class ImageCheck:
    problem: Reason | None = None
    detail: str = ""
    # What a DICOM header says.
    view: View | None = None
    # What the reader says: of the header, and of the pixels if they were decoded.
    warnings: tuple[str, ...] = ()
    # Whether the header calls it a lateral view of the chest, which is then its only problem.
    is_lateral: bool = False


def check_image(path: str, *, decode: bool) -> ImageCheck:
    """Whatever looks doubtful is decoded, so an image is only ever refused by the reader that training uses."""
    try:
        status = os.stat(path)  # noqa: PTH116 (making a Path takes longer than the call)
    except PermissionError as error:
        return ImageCheck(Reason.UNREADABLE_IMAGE, str(error))
    except (OSError, ValueError):
        return ImageCheck(Reason.MISSING_IMAGE, path)
    is_plausible = stat.S_ISREG(status.st_mode) and status.st_size <= MAX_FILE_BYTES
    looks_whole, view, said = _glance(path, status.st_size) if is_plausible else _DOUBTFUL
    if decode or not looks_whole:
        try:
            said = read_radiograph(path).warnings
        except InputError as error:
            return ImageCheck(Reason.UNREADABLE_IMAGE, str(error))
    if objections := [warning for warning in said if warning in (OTHER_BODY_PART, LATERAL)]:
        return ImageCheck(Reason.NO_FRONTAL, f"{path}: {objections[0]}", is_lateral=objections == [LATERAL])
    return ImageCheck(view=view, warnings=tuple(said))


def _glance(path: str, size: int) -> _Glance:
    try:
        with Path(path).open("rb") as file, warnings.catch_warnings(action="ignore"):
            start = file.read(_START_BYTES)
            file.seek(max(0, size - 8))
            ending = file.read()
            file.seek(0)
            if is_dicom(start):
                # pydicom inflates a deflated file whole, which only the full reader does within limits.
                return _DOUBTFUL if _DEFLATED_DICOM in start else _glance_at_dicom(file, size, ending)
            with Image.open(file, formats=tuple(_PICTURE_ENDINGS)) as image:
                is_whole = ending.endswith(_PICTURE_ENDINGS[str(image.format)])
                return is_whole and image.width * image.height <= MAX_PIXELS, None, []
    except Exception:  # The parsers raise many kinds, and decoding will name the cause.
        return _DOUBTFUL


def _glance_at_dicom(file: IO[bytes], size: int, ending: bytes) -> _Glance:
    import pydicom

    with quiet(pydicom):
        header = pydicom.dcmread(file, stop_before_pixels=True, force=True)  # type: ignore[arg-type]
        bytes_left = size - file.tell() - _PIXEL_DATA_HEADER_BYTES
        pixels = header.Rows * header.Columns
        samples = pixels * header.SamplesPerPixel * frame_count(header)
        is_whole = ending == _END_OF_COMPRESSED_DICOM or bytes_left >= samples * header.BitsAllocated // 8
        is_whole &= file.read(4) == _PIXEL_DATA_TAG and 0 < pixels <= MAX_PIXELS
        return is_whole, header_view(header), header_warnings(header)
