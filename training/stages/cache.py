"""Keeps what the frozen image layers make of a split, so that no epoch computes it again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from cofe.inference.processes import Result, in_batches, shared_map
from cofe.training.data.images import Images
from cofe.training.data.state_cache import CachedStates, cache_states
from cofe.training.models.classifier import Classifier
from cofe.training.recipes.settings import HostSettings, PixelSettings, VisionSettings
from cofe.training.runs.costs import Cost
from cofe.training.runs.fingerprints import file_stamps
from cofe.training.runs.prices import Prices
from cofe.training.runs.stage import Stage


@dataclass(eq=False)
class Cache(Stage):
    split: str

    def __post_init__(self) -> None:
        super().__post_init__()
        self.name, self.outputs = f"cache of {self.split}", (f"cache/{self.split}.npy",)

    def reads(self) -> tuple[object, ...]:
        recipe = self.recipe
        # The seed does not reach pretrained layers, so runs with different seeds can share their cache.
        stem = recipe.part(VisionSettings) | ({"seed": None} if recipe.image_encoder else {})
        stem |= {} if recipe.host == "cofe" else recipe.part(HostSettings)
        return (
            stem,
            file_stamps(recipe.image_encoder),
            self.studies[self.split].images_fingerprint,
            *recipe.chosen(PixelSettings),
        )

    def run(self) -> None:
        layers = self.context.host.frozen_layers(self.studies["train"])
        self.folder.replacing(self.record)
        cache_states(layers, self.context.files[self.split], self.folder / self.outputs[0], self.recipe)

    def cost(self, prices: Prices) -> Cost:
        return len(files := self.context.files[self.split]) * (prices.first_reading + prices.caching(files))

    @property
    def is_wanted(self) -> bool:
        return self.context.host.has_frozen_layers and self.recipe.cache_frozen_layers

    def images(self) -> Images:
        """The cached states, or the pixels where nothing is cached."""
        return CachedStates(self.result()) if self.is_wanted else self.context.files[self.split]

    def map(
        self, work: Callable[[torch.Tensor], Result], description: str, rows: Sequence[int] | None = None
    ) -> list[Result]:
        """`work` of each batch of `images`, or of those in `rows`. The processes share the batches."""
        images = self.images()

        def read(batch: Sequence[int]) -> torch.Tensor:
            return torch.stack([images[row] for row in batch])

        batches = in_batches(range(len(images)) if rows is None else rows, 32)
        return shared_map(work, batches, description, read, self.recipe.loader_workers)

    def like_images(self, images: Images, classifier: Classifier, path: Path) -> Images:
        """Other images in the same form, cached at `path` if these are cached."""
        if not self.is_wanted or not len(images):
            return images
        cache_states(classifier.image_stem, images, path, self.recipe)
        return CachedStates(path)
