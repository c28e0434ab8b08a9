"""What the model makes of an image before it writes: the findings' slots in the prompt, and the same for people."""

from collections.abc import Sequence
from typing import Any, NamedTuple, NotRequired, TypedDict

import torch
from torch import Tensor

from .discriminator import UNTRAINED_LOGIT, Discriminator
from .finding_map import Places, read_places
from .fusion import fused

# As in the vocabulary, which this file cannot import both here and in a flat Hub repository.
_SIDES, _ZONES = (None, "left", "right", "bilateral"), (None, "upper", "middle", "lower")
# What a slot holds. A finding that is present has 1 or more: see `slot_of`.
UNSAID, DENIED = -1, 0
SLOT_VALUES = 2 + len(_SIDES) * len(_ZONES)
_DOUBT = 0.7  # a finding is denied only this many logits below its threshold, which is about half as likely


class Observation(TypedDict):
    finding: str
    probability: float
    side: str | None
    zone: str | None
    point: list[float] | None
    box: list[float] | None


class Observed(TypedDict):
    """`observations` are the findings that the report affirms. `points` also has the others, but for untrained ones."""

    observations: list[Observation]
    points: dict[str, list[float]]
    untrained_findings: list[str]
    review_reasons: NotRequired[list[str]]  # those that the model can give without the text or the file


class Diagnosis(NamedTuple):
    logits: Tensor  # [batch, classes]
    slots: Tensor  # [batch, findings]
    places: Places | None  # from a discriminator that has maps
    unseen: Tensor | None = None  # [batch, findings]: true where the frontal view alone would deny the finding


def slot_of(side: Any, zone: Any) -> Any:
    return 1 + len(_ZONES) * side + zone


def place_of(slot: int) -> tuple[str | None, str | None]:
    side, zone = divmod(slot - 1, len(_ZONES))
    return _SIDES[side], _ZONES[zone]


def diagnose(
    discriminator: Discriminator, image_states: Tensor, config: Any, evidence: Tensor | None = None, **known: Any
) -> Diagnosis:
    """`evidence` is that of the rest of the study. A finding is placed only where the frontal view shows it.

    `known` may hold the discriminator's `tokens`.
    """

    def weighed(logits: Tensor) -> Tensor:
        return logits if evidence is None else fused(logits, evidence, discriminator.kinds)

    if getattr(discriminator, "locator", None) is None:  # a released model's own code has no such part
        logits = weighed(discriminator(image_states, **known))
        return Diagnosis(logits, (discriminator.margins(logits)[:, :-1] > 0).long(), None)
    maps, findings = discriminator.maps(image_states, **known), config.class_names[:-1]
    has_side, has_zone = (
        torch.tensor([name in names for name in findings], device=image_states.device)
        for names in (config.sided_findings, config.zoned_findings)
    )
    places = read_places(maps, has_side, has_zone, config.place_confidence)
    logits, unseen = weighed(maps.logits), discriminator.margins(maps.logits)[:, :-1] <= -_DOUBT
    margins = discriminator.margins(logits)[:, :-1]
    slots = torch.where(margins > 0, slot_of(places.sides * ~unseen, places.zones * ~unseen), DENIED)
    if config.targets == "located":
        slots[(margins <= 0) & ((margins > -_DOUBT) | (maps.logits[:, :-1] < UNTRAINED_LOGIT / 2))] = UNSAID
    return Diagnosis(logits, slots, places, unseen)


def observations_of(diagnosis: Diagnosis, findings: Sequence[str]) -> list[list[Observation]]:
    probabilities, places = diagnosis.logits.sigmoid().tolist(), diagnosis.places

    def observation(image: int, index: int, slot: int) -> Observation:
        side, zone = place_of(slot)
        point = box = None
        if places is not None and not (diagnosis.unseen is not None and diagnosis.unseen[image, index]):
            point, box = (_rounded(part[image, index]) for part in places[2:])
        chance = round(probabilities[image][index], 4)
        return Observation(finding=findings[index], probability=chance, side=side, zone=zone, point=point, box=box)

    return [
        [observation(image, index, slot) for index, slot in enumerate(slots) if slot > 0]
        for image, slots in enumerate(diagnosis.slots.tolist())
    ]


def observed(
    observations: list[Observation], points: Any, findings: Sequence[str], untrained: Sequence[str]
) -> Observed:
    """`points` [findings, 2] is None from a model without maps."""
    known = [] if points is None else [pair for pair in zip(findings, points, strict=True) if pair[0] not in untrained]
    named = {name: _rounded(point) for name, point in known}
    return {"observations": observations, "points": named, "untrained_findings": list(untrained)}


def _rounded(values: Tensor) -> list[float]:
    return [round(value, 4) for value in values.tolist()]
