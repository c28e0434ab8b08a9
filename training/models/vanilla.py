"""The Vanilla Transformer of Song et al. (2024): a CNN's feature map, read by a stock encoder-decoder."""

import math
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from transformers import AutoConfig, AutoModelForSeq2SeqLM, GenerationConfig, PreTrainedConfig, PreTrainedModel

from cofe.configuration_cofe import sub_config
from cofe.image_encoder import ImageEncoder, backbone_tokens
from cofe.processing.errors import InputError
from cofe.training.models.pretrained import copy_weights, load_backbone, loading, scratch_config
from cofe.training.recipes.recipe import Recipe

FORMAT_VERSION = 1


class VanillaConfig(PreTrainedConfig):
    model_type = "cofe_vanilla"
    sub_configs: ClassVar[dict[str, Any]] = {"vision_config": AutoConfig, "text_config": AutoConfig}  # type: ignore[misc]

    def __init__(
        self,
        vision_config: Any = None,
        text_config: Any = None,
        vision_hidden_size: int = 2048,
        patch_grid: int = 7,
        format_version: int = FORMAT_VERSION,
        **kwargs: Any,
    ) -> None:
        self.format_version = format_version
        self.vision_config, self.text_config = map(
            sub_config, (vision_config or {"model_type": "resnet"}, text_config or {"model_type": "bart"})
        )
        self.vision_hidden_size = vision_hidden_size
        self.patch_grid = patch_grid
        kwargs.setdefault("tie_word_embeddings", getattr(self.text_config, "tie_word_embeddings", False))
        super().__init__(**kwargs)


class VanillaTransformer(PreTrainedModel):
    """Takes `pixel_values`, or in their place the `image_states` that its image encoder gives for them."""

    config: VanillaConfig
    config_class = VanillaConfig
    title = "Vanilla Transformer"
    main_input_name = "pixel_values"
    accepts_loss_kwargs = False
    _supports_sdpa = True

    def __init__(self, config: VanillaConfig) -> None:
        super().__init__(config)
        self.image_encoder = ImageEncoder(config.vision_config, frozen_layers=0)
        self.projection = nn.Linear(config.vision_hidden_size, config.text_config.hidden_size)
        self.transformer = self.new_transformer(config.text_config)
        self.post_init()

    @staticmethod
    def new_transformer(text_config: Any) -> Any:
        return AutoModelForSeq2SeqLM.from_config(text_config)

    @classmethod
    @torch.no_grad()
    def from_recipe(cls, recipe: Recipe, tokenizer: Any) -> Self:
        ids = {"eos_token_id": tokenizer.eos_token_id, "pad_token_id": tokenizer.pad_token_id}
        with loading("scratch_decoder", recipe.scratch_decoder):
            text_config = scratch_config(
                recipe.scratch_decoder, vocab_size=len(tokenizer), decoder_start_token_id=ids["eos_token_id"], **ids
            )
        if recipe.decoder is not None or not text_config.is_encoder_decoder:
            raise InputError(
                f"the {recipe.host} host needs decoder: null and a scratch_decoder such as bart; base it on vanilla-cpu"
            )
        text_config.bos_token_id = text_config.forced_eos_token_id = None
        backbone = load_backbone(recipe).eval()
        with loading("image_size", recipe.image_size):
            _, tokens, width = backbone_tokens(backbone, torch.zeros(1, 3, recipe.image_size, recipe.image_size)).shape
        grid = math.isqrt(tokens)
        needed = max(grid**2, recipe.max_report_tokens + 1)
        if needed > (positions := getattr(text_config, "max_position_embeddings", needed)):
            raise InputError(
                f"scratch_decoder has {positions} positions and needs {needed}; raise max_position_embeddings"
            )
        with loading("scratch_decoder", recipe.scratch_decoder):
            model = cls(VanillaConfig(backbone.config, text_config, width, grid))
        copy_weights(model.image_encoder.backbone, backbone)
        if recipe.frozen_image_encoder:
            model.image_encoder.freeze()
        model.set_generation(recipe)
        return model

    def set_generation(self, recipe: Recipe) -> None:
        text_config = self.config.text_config
        self.transformer.generation_config = GenerationConfig(
            max_new_tokens=recipe.max_report_tokens,
            num_beams=recipe.num_beams,
            **{name: getattr(text_config, name) for name in ("decoder_start_token_id", "eos_token_id", "pad_token_id")},
            **({"length_penalty": recipe.length_penalty} if recipe.num_beams > 1 else {}),
        )

    def forward(
        self,
        labels: Tensor,
        pixel_values: Tensor | None = None,
        image_states: Tensor | None = None,
        kept_patches: Tensor | None = None,
    ) -> dict[str, Tensor]:
        """labels: [batch, length], the report and its end token. kept_patches: [batch, patches], false where masked."""
        embeddings = self._embed(pixel_values, image_states, kept_patches)
        return {"loss": self.transformer(inputs_embeds=embeddings, labels=labels, use_cache=False).loss}

    def generate(self, pixel_values: Tensor | None = None, image_states: Tensor | None = None, **options: Any) -> Any:
        return self.transformer.generate(inputs_embeds=self._embed(pixel_values, image_states).detach(), **options)

    def save_pretrained(self, save_directory: Any, *args: Any, **kwargs: Any) -> None:  # type: ignore[override]
        # Trainer resumes with load_state_dict, which does not know the Hub's names for a backbone's tensors.
        kwargs["save_original_format"] = False
        super().save_pretrained(save_directory, *args, **kwargs)

    def _embed(self, pixel_values: Tensor | None, image_states: Tensor | None, kept: Tensor | None = None) -> Tensor:
        tokens = self.image_encoder(pixel_values) if image_states is None else image_states
        patches = tokens[:, -(self.config.patch_grid**2) :]
        return self.projection(patches if kept is None else patches * kept[..., None])
