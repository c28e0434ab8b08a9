"""Gathers what a run's report.html shows."""

from collections.abc import Sequence
from itertools import chain, zip_longest
from typing import Any

import numpy as np

from cofe.inference.report_model import Prediction, ReportModel
from cofe.model_cards.run_report import Sample, SampleSwap, render_run_report
from cofe.patches import swap_patches
from cofe.processing.files.outputs import write_text
from cofe.processing.image_processing_cofe import CoFEImageProcessor
from cofe.processing.radiographs import Radiograph, read_radiograph
from cofe.processing.study import Study
from cofe.training.counterfactuals.prototype_files import read_prototypes
from cofe.training.counterfactuals.rows import Counterfactual, summarize
from cofe.training.counterfactuals.splits import read_splits
from cofe.training.data.images import ImageFiles
from cofe.training.recipes.files import recipe_yaml
from cofe.training.runs.context import RunContext
from cofe.training.runs.folder import FINE_TUNED, PROTOTYPES, TRAINED
from cofe.training.runs.stage import read_log

SAMPLES = 6


def write_run_page(
    context: RunContext, model: ReportModel, predictions: Sequence[Prediction], metrics: dict[str, Any]
) -> None:
    folder, recipe, corpus, studies = context.folder, context.recipe, context.corpus, context.studies
    pictures = CoFEImageProcessor(recipe.image_size, image_mean=0, image_std=1)
    has_mined = recipe.host == "cofe" and recipe.uses_counterfactuals
    splits = read_splits(folder / "counterfactuals") if has_mined else None
    mined, grid = (splits.rows["train"], splits.grid) if splits else ([], 0)
    train, unseen = studies["train"], studies[recipe.evaluation_split]
    classes = train.vocabulary.classes

    def report_for(image: Radiograph) -> str:
        return model.generate([Study((image,))])[0].report

    def with_counterfactual(flip: Counterfactual) -> Sample:
        study, donor = train.position[flip.id], train.position[str(flip.negative_id)]
        images = ImageFiles(train.image_paths, pictures)
        pixels = swap_patches(images[study], images[donor], flip.patches, grid)[0].numpy()
        swap = SampleSwap(
            pixels,
            flip.patches,
            grid,
            finding=classes[flip.label],
            sham_flipped=flip.sham_flipped,
            generated=report_for(Radiograph(pixels)),
        )
        generated = report_for(read_radiograph(train.image_paths[study]))
        return Sample(flip.id, images[study][0].numpy(), train.reports[study], generated, swap)

    def held_out(study: int) -> Sample:
        pixels = ImageFiles([unseen.image_paths[study]], pictures)[0][0].numpy()
        boxes = {each["finding"]: each["box"] for each in predictions[study].observations or () if each["box"]}
        return Sample(unseen.ids[study], pixels, unseen.reports[study], predictions[study].report, boxes=boxes)

    has_prototypes = recipe.uses_pcss and (folder / PROTOTYPES).is_dir()
    drawn = np.random.default_rng(recipe.seed).permutation(len(unseen))[:SAMPLES]
    page = render_run_report(
        host=context.host.title,
        corpus=corpus.name,
        terms=corpus.terms,
        recipe=recipe_yaml(recipe.model_copy(update={"data": corpus.name})),
        metrics=metrics,
        untrained=model.untrained_findings,
        discriminator_log=read_log(folder / "discriminator"),
        joint_log=read_log(folder / TRAINED),
        fine_tuning_log=[] if recipe.fine_tuning == "none" else read_log(folder / FINE_TUNED),
        prototypes=read_prototypes(folder / PROTOTYPES).maps() if has_prototypes else {},
        mining=summarize(mined) if mined else None,
        patch_maps=_patch_counts(mined, grid, classes),
        held_out=[held_out(int(study)) for study in drawn],
        counterfactuals=[with_counterfactual(flip) for flip in _one_label_after_another(mined)[:SAMPLES]],
    )
    write_text(folder / "report.html", page, replace=True)


def _one_label_after_another(mined: Sequence[Counterfactual]) -> list[Counterfactual]:
    by_label = [
        [row for row in mined if row.flipped and row.label == label] for label in sorted({row.label for row in mined})
    ]
    return [row for row in chain(*zip_longest(*by_label)) if row is not None]


def _patch_counts(
    mined: Sequence[Counterfactual], grid: int, classes: Sequence[str]
) -> dict[str, tuple[np.ndarray, int]]:
    """The paper's Figure 6: how often each patch was swapped, and in how many flips, overall and for each label."""
    flips = [row for row in mined if row.flipped]
    groups = {"All": flips} | {name: [row for row in flips if row.label == label] for label, name in enumerate(classes)}
    return {
        name: (
            np.bincount([patch for row in rows for patch in row.patches], minlength=grid**2).reshape(grid, grid),
            len(rows),
        )
        for name, rows in groups.items()
        if rows
    }
