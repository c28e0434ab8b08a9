"""MIMIC-CXR's report text, which PhysioNet publishes apart from the JPG images."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path

from tqdm import tqdm

from cofe.processing.corpora.archives import ARCHIVE_SUFFIXES, read_members
from cofe.processing.corpora.entries import MAX_REPORT_BYTES, Entry, Reason
from cofe.processing.errors import InputError
from cofe.processing.reports.sections import read_sections

logger = logging.getLogger(__name__)

_NAME = "mimic-cxr-reports"


def patient_folder(study: Entry) -> str:
    return f"p{study.patient_id[:2]}{os.sep}p{study.patient_id}"


def find_reports(folder: Path) -> Path | None:
    """Look in the corpus, above it, and where wget puts MIMIC-CXR beside MIMIC-CXR-JPG."""
    siblings = sorted(folder.parent.parent.glob("mimic-cxr/2.*"), reverse=True)
    places = (folder, folder.parent, *siblings)
    archives = (place / f"{_NAME}{suffix}" for place in places for suffix in ARCHIVE_SUFFIXES)
    trees = (*(place / _NAME for place in places), folder, *siblings)
    return next(filter(Path.is_file, archives), None) or next(filter(_holds_reports, trees), None)


def add_reports(studies: dict[str, Entry], folder: Path, chosen: Path | None) -> None:
    reports = chosen or find_reports(folder)
    if reports is None or (reports.is_dir() and not _holds_reports(reports)):
        raise InputError(
            f"{reports or folder}: holds no report text; download {_NAME}.zip from MIMIC-CXR "
            "and put it beside the tables, or give its place with --reports"
        )
    logger.info("Reading reports from %s", reports)
    waiting = dict(studies)
    for study_id, content in _from_archive(reports) if reports.is_file() else _from_tree(reports, studies):
        if study := waiting.pop(study_id, None):
            _set_sections(study, content)
    for study in waiting.values():
        study.leave_out(Reason.MISSING_REPORT, f"s{study.id}.txt")


def _tree_root(folder: Path) -> Path:
    return folder / "files" if (folder / "files").is_dir() else folder


def _holds_reports(folder: Path) -> bool:
    return any(_tree_root(folder).glob("p*/p*/s*.txt"))


def _from_archive(archive: Path) -> Iterator[tuple[str, bytes]]:
    for name, content in read_members(archive, (".txt",), MAX_REPORT_BYTES + 1):
        yield name.removeprefix("s").removesuffix(".txt"), content


def _from_tree(folder: Path, studies: dict[str, Entry]) -> Iterator[tuple[str, bytes]]:
    root = _tree_root(folder)
    for study in tqdm(studies.values(), desc="Reading reports", unit=" files", disable=None, leave=False):
        try:
            with (root / patient_folder(study) / f"s{study.id}.txt").open("rb") as file:
                yield study.id, file.read(MAX_REPORT_BYTES + 1)
        except FileNotFoundError:
            continue
        except OSError as error:
            study.leave_out(Reason.UNREADABLE_REPORT, str(error))


def _set_sections(study: Entry, content: bytes) -> None:
    if len(content) > MAX_REPORT_BYTES:
        study.leave_out(Reason.REPORT_TOO_LONG, f"over {MAX_REPORT_BYTES:,} bytes")
        return
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        study.leave_out(Reason.UNREADABLE_REPORT, f"s{study.id}.txt is not UTF-8 text")
        return
    sections = read_sections(text)
    study.findings, study.impression, study.indication = sections.findings, sections.impression, sections.indication
