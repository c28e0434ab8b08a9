"""CoFE as the model of a run."""

from collections.abc import Sequence
from pathlib import Path

from accelerate import PartialState
from torch import Tensor, nn
from transformers import set_seed

from cofe.inference.cofe_model import CoFEReportModel
from cofe.inference.loading import open_cofe
from cofe.processing.corpora.storage import Corpus
from cofe.training.data.collator import CoFECollator
from cofe.training.data.studies import Studies
from cofe.training.models.assembly import build_model, build_processor, generation_config
from cofe.training.models.classifier import Classifier, build_classifier, discriminator_tokens
from cofe.training.models.host import Collator, Host


class CoFEHost(Host):
    title = "CoFE"

    @property
    def has_frozen_layers(self) -> bool:
        return bool(self.recipe.frozen_image_layers)

    def frozen_layers(self, train: Studies) -> nn.Module:
        return self.new_classifier().image_stem

    def new_classifier(self) -> Classifier:
        set_seed(self.recipe.seed)
        return build_classifier(self.recipe, self.vocabulary)

    def new(self, train: Studies) -> CoFEReportModel:
        recipe = self.recipe.model_copy(update={"contrastive_weight": 0, "counterfactual_weight": 0})
        classifier = self.new_classifier()
        processor = build_processor(recipe, train.reports, classifier, train.patients)
        return CoFEReportModel(build_model(recipe, classifier, processor, donors={}), processor)

    def load(self, folder: Path) -> CoFEReportModel:
        loaded = open_cofe(folder, PartialState().device)
        loaded.model.drop_training_parts()
        return loaded

    def save(self, loaded: CoFEReportModel, folder: Path) -> None:
        loaded.save(folder)

    def collator(self, loaded: CoFEReportModel) -> Collator:
        return CoFECollator(loaded.processor)

    def image_tokens(self, loaded: CoFEReportModel, images: Tensor) -> Tensor:
        return discriminator_tokens(loaded.model, images)

    def finish(self, loaded: CoFEReportModel, corpora: Sequence[Corpus]) -> None:
        loaded.model.config.corpora = [{"name": corpus.name, "terms": corpus.terms} for corpus in corpora]
        loaded.model.config.targets = self.recipe.targets
        loaded.model.generation_config = generation_config(self.recipe, loaded.processor.tokenizer)
