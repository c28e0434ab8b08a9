"""Runs the stock models that P-CSS and Cube are compared on. To add one, write its class and list it here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AutoTokenizer, set_seed

from cofe.inference.processes import join_processes
from cofe.inference.report_model import Prediction, ReportModel
from cofe.processing.files.formats import read_record
from cofe.processing.image_processing_cofe import CoFEImageProcessor
from cofe.processing.radiographs import Radiograph
from cofe.processing.reports.tokenizer import learn_tokenizer
from cofe.processing.study import Study
from cofe.training.data.collator import PlainCollator
from cofe.training.data.images import as_picture
from cofe.training.data.studies import Studies
from cofe.training.models.host import Collator, Host
from cofe.training.models.r2gen import R2Gen
from cofe.training.models.vanilla import FORMAT_VERSION, VanillaTransformer
from cofe.training.recipes.files import load_recipe
from cofe.training.recipes.recipe import Recipe

# By the recipe's `host`. Each has what VanillaTransformer has: title, from_recipe, set_generation, forward, generate.
COMPARISON_MODELS = {"vanilla": VanillaTransformer, "r2gen": R2Gen}


@dataclass
class ComparisonModel(ReportModel):
    model: Any
    tokenizer: Any
    image_processor: CoFEImageProcessor
    batch_size = 64

    def generate(self, studies: Sequence[Study], *, embed: bool = False, **generation: Any) -> list[Prediction]:
        pictures = [self.shrink(study.frontal()) for study in studies]
        return self.write(self.image_processor.preprocess(pictures, return_tensors="pt")["pixel_values"], **generation)

    def shrink(self, image: Radiograph) -> Radiograph:
        return replace(image, pixels=as_picture(image, self.image_processor) / np.float32(255))

    @torch.no_grad()
    def write(self, images: Tensor, **generation: Any) -> list[Prediction]:
        inputs = {"pixel_values" if images.ndim == 4 else "image_states": images.to(self.model.device)}
        reports = self.tokenizer.batch_decode(self.model.generate(**inputs, **generation), skip_special_tokens=True)
        return [Prediction(report.strip()) for report in reports]


class ComparisonHost(Host):
    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        self.model_class = COMPARISON_MODELS[recipe.host]
        self.title = self.model_class.title

    @property
    def has_frozen_layers(self) -> bool:
        return self.recipe.frozen_image_encoder

    def frozen_layers(self, train: Studies) -> nn.Module:
        return self.new(train).model.image_encoder

    def new(self, train: Studies) -> ComparisonModel:
        # The one fixed word keeps the text from being empty where every other word is too rare.
        tokenizer = learn_tokenizer(train.reports, self.recipe.vocab_size, ["Findings."], train.patients)
        set_seed(self.recipe.seed)
        return ComparisonModel(self.model_class.from_recipe(self.recipe, tokenizer), tokenizer, self.image_processor())

    def load(self, folder: Path) -> ComparisonModel:
        read_record(folder / "config.json", FORMAT_VERSION, "remove its folder, and train again")
        model = self.model_class.from_pretrained(folder).to(join_processes().device)
        model.set_generation(self.recipe)
        return ComparisonModel(model, AutoTokenizer.from_pretrained(folder / "tokenizer"), self.image_processor())

    def save(self, loaded: ComparisonModel, folder: Path) -> None:
        loaded.model.save_pretrained(folder)
        # Apart from config.json, whose model type AutoTokenizer would look up and not find.
        loaded.tokenizer.save_pretrained(folder / "tokenizer")

    def collator(self, loaded: ComparisonModel) -> Collator:
        return PlainCollator(loaded.tokenizer, self.recipe.max_report_tokens)

    def image_tokens(self, loaded: ComparisonModel, images: Tensor) -> Tensor:
        return loaded.model.image_encoder(images) if images.ndim == 4 else images


def open_comparison_run(run: Path) -> ComparisonModel:
    return ComparisonHost(load_recipe(run / "recipe.yaml")).load(run / "model")
