"""Refits the discriminator's last layer on a new corpus, for the classes of which it has enough cases.

Each class has its own rows in that layer, so the other classes' probabilities stay exactly the base model's.
"""

import logging
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from torch import Tensor, nn
from torch.nn import functional

from cofe.modeling_cofe import CoFEForConditionalGeneration
from cofe.processing.vocabulary import NO_FINDING, NORMAL
from cofe.training.data.supervision import with_no_finding
from cofe.training.models.adapted import AdaptedHost
from cofe.training.models.calibration import set_untrained
from cofe.training.runs.costs import Cost
from cofe.training.runs.prices import Prices
from cofe.training.runs.stage import Log, read_log
from cofe.training.stages.discriminator import DiscriminatorTraining
from cofe.training.trainers.arguments import discriminator_arguments
from cofe.training.trainers.checkpoints import latest_checkpoint
from cofe.training.trainers.stage_trainer import StageTrainer

logger = logging.getLogger(__name__)

MIN_CASES = 10
_NEW_FINDING_LOGIT = -3.0  # where a finding starts that the base model never saw


@dataclass(eq=False)
class Refit(DiscriminatorTraining):
    host: AdaptedHost

    def run(self) -> None:
        model, classes, names = self.host.base_model(), self._learnable, self.context.vocabulary.classes
        if model.discriminator.locator is not None:
            is_new = np.isin(names, model.config.untrained_findings) & np.isin(range(len(names)), classes)
            set_untrained(model.discriminator, is_new, _NEW_FINDING_LOGIT)
        logger.info("Refitting the discriminator for %s", ", ".join(names[each] for each in classes))
        is_first = latest_checkpoint(self.checkpoints) is None
        trainer = StageTrainer(
            _LastLayer(model, classes),
            # Weight decay would move the other classes' rows.
            discriminator_arguments(self.recipe, self.checkpoints, weight_decay=0, eval_on_start=is_first),
            train_dataset=self.examples("train"),
            eval_dataset=self.examples("validation"),
            compute_metrics=partial(_findings_f1, [each for each in classes if names[each] != NORMAL]),
        )
        self.save_weights(model.discriminator.mlp, trainer.train_or_resume())

    @property
    def is_wanted(self) -> bool:
        return self.recipe.adapt_discriminator and bool(self._learnable)

    def cost(self, prices: Prices) -> Cost:
        seen = len(self.studies["train"]) + len(self.studies["validation"])
        return self.recipe.discriminator_epochs * seen * prices.encoding  # the last layer's own work is slight

    @property
    def _learnable(self) -> list[int]:
        return learnable_classes(with_no_finding(self.context.annotations("train").labels) == 1)

    def refitted_classes(self) -> list[int]:
        """Refit where that is asked for and possible. Empty unless it did better on validation."""
        classes = self._learnable
        if not self.is_wanted:
            self.folder.discard(self.record)
        elif is_improvement(read_log(self.result())):
            return classes
        if self.recipe.adapt_discriminator:
            cause = "the refit was no better on validation" if classes else "no finding has enough cases"
            logger.info("Keeping the base model's discriminator: %s", cause)
        return []


class _LastLayer(nn.Module):
    def __init__(self, model: CoFEForConditionalGeneration, classes: list[int]) -> None:
        super().__init__()
        self.classes = classes
        self.image_stem, self.discriminator = model.image_stem, model.discriminator
        self.requires_grad_(False)
        self.discriminator.mlp[-1].requires_grad_(True)

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    def forward(
        self, labels: Tensor, pixel_values: Tensor | None = None, image_states: Tensor | None = None
    ) -> dict[str, Tensor]:
        logits = self.discriminator(self.image_stem(pixel_values) if image_states is None else image_states)
        loss = functional.binary_cross_entropy_with_logits(logits[:, self.classes], labels[:, self.classes])
        return {"loss": loss, "margins": self.discriminator.margins(logits)}


def learnable_classes(labels: np.ndarray) -> list[int]:
    """The classes that enough studies have, and enough lack. No Finding alone decides nothing, so it is left too."""
    cases = labels.sum(axis=0)
    enough = np.minimum(cases, len(labels) - cases) >= MIN_CASES
    return np.flatnonzero(enough).tolist() if enough[:NO_FINDING].any() else []


def before_and_after(log: Log) -> tuple[dict[str, float], dict[str, float]]:
    """The log's validation before training, and that of the epoch which was kept."""
    before, *epochs = (entry for entry in log if "eval_loss" in entry)
    return before, min(epochs, key=lambda entry: entry["eval_loss"])


def is_improvement(log: Log) -> bool:
    """The thresholds stay the base model's, so a lower loss must not come with worse decisions."""
    before, after = before_and_after(log)
    return after["eval_loss"] < before["eval_loss"] and after["eval_findings_f1"] >= before["eval_findings_f1"]


def _findings_f1(findings: list[int], output: Any) -> dict[str, float]:
    predicted, truth = output.predictions[:, findings] > 0, output.label_ids[:, findings] > 0.5
    return {"findings_f1": float(2 * (predicted & truth).sum() / max(predicted.sum() + truth.sum(), 1))}
