"""Gives each study one image: a readable frontal one."""

import json
import logging
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from PIL import Image
from tqdm import tqdm

from cofe.processing.corpora.cache import cache_folder, files_key
from cofe.processing.corpora.entries import Entry, Reason
from cofe.processing.corpora.image_checks import ImageCheck, check_image
from cofe.processing.corpora.views import LEAST_LEAD, LEAST_SCORE_ALONE, LEAST_SCORE_OF_BEST, frontal_score
from cofe.processing.dicom_header import FOR_PROCESSING, View
from cofe.processing.errors import InputError
from cofe.processing.files.outputs import write_text
from cofe.processing.radiograph_warnings import NO_LUNGS, NOT_FRONTAL
from cofe.processing.radiographs import Radiograph, read_radiograph

logger = logging.getLogger(__name__)

# Only decoding finds damage in the middle of a file. Up to this much, it costs a few seconds.
DECODE_UP_TO_BYTES = 16 << 20
_CACHE_FROM_IMAGES = 500
_DRAFT_SIZE = (256, 256)
_ALWAYS_REPORTED = (FOR_PROCESSING, NOT_FRONTAL, NO_LUNGS)


@dataclass(slots=True)
class Choice:
    """A study's usable images, each with its warnings, the preferred one first; and why another was of no use."""

    study: Entry
    images: dict[str, tuple[str, ...]]
    is_marked: bool  # whether a table or a header calls the first frontal
    failure: ImageCheck

    def take(self, path: str) -> None:
        self.study.image_path, self.study.image_warnings = path, self.images[path]


def choose_images(studies: list[Entry], *, decode: bool) -> dict[str, float | str]:
    """Take the image that is marked frontal, unless another is clearly more so; with no mark, the most frontal.

    It returns the scores of the images whose pixels it judged.
    """
    decodes = decode or _is_small(studies)
    choices = []
    for study in tqdm(studies, desc="Checking images", unit=" studies", disable=None, leave=False):
        choice = _check_study(study, decodes)
        if choice.is_marked and len(choice.images) == 1:
            choice.take(*choice.images)
        else:
            choices.append(choice)

    # Most marks are right, so a study's other images are decoded only where its first is in doubt, or for a lateral.
    scores = _frontal_scores([next(iter(choice.images)) for choice in choices if choice.is_marked])
    scores |= _frontal_scores([path for choice in choices for path in _in_question(choice, scores)])
    doubtful = [choice for choice in choices if not _take_best(choice, scores)]
    if sum(bool(choice.study.image_path) for choice in doubtful) > len(studies) / 2:
        # No chest corpus is mostly without frontal views, so the score does not suit these images.
        logger.warning("Most studies have no image that looks like a frontal chest; check the images chosen for them")
        doubtful = [choice for choice in doubtful if _is_fault(choice.failure) or not choice.study.image_path]
    for choice in doubtful:
        study, failure = choice.study, choice.failure
        if study.image_path and not _is_fault(failure):
            failure = ImageCheck(Reason.NO_FRONTAL, f"{study.image_path} does not look frontal")
        study.leave_out(failure.problem or Reason.NO_FRONTAL, failure.detail)
    if not decode:
        for study in studies:
            study.image_warnings = tuple(warning for warning in study.image_warnings if warning in _ALWAYS_REPORTED)
    return scores


def image_warnings(studies: list[Entry]) -> list[str]:
    """Each thing that the reader said of the chosen images, with the first studies that it concerns."""
    ids = defaultdict(list)
    for study in studies:
        for warning in study.image_warnings:
            ids[warning].append(study.id)
    return [f"{len(names)} image(s), such as of {', '.join(names[:5])}: {warning}" for warning, names in ids.items()]


