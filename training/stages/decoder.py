"""Teaches a decoder from scratch to write, from image tokens that are computed once.

The paper's decoder comes pretrained. This stands in for that, at a fraction of the cost of a joint step.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import Dataset
from transformers import set_seed

from cofe.inference.processes import on_main_process
from cofe.modeling_cofe import CoFEForConditionalGeneration
from cofe.processing.processing_cofe import CoFEProcessor
from cofe.processing.reports.reading import vocabulary_labeler
from cofe.processing.vocabulary import CHEXPERT
from cofe.training.data.batches import sample_rng
from cofe.training.data.cleaning import written_targets
from cofe.training.data.collator import report_tensors
from cofe.training.data.consensus import Consensus, find_consensus
from cofe.training.data.images import Images
from cofe.training.data.located import LocatedReports, normal_report
from cofe.training.data.state_cache import CachedStates
from cofe.training.data.targets import Targets, consensus_targets, located_targets, slots_of
from cofe.training.models.assembly import build_model, build_processor
from cofe.training.models.lora import lora_inside
from cofe.training.runs.costs import Cost
from cofe.training.runs.prices import Prices, StandIns
from cofe.training.runs.stage import Stage
from cofe.training.stages.discriminator import DiscriminatorTraining
from cofe.training.stages.main_training import decoder_files
from cofe.training.stages.visual_tokens import VisualTokens
from cofe.training.trainers.arguments import NO_VALIDATION, StageArguments, decoder_arguments
from cofe.training.trainers.stage_trainer import StageTrainer

logger = logging.getLogger(__name__)

# Runs that differ only in mining or in the joint losses share this stage.
_SETTINGS = {
    *("decoder", "scratch_decoder", "vocab_size", "visual_grid", "prompt", "instruction", "max_report_tokens"),
    *("targets", "decoder_epochs", "decoder_learning_rate", "weight_decay", "lora", "lora_rank", "lora_alpha"),
    *("batch_size", "gradient_accumulation_steps", "group_by_length"),
}


@dataclass(eq=False)
class DecoderTraining(Stage):
    discriminator: DiscriminatorTraining
    tokens: VisualTokens
    name = "decoder"
    outputs = ("checkpoints/decoder",)
    scratch = ("checkpoints/decoder_pretraining",)

    def reads(self) -> tuple[object, ...]:
        return (
            self.discriminator.digest,
            self.recipe.model_dump(mode="json", include=_SETTINGS),
            decoder_files(self.recipe),
        )

    def run(self) -> None:
        examples = DecoderExamples(CachedStates(self.tokens.result()), self.targets)
        # A text encoder's random draws would change the decoder's first weights.
        recipe = self.recipe.model_copy(update={"contrastive_weight": 0, "counterfactual_weight": 0})
        classifier, processor = self.discriminator.classifier(), self.processor
        set_seed(recipe.seed)
        model = build_model(recipe, classifier, processor, donors={})
        logger.info("Pre-training the decoder")
        with lora_inside(model, recipe):
            trainer = StageTrainer(_DecoderAlone(model), self._arguments(), partial(_collate, processor), examples)
            log = trainer.train_or_resume()
        self.save_weights(decoder_parts(model), log)

    @property
    def is_wanted(self) -> bool:
        return self.recipe.decoder_epochs > 0

    def cost(self, prices: Prices) -> Cost:
        model, collator = prices.new_model().model, partial(_collate, self.processor)
        tokens = torch.randn(1, model.config.image_seq_length, model.config.vision_hidden_size)
        examples = DecoderExamples(StandIns(tokens, len(prices.train), "visual"), self.targets_to_time(prices))
        with lora_inside(model, self.recipe):
            return prices.training(_DecoderAlone(model), self._arguments(), collator, examples, None, StageTrainer)

    def targets_to_time(self, prices: Prices) -> Targets:
        """Consensus targets come from an earlier stage's result."""
        return prices.targets if self.recipe.targets == "consensus" else self.targets

    def _arguments(self) -> StageArguments:
        chosen = {"num_train_epochs": self.recipe.decoder_epochs, "learning_rate": self.recipe.decoder_learning_rate}
        return decoder_arguments(self.recipe, self.checkpoints, **chosen, **NO_VALIDATION)

    @cached_property
    def processor(self) -> CoFEProcessor:
        train = self.studies["train"]
        return build_processor(self.recipe, train.reports, self.discriminator.new_classifier, train.patients)

    @cached_property
    def targets(self) -> Targets:
        recipe, train, vocabulary = self.recipe, self.studies["train"], self.context.vocabulary
        has_slots, has_places = recipe.prompt == "predicted", recipe.discriminator_pooling == "map"
        slots = slots_of(self.context.annotations("train"), has_places)
        if recipe.targets == "consensus":
            return consensus_targets(
                on_main_process(partial(self._consensus, CachedStates(self.tokens.result()))), slots, has_slots
            )
        if recipe.targets == "located":
            untrained = np.isin(vocabulary.findings, self.discriminator.untrained_findings)
            reports = LocatedReports(
                vocabulary, normal_report(train.reports, train.patients, vocabulary), slots, untrained
            )
            return located_targets(reports, slots, has_slots and has_places)
        return Targets(written_targets(train.reports, recipe.targets, self.context.labeler), slots)

    def _consensus(self, tokens: Images) -> Consensus:
        train, vocabulary = self.studies["train"], self.context.vocabulary
        labeler = self.context.labeler if vocabulary == CHEXPERT else vocabulary_labeler(vocabulary)
        rows = (tokens[study] for study in range(len(tokens)))
        features = np.stack([torch.cat([row[0], row[1:].mean(dim=0)]).numpy() for row in rows])
        return find_consensus(train.reports, train.patients, features, labeler, self.recipe.seed)


