"""MIMIC-CXR-JPG 2.0 and 2.1, and MIMIC-CXR's DICOM files, whole or partly downloaded."""

import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from cofe.processing.corpora.entries import MIMIC_NAME, MIMIC_TERMS, Entry, RawCorpus, ReadOptions, Reason
from cofe.processing.corpora.locating import read_columns, visible_entries, walk_files
from cofe.processing.corpora.mimic_reports import add_reports, patient_folder
from cofe.processing.dicom_header import View, named_view
from cofe.processing.errors import InputError

SPLIT, METADATA = "mimic-cxr-2*-split", "mimic-cxr-2*-metadata"
RECORDS = "cxr-record-list"
_IDS = ("dicom_id", "study_id", "subject_id")
# Resized copies are often PNG.
_SUFFIXES = (".jpg", ".png", ".dcm")


def find_table(folder: Path, name: str) -> Path | None:
    return next((path for suffix in (".csv.gz", ".csv") for path in sorted(folder.glob(name + suffix))), None)


def read_mimic(folder: Path, options: ReadOptions) -> RawCorpus:
    listing = find_table(folder, SPLIT) or find_table(folder, RECORDS) or find_table(folder, METADATA)
    if listing is None:
        raise InputError(f"{folder}: has no list of MIMIC-CXR's images; add mimic-cxr-2.0.0-split.csv.gz")
    views = read_views(folder)
    root = options.images or folder
    root = root / "files" if (root / "files").is_dir() else root
    suffix = _image_suffix(root)

    studies: dict[str, Entry] = {}
    images: dict[str, list[tuple[str, View | None]]] = defaultdict(list)
    listed = read_columns(listing, _IDS, optional=("split",))
    for dicom_id, study_id, subject_id, split in listed:
        study = studies.get(study_id) or studies.setdefault(study_id, Entry(study_id, subject_id, split=split))
        if (study.patient_id, study.split) != (subject_id, split):
            raise InputError(f"{listing}: study {study_id} has two patients or two splits; restore the published file")
        path = os.sep.join((str(root), patient_folder(study), f"s{study_id}", dicom_id + suffix))  # noqa: PTH118
        images[study_id].append((path, views.get(dicom_id)))
    if views.keys() - {row[0] for row in listed}:
        _add_unlisted_studies(folder, studies)
    for study_id, pairs in images.items():
        assign_images(studies[study_id], pairs)
    add_reports(studies, folder, options.reports)
    return RawCorpus(MIMIC_NAME, MIMIC_TERMS, "mimic-dicom" if suffix == ".dcm" else "mimic-jpg", [*studies.values()])


def read_views(folder: Path) -> dict[str, View | None]:
    """From each image's id to its view, where the folder has the metadata table."""
    metadata = find_table(folder, METADATA)
    if metadata is None:
        return {}
    rows = read_columns(metadata, ("dicom_id", "ViewPosition"), optional=("ViewCodeSequence_CodeMeaning",))
    return {dicom_id: named_view(position) or named_view(meaning) for dicom_id, position, meaning in rows}


def assign_images(study: Entry, images: Iterable[tuple[str, View | None]]) -> None:
    """PA comes before AP, which magnifies the heart; otherwise the corpus's order stands."""
    for path, view in sorted(images, key=lambda image: image[1] is not View.PA):
        if view is None:
            study.unmarked_images.append(path)
        elif view is View.OTHER:
            study.lateral_images.append(path)
        else:
            study.frontal_images.append(path)


def _add_unlisted_studies(folder: Path, studies: dict[str, Entry]) -> None:
    """Studies that the metadata has and the split table lacks are counted, not lost."""
    if metadata := find_table(folder, METADATA):
        for _, study_id, subject_id in read_columns(metadata, _IDS[:1], optional=_IDS[1:]):
            if study_id and study_id not in studies:
                studies[study_id] = Entry(study_id, subject_id, left_out=Reason.NOT_IN_SPLIT)


def _image_suffix(root: Path) -> str:
    first = next((path for path in walk_files(root) if path.endswith(_SUFFIXES)), None)
    if first is None:
        raise InputError(f"{root}: holds no images; download some of files/, or give its place with --images")
    present = {path.suffix for path in visible_entries(Path(first).parent)}
    return next(suffix for suffix in _SUFFIXES if suffix in present)
