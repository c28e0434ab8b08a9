"""Runs an ablation's plan, and keeps its table up to date."""

import json
import logging
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from typing import Any

from cofe.evaluation.audit_tables import coupled_pairs
from cofe.evaluation.resampling import number_patients
from cofe.evaluation.variants import BoxedImages, VariantScores
from cofe.inference.processes import on_main_process
from cofe.model_cards.ablation_table import draw_ablation, write_ablation
from cofe.processing.corpora.storage import is_prepared
from cofe.processing.errors import InputError
from cofe.processing.files.formats import read_record
from cofe.processing.files.outputs import staged, write_json, write_text
from cofe.processing.reports.vocabularies import load_vocabulary
from cofe.processing.vocabulary import NO_FINDING
from cofe.training.ablations.plans import Row
from cofe.training.ablations.pointing import BoxedCache, Pointing, boxed_images
from cofe.training.pipeline import Pipeline
from cofe.training.recipes.recipe import Recipe
from cofe.training.runs.context import RunContext, opened_run
from cofe.training.runs.corpus import drawn_phantoms, load_extra_data
from cofe.training.runs.devices import start_processes, warn_without_gpu
from cofe.training.runs.folder import RECORD, RunFolder, StageRecord, link_tree

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
_RESULTS = "ablation.json"


def run_plan(name: str, rows: list[Row], folder: Path, settings: Collection[str]) -> dict[str, Any]:
    """`settings` names those that the command gave."""
    seeds = list(rows[0].recipes)
    common = rows[0].recipes[seeds[0]]

    def add(scores: VariantScores, row: Row, seed: int, predictions: Path, points: Path | None) -> dict[str, Any]:
        scores.add(row.name, seed, predictions, None if points is None else json.loads(points.read_bytes()))
        results = {
            "format_version": FORMAT_VERSION,
            "plan": name,
            "settings": common.model_dump(mode="json", include=set(settings)),
            "split": common.evaluation_split,
            "n": scores.studies,
            "boxed_n": len(scores.boxed.paths) if scores.boxed and "pointing" in scores.blind else 0,
            "seeds": seeds,
            "pair": common.phantom_pair and list(common.phantom_pair),
            "pairs": scores.pairs,
            "image_blind": scores.blind,
            "rows": [
                {"name": each.name, "against": each.against, "settings": each.changes}
                | scores.summarize(each.name, each.against)
                for each in rows
            ],
        }
        write_json(folder / _RESULTS, results)
        write_ablation(folder, results)
        if row is rows[-1]:  # a plot takes seconds
            draw_ablation(folder, results)
        return results

    if rows[0].is_for_a_gpu:
        warn_without_gpu("This plan's recipe")
    start_processes()
    on_main_process(lambda: _claim(folder))
    scores, first = None, None
    # Seed by seed, so that an ablation that is cut short has every row.
    runs = [(row, seed) for seed in seeds for row in rows]
    for number, (row, seed) in enumerate(runs, 1):
        logger.info("Run %d of %d: %s, seed %d", number, len(runs), row.name, seed)
        with opened_run(row.recipes[seed], SharingFolder(folder / "runs" / row.folder(seed))) as context:
            first = first or context
            if first is not context:
                _take_data(first, context)
            pipeline = Pipeline(context, settings)
            scores = scores or _new_scores(context, [each.recipes[seed] for each in rows], folder)
            predictions, points = pipeline.predict(), _points(pipeline, scores.boxed)
        results = on_main_process(partial(add, scores, row, seed, predictions, points))
    return results


def _take_data(first: RunContext, context: RunContext) -> None:
    """All rows have the same data, so it is read and labelled once for each command, and not for each run."""
    if context.recipe.data is None:
        drawn_phantoms(context.recipe, context.folder, context.folder)
    if context.recipe.data is None or not is_prepared(context.recipe.data):
        on_main_process(lambda: _link(first.folder / "data", context.folder / "data"))
    context.corpus = first.corpus


def _link(source: Path, target: Path) -> None:
    with staged(target, replace=True) as draft:
        link_tree(source, draft)


def _new_scores(context: RunContext, recipes: list[Recipe], folder: Path) -> VariantScores:
    """Every row is scored for what any row learns: the widest vocabulary, and all the extra data."""
    recipe, train = context.recipe, context.studies["train"]
    vocabularies = [context.vocabulary, *(load_vocabulary(each.vocabulary) for each in recipes)]
    vocabulary = max(vocabularies, key=lambda each: len(each.findings))
    sources = tuple(dict.fromkeys(source for each in recipes for source in each.extra_data))
    extra = load_extra_data(recipe.model_copy(update={"extra_data": sources}), RunFolder(folder), vocabulary)
    pairs = (
        [list(recipe.phantom_pair)]
        if recipe.phantom_pair
        else coupled_pairs(train.labels[:, :NO_FINDING], number_patients(train.patients))
    )
    return VariantScores(recipe.labeler, pairs, vocabulary, boxed_images(extra, recipe.evaluation_split, vocabulary))


def _points(pipeline: Pipeline, boxed: BoxedImages | None) -> Path | None:
    if boxed is None:
        return None
    cache = BoxedCache(pipeline.context, pipeline.cache["train"], boxed.paths)
    pointing = Pointing(pipeline.context, pipeline.model, cache)
    return pointing.result() if pointing.is_wanted else None


def _claim(folder: Path) -> None:
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        write_text(folder / _RESULTS, json.dumps({"format_version": FORMAT_VERSION, "rows": []}))
    if not (folder / _RESULTS).is_file():
        raise InputError(f"{folder}: already exists and is not an ablation; choose another output folder")
    read_record(folder / _RESULTS, FORMAT_VERSION, "choose another output folder")


class SharingFolder(RunFolder):
    """Takes a finished stage from the runs beside it, in place of doing the same work."""

    def ensure(self, stage: StageRecord, work: Callable[[], None]) -> None:
        def take_or_work() -> None:
            others = on_main_process(lambda: sorted(record.parent for record in self.path.parent.glob(f"*/{RECORD}")))
            source = next((other for other in others if RunFolder(other).is_finished(stage)), None)
            if source is None:
                work()
            else:
                self.replacing(stage)
                on_main_process(lambda: self._take(stage, source))

        super().ensure(stage, take_or_work)

    def _take(self, stage: StageRecord, source: Path) -> None:
        for output in stage.outputs:
            _link(source / output, self / output)
