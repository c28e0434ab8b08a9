"""A run killed with SIGKILL at random moments, beside one that is never killed.

    python benchmarks/kills.py [--kills 10] [--seed 0]

The first run lists its saves, chunks of mining, steps and so on. Each kill comes at a random time after the start of
one of those, and the same call is then made again. Every attempt is a fork of this process, which spares the imports.
"""

import argparse
import json
import os
import random
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from safetensors.torch import load_file

import cofe
from cofe.training.counterfactuals.miner import Miner
from cofe.training.data import state_cache
from cofe.training.pipeline import Pipeline  # noqa: F401  (imports every stage before the forks)
from cofe.training.runs.stage import Stage
from cofe.training.trainers import checkpoints
from cofe.training.trainers.stage_trainer import StageTrainer

# Long enough for the discriminator to learn, so that mining finds counterfactuals. Dropout and accumulation are on.
SETTINGS: dict[str, Any] = {
    "phantoms": 240,
    "scratch_decoder": {"model_type": "gpt2", "n_embd": 32, "n_layer": 1, "n_head": 2},
    "max_searches": 64,
    "flip_margin": 0,
    "decoder_epochs": 1,
    "epochs": 2,
    "first_validation_epoch": 1,
    "batch_size": 8,
    "gradient_accumulation_steps": 2,
    "queue_size": 24,
    "max_report_tokens": 16,
    "meteor": False,
    "planted_lesions": 24,
    "moved_lesions": 8,
    "twins": ["plant", "move", "remove"],
    "use_lateral": True,
    "use_indication": True,
}
# For each kind of work: the function that does it, and what tells one call of it from the others.
WORK: dict[str, tuple[Any, str, Callable[..., Any]]] = {
    "save": (checkpoints, "write_checkpoint", lambda folder, state, *_: f"{folder.name} {state.global_step}"),
    "mining": (Miner, "mine", lambda _, ids, labels, *rest: f"{ids[0]} {labels[0]}"),
    "step": (StageTrainer, "training_step", lambda self, *_: f"{self.folder.name} {self.state.global_step}"),
    "validation": (StageTrainer, "evaluate", lambda self, *_: f"{self.folder.name} {self.state.global_step}"),
    "cache": (state_cache, "_append", lambda path, _: f"{path.name.partition('.')[0]} {path.stat().st_size}"),
    "result": (Stage, "save", lambda stage, *rest: stage.name),
}


