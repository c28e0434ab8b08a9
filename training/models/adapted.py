"""The trained model that an adaptation starts from, and what it settles in the recipe."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from accelerate import PartialState
from torch import nn
from transformers.utils import cached_file

from cofe.inference.adapters import find_adapter
from cofe.inference.cofe_model import CoFEReportModel
from cofe.inference.loading import load_model, locate_model
from cofe.modeling_cofe import CoFEForConditionalGeneration
from cofe.processing.corpora.entries import UNKNOWN_TERMS
from cofe.processing.errors import InputError
from cofe.processing.image_processing_cofe import CoFEImageProcessor
from cofe.processing.vocabulary import CHEXPERT, vocabulary_of
from cofe.training.data.studies import Studies
from cofe.training.models.cofe_host import CoFEHost
from cofe.training.recipes.recipe import Recipe
from cofe.training.runs.fingerprints import fingerprint, weights_fingerprint


class AdaptedHost(CoFEHost):
    """The base model is at `name`, a Hub id or a folder's absolute path, and on the Hub at the commit `revision`."""

    def __init__(self, recipe: Recipe, out: Path) -> None:
        name = str(recipe.base_model)
        source = locate_model(name)
        is_local = Path(source).is_dir()
        if is_local and Path(source).resolve().is_relative_to(out.resolve()):
            raise InputError(f"{name}: this run would replace its own base model; choose another output folder")
        model, self.processor = load_model(source)
        self.config = model.config
        if self.config.text_encoder_config is not None:
            raise InputError(f"{name}: is a training checkpoint; name its run, or the run's model folder")
        if tuple(self.config.class_names[: len(CHEXPERT.findings)]) != CHEXPERT.findings:
            raise InputError(f"{name}: does not have the 14 CheXpert classes; name a model that cofe trained")
        self.name = str(Path(source).resolve()) if is_local else name
        self.revision: str | None = None if is_local else _commit(name)
        self.base_fingerprint = fingerprint(weights_fingerprint(model), self.name)
        super().__init__(self._settled(recipe, model.generation_config))
        self.vocabulary = vocabulary_of(self.config)
        self.processor.max_report_tokens = self.recipe.max_report_tokens

    def image_processor(self) -> CoFEImageProcessor:
        return self.processor.image_processor

    def frozen_layers(self, train: Studies) -> nn.Module:
        return self.base_model().image_stem

    def new(self, train: Studies) -> CoFEReportModel:
        return CoFEReportModel(self.base_model(), self.processor)

    @property
    def corpora(self) -> Sequence[dict[str, str]]:
        """The name and terms of each corpus that its weights derive from."""
        return self.config.corpora or [{"name": "the base model's corpus", "terms": UNKNOWN_TERMS}]

    def base_model(self) -> CoFEForConditionalGeneration:
        """A new copy, since each stage changes the one that it gets."""
        return load_model(self.name, PartialState().device, self.revision)[0].float()

    def _settled(self, recipe: Recipe, generation: Any) -> Recipe:
        """`recipe` with this model's shape, and its way of decoding wherever the recipe is silent."""
        defaults = {
            "max_report_tokens": generation.max_new_tokens,
            "num_beams": generation.num_beams or 1,
            "length_penalty": 1.0 if generation.length_penalty is None else generation.length_penalty,
            "targets": "located" if self.config.targets == "located" else "reports",
        }
        settled: dict[str, Any] = {
            "image_size": self.config.image_size,
            "frozen_image_layers": self.config.frozen_image_layers,
            "contrastive_weight": 0,
            "counterfactual_weight": 0,
            "prompt": "plain",  # nothing is mined, so a paper prompt gets no hint; the processor knows the real one
        }
        settled |= {name: value for name, value in defaults.items() if name not in recipe.model_fields_set}
        recipe = recipe.model_copy(update=settled)
        positions = getattr(self.config.text_config, "max_position_embeddings", None)
        prompt = len(self.processor.encode_prompts(1)["input_ids"][0])
        if positions is not None and prompt + recipe.max_report_tokens > positions:
            raise InputError(
                f"max_report_tokens is {recipe.max_report_tokens}, and the decoder of {recipe.base_model} has room "
                f"for {positions - prompt}; lower it"
            )
        return recipe


def _commit(repository: str) -> str:
    """A snapshot's folder is named after its commit."""
    adapter = find_adapter(repository)
    return (adapter.folder if adapter else Path(str(cached_file(repository, "config.json"))).parent).name
