"""What the lateral view and the indication add to the discriminator's opinion of the frontal view.

Each gives a term of the logits that is exactly zero when it is missing, so any part of a study may be left out. A
further input, such as a prior study, would be one more term.
"""

import torch
from torch import Tensor, nn

from .configuration_cofe import CoFEConfig
from .discriminator import UNTRAINED_LOGIT
from .image_encoder import visual_tokens

_LATERAL_GRID = 8


def lateral_tokens(tokens: Tensor, grid: int) -> Tensor:
    """Nothing is placed on a lateral, so its patches are averaged down, which keeps a corpus's worth small."""
    return visual_tokens(tokens, grid, min(_LATERAL_GRID, grid))


class LateralReader(nn.Module):
    """`lateral_tokens` to one logit for each class."""

    usual: Tensor
    spread: Tensor
    frontal_weight: Tensor

    def __init__(self, config: CoFEConfig) -> None:
        super().__init__()
        shape = (1 + min(_LATERAL_GRID, config.patch_grid) ** 2, config.vision_hidden_size)
        hidden = config.discriminator_hidden_size
        self.register_buffer("usual", torch.zeros(shape))
        self.register_buffer("spread", torch.ones(shape))
        self.own = nn.Linear(shape[1], hidden)
        self.position = nn.Embedding(shape[0], hidden)
        self.last = nn.Linear(hidden, 2 * len(config.class_names))
        # Added to the frontal's weight of 1. The views often show the same thing, which must not count twice.
        self.register_buffer("frontal_weight", torch.zeros(()))

    def forward(self, tokens: Tensor) -> Tensor:
        hidden = nn.functional.gelu(self.own((tokens - self.usual) / self.spread) + self.position.weight)
        scores, attention = self.last(hidden).float().chunk(2, dim=2)
        return (scores * attention.softmax(dim=1)).sum(dim=1)


class IndicationReader(nn.Module):
    """A bag of words, numbered from 1 and padded with 0, to one logit for each class."""

    def __init__(self, config: CoFEConfig) -> None:
        super().__init__()
        self.words = nn.Embedding(1 + config.indication_vocab_size, len(config.class_names))

    def forward(self, ids: Tensor) -> Tensor:
        """Row 0 is the bias. An indication without a known word counts as missing."""
        is_word = (ids > 0)[..., None]
        count = is_word.sum(dim=1)
        bag = (self.words(ids).float() * is_word).sum(dim=1) / count.clamp(min=1).sqrt()
        return (bag + self.words.weight[0]) * (count > 0)


def fused(logits: Tensor, evidence: Tensor, kinds: list[tuple[int, int]]) -> Tensor:
    """`evidence` [batch, 2, classes] is a change in the weight of the frontal's `logits`, and a term to add.

    `kinds` pairs a finding with the more general one that it affirms.
    """
    weighed = logits + (evidence[:, 0] * logits + evidence[:, 1]) * (logits > UNTRAINED_LOGIT / 2)
    for kind, general in kinds:
        weighed[:, general] = torch.maximum(weighed[:, general], weighed[:, kind])
    return weighed
