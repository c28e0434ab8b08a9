"""The counts behind an audit, over boolean arrays of shape [studies, 14]."""

from __future__ import annotations

import numpy as np


def false_partner_reports(
    predicted: np.ndarray, truth: np.ndarray, a: int, b: int
) -> tuple[int, int]:
    """How often finding `b` is reported falsely when only `a` is there.

    Args:
        predicted: What the generated reports state, boolean [studies, 14].
        truth: What the references state, boolean [studies, 14].
        a: Index of the finding that is there.
        b: Index of its partner, which is not.

    Returns:
        The studies where `b` is reported among those that have `a` and lack `b`, and the
        number of such studies.
    """
    predicted, truth = np.asarray(predicted, dtype=bool), np.asarray(truth, dtype=bool)
    only_a = truth[:, a] & ~truth[:, b]
    return int(predicted[only_a, b].sum()), int(only_a.sum())
