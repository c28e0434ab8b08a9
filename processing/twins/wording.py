"""A twin's report: the original's, with as few sentences changed as will make it true.

An edit is read back with the labeler. Unless it changed just what it should, there is no report, and so no twin.
"""

import re
from collections.abc import Collection
from functools import cache, lru_cache

import numpy as np

from cofe.processing.reports.defects import ruled_out
from cofe.processing.reports.interface import Mention
from cofe.processing.reports.reading import VocabularyLabeler, vocabulary_labeler
from cofe.processing.reports.sentences import closed, split_sentences
from cofe.processing.reports.vocabularies import load_vocabulary
from cofe.processing.vocabulary import SIDES, ZONES, Status

_NORMAL_STUDY = re.compile(
    r"\b(no (\w+ )?(evidence|signs?) (of|for)|negative for|without( evidence of)?) (an? )?(acute|active) "
    r"(cardio|pulmonary|intrathoracic|disease|abnormal|process|finding)|"
    r"\b(normal|negative|unremarkable) (\w+ )?(chest(?! wall)|study|exam\w*|radiographs?)\b",
    re.IGNORECASE,
)
_REMEMBERED = 2**14  # reports share most of their sentences, and three stages ask for each twin's report


@lru_cache(_REMEMBERED)
def gaining(report: str, finding: str, side: str | None, zone: str | None) -> str | None:
    """`report` with a statement of `finding` in the place of the sentences that deny it or rule it out."""
    if finding in _named(report):
        return None
    sentences = split_sentences(report)
    changed = [each for each in sentences if _denies(each, finding, side)]
    edited = _rewritten(sentences, changed, _labeler().vocabulary.statement(finding, side, zone), {finding})
    return edited if _affirmed(edited) == _affirmed(report) | {finding} else None


def losing(report: str, finding: str, donor_report: str) -> str | None:
    """`report` with the donor's denial of `finding` in the place of the sentences that affirm it.

    Where the donor has none that fits this study, the vocabulary's stands in.
    """
    sentences, gone = split_sentences(report), lost_with(report, finding)
    offered = [*split_sentences(donor_report), _labeler().vocabulary.denial(finding)]
    denials = [each for each in offered if finding in _ruled_out(each) and not _named(each)]
    denial = next((each for each in denials if not _ruled_out(each) & (_named(report) - gone)), "")
    edited = _rewritten(sentences, [each for each in sentences if _named(each) & gone], denial, gone)
    return edited if edited and finding in _affirmed(report) and _affirmed(edited) == _affirmed(report) - gone else None


def lost_with(report: str, finding: str) -> set[str]:
    """`finding`, and the report's other names for the same shadow, as in "an opacity, probably atelectasis"."""
    vocabulary = _labeler().vocabulary
    gone = {finding, *(kind for kind, general in vocabulary.counts_as.items() if general == finding)}
    if finding not in vocabulary.zoned:
        return gone
    beside = (named & set(vocabulary.zoned) for named in map(_named, split_sentences(report)) if named & gone)
    return gone.union(*beside)


def _denies(sentence: str, finding: str, side: str | None) -> bool:
    """Only a sentence about the other lung alone can deny a finding and still stand beside it."""
    sides = set(re.findall(r"\b(?:left|right|bilateral|both)\b", sentence.lower()))
    if side is not None and sides == {"left", "right"} - {side}:
        return False
    return finding in _ruled_out(sentence, anywhere=True) or _NORMAL_STUDY.search(sentence) is not None


def _rewritten(sentences: list[str], changed: list[str], new: str, findings: Collection[str]) -> str:
    """`new` stands where the first changed sentence stood. What those said of other findings is said again."""
    kept = [closed(each) for each in sentences if each not in changed]
    said = {each.finding for each in _mentions(" ".join([new, *kept]))} | set(findings)
    others = {each.finding: each for each in _mentions(" ".join(map(closed, changed)))}
    again = (_restated(each) for name, each in others.items() if name not in said)
    added = [closed(each) for each in (new, *again) if each and not _ruled_out(each) & _named(new)]
    place = sentences.index(changed[0]) if changed else len(kept)
    return " ".join([*kept[:place], *(each for each in added if each not in kept), *kept[place:]])


def _restated(mention: Mention) -> str:
    vocabulary = _labeler().vocabulary
    if mention.status is Status.NEGATIVE:
        return vocabulary.denial(mention.finding)
    zone = ZONES[min(mention.zones)] if len(mention.zones) == 1 else None
    statement = vocabulary.statement(mention.finding, SIDES[mention.side], zone)
    return statement if mention.status is Status.POSITIVE else f"Possibly {statement[0].lower()}{statement[1:]}"


def _named(text: str) -> set[str]:
    """The findings that it affirms or doubts."""
    return {each.finding for each in _mentions(text) if each.status is not Status.NEGATIVE}


def _affirmed(text: str) -> set[str]:
    return {each.finding for each in _mentions(text) if each.status is Status.POSITIVE}


@lru_cache(_REMEMBERED)
def _mentions(text: str) -> tuple[Mention, ...]:
    return tuple(_labeler().explain(text))


@lru_cache(_REMEMBERED)
def _ruled_out(sentence: str, anywhere: bool = False) -> frozenset[str]:
    vocabulary = _labeler().vocabulary
    denied = ruled_out(sentence, _labeler().label([sentence])[0], vocabulary, anywhere=anywhere)
    return frozenset(vocabulary.findings[index] for index in np.flatnonzero(denied))


@cache
def _labeler() -> VocabularyLabeler:
    """Always the same, so that a twin's report can be rebuilt from its id without the model."""
    return vocabulary_labeler(load_vocabulary("extended"))
