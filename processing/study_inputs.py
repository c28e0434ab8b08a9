"""The parts of a study besides its frontal view, as the model takes them."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .errors import InputError
from .image_processing_cofe import CoFEImageProcessor, flatten_images

IGNORED_LATERAL = "this model takes no lateral view, and ignored it"
IGNORED_INDICATION = "this model takes no indication, and ignored it"
UNKNOWN_INDICATION = "the model knows no word of the indication, and ignored it"


def words_of(indication: str) -> set[str]:
    """Letters alone, so that no age, date or record number is ever a word."""
    return set(re.findall(r"\b[^\W\d_]{2,}\b", indication.casefold()))


def indication_ids(indications: Sequence[str | None], words: Sequence[str]) -> np.ndarray:
    """[studies, most words]: the place of each known word in `words`, from 1, and padded with 0."""
    number = {word: place for place, word in enumerate(words, 1)}
    rows = [sorted(number[word] for word in words_of(each or "") if word in number) for each in indications]
    ids = np.zeros((len(rows), max([1, *map(len, rows)])), np.int64)
    for padded, row in zip(ids, rows, strict=True):
        padded[: len(row)] = row
    return ids


def lateral_pixel_values(laterals: Sequence[Any], image_processor: CoFEImageProcessor) -> np.ndarray:
    """[studies, 3, size, size]. As in Idefics, an image of zeros stands for one that is missing."""
    pixels = np.zeros((len(laterals), 3, image_processor.size, image_processor.size), np.float32)
    for row, lateral in zip(pixels, laterals, strict=True):
        if lateral is not None:  # read first, or it would be warned of as not being frontal
            row[:] = image_processor.preprocess(image_processor.read(lateral))["pixel_values"][0]
    return pixels


def paired_views(images: Any) -> Iterator[tuple[Any, Any]]:
    """Each study's frontal and its lateral or None. An inner list is one study, and any other image is a frontal."""
    is_list = isinstance(images, list | tuple | Iterator) and not hasattr(images, "read")
    for each in images if is_list else [images]:
        if not isinstance(each, list | tuple):
            yield from ((frontal, None) for frontal in flatten_images(each))
        elif len(each) in (1, 2) and each[0] is not None and not any(isinstance(view, list | tuple) for view in each):
            yield each[0], each[1] if len(each) == 2 else None
        else:
            raise InputError(f"a study has {len(each)} views; give each as [frontal] or [frontal, lateral]")
