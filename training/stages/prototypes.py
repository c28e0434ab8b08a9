"""Learns where each class lies in the trained model's features, for P-CSS."""

from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from cofe.training.counterfactuals.prototype_files import draw_prototypes, prototypes_of, write_prototypes
from cofe.training.runs.costs import Cost
from cofe.training.runs.devices import autocast
from cofe.training.runs.folder import PROTOTYPES
from cofe.training.runs.prices import Prices
from cofe.training.runs.stage import Stage
from cofe.training.stages.main_training import MainTraining


@dataclass(eq=False)
class PrototypeLearning(Stage):
    trained: MainTraining
    name = "prototypes"
    outputs = (PROTOTYPES,)

    def reads(self) -> tuple[object, ...]:
        return self.trained.digest, self.recipe.prototype_threshold

    def run(self) -> None:
        recipe, host, images = self.recipe, self.context.host, self.trained.images("train")
        loaded, labels = host.load(self.trained.result()), self.studies["train"].labels

        def encode(batch: Tensor) -> Tensor:
            with autocast(loaded.model.device, recipe.precision):
                return host.image_tokens(loaded, batch.to(loaded.model.device))

        def write(draft: Path) -> None:
            grid = loaded.model.config.patch_grid
            learned = prototypes_of(encode, images, labels, grid, recipe.prototype_threshold, recipe.seed)
            write_prototypes(draft, learned)
            draw_prototypes(draft, learned)

        self.save(write)

    def cost(self, prices: Prices) -> Cost:
        return len(self.studies["train"]) * prices.encoding
