"""Faults that a report has whatever its image shows."""

import re
from collections.abc import Sequence

import numpy as np

from cofe.processing.reports.garbling import is_garbled
from cofe.processing.reports.interface import Labeler
from cofe.processing.reports.prior_studies import refers_to_prior_study
from cofe.processing.reports.sentences import is_closed, split_sentences
from cofe.processing.reports.text import clean_report
from cofe.processing.vocabulary import CHEXPERT, Status, Vocabulary

DEFECTS = ("deidentified", "prior_study", "repeated_sentence", "cut_off", "contradiction", "word_loop", "garbled")

_MARK = re.compile(r"\bx{3,}\b|_{2,}|\[\*\*", re.IGNORECASE)
# Up to eight words, three times running. Marks of de-identification and numbers repeat in real reports.
_LOOP = re.compile(r"(?<!\S)((?:\S+ ){1,8}?)\1\1|([a-z]{2,12}?)\2{3}")
_WORD = re.compile(r"[^\W_]+")

_FINE = r"(?:clear|normal|unremarkable|intact)"
_LUNG_FINDINGS = ("Lung Opacity", "Lung Lesion", "Edema", "Consolidation", "Pneumonia", "Atelectasis")
# A labeler reads no class in "the lungs are clear", yet it cannot stand beside an opacity.
_ALL_CLEAR = {
    r"\blungs?\b[^.;]*\bclear\b|\bclear lungs|\bno\b[^.;]*\bpulmonary abnormalit": _LUNG_FINDINGS,
    rf"\bpleura\w*( spaces?| surfaces?)? (is |are )?{_FINE}": ("Pneumothorax", "Pleural Effusion", "Pleural Other"),
    rf"\b(bon[ey]\w*|osseous|skeletal)\b[^.;]*\b{_FINE}|\bno (acute )?(bon[ey]|osseous)|"
    r"\b(bon[ey]\w*|osseous|skeletal)\b[^.;]*\b(without|no) acute": ("Fracture",),
    r"\bnormal size\b[^.;]*\b(cardiac|heart)": ("Cardiomegaly",),
    r"\bno (acute|active) (cardiopulmonary|disease|findings|abnormalit|process)": CHEXPERT.findings[:-1],
}
_BONES = r"\b(bon[ey]\w*|osseous|skeletal|spine)\b"
# These are old or harmless, so "no acute abnormality" can stand beside them.
_ALL_CLEAR_OF_EXTENDED = {
    r"\blungs?\b[^.;]*\bclear\b|\bclear lungs|\bno\b(?![^.;]*\b(acute|active)\b)[^.;]*\bpulmonary abnormalit": (
        "Granuloma",
        "Scarring",
    ),
    r"\b(normally|well|adequately)[ -](inflated|expanded|aerated)|\bnormal (lung )?(volumes?|inflation|expansion)|"
    r"\b(volumes?|inflation|expansion) (is |are )?(within )?normal": ("Low Lung Volumes", "Hyperinflation"),
    rf"mediastin\w+[^.;]*\b{_FINE}|\b{_FINE}\b[^.;]*mediastin": ("Tortuous Aorta", "Hiatal Hernia"),
    rf"\baort\w+[^.;]*\b{_FINE}|\bnormal (thoracic )?aort": ("Tortuous Aorta",),
    rf"diaphragm\w*[^.;]*\b{_FINE}|\bnormal (hemi)?diaphragm": ("Elevated Diaphragm",),
    # "Intact" says that nothing is broken.
    rf"^(?!.*\bacute\b).*({_BONES}[^.;]*\b(normal|unremarkable)|\b(no|normal|unremarkable) (\w+ )?{_BONES}"
    r"(?! (fracture|destruct|lesion|injur)))": ("Degenerative Spine", "Scoliosis"),
}
_EXCEPTION = re.compile(r"\b(otherwise|except|other|remain\w*|rest|left|right|upper(?! limit)|lower|but)\b")


def is_deidentified(text: str) -> bool:
    return _MARK.search(text) is not None


def _has_loop(sentence: str) -> bool:
    words = "".join(f"{word} " for word in _WORD.findall(sentence.lower()))
    return any(re.search("[a-wyz]", loop.group()) for loop in _LOOP.finditer(words))


def ruled_out(
    sentence: str, statuses: np.ndarray, vocabulary: Vocabulary = CHEXPERT, *, anywhere: bool = False
) -> np.ndarray:
    """[findings]: those that a report with this sentence cannot also affirm. `statuses` are the sentence's labels.

    With `anywhere`, also those that it denies for only a part of the chest.
    """
    lowered = sentence.lower()
    # "The right lung is clear" and "no other opacity" leave room for a finding.
    if not anywhere and _EXCEPTION.search(lowered):
        return np.zeros(len(vocabulary.findings), dtype=bool)
    names = {name for name, status in zip(vocabulary.findings, statuses, strict=False) if status == Status.NEGATIVE}
    # CheXpert's hierarchy: to deny the general class is to deny its kinds too.
    if "Enlarged Cardiomediastinum" in names and "cardio" in lowered:
        names.add("Cardiomegaly")
    if "Lung Opacity" in names:
        names.update(_LUNG_FINDINGS)
    for pattern, denied in (*_ALL_CLEAR.items(), *(_ALL_CLEAR_OF_EXTENDED.items() if vocabulary.added else ())):
        if re.search(pattern, lowered):
            names.update(denied)
    # To state an added finding is to state the one that it counts as.
    names.update([name for name, general in vocabulary.counts_as.items() if general in names])
    return np.isin(vocabulary.findings, list(names)) & (statuses[:-1] != Status.POSITIVE)


def find_defects(reports: Sequence[str], labeler: Labeler) -> np.ndarray:
    """[reports, DEFECTS], true where the report has that defect."""
    reports = [clean_report(report) or report for report in reports]
    sentences_of = {report: split_sentences(report) for report in reports}
    distinct = list(dict.fromkeys(sentence for sentences in sentences_of.values() for sentence in sentences))
    statuses = dict(zip(distinct, labeler.label(distinct), strict=True))
    denials = {sentence: ruled_out(sentence, labels, labeler.vocabulary) for sentence, labels in statuses.items()}

    def defects(report: str, sentences: list[str]) -> list[bool]:
        affirmed = np.any([statuses[sentence][:-1] == Status.POSITIVE for sentence in sentences], axis=0)
        return [
            is_deidentified(report),
            refers_to_prior_study(report),
            len({sentence.lower() for sentence in sentences}) < len(sentences),
            not is_closed(report),
            any((denials[sentence] & affirmed).any() for sentence in sentences),
            any(map(_has_loop, sentences)),
            is_garbled(sentences, labeler.vocabulary),
        ]

    found = {report: defects(report, sentences) for report, sentences in sentences_of.items()}
    return np.array([found[report] for report in reports], dtype=bool).reshape(-1, len(DEFECTS))
