"""From a corpus in any known layout to labelled, split data that training and evaluation can load."""

import logging
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypedDict

from cofe.processing.corpora.entries import SPLITS, Entry, RawCorpus, ReadOptions, Reason
from cofe.processing.corpora.image_choice import choose_images, image_warnings
from cofe.processing.corpora.laterals import choose_laterals
from cofe.processing.corpora.layouts import absolute, read_corpus
from cofe.processing.corpora.leaks import find_leaks, image_keys
from cofe.processing.corpora.own_table import USUAL_COLUMNS
from cofe.processing.corpora.r2gen import apply_split_file
from cofe.processing.corpora.selection import (
    SECTIONS,
    choose_reports,
    leave_out_duplicates,
    leave_out_unlabelled,
    leave_out_unreadable,
    make_ids_unique,
)
from cofe.processing.corpora.splits import apply_given_split, draw_missing_splits
from cofe.processing.corpora.storage import LEFT_OUT, Corpus, is_prepared, load_prepared, write_prepared
from cofe.processing.errors import InputError
from cofe.processing.files.outputs import refuse_existing, staged
from cofe.processing.reports.interface import Labeler
from cofe.processing.reports.label_file import LabelFile
from cofe.processing.reports.labelers import load_labeler

logger = logging.getLogger(__name__)

_CURES = {
    Reason.MISSING_IMAGE: "give the images' folder with --images",
    Reason.NO_FINDINGS: "check --report-column, or try --section impression",
    Reason.NO_IMPRESSION: "try --section findings",
    Reason.NOT_ENGLISH: "give --labeler a vocabulary (.yaml) for their language, or a table of their labels",
    Reason.UNLABELLED: "give each finding a column of 1 and 0, or join names by | in a column called labels",
    Reason.NOT_IN_SPLIT: "call the splits train, validation and test",
}


class Summary(TypedDict):
    """How many studies each split has, and how many each reason left out."""

    splits: dict[str, int]
    left_out: dict[str, int]


def prepare(
    source: str | Path,
    out: str | Path,
    *,
    labeler: str | Path | Labeler = "rules",
    section: str = "findings",
    split_file: str | Path | None = None,
    seed: int = 0,
    images: str | Path | None = None,
    reports: str | Path | None = None,
    columns: Mapping[str, str] | None = None,
    decode_images: bool = False,
    replace: bool = False,
    names: str | Path | None = None,
) -> Summary:
    """Read `source`, label and split it, and write it to the folder `out`. Images are referenced, not copied.

    Args:
        source: A corpus's folder, a table, `"iu-xray"` (downloaded once) or `"hf://datasets/ORG/NAME"`.
        labeler: What `load_labeler` takes, or a `Labeler`.
        section: What becomes the `report` column: `"findings"`, `"impression"` or `"both"`.
        split_file: An `annotation.json` whose split replaces the corpus's own.
        seed: Seeds the draw of patients for any split that is not given.
        images: The folder of images, if it is not in the usual place.
        reports: The folder or archive of MIMIC-CXR's or Open-i's reports, if it is not in the usual place.
        columns: From `image`, `report`, `impression`, `id`, `patient`, `split`, `view`, `lateral` or `indication` to
            a table's name for it.
        decode_images: Decode every image, to find damage in the middle of a file and to warn of odd images.
        replace: Allow `out` to hold prepared data already. Anything else there is never replaced.
        names: A YAML file or table from the names in a source's labels and boxes to the findings that they mean.
    """
    out = Path(out).expanduser()
    replace = replace and is_prepared(out)
    if not replace:
        refuse_existing(out)
    if section not in SECTIONS:
        raise InputError(f"{section!r} is not a section; choose one of {', '.join(SECTIONS)}")
    if unknown := set(columns or ()) - USUAL_COLUMNS.keys():
        raise InputError(f"{min(unknown)!r} is not a kind of column; choose among {', '.join(USUAL_COLUMNS)}")
    labeler = load_labeler(labeler)
    options = ReadOptions(_existing(images), _existing(reports), dict(columns or {}), _existing(names))
    chosen_split = _existing(split_file)

    corpus = read_corpus(source, options)
    if split_path := chosen_split or corpus.split_file:
        apply_split_file(corpus, split_path)
    missing_splits = apply_given_split(corpus.studies)
    if names is not None and corpus.has_reports and not corpus.names:
        raise InputError(f"{source}: has reports and no usable boxes.csv, so no names to map; leave out --names")
    if corpus.has_reports:
        choose_reports(corpus.kept(), section)
        leave_out_duplicates(corpus.kept())
        if isinstance(labeler, LabelFile):
            leave_out_unlabelled(corpus.kept(), labeler)
        leave_out_unreadable(corpus.kept(), labeler)
    scores = choose_images(corpus.kept(), decode=decode_images)
    corpus.warnings += choose_laterals(corpus.studies, scores, decode=decode_images)

    kept = _require_studies(corpus, source)
    if replace:
        files = [path for study in kept for path in (study.image_path, study.lateral_path)]
        _refuse_to_remove_inputs(out, [str(absolute(source)), *files])
    keys = image_keys(study.image_path for study in kept)
    draw_missing_splits(kept, missing_splits, keys, seed)
    if corpus.has_reports:
        _label(kept, labeler)
    make_ids_unique(kept)

    summary = _summarise(corpus)
    warnings = corpus.warnings + find_leaks(kept, keys)
    warnings += [f"the {split} split is empty" for split in SPLITS if not summary["splits"][split]]
    warnings += image_warnings(kept)
    if lost := sum(len(boxes) for image, boxes in corpus.boxes.items() if image not in keys):
        warnings.append(f"{lost} box(es) are on images that are not kept")
    labeler_name = labeler.name if corpus.has_reports else "given"
    details = {"labeler": labeler_name, "section": section, "seed": seed, **summary, "warnings": warnings}
    with staged(absolute(out), replace=replace) as draft:
        write_prepared(corpus, draft, labeler.vocabulary, details)
    logger.info("%s: kept %d of %d; %s lists the rest", corpus.name, len(kept), len(corpus.studies), out / LEFT_OUT)
    counts = sum(bool(study.lateral_path) for study in kept), sum(bool(study.indication) for study in kept)
    if any(counts):
        logger.info("%d of those have a lateral view, and %d an indication", *counts)
    for warning in warnings:
        logger.warning("Warning: %s", warning)
    return summary


