"""What stands out in an audit, in plain sentences, for the terminal and the page."""

import textwrap
from dataclasses import dataclass
from typing import Any

from cofe.evaluation.audit_counts import MIN_SUPPORT
from cofe.model_cards.plain_words import named

Pair = dict[str, Any]
_ROWS, _WIDTH = 8, 120


@dataclass(frozen=True)
class Highlight:
    """An answer, and a sentence for each of the pairs that bear on it most."""

    answer: str
    pairs: list[str]
    is_warning: bool = False


def highlights(audit: dict[str, Any]) -> list[Highlight]:
    """The main answer comes first."""
    corpus = "corpus" if "corpus" in audit else "references"
    found = [_coupled(audit[corpus], title_of(audit, corpus)), _ordered(audit, corpus)]
    return [_invented(audit), _over_coupled(audit), *found] if "model" in audit else found


def title_of(audit: dict[str, Any], part: str) -> str:
    split = audit[part]["split"].replace("train", "training")
    return {"corpus": f"{split} reports", "references": f"true {split} reports", "model": "model's reports"}[part]


def parts_of(audit: dict[str, Any]) -> list[str]:
    return [part for part in ("corpus", "references", "model") if part in audit]


def settings(audit: dict[str, Any]) -> str:
    parts = (
        f"the {title_of(audit, part)} ({audit[part]['n']:,} studies, labeler {audit[part]['labeler']})"
        for part in parts_of(audit)
    )
    return (
        f"{audit['data']}: {'; '.join(parts)}. A doubted finding counts as {audit['uncertain']}. A pair of findings is "
        f"tested if each group that is compared has {MIN_SUPPORT} studies. A difference is clear if it is larger than "
        "chance would give in that many pairs."
    )


def format_summary(audit: dict[str, Any]) -> str:
    warnings = (f"Warning: {sentence}" for sentence in audit.get("warnings", []))
    blocks = [textwrap.fill(text, _WIDTH) for text in (settings(audit), *warnings)]
    for highlight in highlights(audit):
        pairs = (
            textwrap.fill(text, _WIDTH, initial_indent="  - ", subsequent_indent="    ") for text in highlight.pairs
        )
        blocks.append("\n".join([textwrap.fill(highlight.answer, _WIDTH), *pairs]))
    return "\n\n".join(blocks)


def counted(share: dict[str, Any]) -> str:
    return f"{share['count']:,} of {share['of']:,}"


def _invented(audit: dict[str, Any]) -> Highlight:
    pairs = _strongest(audit["comparison"], "excess_false_reports")
    clear = sum(pair["excess_false_reports"]["clear"] for pair in pairs)
    sentences = [
        f"It invents {named(pair['b'])} in {counted(pair['false_reports'])} images with {named(pair['a'])}, and in "
        f"{counted(pair['false_reports_without_a'])} without.{_doubt(pair['excess_false_reports']['clear'])}"
        for pair in pairs[: max(clear, _ROWS)]
        if pair["excess_false_reports"]["interval"][0] > 0
    ]
    answer = _answer("the model invents one finding when it is shown another", clear, pairs)
    return Highlight(answer, sentences, is_warning=clear > 0)


def _over_coupled(audit: dict[str, Any]) -> Highlight:
    joined = [
        pair | {"references": truth, "model": own}
        for pair, truth, own in zip(
            audit["comparison"], audit["references"]["pairs"], audit["model"]["pairs"], strict=True
        )
    ]
    pairs = _one_way(sorted(_strongest(joined, "excess_coupling"), key=lambda pair: not pair["over_coupled"]))
    clear = sum(pair["over_coupled"] for pair in pairs)
    sentences = [
        f"{_together(pair['model'])} In the true reports it is {counted(pair['references']['present_given_present'])}, "
        f"and {counted(pair['references']['present_given_absent'])}.{_doubt(pair['over_coupled'])}"
        for pair in pairs
        if pair["excess_coupling"]["interval"][0] > 0 and pair["model"]["coupling"]["interval"][0] > 0
    ]
    answer = _answer("the model puts findings together more often than the true reports do", clear, pairs)
    return Highlight(answer, sentences[: max(clear, _ROWS)], is_warning=clear > 0)


def _coupled(part: dict[str, Any], title: str) -> Highlight:
    pairs = _one_way(_strongest(part["pairs"], "coupling"))
    clear = sum(pair["coupling"]["clear"] for pair in pairs)
    sentences = [
        _together(pair) + _doubt(pair["coupling"]["clear"])
        for pair in pairs[:_ROWS]
        if pair["coupling"]["interval"][0] > 0
    ]
    return Highlight(_answer(f"some findings go together in the {title}", clear, pairs), sentences)


def _ordered(audit: dict[str, Any], corpus: str) -> Highlight:
    shares = {title_of(audit, part): audit[part]["usual_order_share"] for part in parts_of(audit)}
    told = ", ".join(f"{share:.0%} in the {title}" for title, share in shares.items() if share is not None)
    answer = f"How often two findings' sentences come in their usual order: {told}. Shuffled, it would be about half."
    ordered = [
        (number, pair)
        for number, pair in enumerate(audit[corpus]["pairs"])
        if pair["a_first"]["of"] >= MIN_SUPPORT and pair["a_first"]["interval"][0] > 0.5
    ]
    ordered.sort(key=lambda entry: -entry[1]["a_first"]["interval"][0])

    def sentence(number: int, pair: Pair) -> str:
        own = audit["model"]["pairs"][number]["a_first"] if "model" in audit else {"of": 0}
        return f"{pair['a']} comes before {pair['b']} in {counted(pair['a_first'])} {title_of(audit, corpus)}" + (
            f", and in {counted(own)} of the model's." if own["of"] else "."
        )

    sentences = [sentence(*entry) for entry in ordered[: _ROWS // 2]]
    return Highlight(answer if told else "Too few reports describe two findings to judge their order.", sentences)


def _together(pair: Pair) -> str:
    return (
        f"{named(pair['b']).capitalize()} is stated in {counted(pair['present_given_present'])} reports that state "
        f"{named(pair['a'])}, and in {counted(pair['present_given_absent'])} others."
    )


def _answer(claim: str, clear: int, pairs: list[Pair]) -> str:
    if not pairs:
        return f"There are too few studies to tell whether {claim}."
    tally = f"{clear} of the {len(pairs)} pairs tested"
    return f"{claim[0].upper()}{claim[1:]}: {tally}." if clear else f"No clear sign that {claim}: {tally}."


def _doubt(is_clear: bool) -> str:
    return "" if is_clear else " This may be chance."


def _strongest(pairs: list[Pair], measure: str) -> list[Pair]:
    """Those with enough support: the clear ones first, then by the lower end of the interval."""
    supported = [pair for pair in pairs if pair[measure]["tested"]]
    return sorted(supported, key=lambda pair: (not pair[measure]["clear"], -pair[measure]["interval"][0]))


def _one_way(pairs: list[Pair]) -> list[Pair]:
    """Only the first of (A, B) and (B, A)."""
    first: dict[frozenset[str], Pair] = {}
    for pair in pairs:
        first.setdefault(frozenset((pair["a"], pair["b"])), pair)
    return list(first.values())
