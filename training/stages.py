"""The stages of a run. Each asks for the stages that it needs, so one that nothing needs is never run."""

import logging
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import PartialState
from transformers import set_seed

from cofe.evaluation.inference import load_model as load_trained
from cofe.evaluation.model_evaluation import predict_and_score, write_results
from cofe.evaluation.processes import shared_map
from cofe.processing.errors import InputError
from cofe.processing.findings import NO_FINDING
from cofe.processing.processing_cofe import CoFEProcessor
from cofe.training.adaptation.lora import lora_inside
from cofe.training.assembly import build_model, build_processor, generation_config
from cofe.training.collator import CoFECollator, TrainingStudies, ValidationImages
from cofe.training.counterfactuals.averages import average_donors
from cofe.training.counterfactuals.splits import read_for_training
from cofe.training.decoder_pretraining import Exercises, pretrain_decoder
from cofe.training.fine_tuning import weights_to_publish
from cofe.training.fine_tuning_cofe import fine_tune_cofe
from cofe.training.image_stages import ImageStages
from cofe.training.joint_training import build_collator, train_jointly
from cofe.training.run_folder import on_main_process
from cofe.training.run_page import write_run_page
from cofe.training.stage_trainer import latest_checkpoint
from cofe.training.targets.cleaning import cleaned_reports
from cofe.training.targets.consensus import Consensus, find_consensus

logger = logging.getLogger(__name__)


_BATCH = 32


class Stages(ImageStages):
    def trained_model(self) -> None:
        if not (self.folder.is_finished(self.plan.model) or self.folder.is_finished(self.plan.joint_training)):
            self._check_parts()
        if not (self.folder / "model").exists():
            self.write_recipe()
        self.folder.ensure(self.plan.model, self._publish)
        self.write_recipe()

    def complete(self) -> dict[str, Any]:
        self.trained_model()
        if self.recipe.uses_counterfactuals:
            self.folder.ensure(self.plan.counterfactuals, self._mine)
        else:
            self.folder.discard(self.plan.counterfactuals)
        self.folder.ensure(self.plan.evaluation, self._evaluate)
        return self.results()

    def write_reports(self, split: str) -> list[str]:
        images = self.images(split)
        model, processor = load_trained(self.folder / "model", PartialState().device)

        def write(studies: range) -> list[str]:
            batch = CoFECollator(processor)([{images.key: images[study]} for study in studies])
            ids = model.generate(**{name: tensor.to(model.device) for name, tensor in batch.items()})
            return processor.post_process_image_text_to_text(ids)

        batches = [range(len(images))[start : start + _BATCH] for start in range(0, len(images), _BATCH)]
        return [report for reports in shared_map(write, batches, "Generating") for report in reports]

    def _check_parts(self) -> None:
        """Assemble the model once, untrained, so that a wrong name or shape costs seconds and no earlier work."""
        classifier = self._untrained
        model = build_model(self.recipe, classifier, self._processor, donors={})
        build_collator(model, self._processor, self.recipe)
        if self.recipe.counterfactuals is not None:
            given = Path(self.recipe.counterfactuals)
            if given.resolve() == (self.folder / "counterfactuals").resolve():
                raise InputError(f"{given}: is where this run writes its own counterfactuals; name a copy elsewhere")
            read_for_training(given, self.studies["train"], classifier.grid)

    @cached_property
    def _processor(self) -> CoFEProcessor:
        train = self.studies["train"]
        return build_processor(self.recipe, train.reports, self._untrained.grid, train.patients)

    @cached_property
    def _consensus(self) -> Consensus | None:
        if self.recipe.targets != "consensus":
            return None
        train, tokens = self.studies["train"], self._visual_tokens()

        def find() -> Consensus:
            rows = (tokens[study] for study in range(len(tokens)))
            features = np.stack([torch.cat([row[0], row[1:].mean(dim=0)]).numpy() for row in rows])
            return find_consensus(train.reports, train.patients, features, self.labeler, self.recipe.seed)

        return on_main_process(find)

    @cached_property
    def _targets(self) -> list[str]:
        """What the decoder learns to write for each training study."""
        train = self.studies["train"]
        if self._consensus is not None:
            return [self._consensus.report(study, labels[:NO_FINDING]) for study, labels in enumerate(train.labels)]
        if self.recipe.targets == "cleaned":
            return on_main_process(lambda: cleaned_reports(train.reports, self.labeler))
        return train.reports

    def _train_jointly(self) -> None:
        recipe, studies, images = self.recipe, self.studies["train"], self.images("train")
        classifier, processor, flips = self._trained_classifier(), self._processor, self._flips()
        donors = average_donors(classifier, studies, images, self.files["train"])
        flipped_images = self._flipped_images(flips, classifier)
        examples = TrainingStudies(
            studies, images, flips, flipped_images, recipe.name_counterfactual_label, self._targets
        )
        validation = ValidationImages(self.images("validation"))
        # Seeding here makes the result the same whether the earlier stages were run or reused.
        set_seed(recipe.seed)
        model = build_model(recipe, classifier, processor, donors)
        checkpoints = self.folder / "checkpoints/joint"
        with lora_inside(model, recipe):
            if recipe.decoder_epochs and latest_checkpoint(checkpoints) is None:
                # Only the predicted prompt could tell the decoder of findings that the image lacks.
                consensus = self._consensus if recipe.prompt == "predicted" else None
                exercises = Exercises(self._visual_tokens(), self._targets, studies.labels, consensus)
                logger.info("Pre-training the decoder")
                pretrain_decoder(model, processor, exercises, recipe, checkpoints / "decoder")
            logger.info("Joint training")
            references = self.studies["validation"].reports
            log = train_jointly(model, processor, examples, validation, references, recipe, checkpoints)
        self.save(self.plan.joint_training, partial(_save_pretrained, model, processor), log)

    def _fine_tune(self) -> None:
        hinted = self._flips() if self.recipe.prompt == "paper" else []
        studies, images = replace(self.studies["train"], reports=self._targets), self.images("train")
        fine_tune_cofe(self, TrainingStudies(studies, images, hinted, None, self.recipe.name_counterfactual_label))

    def _publish(self) -> None:
        self.folder.ensure(self.plan.joint_training, self._train_jointly)
        weights = weights_to_publish(self, self._fine_tune)
        self.folder.discard(self.plan.evaluation)

        def write(draft: Path) -> None:
            model, processor = load_trained(self.folder / weights)
            model.drop_training_parts()
            model.config.corpora = [{"name": self.corpus.name, "terms": self.corpus.terms}]
            model.generation_config = generation_config(self.recipe, processor.tokenizer)
            _save_pretrained(model, processor, draft)

        self.save(self.plan.model, write)

    def _evaluate(self) -> None:
        scoring: dict[str, Any] = {"labeler": self.labeler, "meteor": self.recipe.meteor}
        rows, metrics = predict_and_score(self.folder / "model", self.corpus, self.recipe.evaluation_split, **scoring)
        self.folder.replacing(self.plan.evaluation)
        on_main_process(lambda: write_results(self.folder.path, rows, metrics))
        on_main_process(lambda: write_run_page(self.folder, self.recipe, self.corpus, self.studies, rows, metrics))


def _save_pretrained(model: Any, processor: CoFEProcessor, folder: Path) -> None:
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
