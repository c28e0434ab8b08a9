"""What every reader returns: one `Entry` for each row of its input, kept or not."""

from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

SPLITS = ("train", "validation", "test")
MAX_REPORT_BYTES = 100_000

IU_NAME, IU_TERMS = "IU X-Ray", "CC BY-NC-ND 4.0"
MIMIC_NAME, MIMIC_TERMS = "MIMIC-CXR", "PhysioNet credentialed"
NIH_NAME, NIH_TERMS = "ChestX-ray14", "free to use with credit to the NIH Clinical Center"
UNKNOWN_TERMS = "unknown"
PHANTOM_TERMS = "none, as cofe drew it"


class Reason(StrEnum):
    """Why a row is left out. The values are the keys of the summary's `left_out`."""

    DUPLICATE = "duplicate row"
    MERGED = "further entry of the same study"
    MISSING_REPORT = "missing report"
    UNREADABLE_REPORT = "unreadable report"
    REPORT_TOO_LONG = "report too long"
    NO_FINDINGS = "no findings section"
    NO_IMPRESSION = "no impression section"
    NOT_ENGLISH = "not in English"
    NOT_IN_SPLIT = "not in the given split"
    NO_LABELS = "not in the label file"
    UNLABELLED = "no label or box"
    STRAY_BOX = "box on an image that the corpus does not list"
    NO_FRONTAL = "no frontal image"
    MISSING_IMAGE = "missing image"
    UNREADABLE_IMAGE = "unreadable image"


class NamedBox(NamedTuple):
    """`finding` is the source's name for it. The corners are fractions of the image, from its top left."""

    finding: str
    x0: float
    y0: float
    x1: float
    y1: float


@dataclass(slots=True)
class Entry:
    id: str
    patient_id: str
    findings: str = ""
    impression: str = ""
    # Absolute paths, the preferred one first. They are text because a Path costs several times the memory.
    frontal_images: list[str] = field(default_factory=list)
    unmarked_images: list[str] = field(default_factory=list)
    lateral_images: list[str] = field(default_factory=list)
    indication: str = ""
    # None where the corpus gives no split; otherwise as the corpus spells it.
    split: str | None = None
    # Where there is no report: from the source's name for a finding to 1 (present) or 0 (absent).
    given: dict[str, int] | None = None

    # Filled in by the steps after reading.
    report: str = ""
    image_path: str = ""
    lateral_path: str = ""
    image_warnings: tuple[str, ...] = ()
    labels: list[int] | None = None
    left_out: Reason | None = None
    detail: str = ""

    def leave_out(self, reason: Reason, detail: str = "") -> None:
        """A study is counted once, under the first reason found."""
        if self.left_out is None:
            self.left_out, self.detail = reason, detail


@dataclass
class RawCorpus:
    name: str
    terms: str
    layout: str
    studies: list[Entry]
    # A split file that came with the corpus.
    split_file: Path | None = None
    has_reports: bool = True
    # From each name in the source's labels and boxes to the finding that it means.
    names: dict[str, str] = field(default_factory=dict)
    # By the image's absolute path.
    boxes: dict[str, list[NamedBox]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def kept(self) -> list[Entry]:
        return [study for study in self.studies if study.left_out is None]


@dataclass(frozen=True)
class ReadOptions:
    """What the user tells the readers."""

    images: Path | None = None
    reports: Path | None = None
    # From a role (image, report, id, patient, split, view, ...) to the name of the column that plays it.
    columns: dict[str, str] = field(default_factory=dict)
    names: Path | None = None
