"""Gives each study that has its frontal image a lateral one too, where the corpus has one."""

from collections import defaultdict

from tqdm import tqdm

from cofe.processing.corpora.entries import Entry, Reason
from cofe.processing.corpora.image_checks import check_image
from cofe.processing.corpora.views import LEAST_SCORE_ALONE


def choose_laterals(entries: list[Entry], scores: dict[str, float | str], *, decode: bool) -> list[str]:
    """Take the first readable one that a table or a header calls lateral, or else the least frontal by its pixels.

    `scores` are those that `choose_images` computed. No study is lost for its lateral, so faults come back as warnings.
    """
    # A table with a row for each image has the lateral in a row of its own, with the study's id.
    rows: dict[tuple[str, str], list[Entry]] = defaultdict(list)
    for entry in entries:
        if entry.left_out is Reason.NO_FRONTAL:
            rows[entry.id, entry.patient_id].append(entry)
    faults = defaultdict(list)
    kept = [entry for entry in entries if entry.left_out is None]
    for study in tqdm(kept, desc="Checking laterals", unit=" studies", disable=None, leave=False):
        parts = (study, *rows.get((study.id, study.patient_id), ()))
        owners = {path: part for part in parts for path in part.lateral_images if path != study.image_path}
        for path, owner in owners.items():
            if (check := check_image(path, decode=decode)).problem and not check.is_lateral:
                faults[check.problem].append(study.id)
            elif check.view is None:  # its header does not call it frontal
                study.lateral_path = path
                if owner is not study:
                    owner.left_out, owner.detail = Reason.MERGED, "its lateral view"
                break
        else:
            study.lateral_path = _by_pixels(study, scores)
    return [
        f"{len(ids)} lateral view(s), such as of {', '.join(ids[:5])}, are left out: {problem}"
        for problem, ids in faults.items()
    ]


def _by_pixels(study: Entry, scores: dict[str, float | str]) -> str:
    """An image without lungs scores exactly 0."""
    others = {path: scores.get(path) for path in study.unmarked_images if path != study.image_path}
    unlike = {path: each for path, each in others.items() if isinstance(each, float) and 0 != each < LEAST_SCORE_ALONE}
    return min(unlike, key=unlike.__getitem__, default="")
