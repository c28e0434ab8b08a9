"""What the stage that trains the report generator has in common, whatever the kind of model."""

import logging
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from torch.optim.lr_scheduler import LambdaLR

from cofe.processing.processing_cofe import CoFEProcessor
from cofe.training.data.images import Images
from cofe.training.recipes.recipe import Recipe
from cofe.training.recipes.settings import (
    AdaptationSettings,
    BatchingSettings,
    ModelSettings,
    SelectionSettings,
    TrainingSettings,
    TwinSettings,
)
from cofe.training.runs.costs import Cost
from cofe.training.runs.fingerprints import file_stamps
from cofe.training.runs.folder import TRAINED
from cofe.training.runs.prices import Prices
from cofe.training.runs.stage import Log, Stage
from cofe.training.stages.discriminator import DiscriminatorTraining
from cofe.training.stages.mining import Mining
from cofe.training.trainers.arguments import (
    StageArguments,
    decoder_arguments,
    step_schedule,
    steps_an_epoch,
    validation_batch_size,
)
from cofe.training.trainers.cofe_trainer import CoFETrainer
from cofe.training.trainers.extension import Extension

logger = logging.getLogger(__name__)


@dataclass(eq=False)
class MainTraining(Stage):
    discriminator: DiscriminatorTraining
    mining: Mining
    name = "joint training"
    outputs = (TRAINED,)
    scratch = ("checkpoints/joint", "cache/flipped.npy")
    extension = Extension()

    def reads(self) -> tuple[object, ...]:
        # A comparison model uses neither stage, but its stored runs are known by this.
        start = self.mining if self.recipe.uses_counterfactuals else self.discriminator
        settings = self.recipe.part(ModelSettings, TrainingSettings, BatchingSettings, AdaptationSettings)
        return (
            start.digest,
            settings,
            decoder_files(self.recipe) + file_stamps(self.recipe.text_encoder),
            *self.recipe.chosen(SelectionSettings),
            *self.extension.reads(),
            *self.recipe.chosen(TwinSettings),
        )

    @abstractmethod
    def check(self) -> None:
        """Called before any stage runs, so that a wrong name or shape costs seconds and no earlier work."""

    @abstractmethod
    def examples(self, split: str) -> Any:
        """A dataset for the generation loss alone, which has the `studies` and the `images` that it reads."""

    def needs(self) -> list[Stage]:
        return [*self.discriminator.needs(), *super().needs()]

    def cost(self, prices: Prices) -> Cost:
        loaded = prices.new_model()
        training = prices.training(loaded.model, self.arguments(), self.context.host.collator(loaded))
        return training + self.validation_cost(prices)

    def validation_cost(self, prices: Prices) -> Cost:
        recipe, studies = self.recipe, len(self.studies["validation"])
        epochs = max(recipe.epochs - recipe.first_validation_epoch, 0) + 1
        return epochs * studies * prices.writing(validation_batch_size(recipe), num_beams=1)

    def images(self, split: str) -> Images:
        return self.discriminator.cache[split].images()

    def arguments(self, **chosen: Any) -> StageArguments:
        """Validation is by generating, unless `chosen` says otherwise."""
        recipe = self.recipe
        delay = min(recipe.first_validation_epoch, recipe.epochs)
        shared = {"per_device_eval_batch_size": validation_batch_size(recipe), "eval_delay": delay}
        return decoder_arguments(recipe, self.checkpoints, **(shared | chosen))

    def fit(self, trainer_class: type[CoFETrainer], *parts: Any, **named: Any) -> Log:
        """Make the trainer of these arguments, and leave its model at the best epoch."""
        named["image_learning_rate"] = self.recipe.image_learning_rate
        trainer: Any = self.extension.trainer_over(trainer_class)(*parts, **named)
        for callback in self.extension.callbacks:
            trainer.add_callback(callback)
        if self.recipe.schedule == "step":
            steps = steps_an_epoch(trainer.args, len(trainer.train_dataset))
            trainer.lr_scheduler = LambdaLR(
                trainer.create_optimizer(), lambda step: step_schedule(self.recipe, steps, step)
            )
        return trainer.train_or_resume()


def decoder_files(recipe: Recipe) -> list[object]:
    # The labeler cleans the targets, and picks a comparison model's best epoch.
    reads_labeler = recipe.targets != "reports" or recipe.host != "cofe"
    return file_stamps(recipe.decoder, recipe.labeler if reads_labeler else None)


def warn_of_long_reports(processor: CoFEProcessor, reports: Sequence[str]) -> None:
    limit = processor.max_report_tokens
    if cut := sum(len(processor.text_ids(report)) >= limit for report in reports):
        logger.warning(
            "%d of %d training reports are cut to %d tokens; raise max_report_tokens", cut, len(reports), limit
        )
