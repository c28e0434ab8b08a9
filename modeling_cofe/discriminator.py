"""The discriminator of section 3.4: an image encoder and an MLP, trained on labels and then frozen."""

import torch
from torch import Tensor, nn

from .configuration_cofe import CoFEConfig
from .finding_map import FindingMaps, Locator
from .image_encoder import ImageEncoder

# What one with maps gives a finding that it never saw. Being in the weights, this follows them into an adapter.
UNTRAINED_LOGIT = -1e4


class Discriminator(nn.Module):
    """Image states to one logit for each class. A study can have several findings, so classes do not compete."""

    thresholds: Tensor

    def __init__(self, config: CoFEConfig) -> None:
        super().__init__()
        classes = len(config.class_names)
        self.pooling = config.discriminator_pooling
        self.encoder = ImageEncoder(config.vision_config, config.frozen_image_layers)
        self.mlp = nn.Sequential(
            nn.Linear(config.vision_hidden_size, config.discriminator_hidden_size),
            nn.GELU(),
            nn.Linear(config.discriminator_hidden_size, classes if self.pooling == "max" else 2 * classes),
        )
        self.locator = Locator(config) if self.pooling == "map" else None
        index = config.class_names.index
        self.kinds = [(index(kind), index(general)) for kind, general in (config.counts_as or {}).items()]
        self.register_buffer("thresholds", torch.zeros(classes - 1))

    def forward(self, image_states: Tensor, smooth: bool = False, tokens: Tensor | None = None) -> Tensor:
        """`smooth` softens max pooling, whose gradient would reach the strongest token alone.

        `tokens` are the encoder's, from a caller that has them already.
        """
        if self.locator is not None:
            return self.maps(image_states, tokens).logits
        # Each class pools the tokens for itself: a plain mean would drown a lesion that covers one patch.
        outputs = self.mlp(self.encoder(image_states) if tokens is None else tokens).float()
        if self.pooling == "max":
            # One token is enough to show a finding, but it takes every token to show that there is none.
            signs = torch.ones_like(outputs[0, 0])
            signs[-1] = -1
            evidence = signs * outputs
            return signs * (evidence.logsumexp(dim=1) if smooth else evidence.amax(dim=1))
        scores, attention = outputs.chunk(2, dim=-1)
        return (scores * attention.softmax(dim=1)).sum(dim=1)

    def maps(self, image_states: Tensor, tokens: Tensor | None = None) -> FindingMaps:
        """Scarring is an opacity too: a general finding takes the map, and at least the logit, of a seen kind."""
        assert self.locator is not None
        maps = self.locator(self.encoder(image_states) if tokens is None else tokens, self.mlp)
        logits, where, bilateral = (part.clone() for part in maps[:3])
        for kind, general in self.kinds:
            is_seen = maps.logits[:, kind] > self.thresholds[kind]
            logits[:, general] = torch.maximum(logits[:, general].clone(), maps.logits[:, kind])
            where[is_seen, general], bilateral[is_seen, general] = (
                maps.where[is_seen, kind],
                maps.bilateral[is_seen, kind],
            )
        return maps._replace(logits=logits, where=where, bilateral=bilateral)

    def diagnose(self, image_states: Tensor) -> Tensor:
        return self.margins(self(image_states))

    def margins(self, logits: Tensor) -> Tensor:
        """[batch, classes], positive where the class is diagnosed. The last is diagnosed when no finding is."""
        findings = logits[:, :-1] - self.thresholds
        return torch.cat([findings, -findings.amax(dim=1, keepdim=True)], dim=1)
