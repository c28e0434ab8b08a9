"""Gathers studies that arrive one by one into batches for a `ReportModel`."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from queue import Empty, SimpleQueue
from typing import IO, NamedTuple

from cofe.inference.generating import FileResult, describe_prediction, study_warnings
from cofe.inference.report_model import ReportModel
from cofe.processing.errors import InputError
from cofe.processing.radiographs import Radiograph, read_radiograph
from cofe.processing.study import Study, study_of_views

# How long a batch that is not full waits for one more study.
_LINGER_SECONDS = 0.02


class Upload(NamedTuple):
    name: str  # the sender's word for it, which is only ever repeated
    file: IO[bytes]


class _Ready(NamedTuple):
    answer: Future[FileResult]
    path: str
    study: Study
    warnings: list[str]


class Batcher:
    """One thread reads the images and runs the model.

    So only one image is held at its full size, and the readers, which silence warnings that would quote a DICOM
    header, never undo each other's filters.
    """

    def __init__(self, model: ReportModel) -> None:
        self.model = model
        self.thread = ThreadPoolExecutor(1, "cofe-model")
        self._waiting: SimpleQueue[tuple[Sequence[Upload], str, Future[FileResult]]] = SimpleQueue()

    def submit(self, uploads: Sequence[Upload], indication: str = "") -> Future[FileResult]:
        """The result for one study's files. One that cannot be read fails this study alone, with an InputError."""
        answer: Future[FileResult] = Future()
        self._waiting.put((uploads, indication, answer))
        self.thread.submit(self._run_until, answer)
        return answer

    def _run_until(self, answer: Future[FileResult]) -> None:
        """Each study has its turn, unless it has already gone along in an earlier one's batch."""
        while not answer.done():
            self._run_batch()

    def _run_batch(self) -> None:
        batch = self._gather()
        try:
            predictions = self.model.generate([ready.study for ready in batch]) if batch else []
            for ready, prediction in zip(batch, predictions, strict=True):
                result: FileResult = {"path": ready.path}
                describe_prediction(result, self.model, prediction.of_image(ready.study.frontal()), ready.warnings)
                ready.answer.set_result(result)
        except Exception as error:
            # An outside model's failure is an InputError, which would blame the sender.
            failure = RuntimeError(error) if isinstance(error, InputError) else error
            for ready in batch:
                if not ready.answer.done():
                    ready.answer.set_exception(failure)

    def _gather(self) -> list[_Ready]:
        batch: list[_Ready] = []
        for _ in range(2 * self.model.batch_size):  # bounded, or a stream of bad files would hold the good ones up
            try:
                uploads, indication, answer = self._waiting.get(block=bool(batch), timeout=_LINGER_SECONDS)
            except Empty:
                break
            if answer.set_running_or_notify_cancel():
                try:
                    batch.append(_Ready(answer, *self._read_study(uploads, indication)))
                except InputError as error:
                    answer.set_exception(InputError(str(error)))  # without its traceback, which holds the file's bytes
                except Exception as error:
                    answer.set_exception(error)
            if len(batch) == self.model.batch_size:
                break
        return batch

    def _read_study(self, uploads: Sequence[Upload], indication: str) -> tuple[str, Study, list[str]]:
        study, order = study_of_views(map(_read_view, uploads), self.model.shrink, indication=indication)
        names = [uploads[at].name for at in order]
        return names[0], study, study_warnings(self.model, study, names)


def _read_view(upload: Upload) -> Radiograph:
    try:
        return read_radiograph(upload.file.read())
    except InputError as error:
        raise InputError(f"{upload.name}: {error}") from None
