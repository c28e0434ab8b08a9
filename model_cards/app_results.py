"""What the app shows for one upload. Nothing here knows of Gradio, and nothing outlives the call."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cofe.inference.cofe_model import CoFEReportModel
from cofe.model_cards.explanation_page import at_page_size, shown_explanation
from cofe.model_cards.pages import render
from cofe.processing.errors import InputError
from cofe.processing.radiographs import Radiograph, read_radiograph
from cofe.processing.study import Study


@dataclass(frozen=True)
class Finding:
    name: str
    probability: float
    threshold: float

    @property
    def is_diagnosed(self) -> bool:
        return self.probability > self.threshold


def results_for(model: CoFEReportModel, upload: Path) -> Iterator[str]:
    """The result as HTML, afresh as each part is ready: the report, then an explanation for each diagnosed finding.

    `upload` is the server's copy of a file, in a folder of its own. It is deleted.
    """
    try:
        radiograph = _read_and_delete(upload)
    except InputError as error:
        yield render("app_result.html.jinja", error=str(error).replace(f"{upload.parent}{os.sep}", ""))
        return
    (prediction,), pixels = model.generate([Study((radiograph,))]), at_page_size(radiograph.pixels)
    probabilities, thresholds = np.asarray(prediction.probabilities).tolist(), model.thresholds.tolist()
    findings = sorted(
        map(Finding, model.vocabulary.findings, probabilities, thresholds), key=lambda each: -each.probability
    )
    explanations: list[dict[str, Any]] = []
    show = partial(
        render,
        "app_result.html.jinja",
        name=upload.name,
        pixels=pixels,
        warnings=radiograph.warnings,
        report=prediction.report,
        findings=[finding for finding in findings if finding.name not in model.untrained_findings],
        untrained=model.untrained_findings,
        boxes=[each["box"] for each in prediction.observations or () if each["box"]],
        explanations=explanations,
    )

    diagnosed = [finding.name for finding in findings if finding.is_diagnosed]
    if not diagnosed:
        yield show(status="The model diagnoses no finding here, so there is nothing to explain.")
    else:
        for name in diagnosed:
            yield show(status=f"Looking for what {name} depends on…")
            result, counterfactual = model.explain(radiograph, name)
            explanations.append(shown_explanation(pixels, counterfactual, result))
        yield show()


def _read_and_delete(upload: Path) -> Radiograph:
    try:
        return read_radiograph(upload)
    finally:
        upload.unlink(missing_ok=True)
        with suppress(OSError):  # someone else may be uploading the same content
            upload.parent.rmdir()
