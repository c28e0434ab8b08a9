"""Runs a model on a split, scores it beside the baselines, and writes predictions.csv and metrics.json."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from cofe.evaluation.baselines import reports_for_constants, score_with_baselines
from cofe.evaluation.calibration import calibration_of
from cofe.evaluation.indication import reports_from_indications
from cofe.evaluation.observed import score_observed
from cofe.evaluation.resampling import Resampler
from cofe.evaluation.scorer import Scorer, check_settings, kept_warnings
from cofe.evaluation.scoring import FORMAT_VERSION
from cofe.evaluation.verdict import beats_none
from cofe.evaluation.withholding import review_of
from cofe.inference.generating import map_studies, predict
from cofe.inference.processes import on_main_process
from cofe.inference.report_model import Prediction, ReportModel
from cofe.processing.corpora.storage import Corpus
from cofe.processing.files.outputs import write_json
from cofe.processing.files.tables import write_csv
from cofe.processing.reports.vocabularies import load_vocabulary
from cofe.processing.study import Study, studies_of

logger = logging.getLogger(__name__)

# Encoding all of a MIMIC-sized training split would take far longer than the evaluation itself.
MAX_RETRIEVAL_STUDIES = 10_000

EmbedRows = Callable[[Sequence[int]], list[torch.Tensor]]  # rows of the training split -> batches as `embed` gives them


def predict_and_score(
    model: ReportModel, corpus: Corpus, split: str, embed_rows: EmbedRows | None = None, **scoring: Any
) -> tuple[list[Prediction], dict[str, Any]]:
    """Every process calls it, and gets the whole result. A run's `embed_rows` spares reading its training images."""
    studies = studies_of(corpus.studies(split))
    references = [study.report for study in studies]
    scoring |= {"ids": [study.id for study in studies], "patient_ids": [study.patient for study in studies]}
    scoring["warnings"] = [*scoring.get("warnings", ()), *corpus.leaks(split)]
    if not corpus.has_reports:
        return _without_reports(model, corpus, split, **scoring)
    if not set(model.vocabulary.findings) <= set(load_vocabulary("extended").findings):
        scoring.setdefault("vocabulary", model.vocabulary)  # or the user's own findings would go unscored
    scorer = Scorer(references, **scoring)  # a bad option should fail now, not after the long part
    predictions = predict(model, studies, embed=True, section=corpus.section)
    train = studies_of(corpus.splits["train"][:])

    def from_files(rows: Sequence[int]) -> list[Any]:
        return map_studies(model, model.embed, [train[row] for row in rows], "Encoding for retrieval")

    retrieved = _retrieve(embed_rows or from_files, studies, predictions, train, scorer.resampler.seed)

    def score() -> dict[str, Any]:
        reports, constants = [each.report for each in predictions], reports_for_constants(corpus.splits, split)
        observed, warnings = score_observed(model, predictions, corpus, split, scorer.resampler)
        scorer.warn(*warnings)
        constants["indication_reports"] = reports_from_indications(corpus, split)
        constants["takes_indication"] = model.takes_indication
        metrics = score_with_baselines(reports, references, **constants, retrieved_reports=retrieved, scorer=scorer)
        if model.thresholds is not None:
            probabilities = np.array([each.probabilities for each in predictions])
            metrics["calibration"] = calibration_of(probabilities, model.thresholds, reports, scorer)
        return metrics | observed | {"review": review_of(model, predictions, scorer), "split": split}

    metrics = on_main_process(score)
    return [each.without_a_lead() for each in predictions] if beats_none(metrics) else predictions, metrics


def write_results(
    folder: Path, corpus: Corpus, split: str, predictions: Sequence[Prediction], metrics: dict[str, Any] | None = None
) -> None:
    rows = [
        {"id": study.id, "patient_id": study.patient, "prediction": prediction.report, "reference": study.report}
        for study, prediction in zip(studies_of(corpus.studies(split)), predictions, strict=True)
    ]
    if metrics is not None:  # an ablation has no verdict, and reads no image file, so it cannot give every reason
        for row, each in zip(rows, predictions, strict=True):
            row |= {"needs_review": str(each.needs_review), "review_reasons": " | ".join(each.review_reasons)}
        write_json(folder / "metrics.json", metrics)
    write_csv(folder / "predictions.csv", list(rows[0]), rows, replace=True)


def _without_reports(
    model: ReportModel,
    corpus: Corpus,
    split: str,
    *,
    patient_ids: Sequence[str],
    warnings: Sequence[str],
    resamples: int = 1000,
    seed: int = 0,
    **_for_text: Any,
) -> tuple[list[Prediction], dict[str, Any]]:
    check_settings("negative", resamples, seed)
    resampler = Resampler(len(patient_ids), resamples, seed, patient_ids)
    if model.thresholds is None:  # said now, as writing the reports may take hours
        cause = f"{model.name} gives text alone, and {corpus.name} has no reports"
        logger.warning("Warning: %s, so nothing will be scored; `cofe probe` can use this data", cause)
    predictions = predict(model, studies_of(corpus.studies(split)))

    def score() -> dict[str, Any]:
        observed, more = score_observed(model, predictions, corpus, split, resampler)
        for sentence in (*warnings, *more):
            kept_warnings.warning("Warning: %s", sentence)
        settings = {"resamples": resamples, "resampled_unit": "patient", "resampled_units": resampler.units}
        settings |= {"seed": seed, "split": split, "warnings": [*warnings, *more]}
        return {"format_version": FORMAT_VERSION, "n": len(predictions), "has_reports": False, **settings, **observed}

    return predictions, on_main_process(score)


def _retrieve(
    embed: EmbedRows, studies: Sequence[Study], predictions: Sequence[Prediction], train: Sequence[Study], seed: int
) -> list[str] | None:
    """For each study, the report of another patient's training image that the model's encoder finds most alike."""
    queries = [each.embedding for each in predictions if each.embedding is not None]
    if not (train and queries):
        return None
    rows = sorted(np.random.default_rng(seed).permutation(len(train))[:MAX_RETRIEVAL_STUDIES].tolist())
    pool = [train[row] for row in rows]
    keys, patients = torch.cat(embed(rows)), np.array([study.patient for study in pool])
    nearest = [
        (keys @ query).masked_fill(torch.from_numpy(patients == study.patient), -torch.inf).argmax()
        for study, query in zip(studies, queries, strict=True)
    ]
    return [pool[index].report for index in nearest]
