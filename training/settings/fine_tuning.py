"""The settings of P-CSS and Cube, and of the comparison model that they are also run on."""

from cofe.training.settings import Settings


class HostSettings(Settings):
    pass


class FineTuningSettings(Settings):
    pass
