"""The card of a published model or adapter. Every figure in it comes from the run."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import yaml
from huggingface_hub import EvalResult, ModelCard, ModelCardData

from cofe import __version__
from cofe.evaluation.verdict import COUNT_NAMES, JUDGED, METRIC_NAMES, VOCABULARY_METRIC_NAMES
from cofe.model_cards.pages import as_markdown_text, render
from cofe.model_cards.physionet import RULE, RULE_URL
from cofe.processing.corpora.entries import IU_TERMS, MIMIC_TERMS, PHANTOM_TERMS, UNKNOWN_TERMS

TASK = "image-text-to-text"
PRIVATE_CORPUS = "a private corpus"

_TEMPLATES = {IU_TERMS: "model_card_iu_xray.md.jinja", MIMIC_TERMS: "model_card_mimic.md.jinja"}
_LICENCES = {
    PHANTOM_TERMS: {"license": "apache-2.0"},
    IU_TERMS: {"license": "cc-by-nc-nd-4.0"},
    MIMIC_TERMS: {
        "license": "other",
        "license_name": "physionet-credentialed-health-data-license",
        "license_link": "https://physionet.org/content/mimic-cxr/view-license/2.0.0/",
    },
}


@dataclass(frozen=True)
class Example:
    """A phantom in the repository, and what the model wrote for it unless that was withheld."""

    file: str
    drawn: str
    report: str | None


@dataclass(frozen=True)
class CardFacts:
    """What a card may say. None of it may be a local path or a patient's text."""

    repo_id: str
    corpus: str = PRIVATE_CORPUS
    terms: str = UNKNOWN_TERMS
    studies: Mapping[str, int] = field(default_factory=dict)
    labeler: str = ""
    metrics: Mapping[str, Any] | None = None
    recipe: Mapping[str, Any] = field(default_factory=dict)
    pretrained_parts: Sequence[str] = ()
    is_adapted: bool = False
    base_model: str | None = None  # an adapted model's base, if it has a Hub id
    base_revision: str | None = None
    earlier_corpora: Sequence[tuple[str, str]] = ()  # the name and terms of each that the base learned from
    is_adapter: bool = False
    parameters: int | None = None
    image_size: int | None = None
    takes_lateral: bool = False
    takes_indication: bool = False
    targets: str = "reports"
    findings: Sequence[str] = ()
    untrained_findings: Sequence[str] = ()
    requirements: Sequence[str] = ()
    examples: Sequence[Example] = ()
    counterfactuals: str | None = None
    space: str | None = None
    is_from_mimic: bool = False  # by its corpus, its extra data or its base model
    is_for_physionet: bool = False


def model_card(facts: CardFacts) -> ModelCard:
    metrics = facts.metrics
    body = render(
        _TEMPLATES.get(facts.terms, "model_card.md.jinja"),
        **vars(facts),
        name=facts.repo_id.rpartition("/")[2],
        source="./model" if facts.is_for_physionet else facts.repo_id,
        physionet_rule=RULE if facts.is_from_mimic or facts.terms == MIMIC_TERMS else None,
        physionet_url=RULE_URL,
        version=__version__,
        is_drawn=facts.terms == PHANTOM_TERMS,
        text=as_markdown_text,
        recipe_yaml=yaml.safe_dump(dict(facts.recipe), sort_keys=False, width=116).replace("```", "'''"),
        metric_names=METRIC_NAMES | VOCABULARY_METRIC_NAMES,
        count_names=COUNT_NAMES,
        systems=_systems(metrics) if metrics else {},
        labeler_kind=_labeler_kind,
    )
    tidy = re.sub(r"\n{3,}", "\n\n", body).strip()
    return ModelCard(f"---\n{_metadata(facts).to_yaml()}\n---\n\n{tidy}\n")


def _metadata(facts: CardFacts) -> ModelCardData:
    bases = [facts.base_model] if facts.base_model else list(facts.pretrained_parts)
    widget = [
        {
            "example_title": f"Phantom: {example.drawn}",
            "src": f"https://huggingface.co/{facts.repo_id}/resolve/main/{example.file}",
            **({} if example.report is None else {"output": {"text": example.report}}),
        }
        for example in facts.examples
    ]
    # A corpus's name is a Hub id only when it was read from the Hub.
    datasets = [name for name in (facts.corpus if "/" in facts.corpus else None, facts.counterfactuals) if name]
    return ModelCardData(
        model_name=facts.repo_id.rpartition("/")[2],
        pipeline_tag=TASK,
        library_name="peft" if facts.is_adapter else "transformers",
        language="en",
        tags=["cofe", "medical", "radiology", "chest-x-ray", "report-generation", *["lora"] * facts.is_adapter],
        base_model=bases or None,
        # Left to guess, the Hub calls a model with several bases a merge.
        base_model_relation=("adapter" if facts.is_adapter else "finetune") if bases else None,
        datasets=datasets or None,
        eval_results=_eval_results(facts.metrics, facts.corpus) if facts.metrics else None,
        widget=widget or None,
        **_licence({facts.terms, *(terms for _, terms in facts.earlier_corpora)}),
    )


def _licence(terms: set[str]) -> dict[str, Any]:
    binding = terms - {PHANTOM_TERMS} or {PHANTOM_TERMS}
    if len(binding) > 1:
        return {"license": "other"}
    return _LICENCES.get(binding.pop(), {"license": "unknown"})


def _systems(metrics: Mapping[str, Any]) -> dict[str, Mapping[str, Any]]:
    """The model and its baselines, by title. Each metric meets the constant report that is best at it."""
    baselines = metrics["baselines"]
    constant, per_metric = baselines["constant"], baselines["constant"]["per_metric"]
    intervals = {"intervals": constant.get("intervals", {}) | per_metric.get("intervals", {})}
    systems = {"model": metrics, "constant report": constant | per_metric | intervals}
    systems["shuffled images"] = baselines["shuffled_images"]
    return systems | {name: baselines[name] for name in ("indication", "retrieval") if name in baselines}


def _eval_results(metrics: Mapping[str, Any], corpus: str) -> list[EvalResult]:
    """The baselines are metrics of their own, so that the Hub shows each beside the model's figure."""
    results = []
    for metric in JUDGED:
        title = METRIC_NAMES[metric]
        for system, scores in _systems(metrics).items():
            if scores.get(metric) is None or system == "retrieval":
                continue
            ends = zip(
                ("interval_95_low", "interval_95_high"), scores.get("intervals", {}).get(metric, ()), strict=False
            )
            is_model = system == "model"
            result = EvalResult(
                task_type=TASK,
                task_name="Radiology report generation",
                dataset_type=corpus if "/" in corpus else re.sub(r"\W+", "-", corpus.lower()),
                dataset_name=corpus,
                dataset_split=metrics["split"],
                metric_type=metric if is_model else f"{metric}_{system.replace(' ', '_')}",
                metric_name=title if is_model else f"{title}, image-blind baseline: {system}",
                metric_value=round(scores[metric], 4),
                metric_args={name: round(end, 4) for name, end in ends} or None,
            )
            results.append(result)
    return results


def _labeler_kind(name: str) -> str:
    """A labeler's full name may hold the name of a user's file."""
    kinds = {
        "rules+": "cofe's rule labeler with an extended vocabulary",
        "rules": "cofe's rule labeler",
        "chexbert": "CheXbert",
        "file:": "a table of labels",
    }
    return next((kind for start, kind in kinds.items() if name.startswith(start)), "a custom labeler")
