"""Finds English sentences that a decoder has spliced from parts of others, or of words. It is no grammar."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from cofe.processing.reports.languages import looks_english
from cofe.processing.vocabulary import Vocabulary

_IS = r"(?:is|are)"
_MIDLINE = r"(?:heart(?: size)?|mediastinum|(?:cardiac|cardiomediastinal) silhouette|aorta|trachea)"
_SUBJECT = rf"^(?:the )?(?:{_MIDLINE}|lungs|lung volumes|bones|image)"
_FINDING = r"(?:fracture|consolidation|pleural|effusion|pneumo\w+|edema|atelectasis|opacity|nodule|airspace)s?"
_LINK = (
    r"and|or|but|which|that|there|with|as|(?:al)?though|however|while|when|where|if|because|since|so|what|this|it|x+"
)
_NONSENSE = re.compile(
    "|".join(
        (
            # What is said of a finding is said of an organ: "The heart is no consolidation".
            rf"{_SUBJECT} {_IS} (?:no (?!longer|\w+er\b|more|less|different)|(?:an? )?{_FINDING}\b)",
            rf"{_SUBJECT} {_IS} (?<!image is )inconclusive",
            rf"{_SUBJECT} {_IS} (?:not )?(?:normal|enlarged|widened|present) [io]n the (?:left|right|upper|lower)\b",
            rf"^there {_IS} (?:not )?(?:normal|enlarged|clear|intact|widened|unremarkable)(?: in size)?\.",
            # Two verbs with nothing to join them.
            rf"(?<!what )(?<!that )(?<!which )\b{_IS} (?:(?!(?:{_LINK})\b)[a-z]+ ){{0,4}}{_IS}\b",
            # Small words that cannot follow each other, or end a sentence.
            r"\b(?:the|an?|no) (?:the|an?|no|is|are|of|in|on|or|with)\b(?![-.])",
            r"\b(?:in|of|or|and|with) (?:is|of|or|and)\b(?<!and is)(?<!or is)(?<!and of)(?<!or of)",
            r"\b(?:the|an|of|or|and|with|is|are|in the (?:left|right)(?: upper| middle| lower)?)\.$",
            r"\b(left|right) (?:left|right)\b|\b(?:upper|middle|lower) (?:left|right) zone\b|\bzone zone\b",
            # Pieces of words, run together.
            r"[a-z]{26}|\ufffd",
        )
    )
)
_RESTART = re.compile(r"\b(?:the|an?|no|is|are|of|in|or) (?:The|There|No)\b")
# Longer words that a dictionary lacks are mostly medical, shorter ones shorthand, and those with capitals names.
_SHORT_WORD = re.compile(r"(?<![\w'-])(?:[a-z]|^[A-Z])[a-z]{3,6}(?![\w'-])")
_JARGON = """azygos azygous bihilar cabg cardia caval copd dobhoff ectasia ectatic fossae habitus midlung osseus pannus
pectus picc postop preop strandy trach xxxx"""


def is_garbled(sentences: Sequence[str], vocabulary: Vocabulary) -> bool:
    if not looks_english(" ".join(sentences).lower()):
        return False
    if any(_NONSENSE.search(sentence.lower()) or _RESTART.search(sentence) for sentence in sentences):
        return True
    words = {word.lower() for sentence in sentences for word in _SHORT_WORD.findall(sentence)}
    return any(word not in _dictionary() for word in words - _own_words(vocabulary))


@lru_cache(maxsize=8)
def _own_words(vocabulary: Vocabulary) -> set[str]:
    """Those that the labeler knows, and the jargon that it does not need to."""
    texts = [file.read_text(encoding="utf-8") for file in Path(__file__).parent.glob("*.yaml")]
    return set(re.findall("[a-z]+", " ".join([*texts, str(vocabulary.to_dict()), _JARGON]).lower()))


@cache
def _dictionary() -> Any:
    from spellchecker import SpellChecker

    return SpellChecker(language="en")
