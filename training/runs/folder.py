"""The folder of a run, and the record of which stages in it are finished, from what."""

import json
import logging
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from accelerate import PartialState
from filelock import FileLock, Timeout

from cofe.inference.processes import on_main_process
from cofe.processing.errors import InputError
from cofe.processing.files.formats import read_record
from cofe.processing.files.outputs import flush, is_leftover, refuse_existing, remove, remove_at_once, staged
from cofe.training.runs.failures import explained_failures
from cofe.training.runs.fingerprints import file_stamp, fingerprint

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
RECORD = "stages.json"
LOG = "log.json"  # Trainer's, beside the weights of a stage
TRAINED, FINE_TUNED, PROTOTYPES = "checkpoints/best", "checkpoints/fine_tuned", "prototypes"
EXTRA_DATA = "extra-data"
_LOCK = ".lock"
_SET_ASIDE = "set-aside"


@dataclass(frozen=True)
class StageRecord:
    """`fingerprint` covers the stage's settings and its inputs' fingerprints. Paths are relative to the run."""

    name: str
    fingerprint: str
    outputs: tuple[str, ...]
    scratch: tuple[str, ...] = ()


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._ensured: set[StageRecord] = set()

    def __truediv__(self, name: str) -> Path:
        return self.path / name

    @contextmanager
    def claimed(self) -> Iterator["RunFolder"]:
        """Refuse a folder that is someone else's, or that another run is using. Gives the one to prepare data in."""
        lock = FileLock(self / _LOCK, timeout=0)
        is_new = not self.path.exists()
        try:
            with explained_failures(self.path):
                on_main_process(lambda: self._claim(lock))
                yield self
        finally:
            is_unused = lock.is_locked and is_new and set(self.path.iterdir()) <= {self / RECORD, self / _LOCK}
            lock.release()
            if is_unused:
                remove(self.path)

    def is_finished(self, stage: StageRecord) -> bool:
        def check() -> bool:
            stages = self._stages() if (self / RECORD).is_file() else {}
            is_recorded = stages.get(stage.name, {}).get("finished") == stage.fingerprint
            return is_recorded and all((self / output).exists() for output in stage.outputs)

        return on_main_process(check)

    def ensure(self, stage: StageRecord, work: Callable[[], None]) -> None:
        """Do `work` unless the stage is finished. `work` must call `replacing` before it touches the outputs."""
        if stage in self._ensured:
            return
        self._ensured.add(stage)
        if self.is_finished(stage):
            logger.info("Reusing: %s", stage.name)
            on_main_process(lambda: self._tidy(stage))
            return
        self.begin(stage)
        work()
        PartialState().wait_for_everyone()
        on_main_process(lambda: self._finish(stage))

    def begin(self, stage: StageRecord) -> None:
        """An interrupted attempt carries on only if nothing has changed since. Otherwise its files are set aside."""

        def start() -> None:
            record = self._stages().get(stage.name)
            if record is None:
                for output in stage.outputs:
                    refuse_existing(self / output)
            started = None if record is None else record.get("started")
            if started != stage.fingerprint:
                if started is not None:
                    self._set_aside(stage, started)
                self._remove(*stage.scratch)
            self._record(stage, started=stage.fingerprint)
            _move_all(stage.scratch, self / _SET_ASIDE / stage.name / stage.fingerprint, self.path)

        on_main_process(start)

    def replacing(self, stage: StageRecord) -> None:
        """Until this is called, the stage's earlier result can still be reused by going back to its settings."""
        on_main_process(lambda: self._record(stage, finished=None))

    def discard(self, stage: StageRecord) -> None:
        """Remove results that no longer describe this run, if the run wrote them."""

        def forget() -> None:
            stages = self._stages()
            if stages.pop(stage.name, None) is not None:
                self._remove(*stage.outputs, *stage.scratch, f"{_SET_ASIDE}/{stage.name}")
                self._write(stages)

        on_main_process(forget)

    def keep_copy(self) -> Path:
        """Link the run as it is now into a folder that nothing replaces or removes."""
        made_from = fingerprint((self / "recipe.yaml").read_text(encoding="utf-8"), file_stamp(self / "model"))
        kept = self / _SET_ASIDE / f"run-{made_from}"
        if not kept.exists():
            with staged(kept) as draft:
                draft.mkdir()
                for path in self.path.iterdir():
                    if path.name not in (_SET_ASIDE, _LOCK, "cache", "logs"):
                        link_tree(path, draft / path.name)
        return kept

    def _set_aside(self, stage: StageRecord, started: str) -> None:
        """Days of training must not be lost to a mistyped flag."""
        kept = self / _SET_ASIDE / stage.name / started
        if _move_all(stage.scratch, self.path, kept):
            logger.warning(
                "The settings or data of '%s' have changed, so it starts again. Its unfinished work is in %s, and "
                "carries on if you go back to them before the stage finishes",
                stage.name,
                kept,
            )

    def _finish(self, stage: StageRecord) -> None:
        for output in stage.outputs:
            if (self / output).exists():
                flush(self / output)
        self._record(stage, started=None, finished=stage.fingerprint)
        self._remove(f"{_SET_ASIDE}/{stage.name}")
        self._tidy(stage)

    def _tidy(self, stage: StageRecord) -> None:
        if self._stages().get(stage.name, {}).get("started") is None:
            self._remove(*stage.scratch)
        with suppress(OSError):
            (self / _SET_ASIDE).rmdir()

    def _check(self) -> dict[str, Any]:
        """Raise unless it is a run or can become one. Gives its stages."""
        is_run = (self / RECORD).is_file()
        if not is_run and self.path.exists() and not self._is_empty():
            raise InputError(f"{self.path}: already exists and is not a cofe run; choose another output folder")
        if not self.path.exists():
            refuse_existing(self.path)
        return self._stages() if is_run else {}

    def _claim(self, lock: FileLock) -> None:
        stages = self._check()
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(f"{self.path}: another run is using it; wait for that, or choose another folder") from None
        for pattern in (
            ".*",
            "cache/.*",
            f"{_SET_ASIDE}/.*",
            "checkpoints/.*",
            "checkpoints/*/.*",
            "checkpoints/*/*/.*",
        ):
            for path in filter(is_leftover, list(self.path.glob(pattern))):
                remove(path)
        if not (self / RECORD).is_file():
            self._write(stages)

    def _is_empty(self) -> bool:
        """But for what a run that was killed while claiming it has left."""
        return self.path.is_dir() and all(
            path.name == _LOCK or (is_leftover(path) and path.name.endswith(RECORD)) for path in self.path.iterdir()
        )

    def _record(self, stage: StageRecord, **fingerprints: str | None) -> None:
        stages = self._stages()
        self._write(stages | {stage.name: stages.get(stage.name, {}) | fingerprints})

    def _remove(self, *names: str) -> None:
        for name in names:
            remove_at_once(self / name)

    def _stages(self) -> dict[str, Any]:
        cure = "choose another output folder"
        stages = read_record(self / RECORD, FORMAT_VERSION, cure).get("stages")
        if not isinstance(stages, dict):
            raise InputError(f"{self / RECORD}: not the record of a cofe run; {cure}")
        return stages

    def _write(self, stages: dict[str, Any]) -> None:
        record = {"format_version": FORMAT_VERSION, "stages": stages}
        with staged(self / RECORD, replace=True) as draft:
            draft.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
            flush(draft)


