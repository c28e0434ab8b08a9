"""Models that cofe did not make: what is checked of them all, and the kind that is a Python function."""

import os
import sys
import traceback
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from torch import nn

from cofe.inference.report_model import Origin, Prediction, ReportModel
from cofe.processing.corpora.cache import files_key
from cofe.processing.errors import InputError
from cofe.processing.reports.answers import without_chat
from cofe.processing.study import Study

_CONTRACT = "return a list with one text for each study, in their order"


class OutsideModel(ReportModel):
    batch_size = 8

    @abstractmethod
    def answer(self, studies: list[Study], **generation: Any) -> Any:
        """Whatever the model returns for a batch."""

    def generate(self, studies: Sequence[Study], *, embed: bool = False, **generation: Any) -> list[Prediction]:
        try:
            with _printing_to_stderr():
                answers = self.answer(list(studies), **generation)
                if isinstance(answers, str | bytes | Mapping | set) or not isinstance(answers, Iterable):
                    raise InputError(f"{self.name}: returned {_kind(answers)} for {len(studies)} studies; {_CONTRACT}")
                answers = list(answers)
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            raise InputError(
                f"{self.name}: raised {_described(error)}, on the batch that starts with {studies[0].id!r}"
            ) from error
        if len(answers) != len(studies):
            raise InputError(f"{self.name}: returned {len(answers)} report(s) for {len(studies)} studies; {_CONTRACT}")
        for study, answer in zip(studies, answers, strict=True):
            if not isinstance(answer, str):
                raise InputError(f"{self.name}: returned {_kind(answer)} as the report of {study.id!r}; {_CONTRACT}")
        # Half a character, from a tokenizer that works on bytes, could not be written to any file.
        return [Prediction(without_chat(answer.encode(errors="replace").decode())) for answer in answers]


class FunctionModel(OutsideModel):
    takes_lateral = takes_indication = True  # it is given the whole study

    def __init__(self, function: Callable[[list[Study]], Any], name: str, origin: Origin) -> None:
        self.function, self.name, self.origin = function, name, origin
        self.batch_size = getattr(function, "batch_size", self.batch_size)
        if type(self.batch_size) is not int or self.batch_size < 1:
            raise InputError(f"{name}: its batch_size is {self.batch_size!r}; set a whole number above zero")

    def answer(self, studies: list[Study], **generation: Any) -> Any:
        if generation:
            raise InputError(f"{self.name}: a function is given the studies alone; leave out {min(generation)}")
        return self.function(studies)


def is_function_source(model: object) -> bool:
    if isinstance(model, str):
        module, _, function = model.rpartition(":")
        return len(module) > 0 and function.replace(".", "_").isidentifier() and not Path(model).exists()
    # A network and a pipeline can be called too, but not with studies.
    return callable(model) and not isinstance(model, nn.Module) and not is_pipeline(model)


def is_pipeline(model: object) -> bool:
    return type(model).__name__ == "ImageTextToTextPipeline"


def open_function(source: Any) -> FunctionModel:
    """A function, or its name as `module:function` or `path/file.py:function`."""
    if not isinstance(source, str):
        name = getattr(source, "__name__", type(source).__name__)
        return FunctionModel(source, name, Origin(f"{getattr(source, '__module__', '')}:{name}"))
    where, _, attribute = source.rpartition(":")
    folder, module_name = (Path(where).parent, Path(where).stem) if where.endswith(".py") else (Path(), where)
    # As under `python -m`, a module beside the user is found, and so are those that it imports later.
    if str(folder.absolute()) not in sys.path:
        sys.path.insert(0, str(folder.absolute()))
    try:
        with _printing_to_stderr():
            module = import_module(module_name)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(f"{error.name}."):
            raise InputError(
                f"{source}: {where} was not found; run cofe in its folder, or give path/to/file.py:{attribute}"
            ) from None
        raise InputError(f"{source}: importing it raised {_described(error)}") from error
    file = Path(getattr(module, "__file__", None) or module_name).resolve()
    if where.endswith(".py") and file != Path(where).resolve():
        raise InputError(f"{source}: Python finds {file} under that name; check the path, or rename your file")
    function: Any = module
    for part in attribute.split("."):
        function = getattr(function, part, None)
    if not callable(function) or isinstance(function, type):
        raise InputError(f"{source}: {where} has no function {attribute}; name one that takes a list of studies")
    return FunctionModel(function, source, Origin(f"{file}:{attribute}", files_key([file]) if file.is_file() else None))


@contextmanager
def _printing_to_stderr() -> Iterator[None]:
    """What the model prints must not get into --json's output, nor what a program that it starts prints."""
    with redirect_stdout(sys.stderr), ExitStack() as stack:
        with suppress(OSError):  # a process may have no standard output
            stack.callback(os.close, own := os.dup(1))
            stack.callback(os.dup2, own, 1)
            os.dup2(2, 1)
        yield


def _described(error: BaseException) -> str:
    """The error with its place, which is the last line of the user's own if any of theirs ran."""
    frames = traceback.extract_tb(error.__traceback__)
    libraries = (sys.prefix, sys.base_prefix, str(Path(__file__).parents[1] / "inference"), "<")
    own = [frame for frame in frames if not frame.filename.startswith(libraries)]
    place = f" at {Path(own[-1].filename).name}, line {own[-1].lineno}" if own else ""
    words = " ".join(str(error).split())[:300]
    return type(error).__name__ + (f" ({words})" if words else "") + place


def _kind(value: object) -> str:
    return "None" if value is None else f"one {type(value).__name__}"
