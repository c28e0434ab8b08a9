"""The settings of starting from a trained model, and of LoRA."""

from cofe.training.settings import Settings


class AdaptationSettings(Settings):
    pass
