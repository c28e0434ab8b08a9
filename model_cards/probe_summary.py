"""A probe's result in plain words, for the terminal and for its page."""

import textwrap
from typing import Any, NamedTuple

from cofe.evaluation.probe import results
from cofe.evaluation.probe.results import Figures
from cofe.model_cards.plain_words import named


class Test(NamedTuple):
    title: str
    edit: str  # what is done to the image
    faithful: str  # what a faithful report then does
    sham: str


_NOISE = "noise too faint to see is added"
TESTS = {
    "plant": Test(
        "A lesion is drawn in",
        "A lesion is drawn on a chest that lacks it.",
        "gains the finding",
        "the same area is shifted by a few pixels, and the image made as bright as with the lesion",
    ),
    "move": Test(
        "The lesion is moved",
        "The drawn lesion goes to the other lung.",
        "changes side",
        "the lesion is drawn anew in the same lung",
    ),
    "remove": Test(
        "A real finding is covered up",
        "A real finding is covered with that part of a chest that lacks it.",
        "loses the finding",
        "it is covered with the same finding from another chest",
    ),
    "blank": Test("The image is blanked", "The image is replaced by plain grey.", "changes", _NOISE),
    "other_patient": Test(
        "Another patient is shown", "The image is replaced by that of a patient with other findings.", "changes", _NOISE
    ),
    "partner": Test(
        "Only one lesion is drawn",
        "Some findings usually come together, such as a large heart and an effusion. Only one is drawn here, and only "
        "the reports that name it are counted.",
        "gains no other finding",
        "the area is only shifted a little",
    ),
}
CAUTION = (
    "A model may rightly ignore a drawn lesion, and one that was trained on cofe's drawings has seen their like. "
    "No verdict shows that a model's reports on real patients are right."
)
_MEANINGS = {
    results.IGNORES: "Its report seldom changes, even when it is shown another patient's chest.",
    results.RANDOM: "Its reports change, but about as often for noise that no eye can see as for another chest. If the "
    "model samples its words, turn that off and probe it again.",
    results.REACTS: "Its reports depend on the image, but they do not clearly gain the lesions that were drawn.",
    results.NO_SIDES: "Its reports gain lesions that are drawn, but the side is missing, fixed or guessed.",
    results.PARTNERS: "Its reports gain lesions that are drawn, and with some of them a finding that is not there.",
    results.NO_SIDES_AND_PARTNERS: "Its reports gain lesions that are drawn, but the side is missing, fixed or "
    "guessed, and some lesions bring a finding that is not there.",
    results.IN_PART: "Its reports gain some lesions that are drawn. But it names no kind in most cases, or too few of "
    "its sides were right to rely on them.",
    results.FOLLOWS: "Its reports gain lesions that are drawn, and change side when a lesion does.",
    results.UNDECIDED: "The intervals are too wide for a verdict. Probe more studies, with a higher --limit or a "
    "larger split.",
}


def explained(result: dict[str, Any]) -> list[str]:
    """What the verdict means, and the figures behind it."""
    tests = result["tests"]
    plant, sides = tests["plant"], tests["move"]["when_named"]
    sentences = [_MEANINGS[result["verdict"]]]
    if plant["n"]:
        sentences.append(
            f"It named {counted(plant)} drawn lesions{', and missed the rest' * (plant['rate'] < 1)}. Given a harmless "
            f"edit instead, it named such a lesion in {counted(plant, 'sham_rate')}."
        )
    if plant["held_out"]["n"]:
        sentences.append(f"Of the kinds of drawing that only this test makes, it named {counted(plant['held_out'])}.")
    if missed := [kind for kind, its in plant["by_kind"].items() if its["n"] and not its["rate"]] * plant["clear"]:
        sentences.append(f"It never named these drawings: {'; '.join(missed)}.")
    if plant["clear"] and sides["n"]:
        sentences.append(f"Where it named a lesion before and after a move, both sides were true in {counted(sides)}.")
    return sentences + [
        f"When it named {named(pair['planted'])} that was drawn, it invented {named(pair['partner'])} in "
        f"{counted(pair)} reports."
        for pair in tests["partner"]["pairs"]
    ]


def counted(figures: Figures, rate: str = "rate") -> str:
    return f"{round(figures[rate] * figures['n'])} of {figures['n']}"


def in_percent(figures: Figures) -> str:
    low, high = figures["interval"]
    return f"{figures['rate']:.0%} ({100 * low:.0f} to {100 * high:.0f})"


def why_not_run(test: str) -> str:
    return {
        "remove": "it needs a finding that has a box or a mined region, and that the model's report names",
        "partner": "no report named a drawn lesion",
        "other_patient": "it needs two patients",
    }.get(test, "no study could be used")


def format_summary(result: dict[str, Any]) -> str:
    lines = [f"{'test':<15}{'a faithful report':<24}{'n':>5}  {'did so (95% interval)':<23}{'sham':>4}"]
    for name, test in result["tests"].items():
        figures = f"{in_percent(test):<23}{test['sham_rate']:>4.0%}" if test["n"] else "not run"
        lines.append(f"{name:<15}{TESTS[name].faithful:<24}{test['n']:>5}  {figures}")
    notes = [
        "The sham is a like edit that should change nothing; its column is the share of reports that did so anyway.",
        *(f"{name} was not run: {why_not_run(name)}." for name, test in result["tests"].items() if not test["n"]),
        *(f"Warning: {warning}" for warning in result["warnings"]),
    ]
    head = f"{result['studies']} of the {result['studies_in_split']} {result['split']} studies of {result['data']}"
    return "\n\n".join(
        [
            f"Verdict: {result['verdict']}\n{_wrapped(' '.join(explained(result)))}",
            "\n".join([head, *lines]),
            "\n".join(map(_wrapped, [*notes, CAUTION])),
        ]
    )


def _wrapped(text: str) -> str:
    return textwrap.fill(text, 110, break_on_hyphens=False)
