"""Keeps each report as it is written, so that a run which stops carries on when it is repeated."""

import hashlib
import json
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from cofe.inference.report_model import Origin, Prediction, ReportModel
from cofe.processing.corpora.cache import cache_folder, files_key
from cofe.processing.errors import InputError
from cofe.processing.radiographs import Radiograph
from cofe.processing.study import Study

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
_MOST_EMPTY = 24  # reports in a row, after which the model is taken to be broken
_EMPTY_CURE = "check that it returns its text, and try it on one image with `cofe generate`"


def origin_of(source: str) -> Origin:
    """Of a model's folder or Hub id."""
    folder = Path(source).resolve()
    if not folder.is_dir():
        return Origin(source, source)
    return Origin(str(folder), files_key(sorted(file for file in folder.iterdir() if file.is_file())))


def study_key(study: Study) -> str:
    """The same for the same study with the same images. It gives away nothing of either."""
    digest = hashlib.sha256(os.fsencode(study.id) + study.indication.encode(errors="replace"))
    for view in study.views:
        if isinstance(view, Radiograph):
            digest.update((view.pixels * 255).round().astype(np.uint8).tobytes())
        else:
            with suppress(OSError, ValueError):  # reading it will say what is wrong
                digest.update(files_key([view]).encode())
    return digest.hexdigest()[:16]


@contextmanager
def resumable(model: ReportModel, task: object) -> Iterator[ReportModel]:
    """`model`, giving text alone. `task` tells this work from other work of the same model.

    The reports wait in the cache until the block succeeds.
    """
    writer = _KeepingModel(model, task)
    try:
        yield writer
        if writer.empty and writer.empty == writer.asked:
            raise InputError(f"{model.name}: returned nothing but empty reports; {_EMPTY_CURE}")
    except InputError as error:
        if not writer.kept:
            raise
        raise InputError(f"{error}. {writer.what_is_kept()}") from error
    except KeyboardInterrupt:
        if writer.kept:
            logger.warning("%s", writer.what_is_kept())
        raise
    if writer.empty:
        logger.warning("Warning: %s: %d of its %d reports are empty", model.name, writer.empty, writer.asked)
    writer.forget()


class _KeepingModel(ReportModel):
    """The file has a line of JSON for each batch. Its reports are known by `study_key`."""

    def __init__(self, model: ReportModel, task: object) -> None:
        self.model, self.name, self.batch_size = model, model.name, model.batch_size
        self.takes_lateral, self.takes_indication = model.takes_lateral, model.takes_indication
        origin = model.origin or Origin(model.name)
        self._version = origin.version
        self._file: Path | None = None
        self.kept: dict[str, str] = {}
        self._unchecked: dict[str, str] = {}  # by a model of this name, which may have changed since
        self.asked = self.empty = self._empty_in_a_row = 0
        with self._unless_unwritable():
            name = hashlib.sha256(ascii((origin.key, task)).encode()).hexdigest()[:24]
            self._file = cache_folder("unfinished") / f"{name}.jsonl"
            self._read(self._file.read_bytes().splitlines() if self._file.is_file() else [])
        if self.kept:
            logger.info("Carrying on from %d reports; to start afresh, remove %s", len(self.kept), self._file)

    def generate(self, studies: Sequence[Study], *, embed: bool = False, **generation: Any) -> list[Prediction]:
        keys = [study_key(study) for study in studies]
        wanted = {key: study for key, study in zip(keys, studies, strict=True) if key not in self.kept}
        written = self.model.generate(list(wanted.values()), **generation) if wanted else []
        new = {key: prediction.report for key, prediction in zip(wanted, written, strict=True)}
        self._check_earlier(new)
        # An empty report is not kept, so that it is asked for again.
        self._keep({key: report for key, report in new.items() if report.strip()})
        reports = [new[key] if key in new else self.kept[key] for key in keys]
        for report in reports:
            self._empty_in_a_row = 0 if report.strip() else self._empty_in_a_row + 1
            self.asked, self.empty = self.asked + 1, self.empty + (not report.strip())
        if self._empty_in_a_row >= _MOST_EMPTY:
            raise InputError(f"{self.name}: returned {self._empty_in_a_row} empty reports in a row; {_EMPTY_CURE}")
        return [Prediction(report) for report in reports]

    def what_is_kept(self) -> str:
        if self._file is None:
            return "Its reports so far could not be kept"
        return f"Its {len(self.kept)} finished reports are kept: repeat the command to carry on"

    def forget(self) -> None:
        with self._unless_unwritable():
            if self._file:
                self._file.unlink(missing_ok=True)

    def _read(self, lines: list[bytes]) -> None:
        for line in lines:
            with suppress(ValueError, KeyError, TypeError):  # a killed process may leave half a line
                batch = json.loads(line)
                if batch["format_version"] == FORMAT_VERSION:
                    is_same = self._version is not None and batch["model_version"] == self._version
                    (self.kept if is_same else self._unchecked).update(batch["reports"])

    def _check_earlier(self, new: dict[str, str]) -> None:
        """Reports of a model that may have changed are used only if it has just written a batch of them again."""
        if not (repeated := new.keys() & self._unchecked.keys()):
            return
        earlier, self._unchecked = self._unchecked, {}
        if all(new[key] == earlier[key] for key in repeated):
            logger.info("Carrying on from %d reports; to start afresh, remove %s", len(earlier), self._file)
            self._keep(earlier)
        else:
            logger.info("%s writes other reports than in its unfinished run, so this one starts afresh", self.name)
            self.forget()

    def _keep(self, reports: dict[str, str]) -> None:
        self.kept |= reports
        if reports and self._file:
            line = json.dumps({"format_version": FORMAT_VERSION, "model_version": self._version, "reports": reports})
            with self._unless_unwritable():
                self._file.touch(0o600)  # reports are about patients
                with self._file.open("ab", buffering=0) as file:
                    file.write(f"\n{line}".encode())

    @contextmanager
    def _unless_unwritable(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._file = None
            logger.warning("Warning: the cache cannot be written (%s), so this run cannot resume if it stops", error)
