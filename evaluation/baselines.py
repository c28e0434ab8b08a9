"""A model's scores beside those of simple systems, most of which never see the image."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from cofe.evaluation.constant_report import best_constant_reports
from cofe.evaluation.resampling import interval
from cofe.evaluation.scorer import Scorer, System
from cofe.evaluation.scoring import difference, differences, metrics_of
from cofe.evaluation.verdict import verdict_of

CONSTANT_CHOSEN_BY = "bleu_4"


class Constants:
    """The best report for BLEU is a weak rival on CIDEr or F1, so each metric also meets a constant of its own."""

    def __init__(self, scorer: Scorer, train_reports: Sequence[str], validation_reports: Sequence[str]) -> None:
        self.scorer = scorer
        self.is_from_references = not len(train_reports)  # another site's corpus is often all test data
        candidates = scorer.references if self.is_from_references else train_reports
        self.by_metric = best_constant_reports(candidates, validation_reports, scorer)
        self.reports = [self.by_metric[CONSTANT_CHOSEN_BY]] * len(scorer.references)

    @cached_property
    def _systems(self) -> dict[str, System]:
        outputs = {report: [report] * len(self.reports) for report in self.by_metric.values()}
        return self.scorer.score(outputs, quick=True)

    def per_metric(self, model: System) -> dict[str, Any]:
        reports = {metric: report for metric, report in self.by_metric.items() if metric in model.figures}
        systems = {metric: self._systems[report] for metric, report in reports.items()}
        rivals = {metric: system for metric, system in systems.items() if metric in system.figures}
        scores: dict[str, Any] = {metric: rival.figures[metric] for metric, rival in rivals.items()}
        if self.scorer.resampler.resamples:
            scores["intervals"] = {metric: interval(rival.resampled[metric]) for metric, rival in rivals.items()}
        scores["differences"] = {metric: difference(model, rival, metric) for metric, rival in rivals.items()}
        return scores | {"reports": reports}


def score_with_baselines(
    predictions: Sequence[str],
    references: Sequence[str],
    *,
    train_reports: Sequence[str],
    validation_reports: Sequence[str],
    retrieved_reports: Sequence[str] | None = None,
    indication_reports: Sequence[str] | None = None,
    takes_indication: bool = False,
    scorer: Scorer | None = None,
    **options: Any,
) -> dict[str, Any]:
    """All of metrics.json: `score_reports`, with `baselines` and a `verdict`. `Scorer` lists the options.

    `retrieved_reports` holds, for each reference, the report of its image's nearest training image; without it there
    is no retrieval baseline. `indication_reports` are chosen by the indication alone, and a model that
    `takes_indication` must beat them too to beat the image-blind baselines.
    """
    scorer = scorer or Scorer(references, **options)
    constants = Constants(scorer, train_reports, validation_reports)
    outputs = {
        "predictions": predictions,
        "constant": constants.reports,
        "shuffled_images": shuffle_among_images(predictions, scorer.resampler.seed),
        "indication": indication_reports,
        "retrieval": retrieved_reports,
    }
    systems = scorer.score({name: reports for name, reports in outputs.items() if reports is not None})
    return beside_baselines(systems.pop("predictions"), systems, constants, takes_indication)


def beside_baselines(
    model: System, rivals: Mapping[str, System], constants: Constants, takes_indication: bool = False
) -> dict[str, Any]:
    scorer = constants.scorer
    if constants.is_from_references:
        scorer.warn("There is no training split, so the constant report is one of the references, which flatters it.")
    baselines = {
        name: scorer.summarize(system) | {"differences": differences(model, system)} for name, system in rivals.items()
    }
    baselines["constant"] |= {
        "report": constants.by_metric[CONSTANT_CHOSEN_BY],
        "chosen_by": CONSTANT_CHOSEN_BY,
        "per_metric": constants.per_metric(model),
    }
    metrics = metrics_of(model, scorer) | {"baselines": baselines}
    return metrics | {"verdict": verdict_of(metrics, takes_indication)}


def reports_for_constants(splits: Mapping[Any, Any], scored: str) -> dict[str, Any]:
    """Two arguments of `score_with_baselines`. A constant must not be chosen on the references that it is scored on."""
    judges = [] if scored == "validation" else splits["validation"]["report"][:]
    return {"train_reports": splits["train"]["report"][:], "validation_reports": judges}


def shuffle_among_images(reports: Sequence[str], seed: int) -> list[str]:
    """The same reports, each passed on to another image along one random cycle."""
    listed = list(reports)
    cycle = np.random.default_rng(seed).permutation(len(listed))
    donors = np.empty_like(cycle)
    donors[cycle] = np.roll(cycle, 1)
    return [listed[donor] for donor in donors]
