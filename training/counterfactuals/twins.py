"""Planted, moved and removed twins as rows of ids and numbers, from which the images and reports are rebuilt."""

from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from cofe.patches import box_around, swap_patches
from cofe.processing.errors import InputError
from cofe.processing.radiographs import Radiograph
from cofe.processing.reports.languages import unreadable
from cofe.processing.reports.reading import read_findings, vocabulary_labeler
from cofe.processing.reports.sentences import split_sentences
from cofe.processing.study import Study
from cofe.processing.twins.lungs import OTHER_SIDE
from cofe.processing.twins.planting import PAINTERS
from cofe.processing.twins.twin import Planter, Twin, showing
from cofe.processing.twins.wording import gaining, losing
from cofe.processing.vocabulary import CHEXPERT, SIDES, ZONES
from cofe.training.counterfactuals.rows import Counterfactual
from cofe.training.data.cleaning import is_clean
from cofe.training.data.images import ImageFiles
from cofe.training.data.phrasebook import shared_sentences
from cofe.training.data.studies import Studies
from cofe.training.runs.fingerprints import fingerprint

PLANT, MOVE, REMOVE = KINDS = ("plant", "move", "remove")
_REDRAWN_SIZE = 0.5
_BOX_TOLERANCE = 0.03  # of the image; libraries' versions differ in their rounding


@dataclass(frozen=True)
class TwinRow:
    """A lesion is drawn from its `seed`. A removal takes `patches` from a donor, and its sham from another."""

    id: str
    kind: str
    finding: str
    side: str | None
    zone: str | None
    box: Sequence[float]
    seed: int | None = None
    donor_id: str | None = None
    sham_id: str | None = None
    patches: Sequence[int] = ()


@dataclass(frozen=True)
class Split:
    studies: Studies
    files: ImageFiles

    def study(self, name: str) -> Study:
        """With its image at the model's size."""
        index = self.studies.position[name]
        image = Radiograph(self.files.picture(index) / np.float32(255))
        return Study((image,), name, self.studies.patients[index], self.studies.reports[index])

    def report(self, name: str) -> str:
        return self.studies.reports[self.studies.position[name]]

    def lent(self, name: str) -> str:
        """The part of a donor's report that another patient's may take."""
        return " ".join(each for each in split_sentences(self.report(name)) if each in self._shared and is_clean(each))

    @cached_property
    def _shared(self) -> set[str]:
        return set(shared_sentences(list(map(split_sentences, self.studies.reports)), self.studies.patients))

    @cached_property
    def is_foreign(self) -> np.ndarray:
        """[studies]: the report is not in English, as an edit would be."""
        return unreadable(self.studies.reports, vocabulary_labeler(CHEXPERT))


