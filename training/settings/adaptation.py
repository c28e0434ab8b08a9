"""The settings of starting from a trained model, and of LoRA."""

from typing import Literal

from pydantic import Field, PositiveInt

from cofe.processing.errors import InputError
from cofe.training.settings import Settings
from cofe.training.settings.execution import BatchingSettings, ExecutionSettings


class AdaptationSettings(Settings):
    base_model: str | None = Field(None, description="a trained model to adapt: a Hub id, a model folder or a run")
    lora: Literal["decoder", "image_encoder", "both"] | None = Field(None, description="the parts that train by LoRA")
    lora_rank: PositiveInt = Field(8, description="of each LoRA update")
    lora_alpha: PositiveInt = Field(16, description="an update is scaled by this over the rank")
    adapt_discriminator: bool = Field(True, description="refit the base model's last layer for the findings at hand")

    def idle_settings(self) -> set[str]:
        """The settings that this recipe's run never reads, because a base model settles them."""
        return set() if self.base_model is None else set(type(self).model_fields) - _READ_WHEN_ADAPTING


# Listed by what is read, so that a new setting is refused until adaptation supports it.
_READ_WHEN_ADAPTING = {
    *AdaptationSettings.model_fields,
    *BatchingSettings.model_fields,
    *ExecutionSettings.model_fields,
    *("data", "labeler", "phantoms", "phantom_pair", "phantom_coupling", "seed", "precision", "cache_frozen_layers"),
    *("discriminator_epochs", "discriminator_batch_size", "discriminator_learning_rate"),
    *("epochs", "batch_size", "gradient_accumulation_steps", "learning_rate", "image_learning_rate", "weight_decay"),
    *("schedule", "step_factor", "step_epochs", "min_learning_rate"),
    *("max_report_tokens", "num_beams", "length_penalty", "evaluation_split", "meteor"),
}


def check_adaptation(recipe: AdaptationSettings) -> None:
    """Refuse a recipe that names a setting which its run would not read."""
    if recipe.base_model == "":
        raise InputError("the recipe names no model to adapt; add --base-model MODEL")
    if idle := sorted(recipe.idle_settings() & recipe.model_fields_set):
        more = f" and {len(idle) - 3} more" if len(idle) > 3 else ""
        raise InputError(
            f"{', '.join(idle[:3])}{more}: cannot be set with base_model, whose parts and prompt are kept and which "
            "learns from L_RG alone; start from the adapt recipe, without that"
        )
    changed = [
        name for name, field in AdaptationSettings.model_fields.items() if getattr(recipe, name) != field.default
    ]
    if recipe.lora is None and changed:
        raise InputError(f"{changed[0]} is set, but lora is null; add --lora decoder, image_encoder or both")
    if recipe.base_model is None and not recipe.adapt_discriminator:
        raise InputError("adapt_discriminator is set, but there is no base_model; remove it, or add --base-model MODEL")
    if recipe.base_model is None and recipe.lora in ("decoder", "both") and getattr(recipe, "decoder", None) is None:
        raise InputError(f"lora is {recipe.lora!r}, which would freeze a random decoder; name one with --decoder")
    for name, plain in (("host", "cofe"), ("fine_tuning", "none")):
        if recipe.lora is not None and getattr(recipe, name) != plain:
            raise InputError(f"{name} is {getattr(recipe, name)!r}, which trains without LoRA; remove it or lora")
