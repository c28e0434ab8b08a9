"""Trains the reader of the lateral view."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import set_seed

from cofe.configuration_cofe import CoFEConfig
from cofe.evaluation.indication import prevalence_logits
from cofe.fusion import LateralReader, lateral_tokens
from cofe.training.data.supervision import Supervised
from cofe.training.models.classifier import UNKNOWN, Classifier, discriminator_tokens
from cofe.training.recipes.recipe import Recipe
from cofe.training.runs.stage import Log
from cofe.training.trainers.arguments import discriminator_arguments
from cofe.training.trainers.stage_trainer import StageTrainer

_WEIGHT_DECAY = 0.05
_SAMPLE = 256  # laterals, to standardise by


class LateralEncoder(nn.Module):
    """Pixel values, or what the frozen layers make of them, to the tokens that a `LateralReader` takes."""

    def __init__(self, classifier: Classifier) -> None:
        super().__init__()
        self.classifier = classifier

    def forward(self, images: Tensor) -> Tensor:
        return lateral_tokens(discriminator_tokens(self.classifier, images), self.classifier.grid)


class _Training(nn.Module):
    def __init__(self, reader: LateralReader) -> None:
        super().__init__()
        self.reader = reader

    def forward(self, image_tokens: Tensor, labels: Tensor) -> dict[str, Tensor]:
        logits, known = self.reader(image_tokens), labels != UNKNOWN
        return {"loss": functional.binary_cross_entropy_with_logits(logits[known], labels[known]), "logits": logits}


def train_lateral_reader(
    config: CoFEConfig, train: Supervised, validation: Supervised, recipe: Recipe, checkpoints: Path
) -> tuple[LateralReader, np.ndarray, Log]:
    """The reader at its best epoch, its logits on `validation`, and the log."""
    set_seed(recipe.seed)
    reader = LateralReader(config)
    with torch.no_grad():
        sample = torch.stack([train.images[row] for row in range(0, len(train), -(-len(train) // _SAMPLE))])
        reader.usual.copy_(sample.mean(dim=0))
        reader.spread.copy_((sample - reader.usual).square().mean(dim=(0, 1)).sqrt() + 1e-3)
        reader.position.weight.zero_()
        reader.last.bias[: len(config.class_names)] = torch.from_numpy(prevalence_logits(train.labels))
    arguments = discriminator_arguments(recipe, checkpoints, weight_decay=_WEIGHT_DECAY)
    trainer = StageTrainer(_Training(reader), arguments, train_dataset=train, eval_dataset=validation)
    log = trainer.train_or_resume()
    logits = np.asarray(trainer.predict(validation).predictions)
    return reader.cpu().eval(), logits, log
