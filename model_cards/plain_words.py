"""Findings, corpora and models as a sentence names them."""

from collections.abc import Iterable
from pathlib import Path

_NAMES = {
    "Enlarged Cardiomediastinum": "a widened mediastinum",
    "Cardiomegaly": "an enlarged heart",
    "Lung Opacity": "a lung opacity",
    "Lung Lesion": "a nodule or mass",
    "Pneumothorax": "a pneumothorax",
    "Pleural Effusion": "a pleural effusion",
    "Pleural Other": "pleural thickening",
    "Fracture": "a fracture",
    "Support Devices": "a tube or device",
    "Granuloma": "a granuloma",
    "Degenerative Spine": "a degenerative spine",
    "Tortuous Aorta": "a tortuous aorta",
    "Elevated Diaphragm": "an elevated diaphragm",
    "Hiatal Hernia": "a hiatal hernia",
}


def named(finding: str) -> str:
    """As in "the model sees ..."."""
    return _NAMES.get(finding, finding.lower())


def corpus_name(name: str) -> str:
    return "phantoms (drawn chests, not real patients)" if name == "phantoms" else f"the corpus “{name}”"


def model_name(source: str) -> str:
    """A page is passed on, and a home folder is private."""
    return (Path(source).name if Path(source).is_absolute() else source).encode(errors="replace").decode()


def listed(phrases: Iterable[str], conjunction: str = "and") -> str:
    *others, last = list(phrases) or [""]
    return f"{', '.join(others)} {conjunction} {last}" if others else last
