"""Builds, feeds and loads the Vanilla Transformer that a recipe describes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import Dataset
from transformers import AutoTokenizer, GenerationConfig

from cofe.evaluation.processes import in_batches, shared_map
from cofe.image_encoder import backbone_tokens
from cofe.losses import IGNORE_INDEX
from cofe.processing.errors import InputError
from cofe.processing.formats import read_record
from cofe.training.hosts.vanilla import FORMAT_VERSION, VanillaConfig, VanillaTransformer
from cofe.training.images import Images
from cofe.training.pretrained import copy_weights, load_backbone, loading, scratch_config
from cofe.training.recipe import Recipe
from cofe.training.studies import Studies

GENERATION_BATCH = 64


@torch.no_grad()
def build_vanilla(recipe: Recipe, tokenizer: Any) -> VanillaTransformer:
    ids = {"eos_token_id": tokenizer.eos_token_id, "pad_token_id": tokenizer.pad_token_id}
    with loading("scratch_decoder", recipe.scratch_decoder):
        text_config = scratch_config(
            recipe.scratch_decoder, vocab_size=len(tokenizer), decoder_start_token_id=ids["eos_token_id"], **ids
        )
    if recipe.decoder is not None or not text_config.is_encoder_decoder:
        raise InputError(
            "the vanilla host needs decoder: null and a scratch_decoder such as bart; base it on vanilla-cpu"
        )
    text_config.bos_token_id = text_config.forced_eos_token_id = None
    backbone = load_backbone(recipe).eval()
    with loading("image_size", recipe.image_size):
        _, tokens, width = backbone_tokens(backbone, torch.zeros(1, 3, recipe.image_size, recipe.image_size)).shape
    grid = math.isqrt(tokens)
    needed = max(grid**2, recipe.max_report_tokens + 1)
    if needed > (positions := getattr(text_config, "max_position_embeddings", needed)):
        raise InputError(f"scratch_decoder has {positions} positions and needs {needed}; raise max_position_embeddings")
    with loading("scratch_decoder", recipe.scratch_decoder):
        model = VanillaTransformer(VanillaConfig(backbone.config, text_config, width, grid))
    copy_weights(model.image_encoder.backbone, backbone)
    if recipe.frozen_image_encoder:
        model.image_encoder.freeze()
    set_generation(model, recipe)
    return model


def set_generation(model: VanillaTransformer, recipe: Recipe) -> None:
    text_config = model.config.text_config
    model.transformer.generation_config = GenerationConfig(
        max_new_tokens=recipe.max_report_tokens,
        num_beams=recipe.num_beams,
        **{name: getattr(text_config, name) for name in ("decoder_start_token_id", "eos_token_id", "pad_token_id")},
        **({"length_penalty": recipe.length_penalty} if recipe.num_beams > 1 else {}),
    )


def load_vanilla(folder: Path, recipe: Recipe) -> tuple[VanillaTransformer, Any]:
    """The model and tokenizer that a run of `recipe` saved in `folder`."""
    read_record(folder / "config.json", FORMAT_VERSION, "remove its folder, and train again")
    model = VanillaTransformer.from_pretrained(folder)
    set_generation(model, recipe)
    return model, AutoTokenizer.from_pretrained(folder / "tokenizer")


def save_vanilla(model: VanillaTransformer, tokenizer: Any, folder: Path) -> None:
    model.save_pretrained(folder)
    # Apart from config.json, whose model type AutoTokenizer would look up and not find.
    tokenizer.save_pretrained(folder / "tokenizer")


@torch.no_grad()
def generate_vanilla(model: VanillaTransformer, tokenizer: Any, images: Images) -> list[str]:
    """Every process calls it, and gets every report."""

    def write(studies: Sequence[int]) -> list[str]:
        ids = model.generate(**{images.key: torch.stack([images[study] for study in studies]).to(model.device)})
        return [report.strip() for report in tokenizer.batch_decode(ids, skip_special_tokens=True)]

    batches = in_batches(range(len(images)), GENERATION_BATCH)
    return [report for reports in shared_map(write, batches, "Generating") for report in reports]


class ImagesAndReports(Dataset[dict[str, Any]]):
    def __init__(self, studies: Studies, images: Images) -> None:
        self.studies = studies
        self.images = images
        self.lengths = [len(report) for report in studies.reports]

    def __len__(self) -> int:
        return len(self.studies)

    def __getitem__(self, index: int) -> dict[str, Any]:
        return {self.images.key: self.images[index], "report": self.studies.reports[index]}


@dataclass
class VanillaCollator:
    """Examples with a `report` become a training batch, and those without one the inputs of `generate()`."""

    tokenizer: Any
    max_report_tokens: int

    def __call__(self, examples: Sequence[dict[str, Any]]) -> dict[str, Tensor]:
        key = "image_states" if "image_states" in examples[0] else "pixel_values"
        batch = {key: torch.stack([example[key] for example in examples])}
        if "report" in examples[0]:
            reports = [example["report"] for example in examples]
            rows = self.tokenizer(reports, add_special_tokens=False, split_special_tokens=True)["input_ids"]
            targets = [torch.tensor([*ids, self.tokenizer.eos_token_id][: self.max_report_tokens]) for ids in rows]
            batch["labels"] = pad_sequence(targets, batch_first=True, padding_value=IGNORE_INDEX)
        return batch
