"""Finds reports that a labeler of English cannot read. To it, "Kein Pneumothorax" affirms one."""

import re
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from cofe.processing.reports.interface import Labeler
from cofe.processing.reports.rule_labeler import RuleLabeler

if TYPE_CHECKING:
    from py3langid.langid import LanguageIdentifier

CURE = "give --labeler a vocabulary (.yaml) for their language"
TOLERATED_SHARE = 0.1  # of unread reports, below which figures from the rest still mean something

# Not Latin, nor the small languages that the library otherwise finds in "Situs inversus".
_LANGUAGES = (
    *("en", "de", "fr", "es", "pt", "it", "nl", "sv", "da", "no", "fi", "pl", "cs", "sk", "hu", "ro", "hr", "sl"),
    *("tr", "id", "vi", "ru", "uk", "bg", "el", "ar", "fa", "he", "hi", "th", "zh", "ja", "ko"),
)
_WORD = re.compile(r"no pneumothorax|[^\W\d_]{2,}")
# Words of English reports that other languages do not share. They vouch for shorthand, which the library cannot place.
_ENGLISH = re.compile(
    r"""the|and|are|there|with|without|within|seen|left|right|lungs?|heart|chest|clear|size|acute|small|mild|unchanged
    |disease|findings?|effusions?|effs?|\w+megaly|opacit(?:y|ies)|atelectasis|abnormalit(?:y|ies)|unremarkable
    |mass|ribs?|tip|ptx|atx|pna|chf|ngt|wnl|xxxx|no\ pneumothorax""",
    re.VERBOSE,
)
_NOT_LATIN = re.compile(r"[\u0370-\u1dff\u3040-\ud7ff]")
# Two words are too few for the library, yet this is where a misreading does the most harm.
_FOREIGN_DENIAL = re.compile(r"\b(?:kein(?:e[nr]?)?|geen|ingen|pas de|ohne|sans|sin|sem|senza|no hay) [^\W\d_]{6}")
_LOOP = re.compile(r"(.{1,40}?)\1{2,}")  # an undertrained model's "ererer" is no language
# How much likelier than English another language must be, as a logarithm: in all, and for each byte.
_MARGIN, _MARGIN_A_BYTE = 20, 0.4
_SAMPLE = 1000  # characters, of one report or of the short ones together


def unreadable(reports: Sequence[str], labeler: Labeler) -> NDArray[np.bool_]:
    """[reports], true where a report is in a language that `labeler` does not know. Doubt counts as English."""
    foreign = _foreign(reports) if labeler.needs_english else set()
    if foreign and isinstance(labeler, RuleLabeler) and labeler.name != "rules":
        # The user's vocabulary is for this language if it changes how these reports are read.
        sample = sorted(foreign)[:: len(foreign) // 500 + 1]
        if (labeler.label(sample) != RuleLabeler().label(sample)).any():
            foreign = set()
    return np.array([report in foreign for report in reports], dtype=bool)


def not_english(foreign: NDArray[np.bool_], name: str = "reports") -> str:
    """The start of a message about the `foreign` ones."""
    return (
        f"{foreign.sum()} of {len(foreign)} {name} are not in English (the first is number {foreign.argmax() + 1}), "
        "and the labeler cannot read their language"
    )


def _foreign(reports: Sequence[str]) -> set[str]:
    written = [report for report in dict.fromkeys(reports) if _WORD.search(report)]
    doubtful = [report for report in written if not looks_english(report[:_SAMPLE].lower())]
    guesses = {report: _guess(report) for report in doubtful}
    languages = {language for language, is_sure in guesses.values() if is_sure}
    foreign = {report for report, (language, is_sure) in guesses.items() if is_sure or language in languages - {"en"}}
    # Where hardly any report is plainly English, those too short to judge go with the rest.
    lacks_english = 10 * len(doubtful) > 9 * len(written)
    if lacks_english and (2 * len(foreign) > len(written) or _guess(" ".join(doubtful), 2 * _MARGIN)[1]):
        return set(doubtful)
    return foreign


def looks_english(text: str) -> bool:
    words = _WORD.findall(text)
    vouching = sum(_ENGLISH.fullmatch(word) is not None for word in words)
    return 8 * vouching >= len(words) and 10 * len(_NOT_LATIN.findall(text)) < len(text)


def _guess(report: str, margin: int = _MARGIN) -> tuple[str, bool]:
    """The likeliest language, and whether it is surely not English."""
    text = _LOOP.sub(r"\1", report[:_SAMPLE].lower())
    scores = dict(_identifier().rank(text))
    language = next(iter(scores))
    needed = max(margin, _MARGIN_A_BYTE * len(text.encode(errors="replace")))
    return language, scores[language] - scores["en"] > needed or _FOREIGN_DENIAL.search(text) is not None


@cache
def _identifier() -> "LanguageIdentifier":
    # Its model takes a second to load, which plain English never needs.
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    identifier = LanguageIdentifier.from_model_file(MODEL_FILE)
    identifier.set_languages(_LANGUAGES)
    return identifier
