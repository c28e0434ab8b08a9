"""Writes the model to publish: the last weights, with the recipe's way of decoding."""

import logging
from dataclasses import dataclass
from pathlib import Path

from cofe.training.recipes.settings import GenerationSettings
from cofe.training.runs.folder import FINE_TUNED
from cofe.training.runs.stage import Stage
from cofe.training.stages.evaluation import Evaluation
from cofe.training.stages.fine_tuning import FineTuning
from cofe.training.stages.whole_study import WholeStudy

logger = logging.getLogger(__name__)


@dataclass(eq=False)
class FinalModel(Stage):
    weights: Stage
    whole_study: WholeStudy
    name = "model"
    outputs = ("model",)

    def reads(self) -> tuple[object, ...]:
        added = [self.whole_study.digest] if self.whole_study.is_wanted else []
        return self.weights.digest, self.recipe.part(GenerationSettings), *added

    def run(self) -> None:
        host, weights = self.context.host, self.final_weights()
        # It is kept, as a forgotten flag must not cost days of training.
        if self.recipe.fine_tuning == "none" and any(
            (self.folder / name).exists() for name in (FINE_TUNED, *FineTuning.scratch)
        ):
            logger.warning("fine_tuning is 'none', so the model leaves out this run's earlier fine-tuning")
        corpora = [*self.context.extra_corpora, self.context.corpus]
        readers = self.whole_study.result() if self.whole_study.is_wanted else None

        def write(draft: Path) -> None:
            loaded = host.load(weights)
            if readers is not None:
                self.whole_study.add_to(loaded, readers)
            host.finish(loaded, corpora)
            host.save(loaded, draft)

        self.save(write)

    def final_weights(self) -> Path:
        """Once there are new ones, the evaluation of the old ones goes."""
        weights = self.weights.result()
        self.folder.discard(Evaluation(self.context, self, {}).record)
        return weights
