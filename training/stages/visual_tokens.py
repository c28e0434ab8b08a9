"""Keeps what the decoder sees of each training image, before joint training changes the encoder."""

from dataclasses import dataclass

from torch import Tensor, nn

from cofe.image_encoder import visual_tokens
from cofe.training.data.state_cache import cache_states
from cofe.training.models.classifier import Classifier, discriminator_tokens
from cofe.training.runs.costs import Cost
from cofe.training.runs.prices import Prices
from cofe.training.runs.stage import Stage
from cofe.training.stages.discriminator import DiscriminatorTraining


@dataclass(eq=False)
class VisualTokens(Stage):
    discriminator: DiscriminatorTraining
    name = "visual tokens"
    outputs = ("cache/visual_tokens.npy",)

    def reads(self) -> tuple[object, ...]:
        return self.discriminator.digest, self.recipe.visual_grid

    def run(self) -> None:
        encoder = _VisualEncoder(self.discriminator.classifier(), self.recipe.visual_grid)
        images = self.discriminator.cache["train"].images()
        self.folder.replacing(self.record)
        cache_states(encoder, images, self.folder / self.outputs[0], self.recipe)

    def needs(self) -> list[Stage]:
        return [*self.discriminator.needs(), *super().needs()]

    def cost(self, prices: Prices) -> Cost:
        config = self.discriminator.new_classifier.config
        size = 2 * config.vision_hidden_size * (1 + (self.recipe.visual_grid or config.patch_grid) ** 2)
        return len(self.studies["train"]) * (prices.encoding + Cost(disk=size))


class _VisualEncoder(nn.Module):
    def __init__(self, classifier: Classifier, visual_grid: int | None) -> None:
        super().__init__()
        self.classifier = classifier
        self.visual_grid = visual_grid

    def forward(self, images: Tensor) -> Tensor:
        return visual_tokens(discriminator_tokens(self.classifier, images), self.classifier.grid, self.visual_grid)
