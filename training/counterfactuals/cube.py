"""Cube (Song et al. 2024, section 4.3): the same sentences in another order. It knows nothing of any model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cofe.processing.errors import InputError
from cofe.processing.reports.sentences import closed, split_sentences
from cofe.processing.study import Study
from cofe.processing.twins.twin import Twin


def join_sentences(sentences: Sequence[str], order: Iterable[int]) -> str:
    """Eq. 10 and 12: the `sentences` at the indices `order`, as one report.

    A sentence with no closing mark gets a full stop if another follows it: "No effusion" and "Mild edema." would
    otherwise read as one denial.
    """
    chosen = [sentences[index] for index in order]
    return " ".join([*map(closed, chosen[:-1]), *chosen[-1:]])


def shuffle_sentences(report: str, rng: np.random.Generator) -> str:
    """Eq. 11 and 12. Every order is as likely as any other, the original included."""
    sentences = split_sentences(report)
    return join_sentences(sentences, rng.permutation(len(sentences)).tolist())


def check_share(share: float) -> None:
    if not 0 <= share <= 1:
        raise InputError(f"share is {share}; give the part of the samples to change, from 0 to 1")


@dataclass(frozen=True)
class Cube:
    """`Cube()(report, rng)` shuffles the sentences of a `share` of the reports, and returns the others as they are."""

    share: float = 0.25

    def __post_init__(self) -> None:
        check_share(self.share)

    def __call__(self, report: str, rng: np.random.Generator) -> str:
        return shuffle_sentences(report, rng) if rng.random() < self.share else report

    def twin(self, study: Study, rng: np.random.Generator) -> Twin:
        return Twin(replace(study, report=self(study.report, rng)))
