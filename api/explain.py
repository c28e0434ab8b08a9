"""`cofe explain`: the region of one image that each finding depends on."""

from pathlib import Path
from typing import Any

from torch import Tensor

from cofe.inference.loading import ModelSource, open_cofe
from cofe.model_cards.explanation_page import render_explanation
from cofe.processing.files.outputs import refuse_existing, write_text
from cofe.processing.radiographs import read_radiograph
from cofe.training.counterfactuals.real_donors import real_donors


def explain(
    model: ModelSource,
    image: str | Path,
    *,
    finding: str | None = None,
    bank: str | Path | None = None,
    out: str | Path | None = None,
) -> dict[str, Any]:
    """Explain `finding`, or each one that the model diagnoses, and write the page to `out` if that is given.

    `model` is as for `generate_reports`. With `bank`, a real training study of that corpus is pasted over the region of
    `finding`, or of the most likely one.
    """
    if out is not None:
        refuse_existing(Path(out), as_file=True)
    radiograph, loaded = read_radiograph(image), open_cofe(model)
    finding = None if finding is None else loaded.vocabulary.find(finding)
    donors: dict[str, Tensor | None] = {}
    if bank is not None:
        finding, donors = real_donors(loaded, radiograph, Path(image), finding, bank)
    result, edits = loaded.explain(radiograph, finding, **donors)
    if out is not None:
        name = str(model) if isinstance(model, str | Path) else ""
        write_text(Path(out), render_explanation(Path(image).name, radiograph.pixels, edits, result, name))
    return result
