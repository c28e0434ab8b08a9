"""`cofe evaluate MODEL`: scores a model on its own corpus or on another."""

from pathlib import Path
from typing import Any

from cofe.api.generate import open_model
from cofe.evaluation.model_evaluation import predict_and_score, write_results
from cofe.inference.loading import ModelSource
from cofe.inference.processes import join_processes, on_main_process
from cofe.processing.corpora.prepared import opened_corpus
from cofe.processing.files.outputs import refuse_existing, staged
from cofe.training.runs.seen import seen_in_training


def evaluate_model(
    model: ModelSource,
    data: str | Path,
    *,
    split: str = "test",
    out: str | Path | None = None,
    prompt: str | None = None,
    max_new_tokens: int | None = None,
    trust_remote_code: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Score `model` on `split` of a corpus or prepared data, and return what metrics.json holds.

    `model`, `prompt`, `max_new_tokens` and `trust_remote_code` are as for `generate_reports`.
    `out` is a new folder for predictions.csv and metrics.json. The `options` are those of `score_reports`, but for
    the ids. Under `accelerate launch` the processes share the studies.
    Labels and boxes without reports give `auroc` and `pointing` alone.
    """
    device = join_processes().device
    if out is not None:
        on_main_process(lambda: refuse_existing(Path(out)))

    def write(folder: Path) -> None:
        with staged(folder) as draft:
            draft.mkdir()
            write_results(draft, corpus, split, predictions, metrics)

    with opened_corpus(data, needs_reports=False) as corpus:
        source = (
            model
            if isinstance(model, str | Path)
            else getattr(model[0] if isinstance(model, tuple) else model, "name_or_path", "")
        )
        options["warnings"] = [
            *options.get("warnings", ()),
            *(seen_in_training(source, corpus, split) if source else ()),
        ]
        opened = open_model(
            model, device, prompt=prompt, max_new_tokens=max_new_tokens, trust_remote_code=trust_remote_code
        )
        predictions, metrics = predict_and_score(opened, corpus, split, **options)
        if out is not None:
            on_main_process(lambda: write(Path(out)))
    return metrics