@contextmanager
def opened_corpus(data: str | Path, *, needs_reports: bool = True) -> Iterator[Corpus]:
    """Prepared data as it is; any other corpus prepared with the defaults, for the length of the block."""
    source = data
    with TemporaryDirectory() as temporary:
        if not is_prepared(data):
            try:
                prepare(data, Path(temporary) / "data")
            except InputError as error:
                if not re.search(r" --(\w+-column|images|reports|section|split-file)\b", str(error)):
                    raise
                raise InputError(
                    f"{error}. That flag is `cofe prepare`'s: run it first, and give its output here"
                ) from error
            data = Path(temporary) / "data"
        corpus = load_prepared(data)
        if needs_reports:
            corpus.require_reports(source)
        yield corpus


def _existing(path: str | Path | None) -> Path | None:
    if path is not None and not absolute(path).exists():
        raise InputError(f"{path}: no such file or folder; check the path")
    return None if path is None else absolute(path)


def _require_studies(corpus: RawCorpus, source: str | Path) -> list[Entry]:
    if kept := corpus.kept():
        return kept
    if not corpus.studies:
        raise InputError(f"{source}: the corpus is empty; it needs a row for each image and its report")
    counts = Counter(study.left_out for study in corpus.studies if study.left_out).most_common()
    commonest = counts[0][0]
    example = next(study for study in corpus.studies if study.left_out is commonest)
    raise InputError(
        f"{source}: no usable study ({', '.join(f'{reason}: {count}' for reason, count in counts)}; "
        f"the first is {(example.detail or example.id)[:300]!r}); {_CURES.get(commonest, 'check those files')}"
    )


def _refuse_to_remove_inputs(out: Path, inputs: list[str]) -> None:
    prefix = f"{absolute(out)}{os.sep}"
    if any(path.startswith(prefix) for path in inputs):
        raise InputError(f"{out}: holds the corpus's own files, which replacing it would delete; choose another path")


def _label(studies: list[Entry], labeler: Labeler) -> None:
    labels = labeler.label([study.report for study in studies], ids=[study.id for study in studies])
    for study, row in zip(studies, labels.tolist(), strict=True):
        study.labels = row


def _summarise(corpus: RawCorpus) -> Summary:
    sizes = Counter(study.split for study in corpus.kept())
    left_out = Counter(study.left_out.value for study in corpus.studies if study.left_out)
    return {"splits": {split: sizes[split] for split in SPLITS}, "left_out": dict(left_out.most_common())}
