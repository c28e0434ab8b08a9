"""Trains the readers of the lateral view and the indication, and weighs them against the frontal view.

Each reader learns as if it were alone: on the training split the discriminator is right too often to show what they
could add. How far to trust each is then fitted on the validation split, with five numbers that all findings share.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import expit
from torch import Tensor, nn
from torch.nn import functional
from transformers import set_seed

from cofe.configuration_cofe import CoFEConfig
from cofe.discriminator import UNTRAINED_LOGIT
from cofe.evaluation.indication import WordModel, prevalence_logits
from cofe.fusion import LateralReader, lateral_tokens
from cofe.training.data.supervision import Supervised
from cofe.training.models.classifier import UNKNOWN, Classifier, discriminator_tokens
from cofe.training.recipes.recipe import Recipe
from cofe.training.runs.stage import Log
from cofe.training.trainers.arguments import discriminator_arguments
from cofe.training.trainers.stage_trainer import StageTrainer

_WEIGHT_DECAY = 0.05
_SAMPLE = 256  # laterals, to standardise by
_PRIOR = 2.0  # pulls toward the frontal view alone, with the weight of a few cases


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


@dataclass(frozen=True)
class Blend:
    """With `usual` for each class's prevalence, a lateral adds to the frontal's logit

        frontal_weight * (frontal - usual) + lateral_weight * (lateral - usual) + lateral_shift,

    and an indication adds `words_weight * (words - usual) + words_shift`.
    """

    usual: np.ndarray
    frontal_weight: float
    lateral_weight: float
    lateral_shift: float
    words_weight: float
    words_shift: float

    @torch.no_grad()
    def fold_into(self, reader: LateralReader) -> None:
        """Its attention sums to 1, so a change of its scores is the same change of its logits."""
        classes, shift = len(self.usual), self.lateral_shift - (self.frontal_weight + self.lateral_weight) * self.usual
        reader.frontal_weight.fill_(self.frontal_weight)
        reader.last.weight[:classes] *= self.lateral_weight
        reader.last.bias[:classes] = self.lateral_weight * reader.last.bias[:classes] + torch.from_numpy(shift)

    def word_weights(self, model: WordModel) -> Tensor:
        """Those of an `IndicationReader`."""
        weights = self.words_weight * model.weights
        weights[0] += self.words_shift - self.words_weight * self.usual
        return torch.from_numpy(weights).float()


def fit_blend(usual: np.ndarray, labels: np.ndarray, frontal: np.ndarray, others: Sequence[np.ndarray]) -> Blend:
    """`others` are the logits of the lateral and of the indication, with NaN for a study that lacks it.

    All are [studies, classes]. Each study counts with either input alone and with both, as any may be left out later.
    """
    has_lateral, has_words = (~np.isnan(each) for each in others)
    lateral, words = (np.nan_to_num(each - usual) for each in others)
    inputs = np.stack([(frontal - usual) * has_lateral, lateral, has_lateral, words, has_words], axis=2)
    counted = (labels >= 0) & (frontal > UNTRAINED_LOGIT / 2)
    counted[:, -1] = False  # No Finding is diagnosed by the others' absence
    inputs = np.concatenate([inputs[counted] * kept for kept in ([1, 1, 1, 0, 0], [0, 0, 0, 1, 1], [1] * 5)])
    offsets, truth = np.tile(frontal[counted], 3), np.tile(labels[counted], 3)

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits = offsets + inputs @ weights
        loss = (np.logaddexp(0, logits) - truth * logits).sum() + _PRIOR / 2 * weights @ weights
        return loss, (expit(logits) - truth) @ inputs + _PRIOR * weights

    bounds = [(-0.9, 0), (0, None), (None, None), (0, None), (None, None)]  # no input may count against itself
    return Blend(usual, *minimize(loss_and_gradient, np.zeros(5), jac=True, bounds=bounds).x.tolist())
