"""Pre-trains the image encoder and the discriminator's MLP on labels (section 4.1), and calibrates them."""

import logging
from array import array
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from pathlib import Path

import numpy as np
import torch
from accelerate import PartialState
from scipy.ndimage import gaussian_filter
from scipy.special import expit
from torch.utils.data import ConcatDataset, Subset

from cofe.evaluation.indication import prevalence_logits
from cofe.processing.corpora.annotations import Annotations, annotations_of
from cofe.processing.corpora.storage import WHOLE_STUDY_COLUMNS
from cofe.processing.vocabulary import CHEXPERT, NO_FINDING
from cofe.training.data.images import Images, Swap, SwappedImages
from cofe.training.data.state_cache import CachedStates, cache_states
from cofe.training.data.supervision import Supervised, with_no_finding
from cofe.training.models.calibration import calibrate, last_layers, match_rates, set_untrained
from cofe.training.models.classifier import UNKNOWN, Classifier, discriminator_tokens
from cofe.training.models.cofe_host import CoFEHost
from cofe.training.recipes.settings import DiscriminatorSettings, SupervisionSettings
from cofe.training.runs.costs import Cost
from cofe.training.runs.fingerprints import file_stamps, fingerprint
from cofe.training.runs.prices import Prices, StandIns
from cofe.training.runs.stage import Stage
from cofe.training.stages.cache import Cache
from cofe.training.stages.planting import Planting
from cofe.training.trainers.arguments import discriminator_arguments
from cofe.training.trainers.stage_trainer import StageTrainer

logger = logging.getLogger(__name__)

_WEIGHT_DECAY = 0.05
_TOKEN_SAMPLE, _RATE_SAMPLE = 256, 10_000  # studies
_MAX_PATCH_SHARE = 0.5
_MAX_CLUMPING = 2.0  # in patches; 0 scatters them


