"""Finds the findings and the impression in the free text of a radiology report."""

import re
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import lru_cache

from cofe.processing.reports.text import JOINT_HEADING, clean_report, plain_lines

_FINDINGS = r"findings?|report|observations"
_IMPRESSION = r"(?:final |overall )?impressions?(?: ?(?:and|&|/) ?recommendations?)?|conclusions?|opinion|summary"
_INDICATION = (
    r"(?:clinical |patient )?(?:indications?|history|information|details)|clinical"
    r"|reasons? for (?:the )?(?:exam(?:ination)?|study|request)"
)
_OTHER = (
    r"(?:type of )?exam(?:ination)?(?: type| date)?|study|procedure|technique|views?|date|patient(?: name| id)?|name"
    rf"|{_INDICATION}|reference exam(?:ination)?|comparisons?(?: exam| stud(?:y|ies)| film)?"
    r"|recommendations?(?:\(s\))?|notifications?|comments?|note|addendum|wet read(?: version #\d+)?"
    r"|pfi|provisional findings impression \(pfi\)|(?:electronically )?(?:signed|dictated|reported)(?: by)?"
)
# Reports without a FINDINGS heading often put the findings under the name of the examination.
_EXAMINATION_WORDS = (
    r"chest|thorax|thoracic|cxr|radiograph(?:s|y|ic)?|x[ -]?rays?|xr|films?|views?|projections?"
    r"|portable|port|bedside|mobile"
    r"|(?:semi)?(?:upright|supine|erect|recumbent)|semi|sitting|frontal|laterals?|lat|ap|pa|antero-?posterior"
    r"|postero-?anterior|single|one|two|three|four|[1-4](?=[ -]?v)|[1-4]v|and|of|the"
)
# These name no examination by themselves: "CHEST AND LEFT RIBS, 2 IMAGES OBTAINED ___:".
_FURTHER_WORDS = (
    r"left|right|bilateral|ribs?|abdomen|obliques?|decubitus|lordotic|apical|[ie]n?[sx]piratory|standing|series|images?"
    r"|exam(?:ination)?|study|only|dual|was|were|obtained|performed|provided|with|in|on|at|from|position|hours|_+|\d+"
    r"|\d\d?:\d\d|[ap]\.?m\.?"
)
_EXAMINATION = (
    rf"(?:(?:left|right) )?(?:{_EXAMINATION_WORDS})"
    rf"(?:[ ,(/&+-]{{1,3}}(?>(?:{_EXAMINATION_WORDS}|{_FURTHER_WORDS})(?!\w|:\d))\)?){{0,14}}"
)
_KINDS = rf"(?P<both>{JOINT_HEADING})|(?P<findings>{_FINDINGS})|(?P<impression>{_IMPRESSION})|(?P<other>{_OTHER})"
_HEADING = re.compile(rf"(?<![\w/])(?:{_KINDS}|(?P<examination>{_EXAMINATION})) ?:", re.IGNORECASE)
_MARKED_HEADING = re.compile(r"(?:\*\*|^#+ ?)([A-Za-z][A-Za-z /&]{1,30}?)(?::\*\*|\*\*:|(?:\*\*|:)?$)", re.MULTILINE)
_DASHED_HEADING = re.compile(
    r"(?:^|(?<=\. ))(Findings|FINDINGS|Impression|IMPRESSION)(?: [-\u2013\u2014] |;)", re.MULTILINE
)
_BARE_EXAMINATION = re.compile(rf"(?<=\n\n)(?=[^a-z\n]*(?:CHEST|THORAX))((?i:{_EXAMINATION}))(?:\.|$)", re.MULTILINE)
_CAPITALISED_HEADING = re.compile(r"\b[A-Z]{7,12}(?= ?:)")
_FINAL_REPORT = re.compile(r"^ ?FINAL REPORT ?$", re.MULTILINE)
_ADDENDUM_OR_RULE = re.compile(r"^ ?(?:FINAL ADDENDUM|_{10,}) ?$", re.MULTILINE)


