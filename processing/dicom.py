"""A DICOM file as a viewer would show it. No message quotes the header, which may identify the patient."""

import logging
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np

from .dicom_display import display_levels
from .dicom_frames import first_frame
from .dicom_header import frame_count, header_warnings, upright, values, words
from .errors import InputError
from .grey_levels import MAX_FILE_BYTES, check_pixel_count, first_of, grey_levels
from .radiograph_warnings import INVERTED, pixel_warnings

SNIFF_BYTES = 132
# Half the limit on files, because pydicom holds deflated data twice.
_MAX_INFLATED_BYTES = MAX_FILE_BYTES // 2

TWO_POLARITIES = "the header gives two polarities, so the one with bright bones was taken"


def is_dicom(start: bytes) -> bool:
    """By the marker after the preamble or, in files without one, a first tag of group 2 or 8."""
    return start[128:132] == b"DICM" or (start[:2] in (b"\x02\x00", b"\x08\x00") and start[3:4] == b"\x00")


def read_dicom(file: IO[bytes]) -> tuple[np.ndarray, list[str]]:
    try:
        import pydicom.pixels
    except ImportError:
        raise InputError("reading DICOM needs pydicom 3; run: pip install pydicom imagecodecs --upgrade") from None
    try:
        with quiet(pydicom):
            _check_inflated_size(pydicom, file)
            dataset = pydicom.dcmread(file, force=True)
            if "TransferSyntaxUID" not in dataset.file_meta:
                syntax = "Implicit" if dataset.original_encoding[0] else "Explicit"
                dataset.file_meta.TransferSyntaxUID = getattr(pydicom.uid, f"{syntax}VRLittleEndian")
            levels, notes = _levels(pydicom, dataset)
            return levels, header_warnings(dataset) + notes
    except (InputError, MemoryError):
        raise
    except Exception:  # the parser and decoders raise many kinds, and some quote header values
        raise InputError("the DICOM data is cut short or damaged; copy or export it again") from None


def study_identity(file: IO[bytes]) -> tuple[str, str]:
    """The header's StudyInstanceUID and PatientID. Both are empty where it cannot be read."""
    import pydicom

    try:
        with quiet(pydicom):
            _check_inflated_size(pydicom, file)
            header = pydicom.dcmread(file, stop_before_pixels=True, force=True)  # type: ignore[arg-type]
            return words(header, "StudyInstanceUID"), words(header, "PatientID")
    except Exception:  # reading the image will name the cause
        return "", ""


def _levels(pydicom: Any, dataset: Any) -> tuple[np.ndarray, list[str]]:
    if not any(name in dataset for name in ("PixelData", "FloatPixelData", "DoubleFloatPixelData")):
        raise InputError("DICOM with no image in it (a report, an index, or a file cut short); give the image's file")
    check_pixel_count(int(dataset.Rows), int(dataset.Columns))
    frames = frame_count(dataset)
    stored = first_frame(pydicom, dataset)
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        stored = pydicom.pixels.apply_color_lut(stored, dataset)
    levels, notes = grey_levels(stored) if stored.ndim == 3 else display_levels(stored, dataset)
    levels = upright(levels, dataset)
    # Viewers differ on whether a presentation LUT overrules MONOCHROME1, and so do the writers of files.
    is_contradicted = words(dataset, "PresentationLUTShape") == "IDENTITY" or values(dataset, "PresentationLUTSequence")
    if dataset.PhotometricInterpretation == "MONOCHROME1" and is_contradicted and INVERTED in pixel_warnings(levels):
        levels, notes = 1 - levels, [*notes, TWO_POLARITIES]
    return levels, notes + ([first_of(frames)] if frames > 1 else [])


def _check_inflated_size(pydicom: Any, file: IO[bytes]) -> None:
    """pydicom inflates a deflated file whole, so its size is counted first, a piece at a time."""
    pydicom.filereader.read_preamble(file, force=True)
    meta = pydicom.filereader.read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != 2)
    if meta.get("TransferSyntaxUID") == pydicom.uid.DeflatedExplicitVRLittleEndian:
        inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
        while not inflater.eof and (piece := file.read(2**14)):
            size += len(inflater.decompress(piece))
            if size > _MAX_INFLATED_BYTES:
                raise InputError(f"unpacks past the limit of {_MAX_INFLATED_BYTES:,} bytes; export a single image")
    file.seek(0)


@contextmanager
def quiet(pydicom: Any) -> Iterator[None]:
    """pydicom's own warnings and log lines quote header values."""

    def drop(_: logging.LogRecord) -> bool:
        return False

    loggers = [pydicom.config.logger, logging.getLogger("pydicom.pixels.decoders.base")]
    for logger in loggers:
        logger.addFilter(drop)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        for logger in loggers:
            logger.removeFilter(drop)
