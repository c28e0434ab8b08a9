"""What the discriminator learns from: images with their findings and, where it is known, the place of each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from cofe.finding_map import patch_centres
from cofe.processing.corpora.annotations import Annotations, Box
from cofe.processing.vocabulary import CHEXPERT
from cofe.training.data.images import Images
from cofe.training.models.classifier import UNKNOWN

Regions = dict[int, np.ndarray]  # from a finding to weights over the patches


@dataclass
class Supervised(Dataset[dict[str, Tensor]]):
    """`labels` [images, classes] may be UNKNOWN. With a `grid`, each example also has the arguments of `place_loss`."""

    images: Images
    labels: np.ndarray
    grid: int | None = None
    sides: np.ndarray | None = None
    zones: np.ndarray | None = None
    regions: Sequence[Regions] = ()
    is_own: bool = False

    @classmethod
    def of(cls, images: Images, known: Annotations, grid: int | None) -> Self:
        regions = [box_regions(boxes, grid) for boxes in known.boxes] if grid else []
        return cls(images, with_no_finding(known.labels), grid, known.sides, known.zones, regions)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        example = {self.images.key: self.images[index], "labels": torch.from_numpy(self.labels[index]).float()}
        if self.grid is None:
            return example
        findings, example["is_own"] = self.labels.shape[1] - 1, torch.tensor(self.is_own)
        for name, codes in (("sides", self.sides), ("zones", self.zones)):
            example[name] = torch.zeros(findings).long() if codes is None else torch.from_numpy(codes[index]).long()
        example["regions"] = torch.zeros(findings, self.grid**2)
        for finding, weights in self.regions[index].items() if self.regions else ():
            example["regions"][finding] = torch.from_numpy(weights / weights.sum())
        return example


def with_no_finding(labels: np.ndarray) -> np.ndarray:
    """Adds that class's column, which speaks of CheXpert's findings alone."""
    own = labels[:, : len(CHEXPERT.findings)]
    return np.column_stack([labels, np.select([(own == 1).any(axis=1), (own == 0).all(axis=1)], [0, 1], UNKNOWN)])


def box_regions(boxes: Sequence[Box], grid: int) -> Regions:
    """A box's corners are seldom lesion, so its weight is a bell around its centre."""
    regions: Regions = {}
    for finding, *corners in boxes:
        low, high = np.reshape(corners, (2, 2))
        spread = np.maximum((high - low) / 4, 0.5 / grid)
        bell = np.exp(-(((patch_centres(grid).numpy() - (low + high) / 2) / spread) ** 2).sum(axis=1) / 2)
        regions[finding] = regions.get(finding, 0) + bell / bell.sum()
    return regions
