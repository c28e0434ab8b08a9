"""Refuses, or warns of, a setting which its run would not read."""

import logging
from collections.abc import Collection, Iterable

from cofe.processing.errors import InputError
from cofe.training.recipes.recipe import Recipe
from cofe.training.recipes.settings import (
    AdaptationSettings,
    BatchingSettings,
    ExecutionSettings,
    FineTuningSettings,
    HostSettings,
    MiningSettings,
    ReadingSettings,
)

logger = logging.getLogger(__name__)

_PCSS_SETTINGS = ("pcss_share", "pcss_form", "pcss_swap_parts", "prototype_threshold")
_PARTS = ("image_encoder", "decoder", "text_encoder")
# Listed by what is read, so that a new setting is refused until these kinds of run support it.
_ALWAYS_READ = {
    *BatchingSettings.model_fields,
    *ExecutionSettings.model_fields,
    *ReadingSettings.model_fields,
    *("data", "labeler", "phantoms", "phantom_pair", "phantom_coupling", "seed", "precision", "cache_frozen_layers"),
    "phantom_faintest",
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
    "pcss_swap_parts",
    *("image_encoder", "scratch_image_encoder", "image_size", "decoder", "scratch_decoder", "vocab_size"),
    "first_validation_epoch",
    "equalize_images",
}


def idle_settings(recipe: Recipe) -> set[str]:
    """Those that a base model settles, or that a comparison model has no use for."""
    if recipe.base_model is not None:
        return Recipe.model_fields.keys() - _READ_WHEN_ADAPTING
    return Recipe.model_fields.keys() - _READ_BY_VANILLA if recipe.host != "cofe" else set()


def check_recipe(recipe: Recipe) -> None:
    if recipe.base_model == "":
        raise InputError("the recipe names no model to adapt; add --base-model MODEL")
    if idle := sorted(idle_settings(recipe) & recipe.model_fields_set):
        named = ", ".join(idle[:3]) + (f" and {len(idle) - 3} more" if len(idle) > 3 else "")
        if recipe.base_model is None:
            raise InputError(f"{named}: cannot be set for the {recipe.host} host; base it on vanilla-cpu, without that")
        raise InputError(
            f"{named}: cannot be set with base_model, whose parts and prompt are kept and which learns from L_RG "
            "alone; start from the adapt recipe, without that"
        )
    if recipe.phantom_pair is not None and recipe.data is not None:
        raise InputError("phantom_pair plants a bias in phantoms, and data names a corpus; leave one of them out")
    if (recipe.use_lateral or recipe.use_indication) and recipe.prompt != "predicted":
        raise InputError(
            f"use_lateral and use_indication reach the report through the predicted findings, and prompt is "
            f"{recipe.prompt!r}; add --prompt predicted, or set both to false"
        )
    # With a removal among them, a recipe's twins are still of use when planting is switched off.
    drawn = {"plant": recipe.planted_lesions, "move": min(recipe.planted_lesions, recipe.moved_lesions), "remove": 1}
    if recipe.twins and not any(drawn[kind] for kind in recipe.twins):
        raise InputError(f"twins is {list(recipe.twins)}, and none is drawn; raise planted_lesions and moved_lesions")
    _check_adaptation(recipe)


def switched_off(recipe: Recipe) -> dict[str, str]:
    """The settings that another one leaves without effect, each with that other's name."""
    switches: list[tuple[bool, str, Iterable[str]]] = [
        (recipe.fine_tuning == "none", "fine_tuning", ["fine_tuning_epochs", "fine_tuning_learning_rate"]),
        (recipe.pcss_form != "swap", "pcss_form", ["pcss_swap_parts"]),
        (not recipe.uses_pcss, "fine_tuning", _PCSS_SETTINGS),
        (not recipe.uses_cube, "fine_tuning", ["cube_share"]),
        (not recipe.uses_counterfactuals, "counterfactual_weight", MiningSettings.model_fields),
        (recipe.counterfactuals is not None, "counterfactuals", MiningSettings.model_fields),
        (not recipe.planted_lesions, "planted_lesions", ["moved_lesions"]),
        (recipe.num_beams == 1, "num_beams", ["length_penalty"]),
        *((getattr(recipe, part) is not None, part, [f"scratch_{part}"]) for part in _PARTS),
    ]
    return {name: switch for is_off, switch, names in switches if is_off for name in names}


def warn_of_unread(recipe: Recipe, flags: Collection[str]) -> None:
    """Only of flags, and of P-CSS's and Cube's own settings: a recipe may switch off a part that its base has tuned."""
    for name, switch in switched_off(recipe).items():
        is_tuned = (
            name in (*_PCSS_SETTINGS, "cube_share") and getattr(recipe, name) != Recipe.model_fields[name].default
        )
        if is_tuned or name in flags:
            logger.warning("%s has no effect, as %s is %r; change that too", name, switch, getattr(recipe, switch))


def _check_adaptation(recipe: Recipe) -> None:
    fields = AdaptationSettings.model_fields
    changed = [name for name, field in fields.items() if getattr(recipe, name) != field.default]
    if recipe.lora is None and changed:
        raise InputError(f"{changed[0]} is set, but lora is null; add --lora decoder, image_encoder or both")
    if recipe.base_model is not None and recipe.targets == "consensus":
        raise InputError(
            "targets is 'consensus', which a model cannot be adapted to; choose located, reports or cleaned"
        )
    if recipe.base_model is None and not recipe.adapt_discriminator:
        raise InputError("adapt_discriminator is set, but there is no base_model; remove it, or add --base-model MODEL")
    if recipe.base_model is None and recipe.lora in ("decoder", "both") and recipe.decoder is None:
        raise InputError(f"lora is {recipe.lora!r}, which would freeze a random decoder; name one with --decoder")
    if recipe.lora is not None and recipe.fine_tuning != "none":
        raise InputError(f"fine_tuning is {recipe.fine_tuning!r}, which trains without LoRA; remove it or lora")
