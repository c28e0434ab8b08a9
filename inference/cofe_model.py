"""A CoFE model and its processor as a `ReportModel`."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from transformers.image_processing_utils import BatchFeature

from cofe.familiarity import pooled
from cofe.image_encoder import summary_token
from cofe.inference.processes import default_workers
from cofe.inference.report_model import Prediction, ReportModel
from cofe.modeling_cofe import CoFEForConditionalGeneration
from cofe.observations import observations_of
from cofe.processing.errors import InputError
from cofe.processing.processing_cofe import CoFEProcessor
from cofe.processing.radiographs import Radiograph
from cofe.processing.study import Study
from cofe.processing.study_inputs import UNKNOWN_INDICATION, indication_ids, lateral_pixel_values
from cofe.processing.vocabulary import Vocabulary, vocabulary_of
from cofe.review import examine, frozen_tokens

_EXPLAINED = ("finding", "patches", "probability_before", "probability_after", "threshold", "flipped", "sham_flipped")
_PIXELS_ON_A_CPU = 4 * 224**2  # with more at once, its time goes to fetching new memory


class Edits(NamedTuple):
    pictures: list[tuple[np.ndarray, np.ndarray]]  # for each region, the grey levels with the edit and with its control
    vocabulary: Vocabulary


class CoFEReportModel(ReportModel):
    thresholds: np.ndarray
    checks_images = True

    def __init__(self, model: CoFEForConditionalGeneration, processor: CoFEProcessor) -> None:
        self.model = model
        self.processor = processor
        self.workers = default_workers(model.device)
        self.vocabulary = vocabulary_of(model.config)
        self.untrained_findings = tuple(getattr(model.config, "untrained_findings", ()))
        self.takes_lateral = getattr(processor, "takes_lateral", False)
        self.takes_indication = bool(getattr(processor, "indication_words", ()))
        self.thresholds = model.discriminator.thresholds.float().sigmoid().cpu().numpy()

    def generate(self, studies: Sequence[Study], *, embed: bool = False, **generation: Any) -> list[Prediction]:
        frontals = [self.shrink(study.frontal()) for study in studies]
        predictions = self.write(self._pixels(frontals), embed=embed, evidence=self.evidence(studies), **generation)
        return list(map(Prediction.of_image, predictions, frontals))

    def evidence(self, studies: Sequence[Study]) -> Tensor | None:
        """What their laterals and indications say, for `write`; None if it reads none of them."""
        processor, arrays = self.processor, {}
        if self.takes_lateral and any(study.has_lateral for study in studies):
            laterals = [study.views[1] if study.has_lateral else None for study in studies]
            arrays["lateral_pixel_values"] = lateral_pixel_values(laterals, processor.image_processor)
        if self.takes_indication:
            indications = [study.indication for study in studies]
            arrays["indication_ids"] = indication_ids(indications, processor.indication_words)
        if not arrays:
            return None
        with self._evaluating():
            return self.model.weigh(**BatchFeature(arrays, tensor_type="pt").to(self.model.device))

    def ignored(self, study: Study) -> list[str]:
        is_read = self.takes_indication and study.indication.strip()
        is_unknown = is_read and not indication_ids([study.indication], self.processor.indication_words).any()
        return super().ignored(study) + ([UNKNOWN_INDICATION] if is_unknown else [])

    def write(
        self, images: Tensor, *, embed: bool = False, evidence: Tensor | None = None, **generation: Any
    ) -> list[Prediction]:
        """From pixel values, or from what the frozen layers make of them. Those layers run once for all results."""
        model = self.model
        prompts = BatchFeature(self.processor.encode_prompts(len(images)), tensor_type="pt").to(model.device)
        generation = self._within_reach(generation, prompts["input_ids"].shape[1])
        with self._evaluating():
            states = self._states(images)
            diagnosis, reasons = examine(model, states, evidence)
            embeddings = self._embeddings(states) if embed else [None] * len(states)
            known = {"slots": diagnosis.slots} if hasattr(model, "weigh") else {}  # a released model's code takes none
            ids = model.generate(**prompts, image_states=states, **known, **generation)
        reports, probabilities = self.processor.post_process_image_text_to_text(ids), diagnosis.logits.sigmoid().cpu()
        points = [None] * len(states) if diagnosis.places is None else diagnosis.places.points.cpu().numpy()
        return [
            Prediction(
                reports[row],
                probabilities[row].numpy(),
                embeddings[row],
                points[row],
                observations,
                self.vocabulary,
                tuple(reasons[row]),
            )
            for row, observations in enumerate(observations_of(diagnosis, self.vocabulary.findings))
        ]

    def shrink(self, image: Radiograph) -> Radiograph:
        return self.processor.image_processor.read(image)

    def embed(self, studies: Sequence[Study]) -> Tensor:
        return self.embed_images(self._pixels(study.frontal() for study in studies))

    def embed_images(self, images: Tensor) -> Tensor:
        """From either form that `write` takes."""
        with self._evaluating():
            return self._embeddings(self._states(images))

    def features(self, images: Tensor) -> Tensor:
        """What `Familiarity` is fitted to, from either form that `write` takes."""
        with self._evaluating():
            return pooled(frozen_tokens(self.model, self._states(images)))

    def explain(self, radiograph: Radiograph, finding: str | None, **donors: Any) -> tuple[dict[str, Any], Edits]:
        """What `cofe explain --json` prints, and what else its page needs.

        `donors` are `donor` and `sham_donor`, where those are real images and not the model's own averages.
        """
        inputs = self.processor(images=radiograph, return_tensors="pt").to(self.model.device)
        with self._evaluating():  # by the installed code, as a released model's own finds no regions
            found = CoFEForConditionalGeneration.explain(self.model, **inputs, finding=finding, **donors)
        (prediction,) = self.generate([Study((radiograph,))])

        def text(ids: Tensor | None) -> str | None:
            return None if ids is None else self.processor.post_process_image_text_to_text(ids)[0]

        def grey(pixel_values: Tensor) -> np.ndarray:
            scaling = self.processor.image_processor
            return pixel_values[0, 0].float().cpu().numpy() * scaling.image_std[0] + scaling.image_mean[0]

        result = {name: getattr(found, name) for name in _EXPLAINED} | {
            "grid": list(found.grid),
            "stray_findings": list(found.stray_findings),
            "report": text(found.report_ids),
            "counterfactual_report": text(found.counterfactual_report_ids),
            "donor": "bank" if donors else "average",
            "diagnosed_findings": list(found.diagnosed_findings),
            "regions": [
                {name: value for name, value in vars(region).items() if not isinstance(value, Tensor)}
                | {"edited_report": text(region.edited_report_ids)}
                for region in found.regions
            ],
            "untrained_findings": list(self.untrained_findings),
            "warnings": radiograph.warnings,
            "needs_review": prediction.needs_review,
            "review_reasons": prediction.review_reasons,
        }
        pictures = [(grey(each.edited_pixel_values), grey(each.control_pixel_values)) for each in found.regions]
        return result, Edits(pictures, self.vocabulary)

    def save(self, folder: Path) -> None:
        self.model.save_pretrained(folder)
        self.processor.save_pretrained(folder)

    def _within_reach(self, generation: dict[str, Any], prompt: int) -> dict[str, Any]:
        """A decoder has only so many positions, and an image gets one report."""
        if (generation.get("num_return_sequences") or 1) != 1:
            raise InputError(
                "num_return_sequences must be 1, as each image gets one report; call it again to sample more"
            )
        positions = getattr(self.model.config.text_config, "max_position_embeddings", math.inf)
        for unit, room in (("new_tokens", positions - prompt), ("length", positions)):
            if (generation.get(f"min_{unit}") or 0) > room:
                raise InputError(
                    f"min_{unit} is {generation[f'min_{unit}']}, and the decoder has room for {room}; lower it"
                )
            if (generation.get(f"max_{unit}") or 0) > room:
                generation = generation | {f"max_{unit}": room}
        return generation

    def _pixels(self, frontals: Any) -> Tensor:
        """A generator's images are held at their full size one at a time."""
        return self.processor.image_processor(frontals, return_tensors="pt")["pixel_values"]

    def _states(self, images: Tensor) -> Tensor:
        images = images.to(self.model.device)
        if images.ndim != 4:
            return images
        at_once = max(_PIXELS_ON_A_CPU // images[0, 0].numel(), 1) if images.is_cpu else len(images)
        return torch.cat([self.model.image_stem(part) for part in images.split(at_once)])

    def _embeddings(self, states: Tensor) -> Tensor:
        summary = summary_token(self.model.image_encoder(states), self.model.config.patch_grid)
        return functional.normalize(summary.float(), dim=1).cpu()

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        """A caller's own model may be in the middle of training."""
        was_training = self.model.training
        try:
            self.model.eval()
            with torch.no_grad():
                yield
        finally:
            self.model.train(was_training)
