"""The corpus's usual ways of describing a normal chest, and reports put together from them."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cofe.processing.reports.defects import ruled_out
from cofe.processing.reports.interface import Labeler
from cofe.processing.reports.sentences import split_sentences
from cofe.processing.reports.tokenizer import MIN_PATIENTS_PER_WORD
from cofe.processing.vocabulary import NO_FINDING, Status, Vocabulary
from cofe.training.data.cleaning import is_clean

# Such a sentence speaks of a finding that came before it, or of a view that the model never sees.
_NEEDS_CONTEXT = re.compile(r"\b(otherwise|other|remaining|lateral|views)\b", re.IGNORECASE)
# The model does not look for a tortuous aorta or an old granuloma, so it must not remark on them.
_IS_NORMAL = re.compile(
    r"\b(no|not|without|free of|negative|normal\w*|clear|unremarkable|intact|midline|sharp|well)\b", re.I
)
_CLOSINGS = 40  # the commonest sentences, which are tried at a frame's end

Frame = tuple[str, ...]  # the sentences of a report that names no finding


@dataclass(frozen=True)
class Phrasebook:
    frames: Counter[Frame]  # each with the number of reports that it was cut from
    rules_out: dict[str, np.ndarray]  # by sentence: [findings]
    vocabulary: Vocabulary

    def report(self, frame: Frame, findings: np.ndarray) -> str:
        """A statement of each finding, then the frame's sentences that can stand beside them."""
        stated = [self.vocabulary.statement(self.vocabulary.findings[finding]) for finding in np.flatnonzero(findings)]
        return " ".join([*stated, *(each for each in frame if not (self.rules_out[each] & findings).any())])

    def extended(self, frames: Sequence[Frame]) -> list[Frame]:
        """Each frame with one more common sentence, on findings that it has said nothing of."""
        counts = Counter(sentence for frame in self.frames for sentence in frame)
        closings = [sentence for sentence, _ in counts.most_common(_CLOSINGS) if self.rules_out[sentence].any()]
        return [
            (*frame, closing)
            for frame in frames
            for closing in closings
            if not any((self.rules_out[closing] & self.rules_out[sentence]).any() for sentence in frame)
        ]


def collect_phrases(reports: Sequence[str], patients: Sequence[str], labeler: Labeler) -> Phrasebook:
    """The decoder learns these sentences by heart, so each must be in several patients' reports."""
    split = [split_sentences(report) for report in reports]
    shared = shared_sentences(split, patients)
    statuses = {
        sentence: labels
        for sentence, labels in zip(shared, labeler.label(shared), strict=True)
        if is_clean(sentence)
        and sentence.endswith(".")
        and _IS_NORMAL.search(sentence)
        and not _NEEDS_CONTEXT.search(sentence)
        and not np.isin(labels[:NO_FINDING], [Status.POSITIVE, Status.UNCERTAIN]).any()
    }
    frames = Counter(filter(None, (_frame(sentences, statuses) for sentences in split)))
    rules_out = {sentence: ruled_out(sentence, labels, labeler.vocabulary) for sentence, labels in statuses.items()}
    return Phrasebook(frames, rules_out, labeler.vocabulary)


def shared_sentences(reports: Sequence[Sequence[str]], patients: Sequence[str]) -> list[str]:
    """Those in several patients' reports, which so tell nothing of any one of them."""
    owners: dict[str, set[str | int]] = defaultdict(set)
    for study, (sentences, patient) in enumerate(zip(reports, patients, strict=True)):
        for sentence in sentences:
            owners[sentence].add(patient or study)
    return [each for each, having in owners.items() if len(having) >= MIN_PATIENTS_PER_WORD]


def _frame(sentences: list[str], statuses: dict[str, np.ndarray]) -> Frame:
    """Those that have `statuses`, but for any that only denies findings again, which the text metrics would reward."""
    frame, denied = [], np.array(False)
    for sentence in dict.fromkeys(filter(statuses.__contains__, sentences)):
        denies = statuses[sentence][:NO_FINDING] == Status.NEGATIVE
        if not denies.any() or (denies & ~denied).any():
            frame.append(sentence)
            denied = denied | denies
    return tuple(frame)
