"""Where each run of an ablation points, on the held-out images of the extra corpora that have boxes."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from cofe.evaluation.detection import EASY
from cofe.evaluation.variants import BoxedImages
from cofe.inference.processes import in_batches, on_main_process, shared_map
from cofe.processing.corpora.annotations import boxes_of
from cofe.processing.corpora.storage import Corpus
from cofe.processing.files.outputs import write_text
from cofe.processing.vocabulary import Vocabulary
from cofe.training.data.state_cache import CachedStates, cache_states
from cofe.training.runs.fingerprints import file_stamps
from cofe.training.runs.stage import Stage
from cofe.training.stages.cache import Cache


def boxed_images(corpora: Sequence[Corpus], split: str, vocabulary: Vocabulary) -> BoxedImages | None:
    """Those of `split` with a box that counts. No other image needs to be encoded."""
    boxed = BoxedImages([], [], [], [])
    for number, corpus in enumerate(corpora):
        rows = corpus.splits[split][:]
        for path, patient, boxes in zip(
            rows["image_path"], rows["patient_id"], boxes_of(corpus, split, vocabulary), strict=True
        ):
            if any(vocabulary.findings[box.finding] != EASY for box in boxes):
                boxed.paths.append(path)
                boxed.patients.append(patient and f"{number}/{patient}")
                boxed.boxes.append(boxes)
        for name in corpus.splits.keys() - {split}:
            boxed.other_boxes.extend(boxes_of(corpus, name, vocabulary))
    return boxed if boxed.paths else None


@dataclass(eq=False)
class BoxedCache(Stage):
    """What the frozen layers make of those images. As a stage of its own it is shared between the runs."""

    like: Cache
    paths: list[str]
    name = "cache of boxed images"
    outputs = ("cache/boxed.npy",)

    def reads(self) -> tuple[object, ...]:
        return self.like.digest, file_stamps(*self.paths)

    @property
    def is_wanted(self) -> bool:
        return self.like.is_wanted

    def run(self) -> None:
        layers = self.context.host.frozen_layers(self.studies["train"])
        self.folder.replacing(self.record)
        cache_states(layers, self.context.image_files(self.paths), self.folder / self.outputs[0], self.recipe)


@dataclass(eq=False)
class Pointing(Stage):
    """Writes, for each finding that the model was trained on, its point on each image."""

    model: Stage
    cache: BoxedCache
    name = "pointing"
    outputs = ("points.json",)

    def reads(self) -> tuple[object, ...]:
        return self.model.digest, self.cache.digest

    @property
    def is_wanted(self) -> bool:
        return self.recipe.discriminator_pooling == "map" or self.recipe.base_model is not None

    def run(self) -> None:
        model, cache = self.context.host.load(self.model.result()), self.cache
        images = CachedStates(cache.result()) if cache.is_wanted else self.context.image_files(cache.paths)

        def read(rows: Sequence[int]) -> torch.Tensor:
            return torch.stack([images[row] for row in rows])

        def point(batch: torch.Tensor) -> list[np.ndarray | None]:
            return [each.points for each in model.write(batch, max_new_tokens=1, num_beams=1)]

        batches = shared_map(point, in_batches(range(len(images)), 32), "Pointing", read, self.recipe.loader_workers)
        points = [each for batch in batches for each in batch if each is not None]
        known = {
            finding: [each[column].tolist() for each in points]
            for column, finding in enumerate(model.vocabulary.findings)
            if points and finding not in model.untrained_findings
        }
        self.folder.replacing(self.record)
        on_main_process(lambda: write_text(self.folder / self.outputs[0], json.dumps(known), replace=True))
