"""What the decoder learns to write for each study, and what the prompt's slots hold meanwhile."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from cofe.observations import DENIED, UNSAID, slot_of
from cofe.processing.corpora.annotations import Annotations
from cofe.training.data.consensus import Consensus
from cofe.training.data.located import LocatedReports

_RARE_FINDING_SHARE = 0.04  # added to each finding's share of the made-up cases, so that the rarest is learned too


@dataclass(frozen=True)
class Targets:
    """Where any findings can be put into words for any image, `made_up` draws such slots and their text."""

    texts: Sequence[str]
    slots: np.ndarray  # [studies, findings]
    made_up: Callable[[int, np.random.Generator], tuple[np.ndarray, str]] | None = None
    made_up_share: float = 0  # of the studies' own examples, which are replaced by such ones
    wording: Callable[[int, np.ndarray], str] | None = None  # a study's text with other slots, where they decide it


def slots_of(known: Annotations, has_places: bool) -> np.ndarray:
    is_present = known.labels == 1
    return is_present * slot_of(known.sides, known.zones).astype(int) if has_places else is_present.astype(int)


def consensus_targets(consensus: Consensus, slots: np.ndarray, has_slots: bool) -> Targets:
    findings = slots > 0
    abnormal = np.flatnonzero(findings.any(axis=1))

    def made_up(study: int, rng: np.random.Generator) -> tuple[np.ndarray, str]:
        drawn = findings[rng.choice(abnormal)] | (rng.random(findings.shape[1]) < _RARE_FINDING_SHARE)
        return drawn.astype(int), consensus.report(study, drawn)

    def wording(study: int, row: np.ndarray) -> str:
        return consensus.report(study, row > 0)

    texts = [wording(study, row) for study, row in enumerate(slots)]
    return Targets(texts, slots, made_up if has_slots and len(abnormal) else None, wording=wording)


def located_targets(reports: LocatedReports, slots: np.ndarray, has_place_slots: bool) -> Targets:
    """Only slots that hold places can tell the decoder of a side that the image lacks, or of what to leave unsaid."""

    def wording(study: int, row: np.ndarray) -> str:
        return reports.report(row)

    if not has_place_slots:
        return Targets(list(map(reports.report, slots)), slots, wording=wording)

    def made_up(study: int, rng: np.random.Generator) -> tuple[np.ndarray, str]:
        drawn = reports.made_up(rng)
        return drawn, reports.report(drawn)

    slots = np.where(reports.untrained & (slots == DENIED), UNSAID, slots)
    return Targets(list(map(reports.report, slots)), slots, made_up, made_up_share=0.7, wording=wording)
