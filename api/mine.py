"""`cofe mine`: the counterfactual splits of a trained model on a corpus."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cofe.inference.loading import ModelSource, open_cofe
from cofe.processing.corpora.entries import SPLITS
from cofe.processing.corpora.prepared import opened_corpus
from cofe.processing.errors import InputError
from cofe.processing.files.outputs import refuse_existing, staged
from cofe.search import FLIP_MARGIN, MAX_PATCH_SHARE
from cofe.training.counterfactuals.export import export_splits
from cofe.training.counterfactuals.splits import check_against, read_splits, write_splits
from cofe.training.data.studies import studies_by_split
from cofe.training.recipes.files import validated
from cofe.training.recipes.settings import MiningSettings
from cofe.training.runs.devices import start_processes


def mine(
    model: ModelSource,
    data: str | Path,
    out: str | Path,
    *,
    splits: Sequence[str] = SPLITS,
    ids_only: bool = False,
    seed: int = 0,
    search: str = "ranked",
    max_patch_share: float = MAX_PATCH_SHARE,
    flip_margin: float = FLIP_MARGIN,
    **settings: Any,
) -> dict[str, Any]:
    """Search `splits` of `data` for counterfactuals with `model`, write them to `out`, and return their figures.

    `settings` are a recipe's `negatives`, `bank_size` and `max_searches`, the last for each split. `ids_only` leaves
    out images and reports. After an interruption, the same call carries on.
    """
    settings |= {"search": search, "max_patch_share": max_patch_share, "flip_margin": flip_margin}
    chosen = validated(MiningSettings, settings)
    if not splits or not set(splits) <= set(SPLITS) or seed < 0:
        raise InputError(f"splits are {list(splits)} and seed is {seed}; choose from {SPLITS}, and a seed of 0 or more")
    out = Path(out).absolute()
    refuse_existing(out)
    loaded = open_cofe(model, start_processes().device)
    with opened_corpus(data) as corpus:
        wanted = [split for split in SPLITS if split in splits and len(corpus.splits[split])]
        if not wanted or not len(corpus.splits["train"]):
            raise InputError(f"{data}: needs studies to mine, and a training split for donors; check its splits")
        return export_splits(loaded, corpus, wanted, chosen, seed, out, ids_only).manifest()


def rebuild_counterfactuals(source: str | Path, data: str | Path, out: str | Path) -> dict[str, Any]:
    """Write `source`, which may hold ids and patches alone, to `out` with the images and reports of your own `data`."""
    refuse_existing(Path(out))
    mined = read_splits(Path(source))
    with opened_corpus(data) as corpus:
        studies = studies_by_split(corpus)
        check_against(mined, Path(source), studies)
        with staged(Path(out)) as draft:
            write_splits(draft, mined.in_order_of(studies), studies)
    return mined.manifest()
