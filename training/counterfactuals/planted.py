"""Chooses a split's planted and moved twins: which study gets which lesion, and where."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
import torch
from tqdm import tqdm

from cofe.inference.processes import read_ahead
from cofe.patches import sum_by_patch
from cofe.processing.twins.lungs import LUNG_SIDES, OTHER_SIDE
from cofe.processing.twins.planting import PAINTERS
from cofe.processing.twins.twin import Planter
from cofe.processing.twins.wording import gaining
from cofe.training.counterfactuals.twins import MOVE, PLANT, Split, TwinRow, picture_of

logger = logging.getLogger(__name__)

_TRIES_A_LESION = 3
_KEPT_BYTES = 2**28  # of pictures, which then need not be drawn again


@dataclass(frozen=True)
class Lesion:
    row: TwinRow
    region: np.ndarray  # [patches]: the share of the lesion that lies in each
    picture: np.ndarray | None


def plant_split(
    split: Split, findings: Sequence[str], planted: int, moved: int, grid: int, seed: int, workers: int = 0
) -> list[Lesion]:
    """The studies take turns, and so do those of `findings` that can be drawn and that the study lacks.

    The first `moved` lesions whose zone stays the same are drawn in the other lung too.
    """
    studies, kinds = split.studies, [name for name in PAINTERS if name in findings]
    hosts = np.resize(np.random.default_rng(seed).permutation(len(studies)), _TRIES_A_LESION * planted).tolist()

    def draw(number: int) -> list[Lesion]:
        study, rng = split.study(studies.ids[hosts[number]]), np.random.default_rng([seed, number])
        has = set(compress(studies.vocabulary.classes, studies.labels[hosts[number]]))
        in_turn = [kinds[(number + step) % len(kinds)] for step in range(len(kinds))]
        finding = next((name for name in in_turn if name not in has and gaining(study.report, name, None, None)), None)
        if finding is None:
            return []
        planter, side, lesion_seed = Planter(study), LUNG_SIDES[rng.integers(2)], int(rng.integers(2**31))
        found: list[Lesion] = []
        # A worker process does not see the moves so far, and draws some that are then left over.
        is_moved = number < _TRIES_A_LESION * moved and len(moves) < moved
        for kind, where in ((PLANT, side), (MOVE, OTHER_SIDE[side]))[: 1 + is_moved]:
            twin = planter.plant(finding, PAINTERS[finding], where, None, lesion_seed)
            if twin is None or (found and twin.zone != found[0].row.zone):
                break
            region = sum_by_patch(torch.from_numpy(twin.mask)[None].float(), grid).numpy()
            row = TwinRow(study.id, kind, finding, where, twin.zone, twin.boxes[0], lesion_seed)
            picture = picture_of(twin)
            found.append(Lesion(row, region / region.sum(), picture if number * picture.size < _KEPT_BYTES else None))
        return found

    plants: list[Lesion] = []
    moves: list[Lesion] = []
    with tqdm(desc="Planting lesions", total=planted, delay=1) as progress:
        for found in read_ahead(draw, range(len(hosts)), workers):
            plants += found[:1]
            moves += found[1:]
            progress.update(len(found[:1]))
            if len(plants) == planted:
                break
    if len(plants) < planted:
        logger.warning("Only %d of %d lesions were planted, as the lungs were seldom found", len(plants), planted)
    return plants + moves[:moved]
