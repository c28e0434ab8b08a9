"""Compares `cofe train --dry-run` with the run itself, stage by stage.

    python benchmarks/estimate.py [--cpu-time] RECIPE --out RUN [--setting value ...]

`--cpu-time` counts the processor's time on one thread in place of the clock's, for a machine that has other work.
"""

import json
import os
import subprocess
import sys
import time

from cofe.cli.main import main


def cpu_time() -> float:
    children = os.times()
    return time.process_time() + children.children_user + children.children_system


def dry_run(words: list[str]) -> int:
    from cofe.training.runs import costs

    costs.clock = clock
    return main(["train", *words, "--dry-run", "--json"])


def real_run(words: list[str]) -> dict[str, float]:
    """The seconds from each stage's start to the next one's."""
    from cofe.training.runs.context import RunContext

    starts, announce = {"data": clock()}, RunContext.announce
    RunContext.announce = lambda context, stage: (starts.update({stage: clock()}), announce(context, stage))[1]
    if main(["train", *words]):
        sys.exit(1)
    ends = [*starts.values(), clock()][1:]
    return {name: end - start for (name, start), end in zip(starts.items(), ends, strict=True)}


if __name__ == "__main__":
    clock = cpu_time if "--cpu-time" in sys.argv else time.perf_counter
    words = [word for word in sys.argv[1:] if word not in ("--cpu-time", "--estimate-only")]
    if "--estimate-only" in sys.argv:
        sys.exit(dry_run(words))
    if clock is cpu_time:
        os.environ["OMP_NUM_THREADS"] = "1"
    # Each is in a process of its own, as a user would run them.
    estimate = json.loads(subprocess.check_output([sys.executable, *sys.argv, "--estimate-only"]))
    start = clock()
    real = real_run(words)
    total = clock() - start
    print(f"\n{'seconds':<22}{'estimate':>9}{'real':>9}")
    for stage in (estimate["data"] | {"name": "data"}, *estimate["stages"]):
        print(f"{stage['name']:<22}{stage['seconds']:>9.0f}{real.get(stage['name'], 0):>9.0f}")
    print(
        f"{'all, with imports':<22}{estimate['seconds']:>9.0f}{total:>9.0f}   ratio {estimate['seconds'] / total:.2f}"
    )
