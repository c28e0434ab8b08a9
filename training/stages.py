"""The stages of a run. Each asks for the stages that it needs, so one that nothing needs is never run."""

import logging
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from accelerate import PartialState
from safetensors.torch import load_model, save_model
from transformers import set_seed

from cofe.evaluation.inference import batches
from cofe.evaluation.inference import load_model as load_trained
from cofe.evaluation.model_evaluation import predict_and_score, write_results
from cofe.processing.errors import InputError
from cofe.processing.outputs import remove
from cofe.processing.processing_cofe import CoFEProcessor
from cofe.training.assembly import build_model, build_processor, generation_config
from cofe.training.classifier import Classifier, build_classifier
from cofe.training.collator import CoFECollator, TrainingStudies, ValidationImages
from cofe.training.counterfactuals.averages import average_donors
from cofe.training.counterfactuals.miner import Miner
from cofe.training.counterfactuals.mining import mine_split
from cofe.training.counterfactuals.rows import Counterfactual, describe, summarize
from cofe.training.counterfactuals.shams import draw_sham_swaps
from cofe.training.counterfactuals.splits import MinedSplits, read_for_training, read_splits, write_splits
from cofe.training.decoder_pretraining import pretrain_decoder
from cofe.training.images import CachedStates, Images, Swap, SwappedImages, cache_states
from cofe.training.joint_training import build_collator, train_jointly
from cofe.training.label_pretraining import LabelledImages, pretrain_on_labels
from cofe.training.recipe import MiningSettings
from cofe.training.run_context import Run
from cofe.training.run_folder import on_main_process
from cofe.training.run_page import write_run_page
from cofe.training.stage_trainer import latest_checkpoint

logger = logging.getLogger(__name__)