def _check_study(study: Entry, decode: bool) -> Choice:
    checks = {path: check_image(path, decode=decode) for path in (*study.frontal_images, *study.unmarked_images)}
    study.lateral_images += [path for path, check in checks.items() if check.is_lateral]
    failures = [check for check in checks.values() if check.problem]
    usable = [path for path, check in checks.items() if not check.problem]
    # Raw detector values serve only where a study has nothing else.
    usable = [path for path in usable if FOR_PROCESSING not in checks[path].warnings] or usable
    marked = [path for path in usable if path in study.frontal_images or checks[path].view]
    marked.sort(key=lambda path: path not in study.frontal_images and checks[path].view is not View.PA)
    images = {path: checks[path].warnings for path in (*marked, *usable)}
    return Choice(study, images, bool(marked), max(failures, key=_is_fault, default=ImageCheck()))


def _is_fault(check: ImageCheck) -> bool:
    """An image that cannot be read may be the frontal one, so it is named before one of another view."""
    return check.problem in (Reason.MISSING_IMAGE, Reason.UNREADABLE_IMAGE)


def _in_question(choice: Choice, scores: dict[str, float | str]) -> list[str]:
    paths = list(choice.images)
    if not choice.is_marked:
        return paths
    if not (isinstance(score := scores[paths[0]], float) and score >= LEAST_SCORE_ALONE):
        return paths[1:]
    return [] if choice.study.lateral_images else [path for path in paths[1:] if path in choice.study.unmarked_images]


def _take_best(choice: Choice, scores: dict[str, float | str]) -> bool:
    """Give the study its best readable image, and say whether that is good enough."""
    readable = {path: score for path in choice.images if isinstance(score := scores.get(path), float)}
    errors = [error for path in choice.images if isinstance(error := scores.get(path), str)]
    if errors and not _is_fault(choice.failure):
        choice.failure = ImageCheck(Reason.UNREADABLE_IMAGE, errors[0])
    if not readable:
        return False
    first, best = next(iter(choice.images)), max(readable, key=readable.__getitem__)
    if choice.is_marked and first in readable:
        is_better = readable[best] >= max(LEAST_SCORE_ALONE, readable[first] + LEAST_LEAD)
        choice.take(best if is_better and readable[first] < LEAST_SCORE_ALONE else first)
        return True
    choice.take(best)
    return readable[best] >= (LEAST_SCORE_ALONE if len(readable) == 1 else LEAST_SCORE_OF_BEST)


def _is_small(studies: list[Entry]) -> bool:
    total = 0
    for study in studies:
        for path in study.frontal_images[:1] or study.unmarked_images:
            with suppress(OSError, ValueError):
                total += Path(path).stat().st_size
        if total > DECODE_UP_TO_BYTES:
            return False
    return True


def _frontal_scores(paths: list[str]) -> dict[str, float | str]:
    """Each image's score, or why it cannot be read. Those of a large set are cached, as training prepares each time."""
    stored = None
    if len(paths) >= _CACHE_FROM_IMAGES:
        with suppress(OSError, ValueError, TypeError):  # A cache that is absent, damaged or read-only only costs time.
            stored = cache_folder("views") / f"{files_key(paths)}.json"
            return dict(zip(paths, json.loads(stored.read_bytes()), strict=True))
    scores = [_score(path) for path in tqdm(paths, desc="Judging views", unit=" images", disable=None, leave=False)]
    if stored:
        with suppress(OSError):
            write_text(stored, json.dumps(scores), replace=True)
    return dict(zip(paths, scores, strict=True))


def _score(path: str) -> float | str:
    try:
        radiograph = _read_draft(path) or read_radiograph(path)
    except InputError as error:
        return str(error)
    return 0.0 if NO_LUNGS in radiograph.warnings else frontal_score(radiograph.pixels)


def _read_draft(path: str) -> Radiograph | None:
    """A JPEG decoded at a fraction of its size, which is many times as fast."""
    with suppress(OSError, ValueError), Image.open(path, formats=["JPEG"]) as image:
        image.draft(None, _DRAFT_SIZE)
        return read_radiograph(image)
    return None
