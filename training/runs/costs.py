"""The time and the disk space of some work, and the clock that times it."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import torch

clock = time.perf_counter
_ENOUGH_SECONDS, _MOST_REPEATS = 0.3, 10


@dataclass(frozen=True)
class Cost:
    seconds: float = 0
    disk: float = 0  # in bytes

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.seconds + other.seconds, self.disk + other.disk)

    def __rmul__(self, count: float) -> "Cost":
        return Cost(count * self.seconds, count * self.disk)


def now() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return clock()


def timed_once(work: Callable[[], object]) -> Cost:
    start = now()
    work()
    return Cost(now() - start)


def timed(work: Callable[[], object]) -> Cost:
    """The mean of a few calls. The first sets things up, and is left out."""
    work()
    seconds: list[float] = []
    while sum(seconds) < _ENOUGH_SECONDS and len(seconds) < _MOST_REPEATS:
        seconds.append(timed_once(work).seconds)
    return Cost(sum(seconds) / len(seconds))
