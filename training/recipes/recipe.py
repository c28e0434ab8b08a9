"""Every setting of a run.

The defaults are the paper's, but L_RG is a mean over tokens, as everywhere in transformers.
"""

from typing import Any

from cofe.training.recipes import settings

FORMAT_VERSION = 1


class Recipe(
    settings.ExecutionSettings,
    settings.RunSettings,
    settings.GenerationSettings,
    settings.SwapSettings,
    settings.FineTuningSettings,
    settings.BatchingSettings,
    settings.SelectionSettings,
    settings.TwinSettings,
    settings.TrainingSettings,
    settings.AdaptationSettings,
    settings.HostSettings,
    settings.ModelSettings,
    settings.MiningSettings,
    settings.StudySettings,
    settings.SupervisionSettings,
    settings.DiscriminatorSettings,
    settings.PixelSettings,
    settings.VisionSettings,
    settings.ReadingSettings,
    settings.DataSettings,
):
    def part(self, *groups: type[settings.Settings]) -> dict[str, Any]:
        return self.model_dump(mode="json", include={name for group in groups for name in group.model_fields})

    def chosen(self, group: type[settings.Settings]) -> tuple[dict[str, Any], ...]:
        """Its settings that are not at their default, if any: stored runs' fingerprints were made without the group."""
        changed = self.model_dump(mode="json", include=set(group.model_fields), exclude_defaults=True)
        return (changed,) if changed else ()

    @property
    def uses_text_encoder(self) -> bool:
        return bool(self.contrastive_weight or self.counterfactual_weight)

    @property
    def uses_counterfactuals(self) -> bool:
        return bool(self.counterfactual_weight) or self.prompt == "paper" or "remove" in self.twins
