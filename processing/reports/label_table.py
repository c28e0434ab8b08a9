"""Adds a column for each finding to a table of reports: the function behind `cofe label`."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

from cofe.processing.errors import InputError
from cofe.processing.files.outputs import refuse_existing
from cofe.processing.files.tables import Table, listed, read_table, read_text_lines, write_csv
from cofe.processing.files.tables.cell_values import unless_missing
from cofe.processing.files.tables.header import MAX_TITLE_ROWS, name_key
from cofe.processing.reports.interface import Labeler, Labels, Mention
from cofe.processing.reports.label_file import REPORT_COLUMNS
from cofe.processing.reports.labelers import load_labeler
from cofe.processing.reports.languages import CURE, not_english, unreadable
from cofe.processing.reports.reading import label_findings, rules_beside
from cofe.processing.reports.text import join_sections
from cofe.processing.reports.vocabularies import load_vocabulary
from cofe.processing.vocabulary import CHEXPERT, NORMAL, SIDES, Status, Vocabulary

logger = logging.getLogger(__name__)

_SECTION_COLUMNS = (("findings", "findings_text", "section_findings"), ("impression", "section_impression"))
_OTHER_COLUMNS = ("prediction", "reference", "caption", "sentence")
_USUAL_COLUMNS = (*REPORT_COLUMNS, *_SECTION_COLUMNS[0], *_SECTION_COLUMNS[1], *_OTHER_COLUMNS)


def label_table(
    table: str | Path,
    out: str | Path,
    *,
    column: str | Sequence[str] | None = None,
    labeler: str | Path | Labeler = "rules",
    vocabulary: str | Path | Vocabulary = "chexpert",
    sides: bool = False,
    explain: bool = False,
) -> Labels:
    """Label the reports in `table`, and write it to the CSV file `out` with a column for each class.

    Returns the `Status` codes [rows, classes].

    Several names in `column` are read together as one report. `vocabulary` is "chexpert", "extended" or a YAML file.
    `sides` adds `FINDING side` after each finding, and `explain` a column of the deciding words.
    """
    out = Path(out)
    if out.suffix.lower() in (".xlsx", ".xls", ".tsv", ".json", ".jsonl", ".parquet", ".gz"):
        raise InputError(f"{out}: the labels are written as CSV; give a name that ends in .csv")
    refuse_existing(out, as_file=True)
    chosen = [column] if isinstance(column, str) else list(column or ())
    source = read_table(table, header_hint=(*chosen, *_USUAL_COLUMNS)) if chosen else _read_reports(Path(table))
    columns = [source.find_column((), name) or name for name in chosen] or _report_columns(source)
    if not any(unless_missing(row[name]) for row in source.rows for name in columns):
        raise InputError(f"{source.path}: no report stands under {listed(columns)}; choose a column with --column")

    labeler, vocabulary = load_labeler(labeler), load_vocabulary(vocabulary)
    if not labeler.reads_text:
        raise InputError(f"{labeler.name}: a label file cannot label text; use 'rules' or 'chexbert'")
    reports = [join_sections(*(row[name] for name in columns)) for row in source.rows]
    empty = reports.count("")
    if (foreign := unreadable(reports, labeler)).any():
        problem = f"{source.path}: {not_english(foreign)}"
        if foreign.sum() + empty == len(reports):
            raise InputError(f"{problem}; {CURE}")
        logger.warning("%s, so their labels are blank; %s", problem, CURE)
        reports = ["" if is_foreign else report for report, is_foreign in zip(reports, foreign, strict=True)]
    labels = label_findings(reports, labeler, vocabulary)
    added = _added_columns(reports, labels, labeler, vocabulary, sides, explain)
    rows = (
        [*(row[name] for name in source.columns), *cells]
        for row, *cells in zip(source.rows, *added.values(), strict=True)
    )
    write_csv(out, [*_renamed(source, list(added)), *added], rows)

    if empty:
        logger.warning(
            "%s: %d rows have no report, or only a placeholder, and their labels are blank", source.path, empty
        )
    if (labels[:, :-1] == Status.UNMENTIONED).all():
        logger.warning("%s: no row names any finding; check that %s holds English reports", table, listed(columns))
    logger.info("Labelled %d rows from %s with %s: %s", len(reports), listed(columns), labeler.name, out)
    return labels


def _added_columns(
    reports: list[str], labels: Labels, labeler: Labeler, vocabulary: Vocabulary, sides: bool, explain: bool
) -> dict[str, Sequence[object]]:
    rules = rules_beside(labeler, vocabulary)
    side_codes = None
    if sides:  # The rules may affirm what another labeler does not.
        affirmed, doubted = (
            rules.read(reports, status).sides * (labels[:, :-1] == status)
            for status in (Status.POSITIVE, Status.UNCERTAIN)
        )
        side_codes = affirmed + doubted
    columns: dict[str, Sequence[object]] = {}
    for column, name in enumerate(vocabulary.classes):
        columns[name] = [None if code == Status.UNMENTIONED else code for code in labels[:, column].tolist()]
        if side_codes is not None and name != NORMAL:
            columns[f"{name} side"] = [SIDES[code] for code in side_codes[:, column]]

    def mentions(report: str) -> list[Mention]:
        others = rules.explain(report) if vocabulary.added else []
        return [*labeler.explain(report), *(each for each in others if each.finding not in CHEXPERT.findings)]

    if explain:
        columns["Evidence"] = [_evidence(mentions(report)) for report in reports]
    return columns


def _read_reports(path: Path) -> Table:
    """A table, or reports with no header: a text file's lines, or one column, as the CheXpert labeler takes."""
    if path.suffix.lower() == ".txt" and path.is_file():
        lines = read_text_lines(path)
        cells = {name_key(cell.strip('"')) for line in lines[:MAX_TITLE_ROWS] for cell in re.split(r"[,;\t|]", line)}
        is_tabbed = all("\t" in line.strip() for line in lines if line.strip())
        if not is_tabbed and cells.isdisjoint(map(name_key, _USUAL_COLUMNS)):
            return _one_column(path, lines)
    table = read_table(path, header_hint=_USUAL_COLUMNS)
    first = table.columns[0]
    if len(table.columns) > 1 or table.find_column(_USUAL_COLUMNS):
        return table
    if table.lacks_header or len(first.split()) > 3 or first.endswith("."):
        return _one_column(path, [first, *(row[first] for row in table.rows)])
    logger.warning("%s: %r is taken as the header; if it is a report, put the line 'report' above it", path, first)
    return table


