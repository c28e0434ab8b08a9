"""Adds the lateral view and the indication to a finished discriminator. Every other stage reads the frontal alone."""

import json
import logging
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file

from cofe.evaluation.indication import fit_words, prevalence_logits, shared_words
from cofe.fusion import IndicationReader, LateralReader
from cofe.inference.cofe_model import CoFEReportModel
from cofe.inference.processes import on_main_process
from cofe.processing.study import Study, studies_of
from cofe.processing.study_inputs import indication_ids
from cofe.training.data.state_cache import CachedStates, cache_states
from cofe.training.data.supervision import Supervised, with_no_finding
from cofe.training.models.blend import fit_blend
from cofe.training.models.classifier import Classifier
from cofe.training.models.readers import LateralEncoder, train_lateral_reader
from cofe.training.runs.costs import Cost
from cofe.training.runs.fingerprints import file_stamp, fingerprint
from cofe.training.runs.prices import Prices
from cofe.training.runs.stage import Log, Stage
from cofe.training.stages.discriminator import DiscriminatorTraining

logger = logging.getLogger(__name__)

_SPLITS = ("train", "validation")
_LATERAL, _WORDS = "lateral.safetensors", "indication.json"


@dataclass(eq=False)
class WholeStudy(Stage):
    discriminator: DiscriminatorTraining
    name = "lateral and indication"
    outputs = ("whole-study",)
    scratch = ("checkpoints/lateral", "cache/lateral")

    @cached_property
    def inputs(self) -> list[str]:
        """Those that the recipe asks for and the data has."""
        wanted = [name for name in ("lateral", "indication") if getattr(self.recipe, f"use_{name}")]
        for name in (lacking := [name for name in wanted if not self._can_learn(name)]):
            cause = "the training or validation split has too few; if the corpus has them, prepare it again"
            logger.warning("Warning: the model will take no %s, as %s", name, cause)
        return [name for name in wanted if name not in lacking]

    @property
    def is_wanted(self) -> bool:
        return bool(self.inputs)

    def reads(self) -> tuple[object, ...]:
        studies = [study for split in _SPLITS for study in self._studies[split]]
        laterals = [file_stamp(str(study.views[1])) if study.has_lateral else None for study in studies]
        read = {"lateral": laterals, "indication": [study.indication for study in studies]}
        return self.discriminator.digest, {name: fingerprint(read[name]) for name in self.inputs}

    def run(self) -> None:
        classifier, (train, validation) = self.discriminator.classifier().eval(), self._studies.values()
        labels = {split: with_no_finding(self.context.annotations(split).labels) for split in _SPLITS}
        lateral_logits, word_logits = np.full((2, *labels["validation"].shape), np.nan)
        reader, words = None, None
        log: Log = []
        if "lateral" in self.inputs:
            logger.info("Training the reader of lateral views")
            learned, held = (self.laterals(split, classifier) for split in _SPLITS)
            reader, logits, log = train_lateral_reader(classifier.config, learned, held, self.recipe, self.checkpoints)
            lateral_logits[[study.has_lateral for study in validation]] = logits
        if "indication" in self.inputs:
            words = on_main_process(lambda: fit_words(train, labels["train"]))
            is_read = indication_ids([study.indication for study in validation], words.words).any(axis=1)
            word_logits[is_read] = words.logits(validation)[is_read]
        frontal = self.frontal_logits("validation", classifier)
        usual = prevalence_logits(labels["train"])
        blend = fit_blend(usual, labels["validation"], frontal, (lateral_logits, word_logits))
        weights = 1 + blend.frontal_weight, blend.lateral_weight, blend.words_weight
        logger.info("In a whole study the frontal weighs %.2f, the lateral %.2f and the indication %.2f", *weights)

        def write(draft: Path) -> None:
            if reader is not None:
                blend.fold_into(reader)
                save_file(reader.state_dict(), draft / _LATERAL)
            if words is not None:
                by_word = dict(zip(["", *words.words], blend.word_weights(words).tolist(), strict=True))
                (draft / _WORDS).write_text(json.dumps(by_word), encoding="utf-8")

        self.save(write, log)

    def needs(self) -> list[Stage]:
        return [*self.discriminator.needs(), *super().needs()]

    def cost(self, prices: Prices) -> Cost:
        """Encoding the laterals takes nearly all of it."""
        cost = len(self._studies["validation"]) * prices.encoding
        if "lateral" in self.inputs:
            paths = [str(study.views[1]) for split in self._studies.values() for study in split if study.has_lateral]
            size = 2 * LateralReader(self.discriminator.new_classifier.config).usual.numel()
            cost += len(paths) * (prices.caching(self.context.image_files(paths)) + prices.encoding + Cost(disk=size))
        return cost

    def add_to(self, loaded: CoFEReportModel, result: Path) -> None:
        """`result` is this stage's own."""
        model, processor, config = loaded.model, loaded.processor, loaded.model.config
        if "lateral" in self.inputs:
            config.takes_lateral = processor.takes_lateral = True
            model.lateral_reader = LateralReader(config)
            model.lateral_reader.load_state_dict(load_file(result / _LATERAL))
        if "indication" in self.inputs:
            by_word = json.loads((result / _WORDS).read_bytes())
            processor.indication_words, config.indication_vocab_size = list(by_word)[1:], len(by_word) - 1
            model.indication_reader = IndicationReader(config)
            model.indication_reader.load_state_dict({"words.weight": torch.tensor(list(by_word.values()))})

    def laterals(self, split: str, classifier: Classifier) -> Supervised:
        """The studies that have one. The discriminator's encoder no longer changes, so each is encoded once."""
        studies, folder = self._studies[split], self.folder / self.scratch[1]
        files = self.context.image_files([str(study.views[1]) for study in studies if study.has_lateral])
        states = self.discriminator.cache[split].like_images(files, classifier, folder / f"{split}_states.npy")
        recipe = self.recipe.model_copy(update={"shared_cache": False})  # that is for layers which no run trains
        cache_states(LateralEncoder(classifier), states, folder / f"{split}.npy", recipe)
        labels = with_no_finding(self.context.annotations(split).labels)[[study.has_lateral for study in studies]]
        return Supervised(CachedStates(folder / f"{split}.npy", "image_tokens"), labels)

    def frontal_logits(self, split: str, classifier: Classifier) -> np.ndarray:
        @torch.no_grad()
        def logits(images: torch.Tensor) -> np.ndarray:
            images = images.to(classifier.discriminator.thresholds.device)
            return classifier.discriminator(classifier.image_stem(images) if images.ndim == 4 else images).cpu().numpy()

        return np.concatenate(self.discriminator.cache[split].map(logits, "Reading the frontal views"))

    @cached_property
    def _studies(self) -> dict[str, list[Study]]:
        return {split: studies_of(self.context.corpus.splits[split][:]) for split in _SPLITS}

    def _can_learn(self, name: str) -> bool:
        train, validation = self._studies.values()
        if name == "lateral":
            return all(any(study.has_lateral for study in split) for split in (train, validation))
        return bool(shared_words(train)) and any(study.indication for study in validation)
