"""Which layers get LoRA (Hu et al., 2022), and what trains beside them."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy

from peft import LoraConfig, PeftModel
from torch import nn
from transformers.pytorch_utils import Conv1D

from cofe.evaluation.adapters import without_layout_warnings
from cofe.modeling_cofe import CoFEForConditionalGeneration
from cofe.training.recipe import Recipe

logger = logging.getLogger(__name__)

_PARTS = {
    "decoder": ["language_model"],
    "image_encoder": ["image_encoder"],
    "both": ["language_model", "image_encoder"],
}
_TRAINED_WHOLE = ("visual_projection", "prompt_embeddings", "finding_embeddings")


def with_adapter(model: CoFEForConditionalGeneration, recipe: Recipe, save_discriminator: bool = False) -> PeftModel:
    """Freeze `model`, but for LoRA, the prompt and the projection. The adapter then holds all that can change.

    `save_discriminator` puts the discriminator's MLP in the adapter too, frozen as it is now.
    """
    model.name_or_path = ""  # or peft would look it up on the Hub at every checkpoint
    parts = _PARTS[str(recipe.lora)]
    targets = [f"{part}.{layer}" for part in parts for layer in _target_layers(getattr(model, part))]
    saved = [name for name in _TRAINED_WHOLE if getattr(model, name) is not None]
    wrapped = _wrap(model, recipe, targets, saved + ["discriminator.mlp"] * save_discriminator)
    for module in model.modules():
        if getattr(module, "track_running_stats", False):
            # A batch norm's statistics would drift in training, and no adapter holds them.
            module.register_forward_pre_hook(_stop_training)
    return wrapped.train()


@contextmanager
def lora_inside(model: CoFEForConditionalGeneration, recipe: Recipe) -> Iterator[None]:
    """Within the block, the parts that `recipe.lora` names train by LoRA, and the rest as usual. Then it is merged."""
    if recipe.lora is None:
        yield
        return
    total = count_weights(model)[1]
    parts = [getattr(model, part) for part in _PARTS[recipe.lora]]
    wrapped = [_wrap(part, recipe, _target_layers(part)) for part in parts]
    _restart_momentum_encoder(model)
    logger.info("LoRA: %.1f%% of the weights train", 100 * count_weights(model)[0] / total)
    yield
    for part in wrapped:
        part.merge_and_unload().requires_grad_(True)
    _restart_momentum_encoder(model)


def count_weights(model: nn.Module) -> tuple[int, int]:
    """Those that train, and all of them."""
    weights = list(model.parameters())
    return sum(weight.numel() for weight in weights if weight.requires_grad), sum(weight.numel() for weight in weights)


def _wrap(module: nn.Module, recipe: Recipe, targets: list[str], saved: list[str] | None = None) -> PeftModel:
    config = LoraConfig(r=recipe.lora_rank, lora_alpha=recipe.lora_alpha, target_modules=targets, modules_to_save=saved)
    with without_layout_warnings():
        return PeftModel(module, config)


def _target_layers(part: nn.Module) -> list[str]:
    """Every linear layer but the vocabulary's. A network that has none is convolutional."""
    # MultiheadAttention reads its layer's weight without calling it, so LoRA there would get no gradient.
    left_out = [module.out_proj for module in part.modules() if isinstance(module, nn.MultiheadAttention)]
    if hasattr(part, "get_output_embeddings"):
        left_out.append(part.get_output_embeddings())
    layers = {name: module for name, module in part.named_modules() if module not in left_out}
    linear = [name for name, module in layers.items() if isinstance(module, nn.Linear | Conv1D)]
    return linear or [name for name, module in layers.items() if isinstance(module, nn.Conv2d) and module.groups == 1]


def _restart_momentum_encoder(model: CoFEForConditionalGeneration) -> None:
    """It follows the image encoder tensor by tensor, so it needs the same ones."""
    if model.contrast is not None:
        model.contrast.momentum_image_encoder = deepcopy(model.image_encoder)
    model.train(model.training)


def _stop_training(module: nn.Module, inputs: object) -> None:
    module.eval()
