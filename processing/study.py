"""One examination of one patient: what a model reads, and what is known of it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from cofe.processing.corpora.views import LEAST_SCORE_ALONE, frontal_score
from cofe.processing.dicom_header import FOR_PROCESSING, LATERAL, OTHER_BODY_PART
from cofe.processing.radiograph_warnings import BLANK, NO_LUNGS
from cofe.processing.radiographs import Radiograph, read_radiograph


@dataclass(frozen=True)
class Study:
    """`views` are image files, or images that are already read: the frontal, then the lateral, then any others.

    `indication` says why the study was asked for. `lacks_lateral` marks one whose second view is something else.
    """

    views: tuple[str | Path | Radiograph, ...]
    id: str = ""
    patient: str = ""
    report: str = ""
    indication: str = ""
    lacks_lateral: bool = False

    def frontal(self) -> Radiograph:
        return read_radiograph(self.views[0])

    @property
    def has_lateral(self) -> bool:
        return len(self.views) > 1 and not self.lacks_lateral

    def lateral(self) -> Radiograph | None:
        return read_radiograph(self.views[1]) if self.has_lateral else None

    @property
    def images(self) -> list[Image.Image]:
        """The views as other people's models take them: 8-bit RGB, upright, with bones bright."""
        levels = (read_radiograph(view).pixels for view in self.views)
        return [Image.fromarray((each * 255).round().astype(np.uint8)).convert("RGB") for each in levels]


def looks_lateral(image: Radiograph) -> bool:
    """Its header says so, or it shows lungs and is unlike a frontal view."""
    is_chest = not {BLANK, NO_LUNGS, OTHER_BODY_PART} & {*image.warnings}
    return is_chest and (LATERAL in image.warnings or frontal_score(image.pixels) < LEAST_SCORE_ALONE)


def study_of_views(
    images: Iterable[Radiograph], shrink: Callable[[Radiograph], Radiograph], id: str = "", indication: str = ""
) -> tuple[Study, list[int]]:
    """A study from its images in any order, and for each of its views the place that it had among them.

    Headers and pixels tell the frontal and the lateral. Only one image is held at its full size.
    """
    ranks, views, is_lateral = [], [], []
    for image in images:
        faults = [fault in image.warnings for fault in (LATERAL, FOR_PROCESSING, NO_LUNGS)]
        ranks.append((*faults, -frontal_score(image.pixels)))
        views.append(shrink(image))
        is_lateral.append(looks_lateral(image))
    frontal, *others = sorted(range(len(views)), key=ranks.__getitem__)
    laterals = sorted((at for at in reversed(others) if is_lateral[at]), key=lambda at: not ranks[at][0])
    order = list(dict.fromkeys([frontal, *laterals[:1], *others]))
    return Study(tuple(views[at] for at in order), id, indication=indication, lacks_lateral=not laterals), order


def studies_of(columns: Mapping[str, Sequence[str]]) -> list[Study]:
    """From the columns of a prepared split, which may lack `lateral_path` and `indication`."""
    names = ("image_path", "lateral_path", "id", "patient_id", "report", "indication")
    rows = zip(*(columns.get(name) or [""] * len(columns["id"]) for name in names), strict=True)
    return [Study((frontal, lateral) if lateral else (frontal,), *rest) for frontal, lateral, *rest in rows]
