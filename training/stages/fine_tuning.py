"""The fine-tuning stage of P-CSS and Cube (Song et al. 2024, section 5.3), for any host of a run."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from torch.utils.data import Subset
from transformers import TrainerCallback

from cofe.processing.errors import InputError
from cofe.processing.vocabulary import NO_FINDING
from cofe.training.counterfactuals.cube import Cube
from cofe.training.counterfactuals.pcss import PCSS
from cofe.training.counterfactuals.prototype_files import read_prototypes
from cofe.training.counterfactuals.prototypes import MIN_CASES
from cofe.training.data.augmented import AugmentedStudies, kept_patches
from cofe.training.models.host import Collator
from cofe.training.recipes.recipe import Recipe
from cofe.training.recipes.settings import FineTuningSettings, SwapSettings
from cofe.training.runs.costs import Cost
from cofe.training.runs.fingerprints import file_stamp
from cofe.training.runs.folder import FINE_TUNED
from cofe.training.runs.prices import Prices
from cofe.training.runs.stage import Stage
from cofe.training.stages.main_training import MainTraining
from cofe.training.stages.prototypes import PrototypeLearning
from cofe.training.trainers.arguments import NO_VALIDATION, decoder_arguments
from cofe.training.trainers.cofe_trainer import CoFETrainer

logger = logging.getLogger(__name__)


@dataclass(eq=False)
class FineTuning(Stage):
    """The image encoder is frozen, and so there is no contrastive loss.

    No epoch is chosen on validation: that split has the training split's bias, and would reward keeping it.
    """

    trained: MainTraining
    prototypes: PrototypeLearning
    name = "fine-tuning"
    outputs = (FINE_TUNED,)
    scratch = ("checkpoints/fine_tuning",)

    def reads(self) -> tuple[object, ...]:
        labeler = file_stamp(self.recipe.labeler) if self.recipe.uses_pcss else None
        return self.trained.digest, self.recipe.part(FineTuningSettings), labeler, *self.recipe.chosen(SwapSettings)

    def run(self) -> None:
        recipe, host, weights = self.recipe, self.context.host, self.trained.result()
        if not recipe.uses_pcss:
            self.folder.discard(self.prototypes.record)
        examples = self.trained.examples("train")
        pcss = self._pcss(examples) if recipe.uses_pcss else None
        augmented = AugmentedStudies(examples, pcss, Cube(recipe.cube_share) if recipe.uses_cube else None)
        loaded = host.load(weights)
        loaded.model.image_encoder.freeze()
        chosen = {"num_train_epochs": recipe.fine_tuning_epochs, "learning_rate": recipe.fine_tuning_learning_rate}
        arguments = decoder_arguments(recipe, self.checkpoints, **chosen, **NO_VALIDATION, **_schedule(recipe))
        trainer = CoFETrainer(loaded.model, arguments, partial(collate_masked, host.collator(loaded)), augmented)
        if recipe.fine_tuning == "sequence":
            trainer.add_callback(_CubeThenPCSS(augmented, recipe.fine_tuning_epochs // 2))
        logger.info("Fine-tuning: %s", recipe.fine_tuning)
        self.save(partial(host.save, loaded), trainer.train_or_resume())

    def needs(self) -> list[Stage]:
        return [*self.trained.discriminator.needs(), self.trained, *[self.prototypes] * self.recipe.uses_pcss]

    def cost(self, prices: Prices) -> Cost:
        loaded = prices.new_model()
        loaded.model.image_encoder.freeze()
        arguments = decoder_arguments(self.recipe, self.checkpoints, num_train_epochs=self.recipe.fine_tuning_epochs)
        return prices.training(loaded.model, arguments, self.context.host.collator(loaded))

    def _pcss(self, examples: Any) -> PCSS:
        matrix = read_prototypes(self.prototypes.result()).matrix
        if not matrix.any():
            raise InputError(
                f"no class has a prototype, so P-CSS would do nothing; a class needs {MIN_CASES} training studies, "
                "and a position above prototype_threshold"
            )
        normal = Subset(examples.images, np.flatnonzero(examples.studies.labels[:, NO_FINDING]).tolist())
        donors = normal if self.recipe.pcss_form == "swap" else None
        pcss = PCSS(matrix, examples.studies.reports, self.recipe.pcss_share, self.context.labeler, donors)
        pcss.swap_parts &= set(self.recipe.pcss_swap_parts)
        return pcss


def _schedule(recipe: Recipe) -> dict[str, Any]:
    if recipe.schedule == "step":
        return {"lr_scheduler_type": "constant", "warmup_steps": 0}
    if recipe.fine_tuning == "sequence":  # under one cosine, P-CSS would get a fifth of the learning
        return {"lr_scheduler_type": "cosine_with_restarts", "lr_scheduler_kwargs": {"num_cycles": 2}}
    return {}


def collate_masked(collator: Collator, examples: Sequence[dict[str, Any]]) -> dict[str, Any]:
    return collator(examples) | kept_patches(examples)


class _CubeThenPCSS(TrainerCallback):
    """Loader workers start afresh each epoch, so they see the change."""

    def __init__(self, studies: AugmentedStudies, cube_epochs: int) -> None:
        self.studies = studies
        self.cube_epochs = cube_epochs
        self.cube, self.pcss = studies.cube, studies.pcss

    def on_epoch_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        is_cubes_turn = (state.epoch or 0) < self.cube_epochs
        self.studies.cube, self.studies.pcss = (self.cube, None) if is_cubes_turn else (None, self.pcss)
