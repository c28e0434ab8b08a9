"""The corpus of a run: prepared already, prepared now, or drawn."""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from cofe.inference.processes import on_main_process
from cofe.processing.corpora.annotations import unused_names
from cofe.processing.corpora.entries import PHANTOM_TERMS
from cofe.processing.corpora.phantoms import write_phantoms
from cofe.processing.corpora.prepared import prepare
from cofe.processing.corpora.storage import Corpus, is_prepared, load_prepared
from cofe.processing.errors import InputError
from cofe.processing.files.outputs import staged
from cofe.processing.vocabulary import Vocabulary
from cofe.training.recipes.recipe import Recipe
from cofe.training.recipes.settings import ReadingSettings
from cofe.training.runs.fingerprints import fingerprint
from cofe.training.runs.folder import EXTRA_DATA, RunFolder, StageRecord

logger = logging.getLogger(__name__)


def load_run_data(recipe: Recipe, folder: RunFolder, drafts: RunFolder) -> Corpus:
    """It is written to `drafts`, which but for a dry run is `folder`."""
    source: str | Path = drawn_phantoms(recipe, folder, drafts) if recipe.data is None else recipe.data
    options = recipe.model_dump(include=set(ReadingSettings.model_fields), exclude_defaults=True)
    if is_prepared(source):
        if options:
            raise InputError(
                f"{source}: is prepared already; leave out --{min(options).replace('_', '-')}, or name its source"
            )
        corpus = load_prepared(source)
    else:
        columns = {
            name.removesuffix("_column"): options.pop(name) for name in list(options) if name.endswith("_column")
        }
        options |= {"columns": columns, "labeler": recipe.labeler, "replace": True}
        # Prepared on every run: only reading the source shows whether it has changed.
        on_main_process(lambda: prepare(source, drafts / "data", **options))
        corpus = load_prepared(drafts / "data")
    corpus.require_reports(source)
    if corpus.is_equalised and not recipe.equalize_images and recipe.base_model is None:
        logger.warning("%s: its images are equalised, and a DICOM is not; add --equalize-images true", source)
    for split in ("train", "validation", recipe.evaluation_split):
        if not len(corpus.splits[split]):
            raise InputError(f"{source}: has no usable study in its {split} split; add studies, or change the split")
    logger.info("%s: %s", corpus.name, ", ".join(f"{len(rows)} {name}" for name, rows in corpus.splits.items()))
    return corpus if recipe.data is not None else replace(corpus, terms=PHANTOM_TERMS)


def load_extra_data(recipe: Recipe, folder: RunFolder, vocabulary: Vocabulary) -> list[Corpus]:
    """Only their training splits are used."""
    corpora = []
    for number, source in enumerate(recipe.extra_data, 1):
        prepared = source if is_prepared(source) else folder / EXTRA_DATA / str(number)
        if prepared != source:
            on_main_process(partial(prepare, source, prepared, labeler=recipe.labeler, replace=True))
        corpora.append(corpus := load_prepared(prepared))
        if not len(corpus.splits["train"]):
            raise InputError(f"{source}: has no usable study in its train split; add studies, or change the split")
        if unused := unused_names(corpus, vocabulary):
            logger.warning(
                "%s: the vocabulary has no %s; add them to it, or map them with names.yaml", source, ", ".join(unused)
            )
    return corpora


def drawn_phantoms(recipe: Recipe, folder: RunFolder, drafts: RunFolder) -> Path:
    # The seed is fixed, as a real corpus is, so that runs with different seeds are scored on the same studies.
    options: dict[str, Any] = {
        "count": recipe.phantoms,
        "pair": recipe.phantom_pair,
        "coupling": recipe.phantom_coupling,
    }
    if recipe.phantom_faintest < 1:  # stored runs' fingerprints were made without it
        options["faintest"] = recipe.phantom_faintest
    if recipe.use_lateral or recipe.use_indication:
        options["whole"] = True

    stage = StageRecord("phantoms", fingerprint(options), ("phantoms",))
    folder = folder if folder.is_finished(stage) else drafts

    def write() -> None:
        with staged(folder / "phantoms", replace=True) as draft:
            write_phantoms(draft, **options)

    def draw() -> None:
        folder.replacing(stage)
        on_main_process(write)

    folder.ensure(stage, draw)
    return folder / "phantoms"
