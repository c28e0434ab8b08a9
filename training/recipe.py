"""Every setting of a run, grouped by the first stage that reads it. The defaults are the paper's."""

from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from cofe.processing.prompts import PAPER_INSTRUCTION
from cofe.training.settings import Architecture, Settings, Share
from cofe.training.settings.adaptation import AdaptationSettings
from cofe.training.settings.execution import BatchingSettings, ExecutionSettings
from cofe.training.settings.fine_tuning import FineTuningSettings, HostSettings

FORMAT_VERSION = 1


class DataSettings(Settings):
    data: str | None = Field(None, description="a corpus or prepared data")
    labeler: str = Field("rules", description="labels a corpus that is not yet prepared, and scores the reports")
    counterfactuals: str | None = Field(None, description="a folder from `cofe mine`, to use in place of mining")
    phantoms: NonNegativeInt = Field(0, description="with no data, draw this many phantoms")
    phantom_pair: tuple[str, str] | None = Field(None, description="two findings that co-occur, except in test")
    phantom_coupling: Share = Field(1.0, description="how often the second of that pair copies the first")


class VisionSettings(Settings):
    seed: Annotated[int, Field(ge=0, lt=2**32)] = Field(0, description="seeds every stage")
    precision: Literal["auto", "fp32", "bf16", "fp16"] = Field("auto", description="auto: the fastest on this device")
    image_encoder: str | None = Field(
        "timm/vit_small_patch16_224.augreg_in21k_ft_in1k", description="Hub id or folder; null trains one from scratch"
    )
    scratch_image_encoder: Architecture = Field(
        {"model_type": "timm_wrapper", "architecture": "vit_small_patch16_224"}, description="its config, if null"
    )
    image_size: PositiveInt = Field(224, description="images are squashed to this many pixels a side")
    frozen_image_layers: NonNegativeInt = Field(0, description="the encoder's first layers, which never train")
    cache_frozen_layers: bool = Field(True, description="keep their output on disk, about 0.2 MB a study for ViT-S")


class DiscriminatorSettings(Settings):
    discriminator_hidden_size: PositiveInt = Field(256, description="the width of its MLP")
    discriminator_pooling: Literal["attention", "max"] = Field("attention", description="max suits a scratch encoder")
    sham_share: NonNegativeFloat = Field(0, description="same-label patch swaps added to its data, for each study")
    discriminator_epochs: PositiveInt = Field(10, description="epochs of pre-training on labels")
    discriminator_batch_size: PositiveInt = Field(32, description="for each process")
    discriminator_learning_rate: PositiveFloat = Field(1e-3, description="of the MLP")
    discriminator_image_learning_rate: PositiveFloat = Field(1e-4, description="of the image layers")


class MiningSettings(Settings):
    bank_size: PositiveInt = Field(1380, description="the most studies that negatives are chosen from")
    negatives: Literal["bleu", "random"] = Field("bleu", description="how the donor is chosen")
    search: Literal["raster", "single", "ranked"] = Field("raster", description="how patches are tried")
    max_patch_share: Annotated[float, Field(gt=0, le=1)] = Field(1.0, description="give up past this share of patches")
    flip_margin: NonNegativeFloat = Field(0, description="how far below its threshold a label must fall, in logits")
    max_searches: PositiveInt | None = Field(None, description="the most (study, label) pairs, findings first")


