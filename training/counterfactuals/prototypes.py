"""The class-wise visual prototype matrix of P-CSS (Song et al. 2024, section 4.2.1), from frozen features."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cofe.processing.errors import InputError
from cofe.processing.vocabulary import CHEXPERT

PAPER_THRESHOLD = 0.14
PAPER_POSITIONS = 49
MIN_CASES = 5  # with fewer studies for or against it, a class gets no positions

_STEPS, _BATCH, _LEARNING_RATE = 300, 64, 0.03


def learn_prototypes(
    features: Tensor, labels: Tensor | np.ndarray, threshold: float = PAPER_THRESHOLD, seed: int = 0
) -> Tensor:
    """Learn which positions of an image show each finding, for `PCSS`. Returns a boolean [13, positions].

    features: [studies, positions, width], from a frozen encoder, with no class token. labels: [studies, 13 or 14], in
    the order of cofe.CLASSES, 1 or true where the finding is present.
    """
    return prototype_matrix(learn_position_weights(features, labels, seed), threshold)


def prototype_matrix(weights: Tensor, threshold: float = PAPER_THRESHOLD) -> Tensor:
    """Eq. 7: true where weights [classes, positions] pass the threshold.

    The paper's threshold belongs to 49 positions and a scale that it does not give. Each row is first scaled to the
    root mean square of a unit vector of 49, which is 0.143, so that a threshold means the same on any grid.
    """
    return functional.normalize(weights, dim=1) * math.sqrt(weights.shape[1] / PAPER_POSITIONS) > threshold


def class_features(weights: Tensor, features: Tensor) -> Tensor:
    """Eq. 6: weights [classes, positions] and features [batch, positions, width] to [batch, classes, width]."""
    return weights.expand(*features.shape[:-2], -1, -1) @ features


@torch.enable_grad()
def learn_position_weights(features: Tensor, labels: Tensor | np.ndarray, seed: int = 0) -> Tensor:
    """W [13, positions], of a multi-label classifier that reads each class linearly off its own Eq. 6."""
    present = (torch.as_tensor(labels) == 1).cpu()
    shapes = [(len(features), len(CHEXPERT.findings)), (len(features), len(CHEXPERT.classes))]
    if features.ndim != 3 or not len(features) or present.shape not in shapes:
        raise InputError(
            f"features are {list(features.shape)} and labels {list(present.shape)}; "
            f"give [studies, positions, width] and [studies, {len(CHEXPERT.findings)}]"
        )
    targets = present[:, : len(CHEXPERT.findings)].float()
    cases = targets.sum(dim=0)
    mean, deviation = _moments(features.detach())
    positions, width = mean.shape
    # W = exp(log_weights) keeps its sign, which a free W could trade with the read-out.
    log_weights = torch.zeros(len(CHEXPERT.findings), positions, requires_grad=True)
    readout = torch.zeros(len(CHEXPERT.findings), width, requires_grad=True)
    bias = ((cases + 0.5) / (len(targets) + 1)).logit().requires_grad_()
    optimizer = torch.optim.Adam([log_weights, readout, bias], _LEARNING_RATE)
    for rows in torch.randint(len(targets), (_STEPS, _BATCH), generator=torch.Generator().manual_seed(seed)):
        weights = functional.normalize(log_weights.exp(), dim=1)
        pooled = class_features(weights, features[rows].detach().float().cpu()) - class_features(weights, mean)
        logits = (pooled * readout).sum(dim=2) / (deviation * math.sqrt(width)) + bias
        optimizer.zero_grad()
        functional.binary_cross_entropy_with_logits(logits, targets[rows]).backward()
        optimizer.step()
    is_learnable = torch.minimum(cases, len(targets) - cases) >= MIN_CASES
    return functional.normalize(log_weights.detach().exp(), dim=1) * is_learnable[:, None]


def _moments(features: Tensor) -> tuple[Tensor, float]:
    """Each position's mean [positions, width], and one deviation for all. In chunks, as features may be in fp16."""
    mean = torch.zeros(features.shape[1:])
    for chunk in features.split(_BATCH):
        mean += chunk.float().sum(dim=0).cpu() / len(features)
    squares = sum(float((chunk.float().cpu() - mean).square().sum()) for chunk in features.split(_BATCH))
    if not math.isfinite(squares):
        raise InputError("the features hold values that are not finite; compute them in fp32")
    return mean, math.sqrt(squares / features.numel()) or 1.0
