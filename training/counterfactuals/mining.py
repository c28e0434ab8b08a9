"""Mines a split: a counterfactual for each (study, label), shared among the processes and resumable."""

import json
import logging
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from operator import attrgetter
from pathlib import Path

import numpy as np
import torch
from accelerate import PartialState
from accelerate.utils import gather_object
from tqdm import tqdm

from cofe.inference.processes import read_ahead
from cofe.processing.files.outputs import write_text
from cofe.training.counterfactuals.lookalikes import Lookalikes
from cofe.training.counterfactuals.miner import Miner
from cofe.training.counterfactuals.negatives import Donors, Query, build_bank, choose_donors
from cofe.training.counterfactuals.rows import NOT_SEARCHED, Counterfactual
from cofe.training.data.images import ImageFiles
from cofe.training.data.studies import Studies

logger = logging.getLogger(__name__)

_MANY_PASSES = 10**6
# The unit of batching, sharing and saving. As it never varies, neither does the arithmetic, nor therefore the rows.
CHUNK = 16


def mine_split(
    miner: Miner, studies: Studies, images: ImageFiles, seed: int, progress: Path, workers: int = 0
) -> list[Counterfactual]:
    """Rows in the order of the split. Each finished chunk is kept in `progress`, and is not mined again."""
    state = PartialState()
    pairs = pairs_in_mining_order(studies.labels, seed)
    searched = pairs[: miner.settings.max_searches]
    chunks = {progress / f"{start}.json": searched[start : start + CHUNK] for start in range(0, len(searched), CHUNK)}
    share = list(chunks)[state.process_index :: state.num_processes]
    waiting = [path for path in share if not _is_whole(path)]
    passes = len(searched) * {"raster": miner.max_patches, "single": miner.grid**2}.get(miner.settings.search, 0)
    if passes > _MANY_PASSES:
        cure = "--search ranked or --max-searches needs fewer"
        logger.warning("Mining may put up to %s images through the discriminator; %s", f"{passes:,}", cure)

    queries = [pair for path in waiting for pair in chunks[path]]
    donors = _donors(miner, studies, images, queries, seed)
    read = read_ahead(lambda path: torch.stack([images[study] for study, _ in chunks[path]]), waiting, workers)
    with tqdm(total=len(queries), desc=f"Mining {progress.name}", disable=not state.is_main_process) as bar:
        for path, pixels in zip(waiting, read, strict=True):
            members, labels = zip(*chunks[path], strict=True)
            found = miner.mine(
                [studies.ids[study] for study in members],
                labels,
                list(pixels),
                [next(donors) for _ in members],
            )
            write_text(path, json.dumps([asdict(row) for row in found]), replace=True)
            bar.update(len(found))

    saved = gather_object([row for path in share for row in json.loads(path.read_bytes())])
    mined = {(row["id"], row["label"]): Counterfactual(**row) for row in saved}
    keys = [(studies.ids[study], label) for study, label in sorted(pairs)]
    return [mined.get(key) or Counterfactual(*key, NOT_SEARCHED) for key in keys]


def _donors(
    miner: Miner, studies: Studies, images: ImageFiles, pairs: Sequence[tuple[int, int]], seed: int
) -> Iterator[Donors | None]:
    bank, how = build_bank(miner.train.labels, miner.settings.bank_size, seed), miner.settings.negatives
    if how == "image":
        alike = Lookalikes(miner.train, bank, lambda study: attrgetter("pixels", "margins")(miner.see_study(study)))
        yield from (alike.donors(images[study], label, studies.patients[study]) for study, label in pairs)
    else:
        queries = [
            Query(studies.reports[at], label, studies.patients[at], (seed, at, label) if how == "random" else None)
            for at, label in pairs
        ]
        yield from choose_donors(queries, miner.train, bank)


def _is_whole(chunk: Path) -> bool:
    """A machine that loses power can leave a file that was renamed, but never reached the disk."""
    try:
        json.loads(chunk.read_bytes())
    except (FileNotFoundError, ValueError):
        return False
    return True


def pairs_in_mining_order(labels: np.ndarray, seed: int) -> list[tuple[int, int]]:
    """Findings before No Finding, and otherwise at random, so that a budget is spent where there is a lesion."""
    shuffled = np.random.default_rng(seed).permutation(np.argwhere(labels)).tolist()
    return sorted(((study, label) for study, label in shuffled), key=lambda pair: pair[1] == labels.shape[1] - 1)
