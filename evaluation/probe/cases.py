"""Which studies are probed, and the twins of each. The same data and seed give the same twins for every model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

from cofe.processing.corpora.annotations import Box, annotations_of
from cofe.processing.corpora.given_labels import ABSENT, PRESENT
from cofe.processing.corpora.storage import Corpus
from cofe.processing.errors import InputError
from cofe.processing.reports.vocabularies import load_vocabulary
from cofe.processing.study import Study, studies_of
from cofe.processing.twins import held_out
from cofe.processing.twins.lungs import LUNG_SIDES, OTHER_SIDE, outline
from cofe.processing.twins.planting import PAINTERS, Painter
from cofe.processing.twins.twin import Corners, Planter, Twin, blanked, patched, showing, speckled, within


@dataclass(frozen=True)
class Lesion:
    finding: str
    painter: Painter

    @property
    def is_held_out(self) -> bool:
        return self.painter not in PAINTERS.values()


# Studies take these in turn, so a small probe has both families.
LESIONS = {
    "effusion": Lesion("Pleural Effusion", PAINTERS["Pleural Effusion"]),
    "spiky mass": Lesion("Lung Lesion", held_out.spiky_mass),
    "consolidation": Lesion("Consolidation", PAINTERS["Consolidation"]),
    "large heart": Lesion("Cardiomegaly", held_out.large_heart),
    "pneumothorax": Lesion("Pneumothorax", PAINTERS["Pneumothorax"]),
    "sloping effusion": Lesion("Pleural Effusion", held_out.sloping_effusion),
    "nodule or mass": Lesion("Lung Lesion", PAINTERS["Lung Lesion"]),
    "wedge of consolidation": Lesion("Consolidation", held_out.wedge),
    "line, tube or pacemaker": Lesion("Support Devices", PAINTERS["Support Devices"]),
    "band of atelectasis": Lesion("Atelectasis", PAINTERS["Atelectasis"]),
}
SIZES = {"small": 0.1, "medium": 0.5, "large": 0.9}
_LONGEST_SIDE = 1024  # few models read more, and a batch of twins must fit in memory
_DONORS = 8


@dataclass
class Case:
    """One study's twins, and then the model's reports on them. Both are keyed by the twin's role:

    `original`; `blank` and `other_patient`, with the sham `speckled`; a lesion in each of `SIZES`, with the sham
    `shifted`; the large one `moved`, with the sham `redrawn`; a real finding `removed`, with the sham `replaced`.
    """

    number: int
    patient: str
    present: frozenset[str]  # according to the data
    twins: dict[str, Twin]
    lesion: str | None = None
    side: str | None = None
    removed: str | None = None
    reports: dict[str, str] = field(default_factory=dict)


class Cases:
    """`regions` are boxes by study id, beside any that the corpus has."""

    def __init__(self, corpus: Corpus, split: str, limit: int, seed: int, regions: Mapping[str, Sequence[Box]]) -> None:
        for name, value, least in (("limit", limit, 1), ("seed", seed, 0)):
            if type(value) is not int or value < least:
                raise InputError(f"{name} is {value!r}; give a whole number of at least {least}")
        self.vocabulary, self.seed = load_vocabulary("extended"), seed
        # A lateral would contradict every edit of the frontal, and so hide what the model makes of that.
        self.studies = [replace(study, views=study.views[:1]) for study in studies_of(corpus.studies(split))]
        self.chosen: list[int] = np.random.default_rng(seed).permutation(len(self.studies))[:limit].tolist()
        known = annotations_of(corpus, split, self.vocabulary)
        self._labels, self._patients = known.labels, np.array([study.patient or study.id for study in self.studies])
        self._boxes: dict[int, dict[int, list[Corners]]] = {}  # by finding, then by study
        for row, (study, boxes) in enumerate(zip(self.studies, known.boxes, strict=True)):
            for box in boxes or regions.get(study.id, ()):
                self._boxes.setdefault(box.finding, {}).setdefault(row, []).append(box[1:])
        self._donor = lru_cache(maxsize=4 * _DONORS)(self._pixels)

    def __len__(self) -> int:
        return len(self.chosen)

    def draw(self, number: int) -> Case:
        row = self.chosen[number]
        rng = np.random.default_rng([self.seed, row])
        study, is_present = showing(self.studies[row], self._pixels(row)), self._labels[row] == PRESENT
        present = frozenset(self.vocabulary.findings[column] for column in np.flatnonzero(is_present))
        twins = {"original": Twin(study), "speckled": speckled(study, [self.seed, row]), "blank": blanked(study)}
        case = Case(number, str(self._patients[row]), present, twins)

        is_other = self._patients != self._patients[row]
        # Two normal chests rightly get the same report.
        is_unlike = is_other & ((self._labels == PRESENT) != is_present).any(axis=1)
        if is_other.any():
            other = rng.choice(np.flatnonzero(is_unlike if is_unlike.any() else is_other))
            twins["other_patient"] = Twin(showing(study, self._pixels(other)))
        self._plant(case, study, rng)
        self._remove(case, study, row, is_other, rng)
        return case

    def _plant(self, case: Case, study: Study, rng: np.random.Generator) -> None:
        in_turn = np.roll(list(LESIONS), -case.number).tolist()
        if (name := next((each for each in in_turn if LESIONS[each].finding not in case.present), None)) is None:
            return
        lesion, planter = LESIONS[name], Planter(study)
        has_side = lesion.finding in self.vocabulary.sided
        side, seed = LUNG_SIDES[rng.integers(2)] if has_side else "left", int(rng.integers(2**32))
        wanted = {role: (side, size, seed) for role, size in SIZES.items()}
        if has_side:
            wanted |= {"moved": (OTHER_SIDE[side], SIZES["large"], seed), "redrawn": (side, SIZES["large"], seed + 1)}
        drawn = {role: planter.plant(lesion.finding, lesion.painter, *how) for role, how in wanted.items()}
        if drawn["large"] is not None:
            case.lesion, case.side = name, side if has_side else None
            case.twins |= {role: twin for role, twin in drawn.items() if twin is not None}
            case.twins["shifted"] = planter.sham(drawn["large"], seed)

    def _remove(self, case: Case, study: Study, row: int, is_other: np.ndarray, rng: np.random.Generator) -> None:
        if not (boxed := [finding for finding, rows in self._boxes.items() if row in rows]):
            return
        finding = boxed[rng.integers(len(boxed))]
        boxes = self._boxes[finding][row]
        alike = [(other, box) for other, its in self._boxes[finding].items() if is_other[other] for box in its]
        without = np.flatnonzero(is_other & (self._labels[:, finding] == ABSENT))
        if not (alike and len(without)):
            return
        healthiest = without[np.argsort((self._labels[without] == PRESENT).sum(axis=1), kind="stable")[:_DONORS]]
        own = outline(study.frontal().pixels)
        donor = max(map(self._donor, healthiest.tolist()), key=lambda pixels: float(np.vdot(outline(pixels), own)))
        other, source = min(alike, key=lambda pair: float(np.abs(np.subtract(pair[1], boxes[0])).sum()))
        case.removed = self.vocabulary.findings[finding]
        case.twins["removed"] = replace(patched(study, boxes, donor, boxes), finding=case.removed)
        case.twins["replaced"] = patched(study, boxes, self._pixels(other), [source] * len(boxes))

    def _pixels(self, row: int) -> np.ndarray:
        return within(self.studies[row].frontal().pixels, _LONGEST_SIDE)