@dataclass(frozen=True)
class Sections:
    """The first two are as `clean_report` gives them: empty where there is no such section, or a placeholder."""

    findings: str
    impression: str
    indication: str = field(default="", compare=False)


def read_sections(text: str, *, unheaded_is_findings: bool = False) -> Sections:
    """Split a report at its headings. Others, such as `Lungs:`, stay in the section that they stand in.

    `unheaded_is_findings` is for text that may be the findings alone. With neither a findings nor an impression
    heading, all of it is findings; with only the latter, so is what precedes the first heading.
    """
    text = plain_lines(text)
    if ":" not in text and "\n" not in text and not _DASHED_HEADING.search(text):
        return Sections(clean_report(text) if unheaded_is_findings else "", "")
    whole, text = text, _final_report(text)
    for spelling in (_MARKED_HEADING, _DASHED_HEADING, _BARE_EXAMINATION):
        text = spelling.sub(r"\1: ", text)
    text = _CAPITALISED_HEADING.sub(lambda heading: _spelt_right(heading.group()), text)
    parts: dict[str, list[str]] = {}
    kind, start = "unheaded", 0
    is_indication = False
    for heading in _HEADING.finditer(text):
        is_in_findings = unheaded_is_findings and kind == "unheaded"
        if not _starts_section(heading, "findings" if is_in_findings else kind):
            continue
        parts.setdefault("indication" if is_indication else kind, []).append(text[start : heading.start()])
        kind, start = str(heading.lastgroup), heading.end()
        # One that follows the findings or the impression may already speak of them.
        is_early = parts.keys().isdisjoint(("findings", "impression", "both"))
        is_indication = is_early and bool(re.fullmatch(_INDICATION, heading["other"] or "", re.IGNORECASE))
    parts.setdefault("indication" if is_indication else kind, []).append(text[start:])

    if unheaded_is_findings and parts.keys().isdisjoint(("findings", "impression", "both")):
        return Sections(clean_report(whole), "")

    def joined(kind: str) -> str:
        return clean_report("\n\n".join(parts.get(kind, ())))

    findings = joined("findings") or joined("both") or joined("examination")
    if not findings and unheaded_is_findings:
        findings = joined("unheaded")
    # Findings without a heading would run on from it, and give the answer away. They start a new paragraph.
    indication = " ".join(part.strip().partition("\n\n")[0] for part in parts.get("indication", ()))
    return Sections(findings, joined("impression") or joined("both"), " ".join(indication.split()))


def _final_report(text: str) -> str:
    """MIMIC-CXR puts preliminary reads and addenda around the report itself, with findings of their own."""
    text = "\n".join(" ".join(line.split()) for line in text.splitlines())
    marks = list(_FINAL_REPORT.finditer(text))
    return _ADDENDUM_OR_RULE.split(text[marks[-1].end() :])[0] if marks else text


@lru_cache(maxsize=1024)
def _spelt_right(word: str) -> str:
    # The cutoff lets in one slip of the keys, as in FINIDNGS, and keeps out COMPRESSION.
    return next(iter(get_close_matches(word, ("FINDINGS", "IMPRESSION", "CONCLUSION"), cutoff=0.87)), word)


def _starts_section(heading: re.Match[str], current_kind: str) -> bool:
    before = heading.string[max(0, heading.start() - 2) : heading.start()]
    starts_line = before == "" or before.endswith("\n")
    starts_sentence = starts_line or before.rstrip().endswith((".", ";"))
    if heading.lastgroup == "examination":
        # Inside the findings, "Chest:" or "Lateral view:" is a part of them.
        return starts_sentence and current_kind in ("unheaded", "other")
    if heading.lastgroup == "other" and current_kind in ("unheaded", "findings", "both"):
        # "Note:" or "Comparison:" in the middle of a line of findings is as likely to be prose.
        return starts_line or (starts_sentence and heading.group().isupper())
    word = heading.group().rstrip(" :")
    if word == "Impression" or (starts_sentence and word in ("findings", "impression")):
        return True
    return heading.group().isupper() or (starts_sentence and (starts_line or heading.group()[0].isupper()))
