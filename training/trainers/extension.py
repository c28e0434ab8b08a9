"""What a caller of `cofe.train` adds to the training of the report generator."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass

from transformers import TrainerCallback

from cofe.processing.errors import InputError
from cofe.training.trainers.cofe_trainer import CoFETrainer


@dataclass(frozen=True)
class Extension:
    callbacks: Sequence[TrainerCallback] = ()
    trainer_class: type[CoFETrainer] | None = None

    def __post_init__(self) -> None:
        if self.trainer_class is not None and not _is_subclass(self.trainer_class, CoFETrainer):
            raise InputError(f"trainer_class is {self.trainer_class!r}; give a subclass of cofe.CoFETrainer")
        if not isinstance(self.callbacks, Sequence) or not all(
            isinstance(each, TrainerCallback) or _is_subclass(each, TrainerCallback) for each in self.callbacks
        ):
            raise InputError(f"callbacks is {self.callbacks!r}; give a list of transformers' TrainerCallback")

    def trainer_over(self, needed: type[CoFETrainer]) -> type[CoFETrainer]:
        """The caller's class, on top of the one that a stage needs, such as for sharding."""
        if self.trainer_class is None or issubclass(needed, self.trainer_class):
            return needed
        return type(self.trainer_class.__name__, (self.trainer_class, needed), {})

    def reads(self) -> list[str]:
        """For the fingerprint, so that an edit to the class trains again."""
        classes = () if self.trainer_class is None else self.trainer_class.__mro__
        return [_described(each) for each in classes if each not in CoFETrainer.__mro__]


def _described(kind: type) -> str:
    numbers = {name: value for name, value in vars(kind).items() if isinstance(value, int | float) and name[0] != "_"}
    try:
        return f"{inspect.getsource(kind)}{numbers}"
    except (OSError, TypeError):  # a class from a notebook has no source file
        codes = [each.__code__ for each in vars(kind).values() if inspect.isfunction(each)]
        constants = [[each for each in code.co_consts if isinstance(each, int | float | str)] for code in codes]
        return f"{kind.__name__}{[(code.co_code, code.co_names) for code in codes]}{constants}{numbers}"


def _is_subclass(kind: object, base: type) -> bool:
    return isinstance(kind, type) and issubclass(kind, base)
