"""Trains a comparison model on cross-entropy, keeping the epoch whose validation reports are most accurate."""

import logging
from functools import partial
from typing import Any

from cofe.losses import IGNORE_INDEX
from cofe.processing.vocabulary import NO_FINDING, Status
from cofe.training.data.examples import ImagesAndReports, ValidationImages
from cofe.training.models.comparison import ComparisonHost
from cofe.training.runs.stage import Stage
from cofe.training.stages.main_training import MainTraining
from cofe.training.trainers.cofe_trainer import CoFETrainer

logger = logging.getLogger(__name__)


class ComparisonTraining(MainTraining):
    def check(self) -> None:
        ComparisonHost(self.recipe).new(self.studies["train"])

    def run(self) -> None:
        host, train, validation = ComparisonHost(self.recipe), self.examples("train"), self.images("validation")
        new = host.new(self.studies["train"])

        def scores(output: Any) -> dict[str, float]:
            generated = [ids[ids != IGNORE_INDEX] for ids in output.predictions]
            reports = new.tokenizer.batch_decode(generated, skip_special_tokens=True)
            agreed = (self.context.labeler.label(reports) == Status.POSITIVE) == self.studies["validation"].labels
            return {"accuracy": float(agreed[:, :NO_FINDING].mean()), "distinct_reports": len(set(reports))}

        logger.info("Training: %s", host.title)
        arguments = self.arguments(metric_for_best_model="accuracy")
        parts = (new.model, arguments, host.collator(new), train, ValidationImages(validation))
        self.save(partial(host.save, new), self.fit(CoFETrainer, *parts, compute_metrics=scores))

    def needs(self) -> list[Stage]:
        return self.discriminator.needs()  # its images, and not itself

    def examples(self, split: str) -> ImagesAndReports:
        return ImagesAndReports(self.studies[split], self.images(split))
