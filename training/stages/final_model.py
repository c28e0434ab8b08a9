"""Writes the model to publish: the last weights, with the recipe's way of decoding."""

import logging
from dataclasses import dataclass
from pathlib import Path

from cofe.training.recipes.settings import GenerationSettings
from cofe.training.runs.folder import FINE_TUNED
from cofe.training.runs.stage import Stage
from cofe.training.stages.evaluation import Evaluation
from cofe.training.stages.fine_tuning import FineTuning

logger = logging.getLogger(__name__)


@dataclass(eq=False)
class FinalModel(Stage):
    weights: Stage
    name = "model"
    outputs = ("model",)

    def reads(self) -> tuple[object, ...]:
        return self.weights.digest, self.recipe.part(GenerationSettings)

    def run(self) -> None:
        host, weights = self.context.host, self.final_weights()
        # It is kept, as a forgotten flag must not cost days of training.
        if self.recipe.fine_tuning == "none" and any(
            (self.folder / name).exists() for name in (FINE_TUNED, *FineTuning.scratch)
        ):
            logger.warning("fine_tuning is 'none', so the model leaves out this run's earlier fine-tuning")
        corpora = [*self.context.extra_corpora, self.context.corpus]

        def write(draft: Path) -> None:
            loaded = host.load(weights)
            host.finish(loaded, corpora)
            host.save(loaded, draft)

        self.save(write)

    def final_weights(self) -> Path:
        """Once there are new ones, the evaluation of the old ones goes."""
        weights = self.weights.result()
        self.folder.discard(Evaluation(self.context, self, {}).record)
        return weights
