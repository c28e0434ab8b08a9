"""Scores a Vanilla Transformer, on its own corpus or on another (the paper's Table 3)."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cofe.evaluation.baselines import score_with_baselines
from cofe.evaluation.model_evaluation import opened_corpus, write_results
from cofe.evaluation.processes import join_processes, on_main_process
from cofe.evaluation.scorer import Scorer
from cofe.processing.corpora.prepared import Corpus
from cofe.processing.errors import InputError
from cofe.processing.outputs import refuse_existing, staged
from cofe.training.hosts.vanilla_parts import generate_vanilla, load_vanilla
from cofe.training.images import ImageFiles
from cofe.training.pretrained import load_image_processor
from cofe.training.recipe_files import load_recipe, read_settings


def is_vanilla_run(folder: str | Path) -> bool:
    recipe = Path(folder) / "recipe.yaml"
    return recipe.is_file() and read_settings(recipe).get("host") == "vanilla"


def evaluate_vanilla(
    run: str | Path, data: str | Path, *, split: str = "test", out: str | Path | None = None, **scoring: Any
) -> dict[str, Any]:
    """As `evaluate_model`, for a finished run whose host is vanilla."""
    device = join_processes().device
    if out is not None:
        on_main_process(lambda: refuse_existing(Path(out)))
    if not (Path(run) / "model/config.json").is_file():
        raise InputError(f"{run}: holds no model; finish the run first")
    recipe = load_recipe(Path(run) / "recipe.yaml")
    model, tokenizer = load_vanilla(Path(run) / "model", recipe)
    with opened_corpus(data) as corpus:
        if split not in corpus.splits or not len(corpus.splits[split]):
            raise InputError(f"{corpus.name}: has no studies in a split called {split!r}; choose another split")
        studies = corpus.splits[split][:]
        Scorer(studies["report"], ids=studies["id"], **scoring)  # a bad option should fail before the long part
        images = ImageFiles(studies["image_path"], load_image_processor(recipe))
        predictions = generate_vanilla(model.to(device), tokenizer, images)
        rows, metrics = on_main_process(lambda: score_split(predictions, corpus, split, **scoring))

    def write(folder: Path) -> None:
        with staged(folder) as draft:
            draft.mkdir()
            write_results(draft, rows, metrics)

    if out is not None:
        on_main_process(lambda: write(Path(out)))
    return metrics


def score_split(
    predictions: Sequence[str], corpus: Corpus, split: str, **scoring: Any
) -> tuple[list[dict[str, str]], dict[str, Any]]:
    """The rows of predictions.csv and the content of metrics.json. There is no retrieval baseline."""
    studies = corpus.splits[split][:]
    metrics = score_with_baselines(
        predictions,
        studies["report"],
        train_reports=list(corpus.splits["train"]["report"]),
        validation_reports=list(corpus.splits["validation"]["report"]),
        ids=studies["id"],
        patient_ids=studies["patient_id"],
        **scoring,
    )
    values = zip(studies["id"], studies["patient_id"], predictions, studies["report"], strict=True)
    rows = [dict(zip(("id", "patient_id", "prediction", "reference"), row, strict=True)) for row in values]
    return rows, metrics | {"split": split}
