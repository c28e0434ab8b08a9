"""Draws lesions on the training images, and keeps what the frozen layers make of the results."""

import json
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from cofe.inference.processes import on_main_process
from cofe.training.counterfactuals.planted import plant_split
from cofe.training.counterfactuals.twins import Split, TwinImages, TwinMaker, TwinRow
from cofe.training.data.images import Images
from cofe.training.data.state_cache import CachedStates
from cofe.training.data.supervision import Supervised
from cofe.training.models.classifier import UNKNOWN, Classifier
from cofe.training.models.cofe_host import CoFEHost
from cofe.training.runs.costs import Cost
from cofe.training.runs.prices import SAMPLE, Prices
from cofe.training.runs.stage import Stage
from cofe.training.stages.cache import Cache

_SEED = 0  # fixed, as a corpus is, so that runs with different seeds share the lesions' cached features


@dataclass(eq=False)
class Planting(Stage):
    cache: Cache
    name = "planted twins"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.outputs = ("cache/planted", "cache/planted.npy")[: 1 + self.cache.is_wanted]

    def reads(self) -> tuple[object, ...]:
        counts = self.recipe.planted_lesions, self.recipe.moved_lesions
        return self.cache.digest, self.studies["train"].text_fingerprint, self.context.vocabulary.findings, counts

    def run(self) -> None:
        recipe, findings = self.recipe, self.context.vocabulary.findings
        counts = recipe.planted_lesions, recipe.moved_lesions
        lesions = on_main_process(
            lambda: plant_split(self.maker.own, findings, *counts, self.maker.grid, _SEED, recipe.loader_workers)
        )

        def write(folder: Path) -> None:
            (folder / "rows.json").write_text(json.dumps([asdict(each.row) for each in lesions]), encoding="utf-8")
            np.save(folder / "regions.npy", np.array([each.region for each in lesions], np.float32))

        self.save(write)
        if self.cache.is_wanted and lesions:
            images = TwinImages(self.maker, [each.row for each in lesions], [each.picture for each in lesions])
            self.cache.like_images(images, self._classifier, self.folder / self.outputs[1])

    def cost(self, prices: Prices) -> Cost:
        findings, few = self.context.vocabulary.findings, min(SAMPLE, self.count)
        sample = plant_split(self.maker.own, findings, few, 0, self.maker.grid, _SEED)
        images = TwinImages(self.maker, [each.row for each in sample])
        return self.count * prices.caching(images) if sample else Cost()

    @property
    def count(self) -> int:
        return self.recipe.planted_lesions + min(self.recipe.planted_lesions, self.recipe.moved_lesions)

    @property
    def is_wanted(self) -> bool:
        return bool(self.recipe.planted_lesions)

    @cached_property
    def rows(self) -> list[TwinRow]:
        if not self.is_wanted:
            return []
        return [TwinRow(**row) for row in json.loads((self.result() / "rows.json").read_bytes())]

    @cached_property
    def images(self) -> Images:
        """Those of `rows`, in the form that the training split's have."""
        images = TwinImages(self.maker, self.rows)
        return CachedStates(self.folder / self.outputs[1]) if self.cache.is_wanted and self.rows else images

    def examples(self, grid: int | None) -> Supervised:
        """A drawn consolidation is an opacity too, and may be a pneumonia, so nothing else is taken as known."""
        vocabulary = self.context.vocabulary
        findings = [vocabulary.findings.index(row.finding) for row in self.rows]
        labels = np.full((len(findings), len(vocabulary.classes)), UNKNOWN)
        labels[range(len(findings)), findings] = 1
        shares = np.load(self.result() / "regions.npy") if findings else []
        regions = [{finding: share} for finding, share in zip(findings, shares, strict=True)]
        return Supervised(self.images, labels, grid, regions=regions)

    @cached_property
    def maker(self) -> TwinMaker:
        train = Split(self.studies["train"], self.context.files["train"])
        return TwinMaker(train, train, self._classifier.grid)

    @cached_property
    def _classifier(self) -> Classifier:
        return CoFEHost(self.recipe).new_classifier()
