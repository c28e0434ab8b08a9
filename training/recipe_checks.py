"""Refuses, or warns of, a setting which its run would not read."""

import logging
from collections.abc import Collection

from cofe.processing.errors import InputError
from cofe.training.recipe import Recipe
from cofe.training.settings.adaptation import AdaptationSettings
from cofe.training.settings.execution import BatchingSettings, ExecutionSettings
from cofe.training.settings.fine_tuning import FineTuningSettings, HostSettings

logger = logging.getLogger(__name__)

_PCSS_SETTINGS = {"pcss_share", "pcss_form", "prototype_threshold"}
# Listed by what is read, so that a new setting is refused until these kinds of run support it.
_ALWAYS_READ = {
    *BatchingSettings.model_fields,
    *ExecutionSettings.model_fields,
    *("data", "labeler", "phantoms", "phantom_pair", "phantom_coupling", "seed", "precision", "cache_frozen_layers"),
    *("epochs", "batch_size", "gradient_accumulation_steps", "learning_rate", "image_learning_rate", "weight_decay"),
    *("schedule", "step_factor", "step_epochs", "min_learning_rate"),
    *("max_report_tokens", "num_beams", "length_penalty", "evaluation_split", "meteor"),
}
_READ_WHEN_ADAPTING = {
    *_ALWAYS_READ,
    *AdaptationSettings.model_fields,
    *("discriminator_epochs", "discriminator_batch_size", "discriminator_learning_rate", "targets"),
}
_READ_BY_VANILLA = {
    *_ALWAYS_READ,
    *HostSettings.model_fields,
    *FineTuningSettings.model_fields,
    *("image_encoder", "scratch_image_encoder", "image_size", "decoder", "scratch_decoder", "vocab_size"),
    "first_validation_epoch",
}


def idle_settings(recipe: Recipe) -> set[str]:
    """Those that a base model settles, or that the Vanilla Transformer has no use for."""
    if recipe.base_model is not None:
        return Recipe.model_fields.keys() - _READ_WHEN_ADAPTING
    return Recipe.model_fields.keys() - _READ_BY_VANILLA if recipe.host == "vanilla" else set()


def check_recipe(recipe: Recipe) -> None:
    if recipe.base_model == "":
        raise InputError("the recipe names no model to adapt; add --base-model MODEL")
    if idle := sorted(idle_settings(recipe) & recipe.model_fields_set):
        named = ", ".join(idle[:3]) + (f" and {len(idle) - 3} more" if len(idle) > 3 else "")
        if recipe.base_model is None:
            raise InputError(f"{named}: cannot be set for the vanilla host; base it on vanilla-cpu, without that")
        raise InputError(
            f"{named}: cannot be set with base_model, whose parts and prompt are kept and which learns from L_RG "
            "alone; start from the adapt recipe, without that"
        )
    if recipe.phantom_pair is not None and recipe.data is not None:
        raise InputError("phantom_pair plants a bias in phantoms, and data names a corpus; leave one of them out")
    _check_adaptation(recipe)


def warn_of_unread(recipe: Recipe, given: Collection[str]) -> None:
    """Not refused, since a recipe may switch off a part that its base has settings for. `given` are the flags."""
    changed = {
        name for name, field in FineTuningSettings.model_fields.items() if getattr(recipe, name) != field.default
    }
    unread = {name: "fine_tuning" for name in changed & {"cube_share"} if not recipe.uses_cube}
    unread |= {name: "fine_tuning" for name in changed & _PCSS_SETTINGS if not recipe.uses_pcss}
    for part in ("image_encoder", "decoder", "text_encoder"):
        if f"scratch_{part}" in given and getattr(recipe, part) is not None:
            unread[f"scratch_{part}"] = part
    for name, switch in sorted(unread.items()):
        logger.warning("%s has no effect, as %s is %r; change that too", name, switch, getattr(recipe, switch))


def _check_adaptation(recipe: Recipe) -> None:
    fields = AdaptationSettings.model_fields
    changed = [name for name, field in fields.items() if getattr(recipe, name) != field.default]
    if recipe.lora is None and changed:
        raise InputError(f"{changed[0]} is set, but lora is null; add --lora decoder, image_encoder or both")
    if recipe.base_model is not None and recipe.targets == "consensus":
        raise InputError("targets is 'consensus', which a model cannot be adapted to; choose reports or cleaned")
    if recipe.base_model is None and not recipe.adapt_discriminator:
        raise InputError("adapt_discriminator is set, but there is no base_model; remove it, or add --base-model MODEL")
    if recipe.base_model is None and recipe.lora in ("decoder", "both") and recipe.decoder is None:
        raise InputError(f"lora is {recipe.lora!r}, which would freeze a random decoder; name one with --decoder")
    if recipe.lora is not None and recipe.fine_tuning != "none":
        raise InputError(f"fine_tuning is {recipe.fine_tuning!r}, which trains without LoRA; remove it or lora")
