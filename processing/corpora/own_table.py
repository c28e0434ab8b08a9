"""The user's own tables, and `imagefolder`s: a row for each image, with its report."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

from cofe.processing.corpora.entries import MAX_REPORT_BYTES, UNKNOWN_TERMS, Entry, RawCorpus, ReadOptions, Reason
from cofe.processing.corpora.image_paths import image_locator
from cofe.processing.corpora.splits import SPLIT_NAMES
from cofe.processing.dicom_header import View, named_view
from cofe.processing.errors import InputError
from cofe.processing.files.tables import Table, read_table
from cofe.processing.files.tables.cell_values import identifier, nested_value, unless_missing
from cofe.processing.reports.sections import read_sections
from cofe.processing.reports.text import clean_report

logger = logging.getLogger(__name__)

# In order of preference. Case, spaces, hyphens and underscores are ignored.
USUAL_COLUMNS = {
    "image": (
        *("image_path", "image", "image_file", "image_filename", "image_name", "img_path", "img", "file_name"),
        *("file_path", "path", "file", "dicom_path", "dicom_file", "dicom", "images", "file_names", "radiograph"),
    ),
    "report": (
        *("report", "report_text", "radiology_report", "findings", "findings_text", "section_findings", "text"),
        *("caption", "reports", "impression"),
    ),
    "impression": ("impression", "impression_text", "section_impression", "conclusion"),
    "id": ("id", "study_id", "uid", "study_uid", "study_instance_uid", "accession_number", "accession", "image_id"),
    "patient": ("patient_id", "subject_id", "patient", "subject", "mrn", "pid", "patient_number", "patient_no"),
    "split": ("split", "subset", "partition", "set", "data_split"),
    "view": ("view", "view_position", "projection"),
    "lateral": ("lateral_path", "lateral_image", "lateral_image_path", "lateral_file", "lateral_file_name", "lateral"),
    "indication": (
        *("indication", "indications", "clinical_indication", "section_indication", "reason_for_exam"),
        *("reason_for_study", "clinical_history", "clinical_information", "history"),
    ),
}
_NAMES = re.compile(r"[\w /-]{0,40}([|;][\w /-]{0,40})*")
OBLIQUE = re.compile(r"oblique|swimmer|\b[lr](?:[alp]o|ld)\b", re.IGNORECASE)  # or decubitus
_TEXT_FILE = re.compile(r"(.{1,300}\.(txt|xml|pdf|docx?|rtf))?", re.IGNORECASE)


class NoReportsError(InputError):
    """The table has no column of images or none of reports. It may hold labels or boxes instead."""


def read_own_table(path: Path, options: ReadOptions) -> RawCorpus:
    studies = _table_studies(_read(path, options), options, id_prefix="", split=None)
    return RawCorpus(path.name.split(".")[0], UNKNOWN_TERMS, "table", studies)


def read_table_folder(folder: Path, tables: list[Path], options: ReadOptions) -> RawCorpus:
    """Several tables are one corpus when the name of each, or of its folder, says which split it is."""
    studies = []
    for path in tables:
        relative = path.relative_to(folder)
        split = split_in_name(relative.as_posix() if len(tables) > 1 else relative.parent.as_posix())
        # File names often start again in each split's folder.
        id_prefix = "".join(f"{name}/" for name in relative.parent.parts)
        studies += _table_studies(_read(path, options), options, id_prefix=id_prefix, split=split)
    layout = "imagefolder" if tables[0].name.startswith("metadata.") else "table"
    return RawCorpus(folder.name, UNKNOWN_TERMS, layout, studies)


def split_in_name(name: str) -> str | None:
    return next((SPLIT_NAMES[word] for word in re.findall("[a-z]+", name.lower()) if word in SPLIT_NAMES), None)


def is_called_labels(path: Path) -> bool:
    return path.name.lower().startswith(("labels.", "data_entry_2017"))


def has_images_and_reports(path: Path, options: ReadOptions) -> bool:
    try:
        find_columns(_read(path, options), options)
    except InputError:
        return False
    return True


def find_columns(table: Table, options: ReadOptions) -> dict[str, str]:
    """From each role that the table fills to its column."""
    found = {role: table.find_column(names, options.columns.get(role)) for role, names in USUAL_COLUMNS.items()}
    for role in ("image", "report"):
        if found[role] is None:
            table.require_header()
            raise NoReportsError(
                f"{table.path}: found no {role} column among {', '.join(map(repr, table.columns))[:300]}; "
                f"name it with --{role}-column"
            )
    if is_called_labels(table.path) and "report" not in options.columns and _lists_names(table, str(found["report"])):
        raise NoReportsError(
            f"{table.path}: {found['report']!r} holds names; if they are reports, give --report-column"
        )
    return {role: column for role, column in found.items() if column is not None}


def log_columns(table: Table, columns: dict[str, str]) -> None:
    logger.info("Columns of %s: %s", table.path.name, ", ".join(f"{role}={name!r}" for role, name in columns.items()))
    if "patient" not in columns:
        logger.info(
            "With no patient column, each study counts as a patient of its own, so one patient's name may be learned "
            "as a common word; see --patient-column"
        )
    if "view" not in columns:
        logger.info("With no view column, a row's one image counts as frontal unless DICOM says not; see --view-column")


def study_from_cells(cells: dict[str, str], images: list[str], default_id: str, laterals: Sequence[str] = ()) -> Entry:
    """`cells` goes from role to text."""
    study_id, patient, impression, view = (
        unless_missing(cells.get(role, "")) for role in ("id", "patient", "impression", "view")
    )
    study_id = identifier(study_id) or default_id
    study = Entry(study_id, identifier(patient) or study_id, split=cells.get("split"))
    set_report(study, cells["report"])
    study.impression = clean_report(_as_text(impression)) or study.impression
    study.indication = unless_missing(_as_text(cells.get("indication", ""))) or study.indication
    study.lateral_images = list(laterals)
    if len(images) > 1 or (images and view and named_view(view) is None):
        study.unmarked_images = images
    elif named_view(view) is View.OTHER:
        study.leave_out(Reason.NO_FRONTAL, f"the view is {view}")
        study.lateral_images += [] if OBLIQUE.search(view) else images
    elif not images:
        study.leave_out(Reason.MISSING_IMAGE, "the row names no image")
    else:
        study.frontal_images = images
    return study


def set_report(study: Entry, text: str) -> None:
    """From a cell that holds either the findings alone or a whole report with its headings."""
    if len(text.encode(errors="replace")) > MAX_REPORT_BYTES:
        study.leave_out(Reason.REPORT_TOO_LONG, f"over {MAX_REPORT_BYTES:,} bytes")
        return
    sections = read_sections(_as_text(text), unheaded_is_findings=True)
    study.findings, study.impression, study.indication = sections.findings, sections.impression, sections.indication


def _lists_names(table: Table, column: str) -> bool:
    return column.lower() == "findings" and all(_NAMES.fullmatch(row[column]) for row in table.rows)


def _as_text(cell: str) -> str:
    """A report may be a list of sentences, or a mapping from heading to section."""
    value = nested_value(cell)
    if isinstance(value, dict):
        return "\n".join(f"{str(heading).replace('_', ' ')}: {_joined(part)}" for heading, part in value.items())
    return cell if value is None else _joined(value)


def _joined(value: object) -> str:
    if isinstance(value, dict):
        return "\n".join(f"{name}: {_joined(part)}" for name, part in value.items())
    return "\n".join(map(_joined, value)) if isinstance(value, list) else "" if value is None else str(value)


def _read(path: Path, options: ReadOptions) -> Table:
    usual_names = (name for names in USUAL_COLUMNS.values() for name in names)
    return read_table(path, header_hint=(*options.columns.values(), *usual_names))


def _table_studies(table: Table, options: ReadOptions, *, id_prefix: str, split: str | None) -> list[Entry]:
    columns = find_columns(table, options)
    log_columns(table, columns)
    if table.rows and all(_TEXT_FILE.fullmatch(row[columns["report"]].strip()) for row in table.rows):
        raise InputError(
            f"{table.path}: column {columns['report']!r} is blank or holds file names; "
            "put the reports' text in it, or choose another with --report-column"
        )
    written = [image_paths_in(row[columns["image"]]) for row in table.rows]
    locate = image_locator([path for paths in written for path in paths], table.path.parent, options.images)

    studies, shortened = [], 0
    for row, paths, line in zip(table.rows, written, table.line_numbers, strict=True):
        cells = {role: row[column].strip() for role, column in columns.items()}
        default_id = id_prefix + (paths[0] if paths else f"{table.path.name}, line {line}")
        laterals = [locate(path) for path in image_paths_in(unless_missing(cells.get("lateral", "")))]
        study = study_from_cells(cells, [locate(path) for path in paths], default_id, laterals)
        if not study.split and split:
            study.split = split
        elif study.split is None and paths and table.path.name.startswith("metadata."):
            # As in `datasets`, one table may list images that lie in a folder for each split.
            study.split = split_in_name(paths[0].rpartition("/")[0])
        studies.append(study)
        shortened += bool(study.findings) and study.findings != clean_report(cells["report"])
    if shortened:
        logger.info("%d reports have headings, and were divided into findings and impression", shortened)
    return studies


def image_paths_in(cell: str) -> list[str]:
    """One path, or a list of a study's images."""
    listed = nested_value(cell.strip())
    paths = [str(path) for path in listed] if isinstance(listed, list) else [cell]
    return [path.strip().replace("\\", "/") for path in paths if path.strip()]