class DecoderExamples(Dataset[dict[str, Any]]):
    """Each study once, then every image again with made-up findings.

    Where none can be made up, the studies with a finding come again instead: they are fewer, and harder to learn.
    """

    def __init__(self, tokens: Images, targets: Targets) -> None:
        self.tokens = tokens
        self.targets = targets
        everyone = list(range(len(targets.texts)))
        self.studies = everyone + (
            everyone if targets.made_up else np.flatnonzero(targets.slots.max(axis=1) > 0).tolist()
        )
        self.lengths = [len(targets.texts[study]) for study in self.studies]

    def __len__(self) -> int:
        return len(self.studies)

    def __getitem__(self, index: int) -> dict[str, Any]:
        study, targets = self.studies[index], self.targets
        slots, text = targets.slots[study], targets.texts[study]
        if targets.made_up and (index >= len(targets.texts) or torch.rand(()) < targets.made_up_share):
            slots, text = targets.made_up(study, sample_rng())
        return {"visual": self.tokens[study], "finding_labels": torch.from_numpy(slots), "target": text}


class _DecoderAlone(nn.Module):
    def __init__(self, model: CoFEForConditionalGeneration) -> None:
        super().__init__()
        self.model = model

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor,
        labels: Tensor,
        visual: Tensor,
        finding_labels: Tensor,
        **_: Any,
    ) -> dict[str, Tensor]:
        inputs = {"inputs_embeds": self.model._fill_prompt(input_ids, visual, finding_labels), "use_cache": False}
        return {"loss": self.model._write(labels, attention_mask, None, "token_mean", **inputs)[1]}


def decoder_parts(model: CoFEForConditionalGeneration) -> nn.Module:
    """Those that pre-training changes."""
    names = ("language_model", "visual_projection", "prompt_embeddings", "finding_embeddings", "place_embeddings")
    return nn.ModuleDict({name: part for name in names if (part := getattr(model, name)) is not None})


def _collate(processor: CoFEProcessor, examples: Sequence[dict[str, Any]]) -> dict[str, Any]:
    stacked = {name: torch.stack([example[name] for example in examples]) for name in ("visual", "finding_labels")}
    return report_tensors(processor, [example["target"] for example in examples]) | stacked
