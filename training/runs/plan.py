"""The stages that lead to a run's results, in order, and what those that are left will cost."""

import shutil
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from tqdm import tqdm

from cofe.processing.errors import InputError
from cofe.training.runs.costs import Cost, now
from cofe.training.runs.devices import free_memory
from cofe.training.runs.prices import Prices
from cofe.training.runs.stage import Stage


def in_order(goals: Iterable[Stage], is_left: Callable[[Stage], bool] = lambda stage: True) -> list[Stage]:
    """Each after those that it needs. What only a finished stage needs is left out with it."""
    found: dict[Stage, None] = {}

    def visit(stage: Stage) -> None:
        if stage not in found and is_left(stage):
            for need in stage.needs():
                visit(need)
            found[stage] = None

    for goal in goals:
        visit(goal)
    return list(found)


def estimate(goals: list[Stage]) -> dict[str, Any]:
    """What `cofe train --dry-run --json` prints."""
    context = goals[0].context
    left = in_order(goals, lambda stage: not context.folder.is_finished(stage.record))
    # The run will read the data again, as this one just has.
    drafts = sum(file.stat().st_size for file in context.drafts.path.rglob("*"))
    preparing, prices, costs = Cost(now() - context.ready_at, drafts), Prices(context), {}
    for stage in tqdm(left, "Timing a few steps", unit="stage", leave=False):
        costs[stage] = stage.cost(prices)
        if stage.scratch:  # it has trained
            free_memory()
    total, free = sum(costs.values(), preparing), _free_bytes(context.folder.path)
    if total.disk > free:
        needed, found = (tqdm.format_sizeof(each, "B") for each in (total.disk, free))
        raise InputError(
            f"{context.folder.path}: the run needs up to {needed}, and its disk has {found} free; "
            "make room, choose another folder, or set cache_frozen_layers to false"
        )
    stages = [
        {"name": stage.name, "finished": stage not in costs, **_figures(costs.get(stage, Cost()))}
        for stage in in_order(goals)
    ]
    return {"data": _figures(preparing), "stages": stages, **_figures(total), "free_bytes": free}


def _figures(cost: Cost) -> dict[str, float]:
    return {"seconds": round(cost.seconds, 1), "bytes": round(cost.disk)}


def _free_bytes(path: Path) -> int:
    return shutil.disk_usage(next(each for each in (path, *path.absolute().parents) if each.exists())).free
