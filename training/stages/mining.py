"""Finds the training split's counterfactuals (section 3.4), or takes those that the recipe names."""

import logging
import math
from dataclasses import dataclass, replace
from pathlib import Path

from cofe.inference.processes import on_main_process
from cofe.processing.errors import InputError
from cofe.search import patch_limit
from cofe.training.counterfactuals.augmented_splits import augment_splits
from cofe.training.counterfactuals.miner import Miner
from cofe.training.counterfactuals.mining import mine_split
from cofe.training.counterfactuals.rows import Counterfactual, describe, summarize
from cofe.training.counterfactuals.splits import MinedSplits, read_for_training, read_splits, write_splits
from cofe.training.recipes.settings import MiningSettings
from cofe.training.runs.costs import Cost
from cofe.training.runs.fingerprints import file_stamps
from cofe.training.runs.prices import Prices
from cofe.training.runs.stage import Stage
from cofe.training.stages.discriminator import DiscriminatorTraining

logger = logging.getLogger(__name__)

_PASSES_A_SEARCH = 6  # the study, its donors, a ranked search and its sham


@dataclass(eq=False)
class Mining(Stage):
    discriminator: DiscriminatorTraining
    name = "counterfactuals"
    outputs = ("counterfactuals",)
    scratch = ("checkpoints/mining",)

    def reads(self) -> tuple[object, ...]:
        given = self.recipe.counterfactuals
        source = self.recipe.part(MiningSettings) if given is None else file_stamps(given, f"{given}/data")
        return self.discriminator.digest, source

    def run(self) -> None:
        mined, planting = self.given() or self._mine(), self.discriminator.planting
        mined = replace(mined, twins={"train": planting.maker.shareable(planting.rows, mined.rows["train"])})
        self.save(lambda draft: write_splits(draft, mined))
        logger.info("Training split: %s", describe(summarize(mined.rows["train"])))

    def needs(self) -> list[Stage]:
        return [] if self.recipe.counterfactuals else [*self.discriminator.needs(), *super().needs()]

    def cost(self, prices: Prices) -> Cost:
        recipe, train, grid = self.recipe, self.studies["train"], self.discriminator.new_classifier.grid
        if recipe.counterfactuals is not None:
            return Cost()
        # How soon a search ends depends on what the discriminator will have learned. This takes half way.
        tries = {"raster": patch_limit(recipe.max_patch_share, grid), "single": grid**2}.get(recipe.search, 0) / 2
        return self.searches * (_PASSES_A_SEARCH + tries) * prices.whole_pass + len(train) * prices.encoding

    @property
    def searches(self) -> float:
        return float(min(self.studies["train"].labels.sum(), self.recipe.max_searches or math.inf))

    @property
    def is_wanted(self) -> bool:
        return self.recipe.host == "cofe" and self.recipe.uses_counterfactuals

    def given(self) -> MinedSplits | None:
        if self.recipe.counterfactuals is None:
            return None
        given = Path(self.recipe.counterfactuals)
        if given.resolve() == (self.folder / self.outputs[0]).resolve():
            raise InputError(f"{given}: is where this run writes its own counterfactuals; name a copy elsewhere")
        return read_for_training(given, self.studies["train"], self.discriminator.new_classifier.grid)

    def flips(self) -> list[Counterfactual]:
        """The counterfactuals that changed the diagnosis."""
        if not self.is_wanted:
            return []
        flips = [row for row in read_splits(self.result()).rows["train"] if row.flipped]
        if not flips:
            logger.warning("No counterfactual was found, so L_CF and the paper prompt's hint will have no effect")
        return flips

    def _mine(self) -> MinedSplits:
        recipe, corpus, train, files = (
            self.recipe,
            self.context.corpus,
            self.studies["train"],
            self.context.files["train"],
        )
        classifier, images = self.discriminator.classifier(), self.discriminator.cache["train"].images()
        grid, labeler = classifier.grid, self.context.labeler
        # Cached states are in half precision, and would change what the paper's settings have mined so far.
        states = images if recipe.negatives == "image" and images is not files else None
        miner = Miner(classifier, train, files, recipe, states)
        rows = mine_split(miner, train, files, recipe.seed, self.checkpoints / "train", recipe.loader_workers)
        augmented = on_main_process(
            lambda: augment_splits(classifier, images, train, {"train": train}, recipe.seed, labeler)
        )
        settings = recipe.part(MiningSettings) | {"seed": recipe.seed}
        return MinedSplits({"train": rows}, grid, recipe.image_size, corpus.name, corpus.terms, settings, augmented)
