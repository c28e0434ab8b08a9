"""Donors chosen by their image. A chest of like build and position leaves weak seams where its patches go in."""

from collections.abc import Callable

import numpy as np
from torch import Tensor
from tqdm import tqdm

from cofe.processing.twins.lungs import outline
from cofe.training.counterfactuals.negatives import SHAM_CANDIDATES, Bank, Donors
from cofe.training.data.studies import Studies

_NEGATIVE_CANDIDATES = 30


class Lookalikes:
    def __init__(self, train: Studies, bank: Bank, see: Callable[[int], tuple[Tensor, Tensor]]) -> None:
        """`see` gives a training study's pixel values, and the discriminator's margins for it."""
        self.bank, self.labels = bank, train.labels[bank.studies]
        self.patients = np.array(train.patients)[bank.studies]
        seen = map(see, tqdm(bank.studies.tolist(), "Reading the donors", delay=1))
        outlines, margins = zip(*((_outline(pixels), its.numpy()) for pixels, its in seen), strict=True)
        self.outlines, self.margins = np.stack(outlines), np.stack(margins)

    def donors(self, pixels: Tensor, label: int, patient: str) -> Donors | None:
        """Of the most alike, the one in which the discriminator sees `label` least, and for the sham most."""
        alike = np.argsort(-self.outlines @ _outline(pixels), kind="stable")
        alike = alike[self.patients[alike] != patient]
        has_label, margins = self.labels[:, label], self.margins[:, label]
        without = alike[~has_label[alike]]
        # A donor's own findings would come along with its patches.
        healthy = without[self.labels[without, -1]]
        if not len(candidates := (healthy if len(healthy) else without)[:_NEGATIVE_CANDIDATES]):
            return None
        entry = candidates[margins[candidates].argmin()]
        shams = alike[(has_label & (margins > 0))[alike]][:SHAM_CANDIDATES]
        shams = self.bank.studies[shams[np.argsort(-margins[shams], kind="stable")]]
        return Donors(int(self.bank.studies[entry]), int(self.bank.labels[entry]), None, shams.tolist())


def _outline(pixel_values: Tensor) -> np.ndarray:
    return outline(pixel_values[0].float().cpu().numpy()).ravel()