@dataclass(eq=False)
class DiscriminatorTraining(Stage):
    cache: dict[str, Cache]
    planting: Planting
    name = "discriminator"
    outputs = ("discriminator",)
    scratch = ("checkpoints/discriminator", "cache/discriminator", "cache/shams.npy")

    def reads(self) -> tuple[object, ...]:
        seen = [(self.cache[split].digest, self.studies[split].text_fingerprint) for split in ("train", "validation")]
        recipe, vocabulary = self.recipe, self.context.vocabulary
        added: list[object] = [] if vocabulary == CHEXPERT or recipe.base_model else [vocabulary.to_dict()]
        for rows in (corpus.splits["train"][:] for corpus in self.context.extra_corpora):
            rows = {name: column for name, column in rows.items() if name not in WHOLE_STUDY_COLUMNS}
            added.append(fingerprint(file_stamps(*rows.pop("image_path")), rows))
        return seen, recipe.seed, recipe.part(DiscriminatorSettings), *recipe.chosen(SupervisionSettings), *added

    def run(self) -> None:
        recipe, classifier = self.recipe, deepcopy(self.new_classifier)
        sources = {name: self.examples(name) for name in ("train", "validation")} | self._added_sources(classifier)
        if not recipe.discriminator_image_learning_rate:
            classifier.discriminator.encoder.freeze()
            sources = {name: self._as_tokens(name, each, classifier) for name, each in sources.items()}
        validation = sources.pop("validation")
        logger.info("Pre-training the discriminator")
        own = sources["train"] = replace(sources["train"], is_own=True)
        if self.grid is not None and not recipe.discriminator_image_learning_rate:
            _standardise(classifier, own.images)
        _start_at_prevalence(classifier, own.labels)
        trainer = StageTrainer(
            classifier,
            discriminator_arguments(recipe, self.checkpoints, weight_decay=_WEIGHT_DECAY),
            train_dataset=ConcatDataset(sources.values()),
            eval_dataset=validation,
            compute_metrics=lambda output: {"findings_f1": best_threshold(output.predictions, output.label_ids)[1]},
            image_learning_rate=recipe.discriminator_image_learning_rate,
        )
        log = trainer.train_or_resume()
        if self.grid is not None:
            sample = Subset(own, _spread_over(len(own), _RATE_SAMPLE))
            match_rates(classifier.discriminator, *map(np.asarray, trainer.predict(sample)[:2]))
            set_untrained(classifier.discriminator, np.isin(classifier.classes, self.untrained_findings))
        logits, labels = map(np.asarray, trainer.predict(validation)[:2])
        threshold, f1 = best_threshold(calibrate(classifier.discriminator, logits, labels), labels)
        classifier.discriminator.thresholds.fill_(threshold)
        logger.info("Discriminator: findings F1 %.3f on validation, at probability %.2f", f1, expit(threshold))
        self.save_weights(classifier, log)

    def needs(self) -> list[Stage]:
        return [stage for stage in (self.cache["train"], self.cache["validation"], self.planting) if stage.is_wanted]

    def cost(self, prices: Prices) -> Cost:
        recipe, classifier, images = self.recipe, deepcopy(self.new_classifier), prices.images
        (added, cost), own, validation = self._added_cost(prices), len(images), len(self.studies["validation"])
        if not prices.is_cached:
            cost += (own + validation) * prices.first_reading
        if not recipe.discriminator_image_learning_rate:
            classifier.discriminator.encoder.freeze()
            if self.grid is not None and prices.is_cached:
                cost += (own + added + validation) * (prices.encoding + Cost(disk=2 * prices.inputs[0].numel()))
                images = StandIns(prices.inputs, own, "image_tokens")
        examples = Supervised.of(images, self.context.annotations("train"), self.grid)
        # Predicting takes about a third of the time of learning: for validation each epoch, and once for the rates.
        count = own + added + (validation + own // recipe.discriminator_epochs) // 3
        arguments = discriminator_arguments(recipe, self.checkpoints)
        return cost + prices.training(classifier, arguments, None, examples, count, StageTrainer)

    def _added_cost(self, prices: Prices) -> tuple[int, Cost]:
        """The number of images in `_added_sources`, and the cost of making them."""
        recipe, files, own = self.recipe, self.context.files["train"], self.context.annotations("train").labels
        grid, cost = self.new_classifier.grid, Cost()
        swaps, _ = draw_sham_swaps(with_no_finding(own) == 1, recipe.sham_share, grid, recipe.seed)
        sources: list[tuple[int, Images]] = [(len(swaps), SwappedImages(files, swaps, grid))]
        for corpus in self.context.extra_corpora:
            paths = corpus.splits["train"]["image_path"][:]
            sources.append((len(paths), self.context.image_files(paths)))
            cost += len(paths) * prices.reading(sources[-1][1])
        cost = sum((count * prices.caching(images) for count, images in sources if len(images)), cost)
        return sum(count for count, _ in sources) + self.planting.count, cost

    def examples(self, split: str) -> Supervised:
        return Supervised.of(self.cache[split].images(), self.context.annotations(split), self.grid)

    @property
    def grid(self) -> int | None:
        """That of its maps, if it has any."""
        return self.new_classifier.grid if self.recipe.discriminator_pooling == "map" else None

    @cached_property
    def untrained_findings(self) -> list[str]:
        """Those of which it has no real case. Drawn lesions alone do not make a model that can rule a finding out."""
        known = [self.context.annotations("train"), *self._extra_annotations]
        has_case = np.any([(each.labels == 1).any(axis=0) for each in known], axis=0)
        return list(compress(self.context.vocabulary.findings, ~has_case))

    @cached_property
    def new_classifier(self) -> Classifier:
        return CoFEHost(self.recipe).new_classifier()

    def classifier(self) -> Classifier:
        """At the epoch with the lowest validation loss."""
        classifier = deepcopy(self.new_classifier)
        self.load_weights(classifier)
        return classifier.to(PartialState().device)

    @cached_property
    def _extra_annotations(self) -> list[Annotations]:
        return [annotations_of(corpus, "train", self.context.vocabulary) for corpus in self.context.extra_corpora]

    def _added_sources(self, classifier: Classifier) -> dict[str, Supervised]:
        recipe, files, own = self.recipe, self.context.files["train"], self.context.annotations("train").labels
        swaps, labels = draw_sham_swaps(with_no_finding(own) == 1, recipe.sham_share, classifier.grid, recipe.seed)
        sources = {"shams": Supervised(SwappedImages(files, swaps, classifier.grid), labels, self.grid)}
        for number, (corpus, known) in enumerate(zip(self.context.extra_corpora, self._extra_annotations, strict=True)):
            images = self.context.image_files(corpus.splits["train"]["image_path"][:])
            sources[f"extra{number + 1}"] = Supervised.of(images, known, self.grid)
        for name, each in sources.items():
            each.images = self.cache["train"].like_images(each.images, classifier, self._cache_path(name))
        if self.planting.is_wanted:
            sources["planted"] = self.planting.examples(self.grid)
        return {name: each for name, each in sources.items() if len(each)}

    def _as_tokens(self, name: str, source: Supervised, classifier: Classifier) -> Supervised:
        """Where the encoder does not train, its last layers too are computed once."""
        if self.grid is None or not self.cache["train"].is_wanted:
            return source
        path = self._cache_path(f"{name}_tokens")
        cache_states(classifier.discriminator.encoder, source.images, path, self.recipe)
        return replace(source, images=CachedStates(path, "image_tokens"))

    def _cache_path(self, name: str) -> Path:
        return self.folder / self.scratch[1] / f"{name}.npy"


def best_threshold(logits: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """The logit that gives the best micro F1 over the findings, and that F1.

    One threshold serves all findings: for calibrated probabilities that is optimal, and a small validation split has
    too few cases to fit one each.
    """
    scores, truth = logits[:, :NO_FINDING].ravel().astype(float), labels[:, :NO_FINDING].ravel() > 0.5
    if not truth.any():
        return 0.0, 0.0
    order = np.argsort(-scores)
    scores, hits = scores[order], np.cumsum(truth[order])
    next_scores = np.append(scores[1:], scores[-1] - 1)
    f1 = np.where(scores > next_scores, 2 * hits / (np.arange(1, len(scores) + 1) + truth.sum()), 0)
    best = int(f1.argmax())
    return float(scores[best] + next_scores[best]) / 2, float(f1[best])


def _spread_over(total: int, count: int) -> list[int]:
    return np.linspace(0, total - 1, min(total, count)).round().astype(int).tolist()


@torch.no_grad()
def _standardise(classifier: Classifier, images: Images) -> None:
    assert classifier.discriminator.locator is not None
    rows = [images[index][None] for index in _spread_over(len(images), _TOKEN_SAMPLE)]
    if images.key != "image_tokens":
        rows = [discriminator_tokens(classifier.to(PartialState().device), row).cpu() for row in rows]
    classifier.discriminator.locator.standardise(torch.cat(rows))


@torch.no_grad()
def _start_at_prevalence(classifier: Classifier, labels: np.ndarray) -> None:
    """Most findings are rare. Starting at their base rates spares the first epochs learning that."""
    prevalence = torch.from_numpy(prevalence_logits(labels))
    biases = [layer.bias for layer in last_layers(classifier.discriminator) if layer.bias.requires_grad]
    for bias in biases:
        bias[: len(prevalence)] = prevalence / len(biases)


def draw_sham_swaps(labels: np.ndarray, share: float, grid: int, seed: int) -> tuple[list[Swap], np.ndarray]:
    """`share` swaps for each study, each from a donor that has one of its labels, and the labels of the results.

    Every study is used equally often, so a seam says nothing about the label. A class on which study and donor
    differ is unknown.
    """
    rng = np.random.default_rng(seed)
    members = [np.flatnonzero(column) for column in labels.T]
    swaps: list[Swap] = []
    for study in np.resize(rng.permutation(len(labels)), round(share * len(labels))).tolist():
        donor = int(rng.choice(members[rng.choice(np.flatnonzero(labels[study]))]))
        field = gaussian_filter(rng.standard_normal((grid, grid)), rng.uniform(0, _MAX_CLUMPING), mode="wrap")
        count = rng.integers(1, max(int(_MAX_PATCH_SHARE * grid**2), 1) + 1)
        # As lists, MIMIC-CXR's swaps on 37 patches a side would take half a gigabyte in each process.
        swaps.append((study, donor, array("I", field.argsort(axis=None)[:count].tolist())))
    own, donated = (labels[[swap[side] for swap in swaps]].astype(int) for side in (0, 1))
    return swaps, np.where(own == donated, own, UNKNOWN)
