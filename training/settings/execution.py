"""How a run uses the machine."""

from pydantic import Field, NonNegativeInt

from cofe.training.settings import Settings


class BatchingSettings(Settings):
    """These change the trained weights."""

    group_by_length: bool = Field(True, description="a step holds reports of like length, which saves padding")


class ExecutionSettings(Settings):
    """These may change while a run is interrupted."""

    loader_workers: NonNegativeInt = Field(0, description="processes that read images")
