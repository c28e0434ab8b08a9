"""Decides what text each study contributes, and that each contributes once."""

import logging
import re
from collections import Counter
from collections.abc import Iterable
from itertools import compress

from cofe.processing.corpora.entries import MAX_REPORT_BYTES, Entry, Reason
from cofe.processing.files.tables.cell_values import unless_missing
from cofe.processing.reports.interface import Labeler
from cofe.processing.reports.label_file import LabelFile
from cofe.processing.reports.languages import not_english, unreadable
from cofe.processing.reports.non_reports import is_report
from cofe.processing.reports.text import clean_report, join_sections

logger = logging.getLogger(__name__)

SECTIONS = ("findings", "impression", "both")
_PLAIN_SENTENCES = re.compile(r"(?:[A-Z][a-z ,]*\. ?)+")


def choose_reports(studies: list[Entry], section: str) -> None:
    for study in studies:
        findings, impression = _as_stored(study.findings), _as_stored(study.impression)
        try:
            size = len(findings.encode()) + len(impression.encode())
            "".join((study.id, study.patient_id, *study.frontal_images, *study.unmarked_images)).encode()
        except UnicodeEncodeError:  # JSON can spell half of a character, and Arrow cannot store one.
            study.leave_out(Reason.UNREADABLE_REPORT, "its text, id or path is not valid Unicode")
            continue
        study.report = impression if section == "impression" else findings
        if section == "both" and impression != findings:
            study.report = join_sections(findings, impression)
        study.findings, study.impression = findings, impression
        study.indication = _plain_indication(study.indication)
        if size > MAX_REPORT_BYTES:
            study.leave_out(Reason.REPORT_TOO_LONG, f"over {MAX_REPORT_BYTES:,} bytes")
        elif not study.report:
            study.leave_out(Reason.NO_IMPRESSION if section == "impression" else Reason.NO_FINDINGS)


def _plain_indication(text: str) -> str:
    """On one line, and blank where it only says that there is none."""
    text = " ".join(text.encode(errors="replace")[:MAX_REPORT_BYTES].decode(errors="ignore").split())
    return text if unless_missing(text.rstrip(".")) else ""


def _as_stored(text: str) -> str:
    # Two of IU X-Ray's sentences have a <BR> for a space. It stays, because stored runs know their corpus by its text.
    cleaned = clean_report(text)
    return text if text.replace("<BR>", " ") == cleaned else cleaned


def may_be_mislabelled(reports: Iterable[str]) -> bool:
    """For text stored with its line breaks lost. Only plain sentences, each with a full stop, show that it had none."""
    return not all(_PLAIN_SENTENCES.fullmatch(report) and is_report(report) for report in reports)


def leave_out_duplicates(studies: list[Entry]) -> None:
    """A repeat in another split stays, to be warned about: which split is right is for the user to say."""
    seen = set()
    for study in studies:
        row = (study.id, study.patient_id, study.split, study.report, *study.frontal_images, *study.unmarked_images)
        if row in seen:
            study.leave_out(Reason.DUPLICATE)
        seen.add(row)


def leave_out_unlabelled(studies: list[Entry], labels: LabelFile) -> None:
    """A label file may lack a few studies. One that lacks them all is the wrong file, which labelling will say."""
    ids = {study.id for study in studies}
    absent = labels.absent_ids(list(ids))
    if absent != ids:
        for study in studies:
            if study.id in absent:
                study.leave_out(Reason.NO_LABELS)


def leave_out_unreadable(studies: list[Entry], labeler: Labeler) -> None:
    """Blank labels would teach a model that these studies are normal."""
    if (foreign := unreadable([study.report for study in studies], labeler)).any():
        logger.warning("Warning: %s, so they are left out", not_english(foreign))
        for study in compress(studies, foreign):
            study.leave_out(Reason.NOT_ENGLISH)


def make_ids_unique(studies: list[Entry]) -> None:
    """A table may have several rows for one study. The second is `ID#2`, and so on."""
    taken = {study.id for study in studies}
    counts: Counter[str] = Counter()
    for study in studies:
        given = study.id
        counts[given] += 1
        if counts[given] > 1:
            while f"{given}#{counts[given]}" in taken:
                counts[given] += 1
            study.id = f"{given}#{counts[given]}"
