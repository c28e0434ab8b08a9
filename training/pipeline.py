"""The stages of a run, in order. Each is given the stages that it needs, and one that nothing needs is never run."""

import logging
from collections.abc import Collection
from pathlib import Path
from typing import Any

from cofe.inference.processes import on_main_process
from cofe.training.models.adapted import AdaptedHost
from cofe.training.models.cofe_host import CoFEHost
from cofe.training.runs.context import RunContext
from cofe.training.runs.plan import estimate, in_order
from cofe.training.runs.stage import Stage
from cofe.training.stages.adapted_model import FinalAdapter, MergedModel, log_adaptation
from cofe.training.stages.adapter_training import AdapterTraining
from cofe.training.stages.cache import Cache
from cofe.training.stages.comparison_training import ComparisonTraining
from cofe.training.stages.decoder import DecoderTraining
from cofe.training.stages.discriminator import DiscriminatorTraining
from cofe.training.stages.evaluation import Evaluation, Predictions
from cofe.training.stages.final_model import FinalModel
from cofe.training.stages.fine_tuning import FineTuning
from cofe.training.stages.joint_training import JointTraining
from cofe.training.stages.main_training import MainTraining
from cofe.training.stages.mining import Mining
from cofe.training.stages.planting import Planting
from cofe.training.stages.prototypes import PrototypeLearning
from cofe.training.stages.refit import Refit
from cofe.training.stages.visual_tokens import VisualTokens
from cofe.training.stages.whole_study import WholeStudy
from cofe.training.trainers.extension import Extension

logger = logging.getLogger(__name__)


class Pipeline:
    def __init__(
        self, context: RunContext, asked_for: Collection[str] = (), extension: Extension | None = None
    ) -> None:
        """`asked_for` names the settings that the command itself gave."""
        self.context, self.asked_for, host = context, asked_for, context.host
        self.trained: MainTraining
        self.model: Stage

        self.cache = cache = {split: Cache(context, split) for split in context.studies}
        planting = Planting(context, cache["train"])
        discriminator = DiscriminatorTraining(context, cache, planting)
        self.mining = mining = Mining(context, discriminator)
        whole_study = WholeStudy(context, discriminator)
        if isinstance(host, AdaptedHost):
            self.trained = AdapterTraining(context, Refit(context, cache, planting, host), mining)
            self.model = MergedModel(context, FinalAdapter(context, self.trained, cache, whole_study, host))
        else:
            if isinstance(host, CoFEHost):
                decoder = DecoderTraining(context, discriminator, VisualTokens(context, discriminator))
                self.trained = JointTraining(context, discriminator, mining, decoder)
            else:
                self.trained = ComparisonTraining(context, discriminator, mining)
            tuned = FineTuning(context, self.trained, PrototypeLearning(context, self.trained))
            weights = self.trained if context.recipe.fine_tuning == "none" else tuned
            self.model = FinalModel(context, weights, cache, whole_study)
        self.trained.extension = extension or Extension()
        self.evaluation = Evaluation(context, self.model, cache)

    def train(self) -> None:
        """Run the stages that lead to `model/`."""
        folder, mined = self.context.folder, self.mining.record.fingerprint if self.mining.is_wanted else ""
        self._check()
        on_main_process(self._keep_earlier_results)
        # The recipe in the folder describes the model there, so an earlier one stays until that is replaced.
        if not (folder / "model").exists():
            self.context.write_recipe(mined)
        self.model.result()
        self.context.write_recipe(mined)

    def complete(self) -> dict[str, Any]:
        """Run every stage, and return what metrics.json holds."""
        self.context.stage_names = [stage.name for stage in in_order([self.evaluation])]
        self.train()
        if self.mining.is_wanted:
            self.mining.result()
        else:
            self.context.folder.discard(self.mining.record)
        metrics = self.evaluation.metrics()
        logger.info("Finished. The results are in %s", self.context.folder / "report.html")
        if "adaptation" in metrics:
            log_adaptation(metrics["adaptation"])
        return metrics

    def predict(self) -> Path:
        """Train, and write predictions.csv alone."""
        self.train()
        return Predictions(self.context, self.evaluation).result()

    def estimate(self) -> dict[str, Any]:
        """Check what `complete` would, and say what it would cost."""
        self._check()
        return estimate([self.evaluation])

    def _check(self) -> None:
        if not any(self.context.folder.is_finished(stage.record) for stage in (self.model, self.trained)):
            self.trained.check()
        elif self.trained.extension.callbacks:
            logger.warning("This run is trained already, so its callbacks will not be called; choose another folder")

    def _keep_earlier_results(self) -> None:
        """Whoever repeats a command expects no loss, though the recipe, or how the data is read, may have changed."""
        folder, changed = self.context.folder, self.context.changed_settings()
        if unasked := [name for name in changed if name not in self.asked_for]:
            cause = f"another {', '.join(unasked)}"
        elif not changed and (folder / "model").is_dir() and not folder.is_finished(self.model.record):
            cause = "other images, reports or labels, or another trainer_class"
        else:
            return
        logger.warning("This run was made with %s, so its results so far are kept in %s", cause, folder.keep_copy())
