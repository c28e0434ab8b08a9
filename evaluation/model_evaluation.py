"""Runs a model on a split, and scores it beside the baselines."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cofe.evaluation.baselines import score_with_baselines
from cofe.evaluation.calibration import calibration_of
from cofe.evaluation.inference import BATCH_SIZE, load_model, write_reports
from cofe.evaluation.processes import join_processes, on_main_process, shared_map
from cofe.evaluation.scorer import Scorer
from cofe.image_encoder import summary_token
from cofe.modeling_cofe import CoFEForConditionalGeneration
from cofe.processing.corpora.prepared import Corpus, is_prepared, load_prepared, prepare
from cofe.processing.errors import InputError
from cofe.processing.outputs import refuse_existing, staged, write_text
from cofe.processing.processing_cofe import CoFEProcessor
from cofe.processing.radiographs import read_radiograph
from cofe.processing.tables import write_csv

# Encoding all of a MIMIC-sized training split would take far longer than the evaluation itself.
MAX_RETRIEVAL_STUDIES = 10_000


def evaluate_model(
    model: str | Path, data: str | Path, *, split: str = "test", out: str | Path | None = None, **scoring: Any
) -> dict[str, Any]:
    """Generate for `split` of a corpus or prepared data, and return what metrics.json holds.

    `out` is a new folder for predictions.csv and metrics.json. `Scorer` lists the `scoring` options. Under
    `accelerate launch` the processes share the studies.
    """
    join_processes()
    if out is not None:
        on_main_process(lambda: refuse_existing(Path(out)))
    with opened_corpus(data) as corpus:
        rows, metrics = predict_and_score(model, corpus, split, **scoring)
    if out is not None:
        on_main_process(lambda: _write_folder(Path(out), rows, metrics))
    return metrics


def _write_folder(out: Path, rows: list[dict[str, str]], metrics: dict[str, Any]) -> None:
    with staged(out) as draft:
        draft.mkdir()
        write_results(draft, rows, metrics)


@contextmanager
def opened_corpus(data: str | Path) -> Iterator[Corpus]:
    """Prepared data as it is; any other corpus prepared with the defaults, for the length of the block."""
    with TemporaryDirectory() as temporary:
        if not is_prepared(data):
            prepare(data, Path(temporary) / "data")
            data = Path(temporary) / "data"
        yield load_prepared(data)


def predict_and_score(
    model_name: str | Path, corpus: Corpus, split: str, **scoring: Any
) -> tuple[list[dict[str, str]], dict[str, Any]]:
    """Every process calls it, and gets the whole result. They share whole batches, so their number changes nothing."""
    device = join_processes().device
    if split not in corpus.splits or not len(corpus.splits[split]):
        raise InputError(f"{corpus.name}: has no studies in a split called {split!r}; choose another split")
    studies, train = corpus.splits[split][:], corpus.splits["train"][:]
    scoring |= {"ids": studies["id"], "patient_ids": studies["patient_id"]}
    scorer = Scorer(studies["report"], **scoring)  # a bad option should fail now, not after the long part
    model, processor = load_model(model_name, device)

    def generate(paths: Sequence[str]) -> tuple[list[str], Tensor, Tensor]:
        reports, probabilities, states = write_reports(model, processor, [read_radiograph(path) for path in paths])
        return reports, probabilities, _features(model, states)

    written = shared_map(generate, _batches(studies["image_path"]), "Generating")
    reports, probabilities, features = zip(*written, strict=True)
    predictions = [report for batch in reports for report in batch]
    score = partial(
        score_with_baselines,
        predictions,
        studies["report"],
        train_reports=train["report"],
        validation_reports=list(corpus.splits["validation"]["report"]),
        retrieved_reports=_retrieve(model, processor, features, studies["patient_id"], train, scoring.get("seed", 0)),
        **scoring,
    )
    thresholds = model.discriminator.thresholds.sigmoid().float().cpu().numpy()
    calibrate = partial(
        calibration_of, torch.cat(probabilities).float().numpy(), thresholds, predictions, studies["report"], scorer
    )
    metrics = on_main_process(lambda: score() | {"calibration": calibrate()})
    columns = {
        "id": studies["id"],
        "patient_id": studies["patient_id"],
        "prediction": predictions,
        "reference": studies["report"],
    }
    rows = [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
    return rows, metrics | {"split": split}


def write_results(folder: Path, rows: list[dict[str, str]], metrics: dict[str, Any]) -> None:
    write_csv(folder / "predictions.csv", list(rows[0]), rows, replace=True)
    write_text(folder / "metrics.json", json.dumps(metrics, indent=2) + "\n", replace=True)


@torch.no_grad()
def _retrieve(
    model: CoFEForConditionalGeneration,
    processor: CoFEProcessor,
    queries: Sequence[Tensor],
    patients: Sequence[str],
    train: dict[str, list[Any]],
    seed: int,
) -> list[str] | None:
    """For each query, the report of another patient's training image that the model's encoder finds most alike."""
    pool = sorted(np.random.default_rng(seed).permutation(len(train["id"]))[:MAX_RETRIEVAL_STUDIES].tolist())
    if not pool:
        return None

    def encode(batch: Sequence[int]) -> Tensor:
        images = [read_radiograph(train["image_path"][study]) for study in batch]
        pixel_values = processor(images=images, return_tensors="pt")["pixel_values"].to(model.device)
        return _features(model, model.image_stem(pixel_values))

    keys = torch.cat(shared_map(encode, _batches(pool), "Encoding for retrieval"))
    pool_patients = np.array([train["patient_id"][study] for study in pool])
    nearest = [
        (keys @ query).masked_fill(torch.from_numpy(pool_patients == patient), -torch.inf).argmax()
        for query, patient in zip(torch.cat(list(queries)), patients, strict=True)
    ]
    return [train["report"][pool[index]] for index in nearest]


def _batches(items: Sequence[Any]) -> list[Sequence[Any]]:
    return [items[start : start + BATCH_SIZE] for start in range(0, len(items), BATCH_SIZE)]


@torch.no_grad()
def _features(model: CoFEForConditionalGeneration, states: Tensor) -> Tensor:
    summary = summary_token(model.image_encoder(states), model.config.patch_grid)
    return functional.normalize(summary.float(), dim=1).cpu()
