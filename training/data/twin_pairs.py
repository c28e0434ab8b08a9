"""Training examples in pairs: a study and its twin, each with its own report and each the other's hard negative."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset

from cofe.observations import DENIED, slot_of
from cofe.processing.reports.interface import Labeler
from cofe.processing.twins.lungs import OTHER_SIDE
from cofe.processing.twins.wording import lost_with
from cofe.processing.vocabulary import SIDES, ZONES, Vocabulary
from cofe.training.counterfactuals.twins import MOVE, PLANT, REMOVE, TwinMaker, TwinRow
from cofe.training.data.batches import sample_rng
from cofe.training.data.cleaning import written_targets
from cofe.training.data.examples import TrainingStudies
from cofe.training.data.images import Images
from cofe.training.data.targets import Targets
from cofe.training.recipes.recipe import Recipe

_PAIRED_SHARE = 0.5  # of the times that a study with a twin is read


@dataclass(frozen=True)
class TwinExample:
    images: Images
    index: int
    report: str
    target: str
    slots: np.ndarray


Pair = tuple[TwinExample | None, TwinExample]  # None is the study as it is


class PairedStudies(Dataset[dict[str, Any]]):
    """A twin takes its study's place, so an epoch has as many steps with twins as without."""

    def __init__(self, examples: TrainingStudies, pairs: dict[int, list[Pair]], has_negatives: bool) -> None:
        self.examples, self.pairs, self.has_negatives = examples, pairs, has_negatives
        self.lengths, self.decoder_texts = examples.lengths, examples.decoder_texts

    def __len__(self) -> int:
        return len(self.examples)

    def __getitem__(self, index: int) -> dict[str, Any]:
        example, rng, key = self.examples[index], sample_rng(), self.examples.images.key
        if not (pairs := self.pairs.get(index)) or rng.random() >= _PAIRED_SHARE:
            return example
        shown, other = pairs[rng.integers(len(pairs))][:: rng.choice([1, -1])]
        if self.has_negatives:
            example["counterfactual"] = example[key] if other is None else other.images[other.index]
        if shown is not None:
            example.pop("hint", None)
            example |= {key: shown.images[shown.index], "findings": torch.from_numpy(shown.slots)}
            example |= {"report": shown.report, "target": shown.target}
        return example


def pair_twins(
    twins: Sequence[tuple[TwinRow, Images, int]],
    maker: TwinMaker,
    targets: Targets,
    vocabulary: Vocabulary,
    recipe: Recipe,
    labeler: Labeler,
) -> dict[int, list[Pair]]:
    """By study, the pairs of the recipe's kinds. `twins` say where each image is. A move follows its plant."""
    told = [(*twin, reports[1]) for twin in twins if (reports := maker.reports(twin[0]))]
    written = written_targets([report for *_, report in told], recipe.targets, labeler)
    planted: dict[tuple[object, ...], TwinExample] = {}
    pairs: dict[int, list[Pair]] = defaultdict(list)
    for (row, images, index, report), text in zip(told, written, strict=True):
        study = maker.own.studies.position[row.id]
        slots = targets.slots[study].copy()
        if row.kind == REMOVE:
            slots[np.isin(vocabulary.findings, list(lost_with(maker.own.report(row.id), row.finding)))] = DENIED
        else:
            has_places = recipe.discriminator_pooling == "map"
            side = SIDES.index(row.side) * (has_places and row.finding in vocabulary.sided)
            zone = ZONES.index(row.zone) * (has_places and row.finding in vocabulary.zoned)
            slots[vocabulary.findings.index(row.finding)] = slot_of(side, zone)
        twin = TwinExample(images, index, report, targets.wording(study, slots) if targets.wording else text, slots)
        if row.kind == PLANT:
            planted[row.id, row.seed, row.side] = twin
        start = planted[row.id, row.seed, OTHER_SIDE[str(row.side)]] if row.kind == MOVE else None
        if row.kind in recipe.twins:
            pairs[study].append((start, twin))
    return pairs
