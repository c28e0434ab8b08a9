"""Opens a run, and holds what its stages share: the recipe, the folder, the studies and the kind of model."""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from pathlib import Path

import torch

from cofe.inference.processes import on_main_process
from cofe.own_code import register_own_code
from cofe.processing.corpora.annotations import annotations_of
from cofe.processing.corpora.storage import Corpus
from cofe.processing.errors import InputError
from cofe.processing.files.outputs import write_text
from cofe.processing.reports.labelers import load_labeler
from cofe.training.data.images import ImageFiles
from cofe.training.data.studies import Studies, studies_by_split
from cofe.training.models.adapted import AdaptedHost
from cofe.training.models.cofe_host import CoFEHost
from cofe.training.models.comparison import ComparisonHost
from cofe.training.models.host import Host
from cofe.training.models.pretrained import check_pretrained
from cofe.training.recipes.checks import idle_settings
from cofe.training.recipes.files import read_settings, recipe_yaml
from cofe.training.recipes.recipe import Recipe
from cofe.training.recipes.settings import ExecutionSettings
from cofe.training.runs.corpus import load_extra_data, load_run_data
from cofe.training.runs.costs import now
from cofe.training.runs.devices import describe_devices, resolve_precision, start_processes
from cofe.training.runs.folder import RECORD, TRAINED, RunFolder
from cofe.training.runs.provenance import write_provenance
from cofe.training.trainers.arguments import check_loggers

logger = logging.getLogger(__name__)

_MODEL_SETTINGS = {"image_encoder", "image_size", "decoder", "text_encoder"}


class RunContext:
    def __init__(self, recipe: Recipe, folder: RunFolder, drafts: RunFolder | None = None) -> None:
        """A dry run only reads `folder`, and puts the data that it prepares in `drafts`."""
        self.folder, self.drafts = folder, drafts or folder
        self.stage_names: list[str] = []
        self.ready_at = now()
        self.host = _host(recipe, folder)
        self.recipe, self.vocabulary = self.host.recipe, self.host.vocabulary
        self.annotations = cache(lambda split: annotations_of(self.corpus, split, self.vocabulary))
        self.labeler = load_labeler(recipe.labeler)
        if not self.labeler.reads_text:
            raise InputError(
                f"{recipe.labeler}: a label file cannot label the reports that a run writes; give it to "
                "`cofe prepare --labeler`, and train on that folder with labeler rules or chexbert"
            )

    @cached_property
    def corpus(self) -> Corpus:
        return load_run_data(self.recipe, self.folder, self.drafts)

    @cached_property
    def extra_corpora(self) -> list[Corpus]:
        return load_extra_data(self.recipe, self.drafts, self.vocabulary)

    @cached_property
    def studies(self) -> dict[str, Studies]:
        return studies_by_split(self.corpus)

    @cached_property
    def files(self) -> dict[str, ImageFiles]:
        return {name: self.image_files(each.image_paths) for name, each in self.studies.items()}

    def image_files(self, paths: Sequence[str]) -> ImageFiles:
        return ImageFiles(paths, self.host.image_processor(), self.drafts / "cache/pictures")

    def announce(self, stage: str) -> None:
        if stage in self.stage_names:
            logger.info("Stage %d of %d: %s", self.stage_names.index(stage) + 1, len(self.stage_names), stage)

    def changed_settings(self) -> list[str]:
        """Those that differ from the recipe that the folder holds."""
        if not (self.folder / "recipe.yaml").is_file():
            return []
        earlier = Recipe().model_dump(mode="json") | read_settings(self.folder / "recipe.yaml")
        settings = self.recipe.model_dump(
            mode="json", exclude={*idle_settings(self.recipe), *ExecutionSettings.model_fields}
        )
        return [name for name, value in settings.items() if value != earlier[name]]

    def check_models(self) -> None:
        """Before the data is read. A trained run holds its weights, and an adapted one has opened its base already."""
        is_trained = (self.folder / TRAINED).exists() and _MODEL_SETTINGS.isdisjoint(self.changed_settings())
        if self.recipe.base_model is None and not is_trained:
            check_pretrained(self.recipe)

    def write_recipe(self, counterfactuals: str) -> None:
        """`counterfactuals` is that stage's fingerprint, if the model is trained with any."""
        corpus = self.corpus
        on_main_process(lambda: write_text(self.folder / "recipe.yaml", recipe_yaml(self.recipe), replace=True))
        on_main_process(lambda: write_provenance(self.folder.path, self.recipe, corpus, counterfactuals))


@contextmanager
def opened_run(recipe: Recipe, folder: RunFolder) -> Iterator[RunContext]:
    recipe = recipe.model_copy(update={"precision": _precision(recipe.precision, folder)})
    logger.info("Running on %s, in %s", describe_devices(start_processes()), recipe.precision)
    check_loggers(recipe.report_to)
    with folder.claimed() as drafts:
        context = RunContext(recipe, folder, drafts)
        on_main_process(context.check_models)
        context.ready_at = now()  # an estimate leaves out the models' download
        yield context


def register_parts_of_runs(*folders: Path) -> None:
    """A new process that repeats or carries on a run has yet to hear of an encoder that the run's author wrote."""
    for config in (folder / name / "config.json" for folder in folders for name in ("model", TRAINED)):
        with suppress(OSError, ValueError):  # building the model will say if a part is unknown
            register_own_code(json.loads(config.read_bytes()))


def _host(recipe: Recipe, folder: RunFolder) -> Host:
    if recipe.base_model is not None:
        if (folder / TRAINED / "config.json").exists():
            raise InputError(f"{folder.path}: holds a fully trained model, which would be lost; choose another folder")
        return AdaptedHost(recipe, folder.path)
    if (folder / "adapter").exists():
        raise InputError(f"{folder.path}: holds an adapted model; add --base-model, or choose another folder")
    return CoFEHost(recipe) if recipe.host == "cofe" else ComparisonHost(recipe)


def _precision(asked: str, folder: RunFolder) -> str:
    """Another precision restarts every stage, so `auto` keeps a run's own when it is moved to other hardware."""
    fastest = resolve_precision(asked)
    if asked != "auto" or not ((folder / RECORD).is_file() and (folder / "recipe.yaml").is_file()):
        return fastest
    started = read_settings(folder / "recipe.yaml").get("precision", fastest)
    if (started, fastest) == ("bf16", "fp16") or (started == "fp16" and not torch.cuda.is_available()):
        raise InputError(
            f"{folder.path}: was started in {started}, which this device lacks; "
            f"use one that has it, or add --precision {fastest} to restart every stage"
        )
    return started if started in ("fp32", "bf16", "fp16") else fastest
