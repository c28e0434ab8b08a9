"""`cofe train` and `cofe demo`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cofe.processing.errors import InputError
from cofe.training.recipes.checks import warn_of_unread
from cofe.training.recipes.files import is_for_a_gpu, load_recipe

if TYPE_CHECKING:
    from transformers import TrainerCallback

    from cofe.training.trainers.cofe_trainer import CoFETrainer


def train(
    recipe: str | Path,
    data: str | Path | None = None,
    *,
    out: str | Path,
    callbacks: Sequence["TrainerCallback"] = (),
    trainer_class: type["CoFETrainer"] | None = None,
    dry_run: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Run every stage of `recipe`, a shipped name or a YAML file, into `out`. Returns what metrics.json holds.

    `data` is a corpus or prepared data, and `settings` override the recipe's. Running again reuses the stages whose
    inputs and settings are unchanged, and resumes an interrupted one.

    `callbacks` and `trainer_class`, a subclass of `CoFETrainer`, are for the stage that trains the report generator.

    With `dry_run`, it checks the data, the models and the disk, times a few steps, and returns the `stages` with the
    `seconds` and `bytes` that they would take. It leaves `out` as it is.
    """
    settings = settings if data is None else {"data": data, **settings}
    resolved = load_recipe(recipe, settings)
    if resolved.data is None and not resolved.phantoms:
        raise InputError(f"{recipe}: names no data; add --data FOLDER")
    warn_of_unread(resolved, settings)

    # Imported late, so that a mistake in the recipe is reported without waiting for torch.
    from cofe.processing.corpora.layouts import check_source

    for source in (resolved.data, *resolved.extra_data):
        if source is not None:  # before any model is downloaded
            check_source(source)

    from cofe.training.pipeline import Pipeline
    from cofe.training.runs.context import opened_run, register_parts_of_runs
    from cofe.training.runs.devices import warn_without_gpu
    from cofe.training.runs.folder import RunFolder, UntouchedFolder
    from cofe.training.trainers.extension import Extension

    register_parts_of_runs(Path(out), Path(recipe).parent)
    extension = Extension(callbacks, trainer_class)
    if is_for_a_gpu(recipe):
        warn_without_gpu(recipe)
    with opened_run(resolved, (UntouchedFolder if dry_run else RunFolder)(Path(out))) as context:
        pipeline = Pipeline(context, settings, extension)
        return pipeline.estimate() if dry_run else pipeline.complete()


def demo(out: str | Path = "runs/demo", **settings: Any) -> dict[str, Any]:
    """Train and score a small model on drawn chests, offline."""
    return train("demo", out=out, **settings)
