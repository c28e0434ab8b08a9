"""Declares each setting once, grouped by the first stage that reads it. Flags, help and checks follow from this."""

from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
)

from cofe.processing.prompts import PAPER_INSTRUCTION
from cofe.processing.vocabulary import CHEXPERT

Share = Annotated[float, Field(ge=0, le=1)]
Architecture = dict[str, Any]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class DataSettings(Settings):
    data: str | None = Field(None, description="a corpus or prepared data")
    labeler: str = Field("rules", description="labels a corpus that is not yet prepared, and scores the reports")
    counterfactuals: str | None = Field(None, description="a folder from `cofe mine`, to use in place of mining")
    phantoms: NonNegativeInt = Field(0, description="with no data, draw this many phantoms")
    phantom_pair: tuple[str, str] | None = Field(None, description="two findings that co-occur, except in test")
    phantom_coupling: Share = Field(1.0, description="how often the second of that pair copies the first")
    phantom_faintest: Share = Field(1.0, description="a lesion keeps from this share of its contrast to all of it")

    @field_validator("phantom_pair")
    @classmethod
    def _names_findings(cls, pair: tuple[str, str] | None) -> tuple[str, str] | None:
        if pair is not None and not set(pair) <= set(CHEXPERT.findings):
            raise ValueError('name two findings, as in "[Cardiomegaly, Pleural Effusion]"')
        return pair


class ReadingSettings(Settings):
    """`cofe prepare`'s flags, for data that is not yet prepared."""

    section: Literal["findings", "impression", "both"] = Field("findings", description="the part of a report to learn")
    split_file: str | None = Field(None, description="an annotation.json whose split to use")
    images: str | None = Field(None, description="where the images are, if not in the usual place")
    reports: str | None = Field(None, description="where MIMIC-CXR's or Open-i's reports are, likewise")
    image_column: str | None = Field(None, description="your table's column of image paths")
    report_column: str | None = Field(None, description="its column of reports")
    impression_column: str | None = Field(None, description="its column of impressions")
    id_column: str | None = Field(None, description="its column of study ids")
    patient_column: str | None = Field(None, description="its column of patient ids")
    split_column: str | None = Field(None, description="its column of splits")
    view_column: str | None = Field(None, description="its column of views")
    lateral_column: str | None = Field(None, description="its column of lateral views' paths")
    indication_column: str | None = Field(None, description="its column of indications")


class PixelSettings(Settings):
    equalize_images: bool = Field(False, description="equalise each image's histogram, as MIMIC-CXR-JPG's are")


class RunSettings(Settings):
    evaluation_split: Literal["test", "validation"] = Field("test", description="use validation while you tune")
    meteor: bool = Field(True, description="score METEOR too, where its extra and Java are installed")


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
    discriminator_pooling: Literal["attention", "max", "map"] = Field(
        "attention", description="map also learns where each finding is; max suits a scratch encoder"
    )
    sham_share: NonNegativeFloat = Field(0, description="same-label patch swaps added to its data, for each study")
    discriminator_epochs: PositiveInt = Field(10, description="epochs of pre-training on labels")
    discriminator_batch_size: PositiveInt = Field(32, description="for each process")
    discriminator_learning_rate: PositiveFloat = Field(1e-3, description="of the MLP")
    discriminator_image_learning_rate: NonNegativeFloat = Field(1e-4, description="of the image layers; 0 freezes them")


class SupervisionSettings(Settings):
    """What the discriminator learns, and from what besides the corpus's reports."""

    vocabulary: str = Field("chexpert", description="the findings: chexpert, extended or a YAML file")
    extra_data: tuple[str, ...] = Field((), description="more corpora, which may have labels or boxes and no reports")
    planted_lesions: NonNegativeInt = Field(0, description="draw this many lesions on training images")
    moved_lesions: NonNegativeInt = Field(0, description="of those, draw this many again in the other lung")

    @field_validator("extra_data", mode="before")
    @classmethod
    def _one_path_or_many(cls, paths: object) -> object:
        return tuple(map(str, paths)) if isinstance(paths, list | tuple) else () if paths is None else (str(paths),)


class StudySettings(Settings):
    """What the model reads besides the frontal view."""

    use_lateral: bool = Field(False, description="also read the lateral view, which doubles the encoder's work")
    use_indication: bool = Field(False, description="also read why the study was asked for")


