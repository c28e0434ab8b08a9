"""A run's report.html."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cofe.model_cards.figures import curves, reliability_plot, svg_image
from cofe.model_cards.pages import render
from cofe.model_cards.withholding import review_sentences, withholding_charts


@dataclass(frozen=True)
class SampleSwap:
    pixels: np.ndarray
    patches: list[int]
    grid: int
    finding: str
    sham_flipped: bool | None
    generated: str


@dataclass(frozen=True)
class Sample:
    id: str
    pixels: np.ndarray
    reference: str
    generated: str
    swap: SampleSwap | None = None
    boxes: dict[str, list[float]] = field(default_factory=dict)  # by finding


def render_run_report(
    *,
    discriminator_log: list[dict[str, Any]],
    joint_log: list[dict[str, Any]],
    fine_tuning_log: list[dict[str, Any]],
    **contents: Any,
) -> str:
    charts = curves(
        [
            ("Generation loss", joint_log, {"generation_loss": "training", "eval_loss": "validation"}),
            ("Image-report contrastive loss", joint_log, {"contrastive_loss": "training"}),
            ("Counterfactual loss", joint_log, {"counterfactual_loss": "training"}),
            ("Total loss", joint_log, {"loss": "training"}),
            ("Validation CIDEr, greedy", joint_log, {"eval_cider": "validation"}),
            ("Validation accuracy of findings, greedy", joint_log, {"eval_accuracy": "validation"}),
            ("Fine-tuning loss", fine_tuning_log, {"loss": "training"}),
            ("Classifier (discriminator) loss", discriminator_log, {"loss": "training", "eval_loss": "validation"}),
        ]
    )
    calibration, mining = contents["metrics"].get("calibration"), contents["mining"]
    return render(
        "run_report.html.jinja",
        curves=charts,
        mining_rows=mining and _mining_rows(mining["by_label"]),
        reliability=svg_image(reliability_plot(calibration)) if calibration else None,
        review_sentences=review_sentences(contents["metrics"]),
        withholding_charts=withholding_charts(contents["metrics"]),
        **contents,
    )


def _mining_rows(by_label: dict[str, dict[str, Any]]) -> list[list[str]]:
    return [["", "went away", "squares (median)", "check failed"]] + [
        [
            name,
            f"{row['flips']} of {row['searches']}",
            f"{row['median_patches']:g}" if row["flips"] else "-",
            f"{row['sham_flips']} of {row['sham_checks']}" if row["sham_checks"] else "-",
        ]
        for name, row in by_label.items()
        if row["searches"]
    ]
