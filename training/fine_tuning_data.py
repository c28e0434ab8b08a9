"""A host's training examples, with P-CSS and Cube applied to them."""

from collections.abc import Sequence
from math import isqrt
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from cofe.patches import swap_patches
from cofe.processing.findings import FINDINGS
from cofe.training.batches import sample_rng
from cofe.training.counterfactuals.cube import Cube
from cofe.training.counterfactuals.pcss import PCSS, Intervention, affirmed_in, mask_positions
from cofe.training.images import Images


class AugmentedStudies(Dataset[dict[str, Any]]):
    """`examples` hold a `report` and one of `images`; for CoFE also the `findings` and `hint` of its prompt.

    A masked example gains `kept_patches`, for the host to apply after its encoder. With `donors`, which index
    `images`, one of them lends its pixels or cached states at those positions instead.
    """

    def __init__(
        self, examples: Any, images: Images, pcss: PCSS | None, cube: Cube | None, donors: Sequence[int] = ()
    ) -> None:
        self.examples = examples
        self.images = images
        self.pcss = pcss
        self.cube = cube
        self.donors = donors
        self.lengths = getattr(examples, "lengths", None)

    def __len__(self) -> int:
        return len(self.examples)

    def __getitem__(self, index: int) -> dict[str, Any]:
        example = self.examples[index]
        if self.pcss is None and self.cube is None:
            return example
        rng = sample_rng()
        if self.pcss is not None and (drawn := self.pcss.draw(example["report"], rng)) is not None:
            if "findings" in example:
                example = _without_in_prompt(example, drawn, self.pcss)
            example = example | self._hidden(example[self.images.key], drawn.positions, rng) | {"report": drawn.report}
        return example if self.cube is None else example | {"report": self.cube(example["report"], rng)}

    def _hidden(self, image: Tensor, positions: Tensor, rng: np.random.Generator) -> dict[str, Tensor]:
        if not len(self.donors):
            return {"kept_patches": ~positions}
        donor = self.images[self.donors[rng.integers(len(self.donors))]]
        if image.ndim == 2:
            return {self.images.key: mask_positions(image, positions, donor)}
        return {self.images.key: swap_patches(image, donor, positions.nonzero()[:, 0].tolist(), isqrt(len(positions)))}


def kept_patches(examples: Sequence[dict[str, Any]]) -> dict[str, Tensor]:
    """What a collator adds to its batch: `kept_patches` [batch, patches], if any of the examples is masked."""
    masked = next((example["kept_patches"] for example in examples if "kept_patches" in example), None)
    if masked is None:
        return {}
    whole = torch.ones_like(masked)
    return {"kept_patches": torch.stack([example.get("kept_patches", whole) for example in examples])}


def _without_in_prompt(example: dict[str, Any], drawn: Intervention, pcss: PCSS) -> dict[str, Any]:
    """A masked class leaves the prompt, unless a sentence that stays still affirms it."""
    sentences = pcss.sentences[example["report"]]
    gone = set(drawn.classes) - affirmed_in(sentences[index] for index in drawn.kept)
    findings = example["findings"].clone()
    findings[sorted(gone)] = False
    hint = example.get("hint", "")
    return example | {"findings": findings, "hint": "" if any(FINDINGS[label] in hint for label in gone) else hint}
