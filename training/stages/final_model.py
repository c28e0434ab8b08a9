"""Writes the model to publish: the last weights, with the recipe's way of decoding and a summary of its images."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from cofe.familiarity import MIN_IMAGES, Familiarity
from cofe.inference.cofe_model import CoFEReportModel
from cofe.training.recipes.settings import GenerationSettings
from cofe.training.runs.costs import Cost
from cofe.training.runs.folder import FINE_TUNED
from cofe.training.runs.prices import Prices
from cofe.training.runs.stage import Stage
from cofe.training.stages.cache import Cache
from cofe.training.stages.evaluation import Evaluation
from cofe.training.stages.fine_tuning import FineTuning
from cofe.training.stages.whole_study import WholeStudy

logger = logging.getLogger(__name__)

# These are plenty for so few statistics, and a model without frozen layers must encode each.
_MOST_IMAGES = {"train": 500, "validation": 300}


@dataclass(eq=False)
class FinalModel(Stage):
    weights: Stage
    cache: dict[str, Cache]
    whole_study: WholeStudy
    name = "model"
    outputs = ("model",)

    def reads(self) -> tuple[object, ...]:
        added = [self.whole_study.digest] if self.whole_study.is_wanted else []
        return self.weights.digest, self.recipe.part(GenerationSettings), *added

    def needs(self) -> list[Stage]:
        caches = [self.cache[split] for split in _MOST_IMAGES if self.recipe.host == "cofe"]
        return [*super().needs(), *(cache for cache in caches if cache.is_wanted)]

    def cost(self, prices: Prices) -> Cost:
        images = sum(min(len(self.studies[split]), most) for split, most in _MOST_IMAGES.items())
        return images * prices.whole_pass if self.recipe.host == "cofe" and not prices.is_cached else Cost()

    def run(self) -> None:
        host, weights = self.context.host, self.final_weights()
        # It is kept, as a forgotten flag must not cost days of training.
        if self.recipe.fine_tuning == "none" and any(
            (self.folder / name).exists() for name in (FINE_TUNED, *FineTuning.scratch)
        ):
            logger.warning("fine_tuning is 'none', so the model leaves out this run's earlier fine-tuning")
        corpora = [*self.context.extra_corpora, self.context.corpus]
        readers = self.whole_study.result() if self.whole_study.is_wanted else None
        loaded = host.load(weights)
        if isinstance(loaded, CoFEReportModel):
            loaded.model.config.familiarity = self.familiarity(loaded)

        def write(draft: Path) -> None:
            if readers is not None:
                self.whole_study.add_to(loaded, readers)
            host.finish(loaded, corpora)
            host.save(loaded, draft)

        self.save(write)

    def familiarity(self, model: CoFEReportModel) -> str | None:
        """The summary of this run's images, as the config holds it. Every process calls it."""
        if len(self.studies["train"]) < MIN_IMAGES:
            logger.warning("With under %d training studies, no summary of their images is kept", MIN_IMAGES)
            return None

        def features(split: str) -> torch.Tensor:
            rows = np.random.default_rng(0).permutation(len(self.studies[split]))[: _MOST_IMAGES[split]]
            return torch.cat(self.cache[split].map(model.features, f"Summarising {split}", sorted(rows.tolist())))

        return Familiarity.fit(features("train"), features("validation")).to_text()

    def final_weights(self) -> Path:
        """Once there are new ones, the evaluation of the old ones goes."""
        weights = self.weights.result()
        self.folder.discard(Evaluation(self.context, self, self.cache).record)
        return weights
