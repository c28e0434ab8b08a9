"""What every command asks of a model, whatever its class."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from torch import Tensor

from cofe.inference.review import text_reasons
from cofe.observations import Observation
from cofe.processing.radiographs import Radiograph
from cofe.processing.study import Study
from cofe.processing.study_inputs import IGNORED_INDICATION, IGNORED_LATERAL
from cofe.processing.vocabulary import CHEXPERT, Vocabulary
from cofe.review import BEAT_NO_BASELINE


@dataclass(frozen=True)
class Prediction:
    report: str
    probabilities: np.ndarray | None = None  # [classes], from a model that has `thresholds`
    embedding: Tensor | None = None  # as `embed` gives it
    points: np.ndarray | None = None  # [findings, 2]: x and y, as fractions of the image
    observations: list[Observation] | None = None
    vocabulary: Vocabulary = CHEXPERT  # in which the report is read
    cautions: tuple[str, ...] = ()  # the reasons for review that come from the image and the model

    @cached_property
    def review_reasons(self) -> list[str]:
        """Short sentences, each of which starts with a fixed phrase. The text is read only when this is asked for."""
        return [*self.cautions, *text_reasons(self.report, self.observations, self.vocabulary)]

    @property
    def needs_review(self) -> bool:
        return bool(self.review_reasons)

    def of_image(self, image: Radiograph) -> "Prediction":
        """With what the image's header and pixels say against it."""
        return replace(self, cautions=tuple(dict.fromkeys((*image.review_reasons, *self.cautions))))

    def without_a_lead(self) -> "Prediction":
        """As that of a model which beat no baseline."""
        return replace(self, cautions=tuple(dict.fromkeys((*self.cautions, BEAT_NO_BASELINE))))


@dataclass(frozen=True)
class Origin:
    """Tells whether the reports of an unfinished run are this model's."""

    key: str  # where it is, and what it is asked
    version: str | None = None  # changes when its files do; None where that cannot be known


class ReportModel(ABC):
    """`thresholds` [findings] are the probabilities above which it diagnoses each finding of `vocabulary`."""

    batch_size = 16
    workers = 0  # processes that read and `shrink` a corpus's images ahead of it
    checks_images = False  # whether `generate` gives each prediction `of_image` already
    takes_lateral = takes_indication = False
    vocabulary: Vocabulary = CHEXPERT
    thresholds: np.ndarray | None = None
    untrained_findings: tuple[str, ...] = ()
    name = "the model"  # in messages and pages
    origin: Origin | None = None

    @abstractmethod
    def generate(self, studies: Sequence[Study], *, embed: bool = False, **generation: Any) -> list[Prediction]:
        """One prediction for each study of a batch. `generation` goes to the model's own `generate()`."""

    def ignored(self, study: Study) -> list[str]:
        """A warning for each part of the study that `generate` passes over."""
        lateral = [IGNORED_LATERAL] if study.has_lateral and not self.takes_lateral else []
        return lateral + ([IGNORED_INDICATION] if study.indication.strip() and not self.takes_indication else [])

    def shrink(self, image: Radiograph) -> Radiograph:
        """No more of the image than it reads, so that a batch which waits for `generate` takes little memory."""
        return image

    def embed(self, studies: Sequence[Study]) -> Tensor | None:
        """[studies, width] at unit length, near each other where the model finds images alike; None if it cannot."""
        return None
