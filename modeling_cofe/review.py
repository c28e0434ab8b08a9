"""The reasons for review that the model itself can give, whatever it goes on to write."""

from typing import Any

from torch import Tensor

from .familiarity import Familiarity, pooled
from .observations import Diagnosis, diagnose

UNFAMILIAR = "The image is unlike the training images"
UNCHECKED = "The image was not compared with the training images"
NEAR_THRESHOLD = "A finding is near its threshold"
BEAT_NO_BASELINE = "The model beat no baseline: when scored, it had no clear lead over reports that ignore the image."

NEAR = 0.1  # logits


def frozen_tokens(model: Any, image_states: Tensor) -> Tensor:
    """Features that neither joint training nor an adapter changes: the stem's, or without one the discriminator's."""
    return image_states if model.config.frozen_image_layers else model.discriminator.encoder(image_states)


def examine(model: Any, image_states: Tensor, evidence: Tensor | None = None) -> tuple[Diagnosis, list[list[str]]]:
    """The diagnosis, and each image's reasons for review. No layer runs for the reasons alone."""
    config, known = model.config, {}
    if (familiarity := Familiarity.of(config)) is None:
        reasons = [[f"{UNCHECKED}: this model holds no summary of them."] for _ in image_states]
    else:
        tokens = frozen_tokens(model, image_states)
        known = {} if config.frozen_image_layers else {"tokens": tokens}
        reasons = [[f"{UNFAMILIAR}."] if far else [] for far in familiarity.is_unfamiliar(pooled(tokens))]
    diagnosis = diagnose(model.discriminator, image_states, config, evidence, **known)
    for own, margins in zip(reasons, model.discriminator.margins(diagnosis.logits)[:, :-1].tolist(), strict=True):
        if near := [name for name, margin in zip(config.class_names, margins, strict=False) if abs(margin) < NEAR]:
            own.append(f"{NEAR_THRESHOLD}: {', '.join(near)}.")
        if getattr(config, "beat_no_baseline", False):
            own.append(BEAT_NO_BASELINE)
    return diagnosis, reasons