class MiningSettings(Settings):
    bank_size: PositiveInt = Field(1380, description="the most studies that negatives are chosen from")
    negatives: Literal["bleu", "random", "image"] = Field("bleu", description="a donor of like report, or like image")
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
    targets: Literal["reports", "cleaned", "consensus", "located"] = Field(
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


class TwinSettings(Settings):
    twins: tuple[Literal["plant", "move", "remove"], ...] = Field((), description="the kinds for joint training")

    @field_validator("twins", mode="before")
    @classmethod
    def _one_kind_or_many(cls, kinds: object) -> object:
        return () if kinds in (None, "none") else (kinds,) if isinstance(kinds, str) else kinds


class SelectionSettings(Settings):
    best_epoch_by: Literal["cider", "findings"] = Field("cider", description="findings: their F1, a wrong side a miss")


class GenerationSettings(Settings):
    num_beams: PositiveInt = Field(3, description="the published model's default; validation is always greedy")
    length_penalty: float = Field(1.0, description="of beam search")


class AdaptationSettings(Settings):
    base_model: str | None = Field(None, description="a trained model to adapt: a Hub id, a model folder or a run")
    lora: Literal["decoder", "image_encoder", "both"] | None = Field(None, description="the parts that train by LoRA")
    lora_rank: PositiveInt = Field(8, description="of each LoRA update")
    lora_alpha: PositiveInt = Field(16, description="an update is scaled by this over the rank")
    adapt_discriminator: bool = Field(True, description="refit the base model's last layer for the findings at hand")


class HostSettings(Settings):
    host: Literal["cofe", "vanilla", "r2gen"] = Field(
        "cofe", description="the Vanilla Transformer and R2Gen are for comparison"
    )
    frozen_image_encoder: bool = Field(False, description="not for CoFE: it never trains, so its output is cached")

    @field_validator("frozen_image_encoder")
    @classmethod
    def _is_for_the_vanilla_host(cls, frozen: bool, info: ValidationInfo) -> bool:
        if frozen and info.data.get("host") == "cofe":
            raise ValueError("that is for the vanilla host and r2gen; CoFE takes frozen_image_layers")
        return frozen


class FineTuningSettings(Settings):
    fine_tuning: Literal["none", "control", "pcss", "cube", "sequence", "mixed"] = Field(
        "none", description="a last stage with P-CSS, Cube, Cube then P-CSS, both at once, or (control) neither"
    )
    fine_tuning_epochs: PositiveInt = Field(10, description="in all; a sequence gives each method half")
    fine_tuning_learning_rate: PositiveFloat = Field(1e-5, description="constant, unless the schedule is cosine")
    cube_share: Share = Field(0.25, description="of the samples, whose sentences are shuffled")
    pcss_share: Share = Field(0.25, description="of the samples that it can change, from which a class is hidden")
    pcss_form: Literal["paper", "swap"] = Field(
        "paper", description="paper: zeros hide any class; swap: a normal study's features hide one of several findings"
    )
    prototype_threshold: PositiveFloat = Field(0.14, description="as on 49 positions, whatever the grid")

    @field_validator("fine_tuning_epochs")
    @classmethod
    def _has_an_epoch_for_each_method(cls, epochs: int, info: ValidationInfo) -> int:
        if epochs < 2 and info.data.get("fine_tuning") == "sequence":
            raise ValueError("a sequence needs 2 or more")
        return epochs

    @property
    def uses_pcss(self) -> bool:
        return self.fine_tuning in ("pcss", "sequence", "mixed")

    @property
    def uses_cube(self) -> bool:
        return self.fine_tuning in ("cube", "sequence", "mixed")


class SwapSettings(Settings):
    pcss_swap_parts: tuple[Literal["donor", "affirmed", "sparing"], ...] = Field(
        ("donor", "affirmed", "sparing"), description="the swap form's differences from the paper's, to ablate them"
    )


class BatchingSettings(Settings):
    """These change the trained weights."""

    group_by_length: bool = Field(True, description="a step holds reports of like length, which saves padding")


class ExecutionSettings(Settings):
    """These may change while a run is interrupted."""

    loader_workers: NonNegativeInt = Field(0, description="processes that read images")
    shared_cache: bool = Field(False, description="also keep the frozen layers' output where other runs find it")
    checkpoint_minutes: NonNegativeFloat = Field(15, description="between checkpoints within an epoch")
    gradient_checkpointing: bool = Field(False, description="recompute activations: less memory, slower steps")
    torch_compile: bool = Field(False, description="compile the blocks that train")
    report_to: tuple[str, ...] = Field((), description="Trainer's loggers, such as tensorboard, wandb or mlflow")

    @field_validator("report_to", mode="before")
    @classmethod
    def _one_or_many(cls, names: object) -> object:
        return () if names in (None, "none") else (names,) if isinstance(names, str) else names
