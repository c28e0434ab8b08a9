"""The configuration of a CoFE model."""

from collections.abc import Sequence
from inspect import get_annotations
from pathlib import Path
from typing import Any, ClassVar

from transformers import AutoConfig, PreTrainedConfig
from transformers.models.auto.modeling_auto import MODEL_FOR_MULTIMODAL_LM_MAPPING_NAMES

from .own_code import register_own_code, save_own_code, trust_own_code

FORMAT_VERSION = 1
REDUCTIONS = ("token_mean", "report_sum")

SubConfig = PreTrainedConfig | dict[str, Any] | None

# `transformers serve` has no way to register a model. It reads the config, and then looks its type up in this table.
MODEL_FOR_MULTIMODAL_LM_MAPPING_NAMES.setdefault("cofe", "CoFEForConditionalGeneration")


class CoFEConfig(PreTrainedConfig):
    """Describes a [`CoFEForConditionalGeneration`]. The losses' default weights are the paper's.

    Args:
        vision_config: The image encoder, from transformers or (as a `TimmWrapperConfig`) from timm.
        text_config: The decoder, a causal language model.
        text_encoder_config: The report encoder of the contrastive losses. `None`, as in a published model, leaves
            out every part that only training needs.
        vision_hidden_size: The width of the image encoder's tokens.
        image_size: The side of the square that the image encoder takes, in pixels.
        patch_grid: The patches along one side of the image.
        frozen_image_layers: The image encoder's first layers, which never train. The discriminator shares them.
        visual_grid: The decoder sees the patches averaged down to this many a side. `None` keeps them all.
        class_names: The discriminator's classes. The last one means that none of the others is present.
        discriminator_hidden_size: The width of the discriminator's MLP.
        discriminator_pooling: How it joins the tokens' scores: `attention`, `max`, or `map`, which places findings.
        sided_findings, zoned_findings: Those that can have a side, and a zone.
        place_confidence: A side or zone is given only if it holds this share of the map.
        counts_as: From a finding to the more general one that it also affirms.
        untrained_findings: Those of which training had no case.
        vocabulary: The findings' words, where they are not CheXpert's.
        takes_lateral: Whether a lateral view adds to the discriminator's logits.
        indication_vocab_size: The words of an indication that add to them; 0 if it takes no indication.
        donor_classes: The classes for which the model holds an average image, for `explain`.
        prompt_length: The number of learnable prompt embeddings.
        image_token_id, finding_token_id, prompt_token_id: The placeholders that `forward` fills.
        projection_dim: The width of the space in which images and reports are compared.
        momentum, queue_size, soft_target_weight, initial_temperature: The settings of the contrastive loss.
        contrastive_weight, generation_weight, counterfactual_weight: The weights of Eq. 8.
        generation_reduction: `token_mean`, or `report_sum` for Eq. 6 as it is written.
        targets: What the decoder learned to write: `reports`, `cleaned`, `consensus` or `located`.
        corpora: The `name` and `terms` of each corpus that the weights derive from.
        familiarity: A summary of the training images' features, in base64, by which unlike images are flagged.
        beat_no_baseline: Whether its run's evaluation found no clear lead over the image-blind baselines.
    """

    model_type = "cofe"
    sub_configs: ClassVar[dict[str, Any]] = {  # type: ignore[misc]
        "vision_config": AutoConfig,
        "text_config": AutoConfig,
        "text_encoder_config": AutoConfig,
    }

    vision_hidden_size: int = 768
    image_size: int = 224
    patch_grid: int = 14
    frozen_image_layers: int = 0
    visual_grid: int | None = None
    class_names: Sequence[str] = ("Finding", "No Finding")
    discriminator_hidden_size: int = 256
    discriminator_pooling: str = "attention"
    sided_findings: Sequence[str] = ()
    zoned_findings: Sequence[str] = ()
    place_confidence: float = 0.6
    counts_as: dict[str, str] | None = None
    untrained_findings: Sequence[str] = ()
    vocabulary: dict[str, Any] | None = None
    takes_lateral: bool = False
    indication_vocab_size: int = 0
    donor_classes: Sequence[str] = ()
    prompt_length: int = 0
    image_token_id: int = 0
    finding_token_id: int | None = None
    prompt_token_id: int = 1
    projection_dim: int = 384
    momentum: float = 0.995
    queue_size: int = 3200
    soft_target_weight: float = 0.4
    initial_temperature: float = 0.07
    contrastive_weight: float = 1.0
    generation_weight: float = 1.5
    counterfactual_weight: float = 1.2
    generation_reduction: str = "token_mean"
    targets: str = "reports"
    corpora: Sequence[dict[str, str]] = ()
    familiarity: str | None = None
    beat_no_baseline: bool = False
    format_version: int = FORMAT_VERSION

    # The one that transformers would write takes no argument by position, and these three may be given so.
    def __init__(
        self,
        vision_config: SubConfig = None,
        text_config: SubConfig = None,
        text_encoder_config: SubConfig = None,
        **kwargs: Any,
    ) -> None:
        for name in get_annotations(CoFEConfig).keys() - {"sub_configs"}:
            value = kwargs.pop(name, getattr(self, name))
            setattr(self, name, list(value) if isinstance(value, list | tuple) else value)
        if self.format_version > FORMAT_VERSION:
            raise ValueError(
                f"this model has format version {self.format_version}, and this cofe reads up to {FORMAT_VERSION}; "
                "upgrade cofe"
            )
        if self.generation_reduction not in REDUCTIONS:
            raise ValueError(f"generation_reduction is {self.generation_reduction!r}; choose one of {REDUCTIONS}")
        parts = {"vision_config": vision_config, "text_config": text_config, "text_encoder_config": text_encoder_config}
        register_own_code(kwargs | parts)
        self.vision_config = sub_config(vision_config or {"model_type": "vit"})
        self.text_config = sub_config(text_config or {"model_type": "gpt2"})
        self.text_encoder_config = sub_config(text_encoder_config) if text_encoder_config else None
        kwargs.setdefault("tie_word_embeddings", getattr(self.text_config, "tie_word_embeddings", False))
        super().__init__(**kwargs)

    @classmethod
    def get_config_dict(cls, pretrained_model_name_or_path: Any, **kwargs: Any) -> Any:
        settings, unused = super().get_config_dict(pretrained_model_name_or_path, **kwargs)
        if __name__.startswith("transformers_modules."):  # the repository's code is trusted, as this is some of it
            trust_own_code(settings, pretrained_model_name_or_path, **kwargs)
        return settings, unused

    def save_pretrained(self, save_directory: Any, *args: Any, **kwargs: Any) -> None:
        vars(self).pop("own_code", None)
        if record := save_own_code(self, Path(save_directory)):
            self.own_code = record
        super().save_pretrained(save_directory, *args, **kwargs)

    @property
    def image_seq_length(self) -> int:
        """The visual tokens that the decoder sees: one for the whole image, then the grid."""
        return 1 + (self.visual_grid or self.patch_grid) ** 2


def sub_config(value: PreTrainedConfig | dict[str, Any]) -> PreTrainedConfig:
    return AutoConfig.for_model(**value) if isinstance(value, dict) else value