class ModelSettings(Settings):
    decoder: str | None = Field("healx/gpt-2-pubmed-medium", description="Hub id or folder; null: from scratch")
    scratch_decoder: Architecture = Field(
        {"model_type": "gpt2", "n_embd": 1024, "n_layer": 24, "n_head": 16}, description="its config, if null"
    )
    text_encoder: str | None = Field(
        "microsoft/BiomedNLP-BiomedBERT-base-uncased-abstract-fulltext",
        description="Hub id or folder; null: from scratch",
    )
    scratch_text_encoder: Architecture = Field({"model_type": "bert"}, description="its config, if null")
    vocab_size: Annotated[int, Field(ge=400)] = Field(4000, description="the most pieces in a learned tokenizer")
    visual_grid: PositiveInt | None = Field(None, description="average the decoder's patches down to this many a side")
    prompt: Literal["paper", "predicted", "plain"] = Field("paper", description="what the prompt holds")
    instruction: str = Field(PAPER_INSTRUCTION, description="the words that the learnable prompt starts from")
    name_counterfactual_label: bool = Field(False, description="the paper prompt also names the label after the swap")
    max_report_tokens: PositiveInt = Field(160, description="the longest report, in training and in generation")
    projection_dim: PositiveInt = Field(384, description="the width in which images and reports are compared")
    momentum: Share = Field(0.995, description="of the momentum encoders")
    queue_size: NonNegativeInt = Field(3200, description="earlier studies that serve as contrastive negatives")
    soft_target_weight: Share = Field(0.4, description="the momentum encoders' part in the contrastive target")
    initial_temperature: Annotated[float, Field(ge=0.001, le=0.5)] = Field(0.07, description="it is then learned")
    contrastive_weight: NonNegativeFloat = Field(1.0, description="of L_IRC")
    generation_weight: NonNegativeFloat = Field(1.5, description="of L_RG")
    counterfactual_weight: NonNegativeFloat = Field(1.2, description="of L_CF")
    generation_reduction: Literal["token_mean", "report_sum"] = Field("token_mean", description="how L_RG is averaged")


class TrainingSettings(Settings):
    targets: Literal["reports", "cleaned", "consensus"] = Field(
        "reports", description="what the decoder learns to write"
    )
    decoder_epochs: NonNegativeInt = Field(0, description="of the decoder alone, before joint training")
    decoder_learning_rate: PositiveFloat = Field(1e-3, description="in those epochs")
    epochs: PositiveInt = Field(50, description="of joint training")
    batch_size: PositiveInt = Field(8, description="for each process")
    gradient_accumulation_steps: PositiveInt = Field(1, description="batches in one optimizer step")
    learning_rate: PositiveFloat = Field(1e-4, description="of AdamW")
    image_learning_rate: PositiveFloat | None = Field(None, description="of the image layers, if it differs")
    weight_decay: NonNegativeFloat = Field(0.02, description="of weight matrices")
    schedule: Literal["step", "cosine"] = Field("step", description="cosine starts with a short warm-up")
    step_factor: Annotated[float, Field(gt=0, le=1)] = Field(0.1, description="each step multiplies the rate by this")
    step_epochs: PositiveInt = Field(2, description="epochs between steps")
    min_learning_rate: NonNegativeFloat = Field(1e-6, description="where the steps stop")
    first_validation_epoch: PositiveInt = Field(1, description="earlier epochs are neither validated nor chosen")


class GenerationSettings(Settings):
    num_beams: PositiveInt = Field(3, description="the published model's default; validation is always greedy")
    length_penalty: float = Field(1.0, description="of beam search")


class RunSettings(Settings):
    evaluation_split: Literal["test", "validation"] = Field("test", description="use validation while you tune")
    meteor: bool = Field(True, description="score METEOR too, where its extra and Java are installed")


class Recipe(
    ExecutionSettings,
    RunSettings,
    GenerationSettings,
    FineTuningSettings,
    BatchingSettings,
    TrainingSettings,
    AdaptationSettings,
    HostSettings,
    ModelSettings,
    MiningSettings,
    DiscriminatorSettings,
    VisionSettings,
    DataSettings,
):
    def part(self, *groups: type[Settings]) -> dict[str, Any]:
        return self.model_dump(mode="json", include={name for group in groups for name in group.model_fields})

    @property
    def uses_text_encoder(self) -> bool:
        return bool(self.contrastive_weight or self.counterfactual_weight)

    @property
    def uses_counterfactuals(self) -> bool:
        return bool(self.counterfactual_weight) or self.prompt == "paper"

    @property
    def uses_cache(self) -> bool:
        return bool(self.frozen_image_layers) and self.cache_frozen_layers
