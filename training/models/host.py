"""What the stages ask of a kind of model. P-CSS's paper calls the model that it is applied to the host."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from cofe.processing.corpora.storage import Corpus
from cofe.processing.image_processing_cofe import CoFEImageProcessor
from cofe.processing.reports.vocabularies import load_vocabulary
from cofe.training.data.studies import Studies
from cofe.training.models.pretrained import load_image_processor
from cofe.training.recipes.recipe import Recipe

Collator = Callable[[Sequence[dict[str, Any]]], dict[str, Any]]


class Host(ABC):
    """What it calls `loaded` is a `ReportModel` that also has the `model` to train, and can `write` from tensors."""

    title: str
    base_fingerprint: str | None = None  # of a trained model that every stage starts from

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.vocabulary = load_vocabulary(recipe.vocabulary)

    def image_processor(self) -> CoFEImageProcessor:
        return load_image_processor(self.recipe)

    @property
    @abstractmethod
    def has_frozen_layers(self) -> bool: ...

    @abstractmethod
    def frozen_layers(self, train: Studies) -> nn.Module:
        """Pixel values to the image states that can be cached."""

    @abstractmethod
    def new(self, train: Studies) -> Any:
        """Loaded, as it is before this run has taught it anything."""

    @abstractmethod
    def load(self, folder: Path) -> Any:
        """On this process's device, and without the parts that only joint training needs."""

    @abstractmethod
    def save(self, loaded: Any, folder: Path) -> None: ...

    @abstractmethod
    def collator(self, loaded: Any) -> Collator:
        """For the generation loss alone."""

    @abstractmethod
    def image_tokens(self, loaded: Any, images: Tensor) -> Tensor:
        """The features that P-CSS learns its prototypes from."""

    def finish(self, loaded: Any, corpora: Sequence[Corpus]) -> None:  # noqa: B027
        """Set what only the final model carries."""
