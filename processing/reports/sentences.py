"""Splits a report into sentences, between words only, so that no word is lost or changed."""

import re

from cofe.processing.reports.lines import ANSWER, statements

_WORD = re.compile(r"\S+")
_LIST_NUMBER = re.compile(r"\(?(\d{1,2})[.)]\)?")
_ANSWER = re.compile(rf"{ANSWER}(?:[.,;]|$)")
_INITIAL = re.compile(r"[A-Z]\.")
_MEASUREMENT = re.compile(r"\d{1,2} ?[cm]m\b")
_TITLES = {"dr.", "drs.", "mr.", "mrs.", "ms.", "prof.", "st."}
_ABBREVIATIONS = _TITLES | {"vs.", "e.g.", "i.e.", "eg.", "ie.", "approx.", "cf.", "fig.", "rt.", "lt."}
# These may also end a sentence; a capital after them says that they do.
_AMBIGUOUS_ABBREVIATIONS = {"a.m.", "p.m.", "m.d.", "etc.", "y.o.", "pt."}
# A number after one of these is a part of the sentence, and starts no item of a list.
_CONTINUING = re.compile(
    r"a|an|the|and|or|nor|of|in|on|at|to|for|from|by|with|without|no|not|is|are|.*[,:]", re.IGNORECASE
)


def split_sentences(text: str) -> list[str]:
    """The sentences of `text`, each with its list number, and with runs of white space as one space.

    Joined by spaces they give `" ".join(text.split())`.
    """
    return [sentence for statement in statements(text) for sentence in _split_line(statement)]


def is_closed(text: str) -> bool:
    return text.rstrip().rstrip("\"')]”").endswith((".", "!", "?"))


def closed(sentence: str) -> str:
    return sentence if is_closed(sentence) else f"{sentence}."


def _split_line(line: str) -> list[str]:
    sentences: list[list[str]] = []
    next_item = 1
    follows_list_number = False
    for match in _WORD.finditer(line):
        word, ahead = match.group(), line[match.start() : match.start() + 40]
        number = _LIST_NUMBER.fullmatch(word)
        continues_list = number is not None and next_item > 1 and int(number[1]) == next_item
        continues_list = continues_list and ahead.split()[1:2] != [word]  # "1. Fracture of rib 2. 2. Edema"

        starts = not sentences or (
            not follows_list_number
            and (
                _ends_sentence(sentences[-1], ahead)
                or (continues_list and not _CONTINUING.fullmatch(sentences[-1][-1]))
            )
        )
        follows_list_number = number is not None and (starts or sentences[-1][-1].endswith(":"))
        if number and follows_list_number:
            next_item = int(number[1]) + 1
        if starts:
            sentences.append([])
        sentences[-1].append(word)
    return [" ".join(words) for words in sentences]


def _ends_sentence(words: list[str], ahead: str) -> bool:
    last = words[-1].rstrip("\"')]”").lstrip("([")
    if not last.endswith((".", "!", "?")) or last.lower() in _ABBREVIATIONS:
        return False
    if last.lower() in _AMBIGUOUS_ABBREVIATIONS:
        return ahead[0].isupper()
    if _INITIAL.fullmatch(last) and any(word.lower() in _TITLES for word in words[-3:-1]):
        return False
    if last.endswith("?") and _ANSWER.match(ahead):  # "Effusion? No" is a line of a form
        return False
    if last == "?":  # "? pneumonia" is shorthand for doubt
        return ahead[0].isupper() and len(words) > 1
    is_spaced_decimal = last[:-1].isdigit() and _MEASUREMENT.match(ahead)
    return not is_spaced_decimal
