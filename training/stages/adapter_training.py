"""Trains an adapter on L_RG, keeping the epoch with the lowest validation loss."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from peft import PeftModel
from torch import Tensor
from torch.nn import functional
from transformers import set_seed

from cofe.inference import adapters
from cofe.losses import IGNORE_INDEX
from cofe.processing.files.outputs import remove, write_json
from cofe.training.data.cleaning import written_targets
from cofe.training.data.collator import CoFECollator
from cofe.training.data.examples import TrainingStudies
from cofe.training.data.located import LocatedReports, normal_report
from cofe.training.data.targets import Targets, located_targets, slots_of
from cofe.training.models.lora import count_weights, tokens_to_train, with_adapter
from cofe.training.runs.costs import Cost
from cofe.training.runs.prices import Prices
from cofe.training.runs.stage import Log
from cofe.training.stages.main_training import MainTraining, warn_of_long_reports
from cofe.training.stages.refit import Refit, before_and_after
from cofe.training.trainers.arguments import steps_an_epoch
from cofe.training.trainers.checkpoints import latest_checkpoint
from cofe.training.trainers.cofe_trainer import CoFETrainer

logger = logging.getLogger(__name__)

_STEPS_FOR_A_WORDING = 300  # the demo's decoder garbled some sentences after 100 steps, and none after 300


class AdapterTrainer(CoFETrainer):
    """Validates by the loss for each report token: on a few dozen studies, CIDEr is too noisy to choose an epoch."""

    @torch.no_grad()
    def prediction_step(
        self, model: Any, inputs: dict[str, Any], prediction_loss_only: bool, ignore_keys: list[str] | None = None
    ) -> tuple[None, Tensor, Tensor]:
        """Each study's summed loss and its count of tokens, so that the mean does not depend on the batches."""
        inputs = self._prepare_inputs(inputs)
        logits = model(**inputs).logits[:, :-1].float()
        targets = inputs["labels"][:, -logits.shape[1] :]
        losses = functional.cross_entropy(logits.flatten(0, 1), targets.flatten(), reduction="none")
        return None, losses.view_as(targets).sum(dim=1), (targets != IGNORE_INDEX).sum(dim=1)


@dataclass(eq=False)
class AdapterTraining(MainTraining):
    discriminator: Refit

    def check(self) -> None:
        host = self.discriminator.host
        if lacking := self._lacking_findings():
            logger.warning("No training report affirms %s; the model may stop reporting these", ", ".join(lacking))
        warn_of_long_reports(host.processor, self.studies["train"].reports)
        if host.config.targets == "consensus":
            logger.warning(
                "The base model writes stock sentences, and must learn free text from your reports alone, so its "
                "validation loss will fall whether or not it improves; go by the comparison of the two at the end"
            )

    def run(self) -> None:
        recipe, host, train = self.recipe, self.discriminator.host, self.studies["train"]
        refitted, model = self.discriminator.refitted_classes(), host.base_model()
        record: dict[str, object] = {
            "format_version": adapters.FORMAT_VERSION,
            "base_model": None if host.revision is None else host.name,
            "base_fingerprint": adapters.base_fingerprint(model),
            "base_weights": count_weights(model)[1],
        }
        if refitted:
            self.discriminator.load_weights(model.discriminator.mlp)
        names = [host.vocabulary.classes[label] for label in refitted]
        model.config.untrained_findings = [name for name in model.config.untrained_findings if name not in names]
        examples = [self.examples(split, model.config.untrained_findings) for split in ("train", "validation")]
        set_seed(recipe.seed)
        adapted = with_adapter(model, recipe, tokens_to_train(host.processor, train, recipe), bool(refitted))
        record["trained_weights"] = count_weights(adapted)[0]
        log = self._train(adapted, *examples)
        before, after = before_and_after(log)
        record |= {
            "lora": recipe.lora,
            "targets": recipe.targets,
            "base_targets": host.config.targets,
            "studies": len(train),
            "validation_loss_before": before["eval_loss"],
            "validation_loss_after": after["eval_loss"],
            "refitted_classes": names,
            "lacking_findings": self._lacking_findings(),
        }

        def write(draft: Path) -> None:
            config = adapted.active_peft_config
            config.base_model_name_or_path, config.revision = host.name, host.revision
            adapted.save_pretrained(str(draft), save_embedding_layers=False)
            remove(draft / "README.md")  # peft's empty card; `cofe push` writes a real one
            write_json(draft / adapters.RECORD, record)

        self.save(write, log)

    def cost(self, prices: Prices) -> Cost:
        recipe, loaded, train = self.recipe, prices.new_model(), self.studies["train"]
        adapted = with_adapter(loaded.model, recipe, tokens_to_train(loaded.processor, train, recipe), False)
        count = len(train) + len(self.studies["validation"]) // 3  # a loss without gradients takes about a third
        return prices.training(adapted, self.arguments(), CoFECollator(loaded.processor), count=count)

    def examples(self, split: str, untrained: Sequence[str] = ()) -> TrainingStudies:
        studies, config, vocabulary = self.studies[split], self.discriminator.host.config, self.context.vocabulary
        has_places = config.discriminator_pooling == "map"
        slots = slots_of(self.context.annotations(split), has_places)
        if self.recipe.targets == "located":
            normal = normal_report(self.studies["train"].reports, self.studies["train"].patients, vocabulary)
            reports = LocatedReports(vocabulary, normal, slots, np.isin(vocabulary.findings, untrained))
            targets = located_targets(reports, slots, has_places and config.finding_token_id is not None)
            targets = targets if split == "train" else replace(targets, made_up=None)
        else:
            targets = Targets(written_targets(studies.reports, self.recipe.targets, self.context.labeler), slots)
        return TrainingStudies(studies, self.images(split), targets=targets)

    def _train(self, model: PeftModel, train: TrainingStudies, validation: TrainingStudies) -> Log:
        """The log's first `eval_loss` is the base model's."""
        logger.info("Training the adapter")
        arguments = self.arguments(
            per_device_eval_batch_size=self.recipe.batch_size,
            eval_delay=0,
            eval_on_start=latest_checkpoint(self.checkpoints) is None,
            metric_for_best_model="loss",
        )
        steps = steps_an_epoch(arguments, len(train))
        if self.recipe.targets == "located" and steps * self.recipe.epochs < _STEPS_FOR_A_WORDING:
            logger.warning(
                "Too few steps (%d) to learn your wording, so sentences may be garbled; try --epochs %d",
                steps * self.recipe.epochs,
                math.ceil(_STEPS_FOR_A_WORDING / steps),
            )
        parts = (model, arguments, CoFECollator(self.discriminator.host.processor), train, validation)
        return self.fit(AdapterTrainer, *parts, compute_metrics=_loss_a_token)

    def _lacking_findings(self) -> list[str]:
        train = self.studies["train"]
        return list(compress(train.vocabulary.findings, train.labels.sum(axis=0) == 0))


def _loss_a_token(output: Any) -> dict[str, float]:
    return {"loss": float(output.predictions.sum() / output.label_ids.sum())}
