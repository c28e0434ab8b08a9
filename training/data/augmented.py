"""A host's training examples, with P-CSS and Cube applied to them."""

from collections.abc import Sequence
from math import isqrt
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import Dataset

from cofe.patches import swap_patches
from cofe.processing.study import Study
from cofe.processing.twins.twin import Twin
from cofe.training.counterfactuals.cube import Cube
from cofe.training.counterfactuals.pcss import PCSS, mask_positions
from cofe.training.data.batches import sample_rng


class AugmentedStudies(Dataset[dict[str, Any]]):
    """`examples` hold a `report` and an image; for CoFE also the `findings` and `hint` of its prompt.

    A masked example gains `kept_patches`, for the host to apply after its encoder. In the swap form its pixels or
    cached states take the donor's at those positions instead.
    """

    def __init__(self, examples: Any, pcss: PCSS | None, cube: Cube | None) -> None:
        self.examples = examples
        self.pcss = pcss
        self.cube = cube
        self.lengths = getattr(examples, "lengths", None)

    def __len__(self) -> int:
        return len(self.examples)

    def __getitem__(self, index: int) -> dict[str, Any]:
        example = self.examples[index]
        example.pop("target", None)  # its report is the one to learn
        if self.pcss is None and self.cube is None:
            return example
        rng = sample_rng()
        methods: list[PCSS | Cube] = [each for each in (self.pcss, self.cube) if each is not None]
        for method in methods:
            twin = method.twin(Study((), report=example["report"]), rng)
            if self.pcss is not None and twin.finding is not None:
                example = example | _hidden(example, twin, self.pcss) | _without_in_prompt(example, twin, self.pcss)
            example = example | {"report": twin.study.report}
        return example


def kept_patches(examples: Sequence[dict[str, Any]]) -> dict[str, Tensor]:
    """What a collator adds to its batch: `kept_patches` [batch, patches], if any of the examples is masked."""
    masked = next((example["kept_patches"] for example in examples if "kept_patches" in example), None)
    if masked is None:
        return {}
    whole = torch.ones_like(masked)
    return {"kept_patches": torch.stack([example.get("kept_patches", whole) for example in examples])}


def _hidden(example: dict[str, Any], twin: Twin, pcss: PCSS) -> dict[str, Tensor]:
    positions = torch.zeros_like(pcss.prototypes[0])
    positions[list(twin.patches)] = True
    if twin.donor is None:
        return {"kept_patches": ~positions}
    donor = pcss.donors[twin.donor]
    if "image_states" in example:
        return {"image_states": mask_positions(example["image_states"], positions, donor)}
    return {"pixel_values": swap_patches(example["pixel_values"], donor, twin.patches, isqrt(len(positions)))}


def _without_in_prompt(example: dict[str, Any], twin: Twin, pcss: PCSS) -> dict[str, Any]:
    if "findings" not in example:
        return {}
    findings, hint = example["findings"].clone(), example.get("hint", "")
    findings[[pcss.vocabulary.findings.index(name) for name in twin.lost]] = False
    return {"findings": findings, "hint": "" if any(name in hint for name in twin.lost) else hint}
