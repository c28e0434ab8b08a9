"""Starts the kind of run that a recipe describes."""

from collections.abc import Iterator
from contextlib import contextmanager

from cofe.training.devices import resolve_precision, start_processes
from cofe.training.recipe import Recipe
from cofe.training.run_context import Run
from cofe.training.run_folder import RunFolder
from cofe.training.stages import Stages


@contextmanager
def opened_run(recipe: Recipe, folder: RunFolder) -> Iterator[Run]:
    recipe = recipe.model_copy(update={"precision": resolve_precision(recipe.precision)})
    start_processes()
    with folder.claimed():
        yield Stages(recipe, folder)