@dataclass(frozen=True)
class TwinMaker:
    """Makes the twins of the studies of `own`. Donors come from `train` alone."""

    own: Split
    train: Split
    grid: int

    def reports(self, row: TwinRow) -> tuple[str, str] | None:
        """Before and after the change. None where the study's report cannot be edited with confidence."""
        if self.own.is_foreign[self.own.studies.position[row.id]]:
            return None
        report = self.own.report(row.id)
        before: str | None
        if row.kind == REMOVE:
            before, after = report, losing(report, row.finding, self.train.lent(str(row.donor_id)))
        else:
            after = gaining(report, row.finding, row.side, row.zone)
            before = gaining(report, row.finding, OTHER_SIDE[str(row.side)], row.zone) if row.kind == MOVE else report
        return None if before is None or after is None else (before, after)

    def shareable(self, planted: Iterable[TwinRow], mined: Sequence[Counterfactual]) -> list[TwinRow]:
        """The planted twins and the removals among `mined`, but for those that have no report."""
        rows = filter(self.reports, [*planted, *removals(mined, self.own, self.grid).values()])
        return sorted(rows, key=lambda row: self.own.studies.position[row.id])

    def image(self, row: TwinRow) -> Twin:
        """The twin, but with the study's own report."""
        study = self.own.study(row.id)
        if row.kind == REMOVE:
            return replace(self._swapped(study, row, row.donor_id), finding=row.finding, side=row.side, zone=row.zone)
        twin = Planter(study).plant(row.finding, PAINTERS[row.finding], str(row.side), None, row.seed or 0)
        if twin is None or not np.allclose(twin.boxes[0], row.box, atol=_BOX_TOLERANCE):
            raise InputError(f"study {row.id!r}: its twin cannot be drawn again; use the images that it was made from")
        return twin

    def triplet(self, row: TwinRow) -> tuple[Twin, Twin, Twin]:
        """What the change starts from, the twin, and its sham, each with its report. A move starts from a plant."""
        if (reports := self.reports(row)) is None:
            raise InputError(f"study {row.id!r}: its report does not fit its twin; use the reports that it had")
        start, twin = Twin(self.own.study(row.id)), self.image(row)
        if row.kind == REMOVE:
            sham = self._swapped(start.study, row, row.sham_id)
        elif row.kind == PLANT:
            sham = Planter(start.study).sham(twin, row.seed or 0)
        else:
            planter, lesion = Planter(start.study), (row.finding, PAINTERS[row.finding], OTHER_SIDE[str(row.side)])
            start = planter.plant(*lesion, None, row.seed or 0) or start
            sham = planter.plant(*lesion, _REDRAWN_SIZE, row.seed or 0) or start
            # A device has no size, and a lesion of another size may reach into another zone.
            if sham.zone != start.zone or sham.boxes == start.boxes:
                sham = Planter(start.study).sham(start, row.seed or 0)
        return _told(start, reports[0]), _told(twin, reports[1]), _told(sham, reports[0])

    def _swapped(self, study: Study, row: TwinRow, donor: str | None) -> Twin:
        own, donated = (torch.from_numpy(each.frontal().pixels) for each in (study, self.train.study(str(donor))))
        pixels = swap_patches(own, donated, row.patches, self.grid).numpy()
        return Twin(showing(study, pixels), boxes=[row.box], patches=row.patches)


class TwinImages:
    """The twins' pixel values. One that is not among those `drawn` already is made again whenever it is read."""

    key = "pixel_values"

    def __init__(self, maker: TwinMaker, rows: Sequence[TwinRow], drawn: Sequence[np.ndarray | None] = ()) -> None:
        self.maker, self.rows, self.drawn = maker, rows, drawn

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> Tensor:
        picture = self.drawn[index] if self.drawn else None
        if picture is None:
            picture = picture_of(self.maker.image(self.rows[index]))
        return self.maker.own.files.normalised(picture)

    def fingerprint(self) -> str:
        return fingerprint(self.maker.own.files.fingerprint(), list(map(astuple, self.rows)), self.maker.grid)


def picture_of(twin: Twin) -> np.ndarray:
    return (twin.study.frontal().pixels * 255).round().astype(np.uint8)


def removals(mined: Sequence[Counterfactual], split: Split, grid: int) -> dict[int, TwinRow]:
    """The removals among `mined`, by their place in it. The side and the zone are the report's."""
    rows = {at: row for at, row in enumerate(mined) if row.is_removal}
    said = read_findings([split.report(row.id) for row in rows.values()], CHEXPERT)
    found = {}
    for (at, row), sides, zones in zip(rows.items(), said.sides, said.zones, strict=True):
        box = box_around(row.patches, grid)
        what = (CHEXPERT.findings[row.label], SIDES[sides[row.label]], ZONES[zones[row.label]], box)
        found[at] = TwinRow(row.id, REMOVE, *what, None, row.negative_id, row.sham_id, row.patches)
    return found


def _told(twin: Twin, report: str) -> Twin:
    return replace(twin, study=replace(twin.study, report=report))
