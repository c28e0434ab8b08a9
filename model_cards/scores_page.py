"""What a page says of metrics.json beyond the terminal's tables: the answer, and who wins each score."""

from typing import Any

from cofe.evaluation.resampling import TIE
from cofe.evaluation.verdict import IMAGE_BLIND, leads
from cofe.model_cards import terminal
from cofe.model_cards.plain_words import listed

_WORDING = ("bleu_4", "rouge_l", "cider", "meteor")
_METRICS = {title: metric for metric, title in terminal.TITLES.items()}


def answer(metrics: dict[str, Any]) -> tuple[bool, list[str]]:
    """Whether the model names findings better than both image-blind baselines, and that in words, the gist first."""
    blind = [metrics["baselines"][name] for name in IMAGE_BLIND]

    def wins(metric: str) -> bool:
        return all(leads(baseline, metric) for baseline in blind)

    scored = [metric for metric in _WORDING if metrics[metric] is not None]
    won = sum(map(wins, scored))
    result = f"beats it on {won}" if won else "does not beat it on any"
    wording = (
        f"Wording is compared with the best guess that never looks at the image. The model {result} of the "
        f"{len(scored)} text scores. Those mostly reward stock phrases, whatever the image shows."
    )
    if not metrics.get("per_finding"):
        return won == len(scored), [
            "The reports' findings could not be read, so only their wording is scored.",
            wording,
        ]
    there, stated, found = _totals(metrics)
    if not there:
        return False, ["No true report states a finding, so this cannot show whether the model finds any.", wording]
    _, blind_stated, blind_found = _totals(metrics["baselines"]["shuffled_images"])
    is_better = wins("extended_findings_f1")
    but = ", but most of those that it names are not in the true report" * (is_better and 2 * found < stated)
    sentences = [
        f"The model names findings {'' if is_better else 'no '}better than a guess that never looks at the image{but}.",
        f"It found {found} of the {there} findings in the true reports, and invented {stated - found}. Shuffled among "
        f"the images, the same reports would find {blind_found} and invent {blind_stated - blind_found}.",
    ]
    if sided := metrics["side_n"]:
        right = round(metrics["side_accuracy"] * sided)
        sentences.append(f"Of the {sided} that it found and that lie on one side, it gave the true side for {right}.")
    return is_better, [*sentences, wording]


def by_finding(metrics: dict[str, Any]) -> terminal.Rows:
    rows = [
        [name, str(support), *(map(str, (found, support - found)) if support else "--"), str(stated - found)]
        for name, counts in metrics["per_finding"].items()
        for support, stated, found in [(counts["support"], counts["predicted"], counts["correct"])]
        if support or stated
    ]
    return [["", "in the true reports", "found", "missed", "invented"], *rows]


def unstated(metrics: dict[str, Any]) -> str:
    names = [name for name, counts in metrics["per_finding"].items() if not counts["support"] + counts["predicted"]]
    return listed(names, "or")


def with_cases(rows: terminal.Rows) -> terminal.Rows:
    """The rows of `terminal.per_class`, less the classes that no true report has: their scores mean nothing."""
    return [row for row in rows if row[1] != "0"]


def outcome(metrics: dict[str, Any], row: str, column: str) -> str | None:
    """Whether the model `wins`, `loses` or `ties` against the baseline in one cell of `terminal.scores`."""
    rivals = {name.replace("_", " "): baseline for name, baseline in metrics.get("baselines", {}).items()}
    rivals["constant per metric"] = rivals.get("constant", {}).get("per_metric", {})
    metric = _METRICS.get(row)
    gap = rivals.get(column, {}).get("differences", {}).get(metric)
    if not gap or metric == "prior_study_share":  # there, less is better
        return None
    ends = [gap["difference"], *gap.get("interval", [])]
    return "wins" if min(ends) > TIE else "loses" if max(ends) < -TIE else "ties"


def _totals(scores: dict[str, Any]) -> list[int]:
    return [
        sum(each[count] for each in scores["per_finding"].values()) for count in ("support", "predicted", "correct")
    ]