def _one_column(path: Path, reports: list[str]) -> Table:
    logger.info("%s: has no header, so its first line is read as a report", path)
    return Table(path, ["Reports"], [{"Reports": report} for report in reports])


def _report_columns(table: Table) -> list[str]:
    if whole := table.find_column(REPORT_COLUMNS):
        return [whole]
    if sections := [name for usual in _SECTION_COLUMNS if (name := table.find_column(usual))]:
        return sections
    candidates = [name for usual in _OTHER_COLUMNS if (name := table.find_column([usual]))] or table.columns
    if len(candidates) > 1:
        table.require_header()
        raise InputError(
            f"{table.path}: cannot tell which column holds the reports; "
            f"choose one of {listed(table.columns)} with --column"
        )
    return candidates


def _renamed(table: Table, added: list[str]) -> list[str]:
    """The table's columns, with " (input)" after any whose name a new column takes."""
    names = list(table.columns)
    clashing = [column for name in added if (column := table.find_column([name]))]
    for column in clashing:
        name = f"{column} (input)"
        while name in names:
            name += " (input)"
        names[names.index(column)] = name
    if clashing:
        logger.warning("%s: already has %s; kept with ' (input)' after the name", table.path, listed(clashing))
    return names


def _evidence(mentions: list[Mention]) -> str:
    parts = (
        f"{mention.finding} {mention.status.name.lower()}: {mention.words}" + (mention.cue and f" [{mention.cue}]")
        for mention in mentions
    )
    return "; ".join(dict.fromkeys(parts))
