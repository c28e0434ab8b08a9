"""CoFE's joint optimization (section 3.5), keeping the epoch with the best validation score."""

import logging
from dataclasses import dataclass, replace
from typing import Any

from transformers import set_seed

from cofe.evaluation.text_metrics import text_scores
from cofe.inference.cofe_model import CoFEReportModel
from cofe.inference.processes import wants_fsdp
from cofe.losses import IGNORE_INDEX
from cofe.modeling_cofe import CoFEForConditionalGeneration
from cofe.processing.reports.reading import read_findings
from cofe.processing.vocabulary import Status
from cofe.training.counterfactuals.averages import average_donors
from cofe.training.counterfactuals.twins import REMOVE, removals
from cofe.training.data.examples import TrainingStudies, ValidationImages
from cofe.training.data.images import Images, SwappedImages
from cofe.training.data.twin_pairs import PairedStudies, pair_twins
from cofe.training.models.assembly import build_collator, build_model
from cofe.training.models.classifier import Classifier
from cofe.training.models.lora import lora_inside
from cofe.training.runs.costs import Cost
from cofe.training.runs.prices import Prices
from cofe.training.stages.decoder import DecoderTraining, decoder_parts
from cofe.training.stages.main_training import MainTraining, warn_of_long_reports
from cofe.training.trainers.arguments import steps_an_epoch
from cofe.training.trainers.cofe_trainer import CoFETrainer

logger = logging.getLogger(__name__)

_LOGS_AN_EPOCH = 4
_MOST_STEPS_A_LOG = 200
_SEEN_FOR_DONORS, _EXAMPLES_TO_TIME = 1000, 160  # studies


