"""Starts the kind of run that a recipe describes."""

from collections.abc import Iterator
from contextlib import contextmanager

from cofe.processing.errors import InputError
from cofe.training.adaptation.stages import Adaptation
from cofe.training.devices import resolve_precision, start_processes
from cofe.training.hosts.vanilla_run import VanillaRun
from cofe.training.recipe import Recipe
from cofe.training.run_context import Run
from cofe.training.run_folder import RunFolder
from cofe.training.stage_arguments import check_loggers
from cofe.training.stages import Stages


@contextmanager
def opened_run(recipe: Recipe, folder: RunFolder) -> Iterator[Run]:
    recipe = recipe.model_copy(update={"precision": resolve_precision(recipe.precision)})
    start_processes()
    check_loggers(recipe.report_to)
    with folder.claimed():
        if recipe.base_model is not None:
            yield Adaptation(recipe, folder)
        elif (folder / "adapter").exists():
            raise InputError(f"{folder.path}: holds an adapted model; add --base-model, or choose another folder")
        else:
            yield (VanillaRun if recipe.host == "vanilla" else Stages)(recipe, folder)
