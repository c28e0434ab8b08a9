"""The reasons for review that the model itself can give, whatever it goes on to write."""

from collections.abc import Sequence

from torch import Tensor

NEAR_THRESHOLD = "A finding is near its threshold"

NEAR = 0.1  # logits


def near_threshold(margins: Tensor, findings: Sequence[str]) -> list[str]:
    """`margins` [findings] are one image's logits, less their thresholds."""
    near = [name for name, margin in zip(findings, margins.tolist(), strict=True) if abs(margin) < NEAR]
    return [f"{NEAR_THRESHOLD}: {', '.join(near)}."] if near else []