@dataclass(eq=False)
class JointTraining(MainTraining):
    decoder: DecoderTraining

    def check(self) -> None:
        model = build_model(self.recipe, self.discriminator.new_classifier, self.decoder.processor, donors={})
        build_collator(model, self.decoder.processor, self.recipe)
        self.mining.given()

    def run(self) -> None:
        recipe, processor, classifier = self.recipe, self.decoder.processor, self.discriminator.classifier()
        train, validation = self._with_counterfactuals(classifier), ValidationImages(self.images("validation"))
        model = self._starting_model(classifier)
        logger.info("Joint training")
        warn_of_long_reports(processor, train.decoder_texts)
        arguments = self.arguments(metric_for_best_model=recipe.best_epoch_by, logging_strategy="steps")
        steps = steps_an_epoch(arguments, len(train))
        arguments.logging_steps = min(max(steps // _LOGS_AN_EPOCH, 1), _MOST_STEPS_A_LOG)
        with lora_inside(model, recipe):
            parts = (model, arguments, build_collator(model, processor, recipe), train, validation, processor)
            log = self.fit(_trainer_class(arguments.world_size), *parts, compute_metrics=self._validation_scores)
        self.save(CoFEReportModel(model, processor).save, log)

    def cost(self, prices: Prices) -> Cost:
        recipe, processor, train = self.recipe, self.decoder.processor, self.studies["train"]
        model = build_model(recipe, self.discriminator.new_classifier, processor, donors={})
        studies = TrainingStudies(train, prices.images, targets=self.decoder.targets_to_time(prices))
        # About half the examples have a twin, and a tenth a mined counterfactual. The encoder reads those too.
        every = 2 if recipe.twins else 10
        pair = {"counterfactual": prices.inputs[0]} if recipe.counterfactual_weight else {}
        examples = [studies[row] | ({} if row % every else pair) for row in range(min(len(train), _EXAMPLES_TO_TIME))]
        arguments, collator = self.arguments(), build_collator(model, processor, recipe)
        trainer_class = self.extension.trainer_over(_trainer_class(arguments.world_size))
        with lora_inside(model, recipe):
            training = prices.training(model, arguments, collator, examples, len(train), trainer_class)
        images = min(len(train), _SEEN_FOR_DONORS) * prices.encoding
        if prices.is_cached and self.mining.is_wanted:  # the half of the searches that flip, roughly
            images += self.mining.searches / 2 * (prices.later_reading + prices.frozen_pass)
        return images + training + self.validation_cost(prices)

    def examples(self, split: str) -> TrainingStudies:
        hinted = self.mining.flips() if self.recipe.prompt == "paper" else []
        targets = replace(self.decoder.targets, made_up=None)
        studies, names_label = (
            replace(self.studies[split], reports=list(targets.texts)),
            self.recipe.name_counterfactual_label,
        )
        return TrainingStudies(studies, self.images(split), hinted, None, names_label, targets)

    def _with_counterfactuals(self, classifier: Classifier) -> TrainingStudies | PairedStudies:
        recipe, train, flips, targets = self.recipe, self.studies["train"], self.mining.flips(), self.decoder.targets
        swaps = [(train.position[flip.id], train.position[str(flip.negative_id)], flip.patches) for flip in flips]
        flipped: Images = SwappedImages(self.context.files["train"], swaps, classifier.grid)
        if recipe.counterfactual_weight or REMOVE in recipe.twins:
            flipped = self.discriminator.cache["train"].like_images(flipped, classifier, self.folder / self.scratch[1])
        negatives = flipped if recipe.counterfactual_weight else None
        examples = TrainingStudies(
            train, self.images("train"), flips, negatives, recipe.name_counterfactual_label, targets
        )
        if not recipe.twins:
            return examples
        planting = self.discriminator.planting
        twins = [(row, planting.images, index) for index, row in enumerate(planting.rows)]
        twins += [(row, flipped, index) for index, row in removals(flips, planting.maker.own, classifier.grid).items()]
        pairs = pair_twins(twins, planting.maker, targets, self.context.vocabulary, recipe, self.context.labeler)
        logger.log(logging.INFO if pairs else logging.WARNING, "%d of %d studies have a twin", len(pairs), len(train))
        return PairedStudies(examples, pairs, has_negatives=bool(recipe.counterfactual_weight))

    def _starting_model(self, classifier: Classifier) -> CoFEForConditionalGeneration:
        if self.recipe.decoder_epochs:
            self.decoder.result()  # first, so that two decoders are never in memory together
        donors = average_donors(classifier, self.studies["train"], self.images("train"), self.context.files["train"])
        # Seeding here makes the result the same whether the earlier stages were run or reused.
        set_seed(self.recipe.seed)
        model = build_model(self.recipe, classifier, self.decoder.processor, donors)
        model.config.untrained_findings = self.discriminator.untrained_findings
        if self.recipe.decoder_epochs:
            self.decoder.load_weights(decoder_parts(model))
        return model

    def _validation_scores(self, output: Any) -> dict[str, float]:
        generated = [ids[ids != IGNORE_INDEX] for ids in output.predictions]
        reports = self.decoder.processor.post_process_image_text_to_text(generated)
        scores = text_scores(reports, self.studies["validation"].reports)
        scores = {name: scores[name] for name in ("cider", "bleu_4", "rouge_l")} | {
            "distinct_reports": len(set(reports))
        }
        if self.recipe.best_epoch_by == "findings":
            said, known = read_findings(reports, self.context.vocabulary), self.context.annotations("validation")
            affirmed, true = said.statuses == Status.POSITIVE, known.labels == 1
            is_misplaced = (said.sides > 0) & (known.sides > 0) & (said.sides != known.sides)
            scores["findings"] = float(
                2 * (affirmed & true & ~is_misplaced).sum() / max(affirmed.sum() + true.sum(), 1)
            )
        return scores


def _trainer_class(processes: int) -> type[CoFETrainer]:
    if processes == 1 or not wants_fsdp():
        return CoFETrainer
    # Imported late: some builds of torch have no distributed package.
    from cofe.training.trainers.sharding import ShardedTrainer

    logger.info("Sharding the model over %d processes", processes)
    return ShardedTrainer