class UntouchedFolder(RunFolder):
    """A run's folder during a dry run."""

    @contextmanager
    def claimed(self) -> Iterator[RunFolder]:
        on_main_process(self._check)
        temporary = Path(on_main_process(lambda: tempfile.mkdtemp(prefix="cofe-dry-run-")))
        try:
            with RunFolder(temporary).claimed() as drafts:
                yield drafts
        finally:
            if PartialState().is_main_process:
                remove(temporary)

    def ensure(self, stage: StageRecord, work: Callable[[], None]) -> None:
        if not self.is_finished(stage):
            raise RuntimeError(f"a dry run asked for the result of '{stage.name}'")


def link_tree(source: Path, target: Path) -> None:
    """A copy that takes no room where the disk has hard links. That is safe as a run replaces files, and edits none."""

    def link(file: str | Path, copy: str | Path) -> None:
        try:
            os.link(file, copy)
        except OSError:
            shutil.copy2(file, copy)

    if source.is_dir():
        shutil.copytree(source, target, symlinks=True, copy_function=link)
    else:
        link(source, target)


def _move_all(names: tuple[str, ...], source: Path, target: Path) -> bool:
    """Move those of `names` that hold anything, and say whether there were any."""
    found = [name for name in names if (source / name).is_file() or any((source / name).glob("*"))]
    for name in found:
        remove_at_once(target / name)
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).rename(target / name)
    return bool(found)
