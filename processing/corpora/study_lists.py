"""The studies that a user wants reports for: the rows of a table, or a folder's files in groups."""

import logging
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from cofe.processing.corpora.image_paths import image_locator
from cofe.processing.corpora.own_table import OBLIQUE, USUAL_COLUMNS, image_paths_in
from cofe.processing.dicom import SNIFF_BYTES, is_dicom, study_identity
from cofe.processing.dicom_header import View, named_view
from cofe.processing.errors import InputError
from cofe.processing.files.tables import listed, read_table
from cofe.processing.files.tables.cell_values import identifier, unless_missing
from cofe.processing.radiographs import find_radiographs
from cofe.processing.study import Study

logger = logging.getLogger(__name__)

MOST_FILES = 12  # of one study; more is a folder of many patients' images
_COLUMNS = {role: USUAL_COLUMNS[role] for role in ("image", "lateral", "view", "patient", "indication")}
_COLUMNS["image"] += ("paths", "frontal", "frontal_path", "frontal_image")
# Beside a study's id, a plain `id` is the image's.
_COLUMNS["id"] = tuple(sorted(USUAL_COLUMNS["id"], key=lambda name: name in ("id", "uid", "image_id")))


@dataclass(frozen=True)
class ListedStudy(Study):
    """`views` are all its files, in no order. A table has named those in `laterals` and `obliques` as such."""

    laterals: tuple[str, ...] = ()
    obliques: tuple[str, ...] = ()
    error: str = ""


def list_studies(source: str | Path) -> list[ListedStudy]:
    studies = _of_folder(Path(source)) if Path(source).is_dir() else _of_table(Path(source))
    if not studies:
        raise InputError(f"{source}: holds no studies; name a folder of images, or a table that lists them")
    return studies


def _of_folder(folder: Path) -> list[ListedStudy]:
    """DICOM by its study, and other files by their subfolder. One that lies in `folder` itself is a study alone."""
    groups = defaultdict(list)
    for file in tqdm(find_radiographs(folder), "Reading headers", unit="file", delay=2, leave=False):
        (uid, patient), place = _identity(file), file.relative_to(folder)
        name = (place if file.parent == folder else place.parent).as_posix()
        # A careless anonymiser gives every patient the same UID.
        groups[(uid, patient) if uid else (name, None)].append(str(file))
    crowded = "has {} files, too many for one study; if each is a study of its own, name their folder itself"
    return [
        ListedStudy(tuple(files), name, error=crowded.format(len(files)) if len(files) > MOST_FILES else "")
        for (name, _), files in groups.items()
    ]


def _identity(path: Path) -> tuple[str, str]:
    if path.is_file():
        with suppress(OSError), path.open("rb") as file:
            if is_dicom(file.read(SNIFF_BYTES)):
                file.seek(0)
                return study_identity(file)
    return "", ""


def _of_table(path: Path) -> list[ListedStudy]:
    """Rows with the same id are one study."""
    table = read_table(path, header_hint=[name for names in _COLUMNS.values() for name in names])
    columns = {role: column for role, names in _COLUMNS.items() if (column := table.find_column(names))}
    if "image" not in columns:
        table.require_header()
        raise InputError(f"{path}: found no column of image files among {listed(table.columns)}; call it image")
    logger.info("Columns of %s: %s", path.name, ", ".join(f"{role}={name!r}" for role, name in columns.items()))
    rows = [
        {role: unless_missing(row.get(columns.get(role, ""), "")).strip() for role in _COLUMNS} for row in table.rows
    ]
    written = [file for row in rows for file in image_paths_in(row["image"])]
    try:
        locate = image_locator(written, path.absolute().parent, None)
    except InputError as error:  # the cure that it names is a flag of `cofe prepare`
        raise InputError(f"{str(error).rpartition(';')[0]}; start the paths from the table's folder") from None
    groups = defaultdict(list)
    for row, line in zip(rows, table.line_numbers, strict=True):
        groups[identifier(row["id"]) or [*image_paths_in(row["image"]), f"line {line}"][0]].append(row)

    def study_of(name: str, rows: list[dict[str, str]]) -> ListedStudy:
        views = {locate(file): row["view"] for row in rows for file in image_paths_in(row["image"])}
        views |= {locate(file): "lateral" for row in rows for file in image_paths_in(row["lateral"])}
        others = [file for file, view in views.items() if named_view(view) is View.OTHER]
        obliques = tuple(file for file in others if OBLIQUE.search(views[file]))
        faults = {
            "its rows name several patients; give each study an id of its own": len(_distinct(rows, "patient")) > 1,
            f"has {len(views)} files, too many for one study; check the column of ids": len(views) > MOST_FILES,
            "the table names no frontal image for it; add one": len(others) == len(views),
        }
        return ListedStudy(
            tuple(views),
            name,
            indication=" ".join(_distinct(rows, "indication")),
            laterals=tuple(file for file in others if file not in obliques),
            obliques=obliques,
            error=next((fault for fault, is_found in faults.items() if is_found), ""),
        )

    return [study_of(name, rows) for name, rows in groups.items()]


def _distinct(rows: list[dict[str, str]], role: str) -> list[str]:
    return list(dict.fromkeys(identifier(row[role]) for row in rows if row[role]))
