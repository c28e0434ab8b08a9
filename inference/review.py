"""The reasons for review by name, and those that a report's own words give."""

from collections.abc import Sequence

import numpy as np

from cofe.observations import Observation
from cofe.processing.radiographs import NOT_A_FRONTAL_CHEST
from cofe.processing.reports.defects import DEFECTS, find_defects
from cofe.processing.reports.reading import read_findings, vocabulary_labeler
from cofe.processing.vocabulary import SIDES, Status, Vocabulary
from cofe.review import NEAR_THRESHOLD, UNCHECKED, UNFAMILIAR

DEFECT = "The text has a defect"
DISAGREES = "The text disagrees with the observations"
# Having beaten no baseline is left out: that is the verdict, and is true of all reports or none.
REASONS = {
    "not_frontal": NOT_A_FRONTAL_CHEST,
    "unfamiliar": UNFAMILIAR,
    "unchecked": UNCHECKED,
    "near_threshold": NEAR_THRESHOLD,
    "defect": DEFECT,
    "disagrees": DISAGREES,
}

_IN_WORDS = {
    "deidentified": "it holds a mark of de-identification",
    "prior_study": "it cites an earlier study",
    "repeated_sentence": "it repeats a sentence",
    "cut_off": "it is cut off",
    "contradiction": "it contradicts itself",
    "word_loop": "it repeats words in a loop",
    "garbled": "a sentence is garbled",
}


def text_reasons(report: str, observations: Sequence[Observation] | None, vocabulary: Vocabulary) -> list[str]:
    faults = {DEFECT: _defects(report, vocabulary)}
    if observations is not None:
        faults[DISAGREES] = _disagreements(report, observations, vocabulary)
    return [f"{phrase}: {'; '.join(found)}." for phrase, found in faults.items() if found]


def _defects(report: str, vocabulary: Vocabulary) -> list[str]:
    if not any(character.isalpha() for character in report):
        return ["it is empty"]
    (found,) = find_defects([report], vocabulary_labeler(vocabulary))
    return [_IN_WORDS[DEFECTS[at]] for at in np.flatnonzero(found)]


def _disagreements(report: str, observations: Sequence[Observation], vocabulary: Vocabulary) -> list[str]:
    """A side counts only where both give one."""
    reading = read_findings([report], vocabulary)
    affirmed = np.flatnonzero(reading.statuses[0] == Status.POSITIVE)
    written = {vocabulary.findings[at]: SIDES[reading.sides[0, at]] for at in affirmed}
    seen = {each["finding"]: each["side"] for each in observations}
    differences = {
        "it leaves out {}": [name for name in seen if name not in written],
        "it adds {}": [name for name in written if name not in seen],
        "it puts {} on another side": [
            name for name, side in seen.items() if side and written.get(name) not in (None, side)
        ],
    }
    return [words.format(", ".join(names)) for words, names in differences.items() if names]
