"""Weighs the readers of the lateral view and the indication against the frontal view.

Each reader learns as if it were alone: on the training split the discriminator is right too often to show what they
could add. How far to trust each is then fitted on the validation split, with five numbers that all findings share.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import expit
from torch import Tensor

from cofe.discriminator import UNTRAINED_LOGIT
from cofe.evaluation.indication import WordModel
from cofe.fusion import LateralReader

_PRIOR = 2.0  # pulls toward the frontal view alone, with the weight of a few cases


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
