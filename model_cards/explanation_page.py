"""An explanation in plain words, and the page that `cofe explain` writes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from cofe.inference.cofe_model import Edits
from cofe.model_cards.pages import render
from cofe.model_cards.plain_words import listed, model_name, named
from cofe.processing.reports.reading import vocabulary_labeler
from cofe.processing.reports.sentences import split_sentences
from cofe.processing.vocabulary import Vocabulary

_LONGEST_SIDE = 768
_EDITS = {
    "narrow": "the middle of the chest made narrower inside the region",
    "blur": "the region blurred away",
    "average": "an average normal chest pasted into the region",
    "bank": "part of another patient's radiograph, which lacks the finding, pasted into the region",
}


def render_explanation(name: str, original: np.ndarray, edits: Edits, result: dict[str, Any], model: str = "") -> str:
    """`original` is [height, width] in 0..1. `name` is the image's, and `model` the model's, if it has one."""
    name, model = name.encode(errors="replace").decode(), model_name(model)
    shown = shown_explanation(original, edits, result)
    return render("explanation.html.jinja", name=name, model=model, overview=overview(result), shown=shown)


def shown_explanation(original: np.ndarray, edits: Edits, result: dict[str, Any]) -> dict[str, Any]:
    """What the `explanation` macro takes. The edited images are drawn at the proportions of `original`."""
    original, grid = at_page_size(original), result["grid"][0]
    parts = [
        {
            "region": region,
            "pictures": [_resized(each, original.shape[::-1]) for each in pictures],
            "outlines": [outline(region[key], grid) for key in ("patches", "control_patches")],
            "name": named(region["finding"]),
            "is_gone": _is_gone(region),
            "words": in_words(region),
            "percents": percents(region),
            "reports": [
                marked_sentences(report, region["finding"], edits.vocabulary)
                for report in (result["report"], region["edited_report"])
            ],
        }
        for region, pictures in zip(result["regions"], edits.pictures, strict=True)
    ]
    return {"original": original, "parts": parts, "result": result}


def at_page_size(pixels: np.ndarray) -> np.ndarray:
    height, width = pixels.shape
    scale = min(_LONGEST_SIDE / max(height, width), 1)
    return _resized(pixels, (max(round(width * scale), 1), max(round(height * scale), 1)))


def overview(result: dict[str, Any]) -> str:
    """What the model sees in the image, and which of that is left unexplained."""
    finding, seen = result["finding"], result["diagnosed_findings"]
    explained = [region["finding"] for region in result["regions"]]
    others = _listed([name for name in seen if name not in explained])
    if explained:
        said = f"The model sees {_listed(explained)}."
    elif finding in result["untrained_findings"]:
        said = f"{finding} is unknown to this model, which saw no case of it, so there is nothing to explain."
    elif not seen:
        said = "The model sees no finding in this image, so there is nothing to explain."
    else:
        said = f"The model does not see {named(finding)} in this image, so there is nothing to explain."
    return f"{said} It {'also sees' if explained else 'does see'} {others}, not explained here." if others else said


def in_words(region: dict[str, Any]) -> list[str]:
    """What came of the edit, what came of the control, and how far to trust the region."""
    finding, percent = named(region["finding"]), percents(region)
    is_gone, is_gone_in_control = _is_gone(region)
    if not is_gone:
        doubt = "The model points at this region, but the test does not confirm that the finding depends on it."
    elif is_gone_in_control:
        doubt = "An edit elsewhere removes the finding too, so this region may not be the reason for it."
    elif region["stray_findings"]:
        doubt = f"The finding depends on this region, but the edit also brings in {_listed(region['stray_findings'])}."
    elif region["confidence"] == "medium":
        doubt = "The finding seems to depend on this region, but the two edits give nearly the same probability."
    else:
        doubt = "The finding depends on this region."
    return [
        f"With {_EDITS[region['edit']]}, the model {'no longer' if is_gone else 'still'} sees {finding}.",
        f"Its probability goes from {percent['before']} to {percent['after']}; it takes {percent['threshold']} to be "
        f"reported. With the same edit made elsewhere, as a control, it is {percent['control']}.",
        f"Confidence in the region: {region['confidence']}. {doubt}",
    ]


def percents(region: dict[str, Any]) -> dict[str, str]:
    """With a decimal where a probability would otherwise look the same as the threshold."""
    values = {key: region[f"probability_{key}"] for key in ("before", "after", "control")}
    digits = int(any(abs(value - region["threshold"]) < 0.01 for value in values.values()))
    return {key: f"{value:.{digits}%}" for key, value in (values | {"threshold": region["threshold"]}).items()}


def marked_sentences(report: str, finding: str, vocabulary: Vocabulary) -> list[tuple[str, bool]]:
    """Each sentence, with whether it affirms or denies `finding`."""
    labeler = vocabulary_labeler(vocabulary)
    return [
        (sentence, any(mention.finding == finding for mention in labeler.explain(sentence)))
        for sentence in split_sentences(report)
    ]


def outline(patches: Sequence[int], grid: int) -> str:
    """An SVG path, in patches, of the edges that no two of `patches` share. Lines between them would hide a lesion."""
    edges: set[str] = set()
    for y, x in (divmod(patch, grid) for patch in patches):
        edges ^= {f"M{x} {y}h1", f"M{x} {y + 1}h1", f"M{x} {y}v1", f"M{x + 1} {y}v1"}
    return "".join(sorted(edges))


def _is_gone(region: dict[str, Any]) -> list[bool]:
    return [region[f"probability_{key}"] <= region["threshold"] for key in ("after", "control")]


def _listed(findings: Sequence[str]) -> str:
    return listed(map(named, findings)) if findings else ""


def _resized(pixels: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    return np.asarray(Image.fromarray(pixels).resize((size[0], size[1]), Image.Resampling.BILINEAR))