def attempt(run: Path, settings: dict[str, Any], around: Callable[[str, str, Callable[[], Any]], Any]) -> int:
    """Run the demo in a fork, with `around(kind, name, work)` in place of each piece of work; return the exit code."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    try:
        for kind, (owner, function, name) in WORK.items():
            setattr(owner, function, _wrapped(getattr(owner, function), name, partial(around, kind)))
        with Path(os.devnull).open("w") as sys.stderr:
            cofe.demo(run, **settings)
    except BaseException:
        traceback.print_exc(file=sys.__stderr__)
        os._exit(1)
    os._exit(0)


def _wrapped(function: Any, name: Any, around: Any) -> Any:
    return lambda *args, **kwargs: around(name(*args), partial(function, *args, **kwargs))


def timeline(run: Path, settings: dict[str, Any]) -> list[tuple[str, str, float]]:
    """Run without a kill, and list each piece of work with its CPU seconds."""
    record = run.with_suffix(".jsonl")

    def timed(kind: str, name: str, work: Callable[[], Any]) -> Any:
        start, result = time.process_time(), work()
        with record.open("a") as file:
            print(json.dumps([kind, name, time.process_time() - start]), file=file)
        return result

    if attempt(run, settings, timed):
        raise RuntimeError("the run failed without a kill")
    pieces = [json.loads(line) for line in record.read_text().splitlines()]
    return list({(kind, name): (kind, name, seconds) for kind, name, seconds in pieces}.values())


def kill_during(run: Path, settings: dict[str, Any], moment: tuple[str, str, float]) -> tuple[str, list[str]]:
    """Return the kind of work that the kill fell in, and the functions that were running."""
    record, running = run.with_suffix(".killed"), ["between pieces"]

    def die(_: int, frame: Any) -> None:
        record.write_text(json.dumps([running[-1], [entry.name for entry in traceback.extract_stack(frame)]]))
        os.kill(os.getpid(), signal.SIGKILL)

    def watched(kind: str, name: str, work: Callable[[], Any]) -> Any:
        running.append(kind)
        if (kind, name) == moment[:2] and not signal.getitimer(signal.ITIMER_REAL)[0]:
            signal.signal(signal.SIGALRM, die)
            signal.setitimer(signal.ITIMER_REAL, moment[2])
        try:
            return work()
        finally:
            running.pop()

    if attempt(run, settings, watched) != -signal.SIGKILL:
        raise RuntimeError(f"the run was not killed at {moment}")
    return tuple(json.loads(record.read_text()))


def choose_moments(pieces: list[tuple[str, str, float]], kinds: list[str], rng: random.Random) -> list[Any]:
    """A piece for each of `kinds` of work or stages, in order. No two are neighbours, as a kill may come late."""
    tags = [(kind, name.split()[0], "any") for kind, name, _ in pieces]
    while True:
        places = sorted(rng.choice([at for at, own in enumerate(tags) if wanted in own]) for wanted in kinds)
        if all(later - earlier > 1 for earlier, later in pairwise(places)):
            return [(*pieces[at][:2], pieces[at][2] * rng.uniform(0.05, 0.8)) for at in places]


def compare(folder: Path, kinds: list[str], seed: int, **changes: Any) -> tuple[list[str], list[str]]:
    """Return the kind of work that each kill fell in, and what differs from the run that was never killed."""
    settings, rng = SETTINGS | changes, random.Random(seed)
    whole, killed = folder / "whole", folder / "killed"
    fell_in = []
    for number, moment in enumerate(choose_moments(timeline(whole, settings), kinds, rng)):
        # Every other attempt saves after each step, so that some carry on from within an epoch.
        kind, functions = kill_during(killed, settings | {"checkpoint_minutes": 15 * (number % 2)}, moment)
        print(
            f"Killed after the start of {moment[0]} ({moment[1]}), in {kind}: {' > '.join(functions[-3:])}", flush=True
        )
        fell_in.append(kind)
    if attempt(killed, settings, lambda kind, name, work: work()):
        raise RuntimeError("the killed run did not finish")

    differences = []
    for part in ("discriminator", "checkpoints/best", "model"):
        ours, theirs = (load_file(run / part / "model.safetensors") for run in (killed, whole))
        differences += [f"{part}: {name}" for name in theirs if not ours[name].equal(theirs[name])]
    for name in ("predictions.csv", "metrics.json", "counterfactuals/mining.json"):
        differences += [name] * ((killed / name).read_bytes() != (whole / name).read_bytes())
    names = [{str(path.relative_to(run)) for path in run.rglob("*")} for run in (killed, whole)]
    # A resized picture is named after its file's path, which differs between the two runs.
    return fell_in, differences + sorted(name for name in names[0] ^ names[1] if not name.startswith("cache/pictures"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=10, choices=range(7, 16))
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    kinds = ["save"] * 3 + ["mining"] * 2 + ["joint"] * 2 + ["any"] * (arguments.kills - 7)
    with tempfile.TemporaryDirectory() as folder:
        fell_in, differences = compare(Path(folder), kinds, arguments.seed)
        mined = json.loads(Path(folder, "whole/counterfactuals/mining.json").read_text())["splits"]["train"]
    print(f"Mining's outcomes: {mined['outcomes']}")
    print(f"{len(fell_in)} kills: {fell_in.count('save')} inside a save, {fell_in.count('mining')} inside mining")
    if not {"save", "mining"} <= set(fell_in):
        sys.exit("That must be at least one of each; try another --seed")
    sys.exit(f"Differences: {differences}" if differences else print("Weights, predictions and files are identical"))


if __name__ == "__main__":
    main()
