"""One step of a run, which is done once for the settings and the data that it reads."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import ClassVar

import safetensors.torch
from torch import nn

from cofe.inference.processes import on_main_process
from cofe.processing.files.outputs import staged
from cofe.training.runs.context import RunContext
from cofe.training.runs.costs import Cost
from cofe.training.runs.devices import free_memory
from cofe.training.runs.fingerprints import fingerprint
from cofe.training.runs.folder import LOG, StageRecord
from cofe.training.runs.prices import Prices

Log = list[dict[str, float]]  # Trainer's


@dataclass(eq=False)
class Stage(ABC):
    """A subclass's fields are the stages that it needs. They run before it, and only if it has to.

    `outputs` and `scratch` are paths in the run's folder. `scratch` is unfinished work, which is removed at the end.
    """

    context: RunContext
    name: str = field(init=False)
    outputs: tuple[str, ...] = field(init=False)
    scratch: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        self.recipe, self.folder, self.studies = self.context.recipe, self.context.folder, self.context.studies

    @abstractmethod
    def reads(self) -> tuple[object, ...]:
        """The settings, the data and the earlier stages' digests that its result follows from."""

    @abstractmethod
    def run(self) -> None:
        """Write the outputs, through `save` or after `folder.replacing`. Every process calls it."""

    def cost(self, prices: Prices) -> Cost:
        """Its work at these prices, for a dry run. No earlier stage has a result yet. The default is next to none."""
        return Cost()

    @property
    def is_wanted(self) -> bool:
        """False where the recipe switches it off."""
        return True

    def needs(self) -> list["Stage"]:
        given = (getattr(self, each.name) for each in fields(self))
        return [stage for stage in given if isinstance(stage, Stage) and stage.is_wanted]

    @cached_property
    def digest(self) -> str:
        return fingerprint(*self.reads())

    @cached_property
    def record(self) -> StageRecord:
        base = self.context.host.base_fingerprint
        return StageRecord(
            self.name, fingerprint(self.digest, base) if base else self.digest, self.outputs, self.scratch
        )

    def result(self) -> Path:
        """Run it unless it is finished, and give its first output."""
        self.folder.ensure(self.record, self._run_and_free)
        return self.folder / self.record.outputs[0]

    def _run_and_free(self) -> None:
        for need in self.needs():
            need.result()
        self.context.announce(self.name)
        self.run()
        if self.scratch:  # it has trained or mined
            free_memory()

    @property
    def checkpoints(self) -> Path:
        return self.folder / self.scratch[0]

    def save(self, write: Callable[[Path], object], log: Log | None = None) -> None:
        """`write` fills a new folder, which then replaces the first output."""

        def save() -> None:
            with staged(self.folder / self.outputs[0], replace=True) as draft:
                draft.mkdir()
                write(draft)
                if log is not None:
                    (draft / LOG).write_text(json.dumps(log), encoding="utf-8")

        self.folder.replacing(self.record)
        on_main_process(save)

    def save_weights(self, module: nn.Module, log: Log) -> None:
        self.save(lambda draft: safetensors.torch.save_model(module, str(draft / "model.safetensors")), log)

    def load_weights(self, module: nn.Module) -> None:
        safetensors.torch.load_model(module, self.result() / "model.safetensors")


def read_log(folder: Path) -> Log:
    return json.loads((folder / LOG).read_bytes()) if (folder / LOG).is_file() else []