class Stages(Run):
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

        def write() -> list[str]:
            model, processor = load_trained(self.folder / "model")
            reports = []
            for studies in batches(range(len(images)), "Generating"):
                batch = CoFECollator(processor)([{images.key: images[study]} for study in studies])
                ids = model.generate(**{name: tensor.to(model.device) for name, tensor in batch.items()})
                reports += processor.post_process_image_text_to_text(ids)
            return reports

        return on_main_process(write)

    def _check_parts(self) -> None:
        """Assemble the model once, untrained, so that a wrong name or shape costs seconds and no earlier work."""
        classifier = self._new_classifier()
        model = build_model(self.recipe, classifier, self._processor, donors={})
        build_collator(model, self._processor, self.recipe)
        if self.recipe.counterfactuals is not None:
            given = Path(self.recipe.counterfactuals)
            if given.resolve() == (self.folder / "counterfactuals").resolve():
                raise InputError(f"{given}: is where this run writes its own counterfactuals; name a copy elsewhere")
            read_for_training(given, self.studies["train"], classifier.grid)

    @cached_property
    def _processor(self) -> CoFEProcessor:
        return build_processor(self.recipe, self.studies["train"].reports, self._new_classifier().grid)

    def images(self, split: str) -> Images:
        if not self.recipe.uses_cache:
            return self.files[split]
        self.folder.ensure(self.plan.cache[split], partial(self._cache, split))
        return CachedStates(self.folder / f"cache/{split}.npy")

    def _cache(self, split: str) -> None:
        stem, path = self._new_classifier().image_stem, self.folder / f"cache/{split}.npy"
        self.folder.replacing(self.plan.cache[split])
        on_main_process(lambda: remove(path))  # an ablation's runs share one file by hard links
        cache_states(stem, self.files[split], path, self.recipe)

    def _new_classifier(self) -> Classifier:
        # Seeding each stage afresh makes its result the same whether the earlier ones were run or reused.
        set_seed(self.recipe.seed)
        return build_classifier(self.recipe)

    def _trained_classifier(self) -> Classifier:
        self.folder.ensure(self.plan.discriminator, self._pretrain)
        classifier = self._new_classifier()
        load_model(classifier, self.folder / "discriminator/model.safetensors")
        return classifier.to(PartialState().device)

    def _pretrain(self) -> None:
        train, validation = (
            LabelledImages(self.images(split), self.studies[split].labels) for split in ("train", "validation")
        )
        classifier = self._new_classifier()
        swaps, labels = draw_sham_swaps(
            self.studies["train"].labels, self.recipe.sham_share, classifier.grid, self.recipe.seed
        )
        shams = LabelledImages(self._swapped_images(swaps, classifier, "cache/shams.npy"), labels)
        checkpoints = self.folder / "checkpoints/discriminator"
        logger.info("Pre-training the discriminator")
        log = pretrain_on_labels(classifier, train, shams, validation, self.recipe, checkpoints)
        self.save(self.plan.discriminator, lambda draft: save_model(classifier, str(draft / "model.safetensors")), log)

    def _mine(self) -> None:
        recipe, train = self.recipe, self.studies["train"]
        if recipe.counterfactuals is None:
            classifier = self._trained_classifier()
            miner = Miner(
                classifier.image_stem, classifier.discriminator, classifier.grid, train, self.files["train"], recipe
            )
            rows = mine_split(miner, train, self.files["train"], recipe.seed, self.folder / "checkpoints/mining/train")
            settings = recipe.part(MiningSettings) | {"seed": recipe.seed}
            mined = MinedSplits(
                {"train": rows}, classifier.grid, recipe.image_size, self.corpus.name, self.corpus.terms, settings
            )
        else:
            mined = read_for_training(Path(recipe.counterfactuals), train, self._new_classifier().grid)
        self.save(self.plan.counterfactuals, lambda draft: write_splits(draft, mined))
        logger.info("Training split: %s", describe(summarize(mined.rows["train"])))

    def _flips(self) -> list[Counterfactual]:
        if not self.recipe.uses_counterfactuals:
            return []
        self.folder.ensure(self.plan.counterfactuals, self._mine)
        flips = [row for row in read_splits(self.folder / "counterfactuals").rows["train"] if row.flipped]
        if not flips:
            logger.warning("No counterfactual was found, so L_CF and the paper prompt's hint will have no effect")
        return flips

    def _flipped_images(self, flips: list[Counterfactual], classifier: Classifier) -> Images | None:
        if not flips or not self.recipe.counterfactual_weight:
            return None
        position = self.studies["train"].position
        swaps = [(position[flip.id], position[str(flip.negative_id)], flip.patches) for flip in flips]
        return self._swapped_images(swaps, classifier, "cache/flipped.npy")

    def _swapped_images(self, swaps: Sequence[Swap], classifier: Classifier, cache: str) -> Images:
        images = SwappedImages(self.files["train"], swaps, classifier.grid)
        if not self.recipe.uses_cache or not swaps:
            return images
        cache_states(classifier.image_stem, images, self.folder / cache, self.recipe)
        return CachedStates(self.folder / cache)

    def _train_jointly(self) -> None:
        recipe, studies = self.recipe, self.studies["train"]
        classifier, processor = self._trained_classifier(), self._processor
        donors = average_donors(classifier, studies, self.images("train"), self.files["train"])
        set_seed(recipe.seed)
        model = build_model(recipe, classifier, processor, donors)
        flips = self._flips()
        flipped_images = self._flipped_images(flips, classifier)
        checkpoints = self.folder / "checkpoints/joint"
        if recipe.decoder_epochs and latest_checkpoint(checkpoints) is None:
            logger.info("Pre-training the decoder on the reports")
            pretrain_decoder(model, processor, studies, recipe, checkpoints)
        logger.info("Joint training")
        log = train_jointly(
            model,
            processor,
            TrainingStudies(studies, self.images("train"), flips, flipped_images, recipe.name_counterfactual_label),
            ValidationImages(self.images("validation")),
            self.studies["validation"].reports,
            recipe,
            checkpoints,
        )
        self.save(self.plan.joint_training, partial(_save_pretrained, model, processor), log)

    def _publish(self) -> None:
        self.folder.ensure(self.plan.joint_training, self._train_jointly)
        self.folder.discard(self.plan.evaluation)

        def write(draft: Path) -> None:
            model, processor = load_trained(self.folder / "checkpoints/best")
            model.drop_training_parts()
            model.generation_config = generation_config(self.recipe, processor.tokenizer)
            _save_pretrained(model, processor, draft)

        self.save(self.plan.model, write)

    def _evaluate(self) -> None:
        scoring = {"labeler": self.labeler, "meteor": self.recipe.meteor}
        score = partial(predict_and_score, self.folder / "model", self.corpus, self.recipe.evaluation_split, **scoring)
        rows, metrics = on_main_process(score)
        self.folder.replacing(self.plan.evaluation)
        on_main_process(lambda: write_results(self.folder.path, rows, metrics))
        on_main_process(lambda: write_run_page(self.folder, self.recipe, self.corpus, self.studies, rows, metrics))


def _save_pretrained(model: Any, processor: CoFEProcessor, folder: Path) -> None:
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
