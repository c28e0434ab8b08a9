"""What a DICOM header says that its image shows. The tags are optional, so one that is broken counts as absent."""

import math
import re
from collections.abc import Sequence
from enum import Enum
from functools import lru_cache
from typing import Any

import numpy as np

LATERAL = "the header says that this is a lateral view; the model expects a frontal one"
OTHER_BODY_PART = "the header names a body part other than the chest"
OTHER_MODALITY = "the header says that the modality is not radiography"
FOR_PROCESSING = "the header says FOR PROCESSING: raw detector values, not fit to view; give the FOR PRESENTATION image"

_RADIOGRAPHY = {"", "CR", "DX", "RG", "OT", "SC"}
_MODALITIES = {"CT", "MR", "US", "MG", "NM", "PT", "XA", "RF", "IO", "PX", "ES", "XC", "SM", "OP"}
_CHEST = re.compile(r"CHEST|THORA|T[OÓ]RA[XCK]|LUNG|PULM|POUMON|HEART|MEDIAST|\bRIBS?\b|TORSO|BRUST|CXR|ГРУД|胸|흉부")
_NO_BODY_PART = re.compile(r"\W*|UNKNOWN|UNDEFINED|UNSPECIFIED|OTHER|NONE|N/?A|DEFAULT|ANONYM\w*|REMOVED")
_FOR_PROCESSING_CLASS = "1.2.840.10008.5.1.4.1.1.1.1.1"


class View(Enum):
    """Each with its usual names and codes."""

    OTHER = r"laterale?|seitlich|profil|perfil|lat|l|ll|rl|lld|rld|xtable|oblique|[lr][alp]o|swimmers?"
    PA = r"pa|postero ?anterior|posterior anterior"
    AP = r"ap|antero ?posterior|anterior posterior"
    FRONTAL = r"frontale?|front|face|frente"


@lru_cache(maxsize=1024)
def named_view(name: str) -> View | None:
    """None for a name that is blank or unknown, or that lists a study's views, as "PA and lateral" does."""
    words = re.sub(r"[\W\d_]+", " ", name.lower().replace("p.a.", "pa ").replace("a.p.", "ap "))
    views = [view for view in View if re.search(rf"\b(?:{view.value})\b", words)]
    if View.OTHER in views and len(views) > 1 and "oblique" not in words:
        return None
    return views[0] if views else None


def header_view(dataset: Any) -> View | None:
    """The first field that names a view decides."""
    description = re.sub(r"\bL\b", "", words(dataset, "SeriesDescription"))  # in free text, L is a side
    names = (words(dataset, "ViewPosition"), _code_meaning(dataset, "ViewCodeSequence"), description)
    is_from_the_side = {*_directions(dataset)} & {"A", "P"}
    return next(filter(None, map(named_view, names)), View.OTHER if is_from_the_side else None)


def header_warnings(dataset: Any) -> list[str]:
    found = []
    modality = words(dataset, "Modality")
    if modality not in _RADIOGRAPHY:
        name = modality if modality in _MODALITIES else "another modality"
        found.append(f"{OTHER_MODALITY} but {name}")
    body_part = words(dataset, "BodyPartExamined") or _code_meaning(dataset, "AnatomicRegionSequence")
    if not (_CHEST.search(body_part) or _NO_BODY_PART.fullmatch(body_part)):
        found.append(OTHER_BODY_PART)
    if header_view(dataset) is View.OTHER:
        found.append(LATERAL)
    intent = words(dataset, "PresentationIntentType")
    if intent == "FOR PROCESSING" or (not intent and words(dataset, "SOPClassUID") == _FOR_PROCESSING_CLASS):
        found.append(FOR_PROCESSING)
    return found


def upright(levels: np.ndarray, dataset: Any) -> np.ndarray:
    """Turned and mirrored as a chest is viewed: the head at the top, and the patient's left on the right."""
    rightward, downward = _directions(dataset)
    if rightward in ("H", "F"):
        levels, rightward, downward = levels.T, downward, rightward
    return np.ascontiguousarray(levels[:: -1 if downward == "H" else 1, :: -1 if rightward == "R" else 1])


def frame_count(dataset: Any) -> int:
    return int(max([1, *numbers(dataset, "NumberOfFrames")]))


def value(dataset: Any, name: str) -> Any:
    try:
        return dataset.get(name)
    except Exception:  # pydicom parses a tag when it is first read, and raises many kinds
        return None


def values(dataset: Any, name: str) -> Sequence[Any]:
    """The values of a tag, or the items of a sequence."""
    found = value(dataset, name)
    if found in (None, ""):
        return []
    return found if isinstance(found, Sequence) and not isinstance(found, str | bytes) else [found]


def words(dataset: Any, name: str) -> str:
    return " ".join(map(str, values(dataset, name))).upper().replace("_", " ").strip()


def numbers(dataset: Any, name: str) -> list[float]:
    """No numbers unless all are valid. Some writers use their locale's decimal comma."""
    try:
        found = [float(str(number).replace(",", ".")) for number in values(dataset, name)]
    except ValueError:
        return []
    return found if all(map(math.isfinite, found)) else []


def _code_meaning(dataset: Any, name: str) -> str:
    return " ".join(words(item, "CodeMeaning") for item in values(dataset, name))


def _directions(dataset: Any) -> tuple[str, str]:
    """Where the patient's body runs along a row, and down a column (PS3.3 C.7.6.1.1.1). Later letters only refine."""
    match = re.fullmatch(r"([LRAPHF])[LRAPHF]*\W+([LRAPHF])[LRAPHF]*", words(dataset, "PatientOrientation"))
    # One axis of a chest radiograph runs from head to foot.
    return (match[1], match[2]) if match and (match[1] in "HF") != (match[2] in "HF") else ("L", "F")
