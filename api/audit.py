"""`cofe audit`: the bias in a corpus and in a model's reports, and its page of heat maps."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cofe.api import refuse_model_options
from cofe.evaluation.audit import measure_bias
from cofe.processing.files.outputs import refuse_existing, write_text
from cofe.processing.reports.interface import Labeler
from cofe.processing.reports.vocabularies import load_vocabulary
from cofe.processing.study import Study
from cofe.processing.vocabulary import Vocabulary

if TYPE_CHECKING:
    from cofe.inference.loading import ModelSource


def audit(
    data: str | Path,
    *,
    model: "ModelSource | None" = None,
    predictions: str | Path | None = None,
    split: str | None = None,
    out: str | Path | None = None,
    labeler: Labeler | str | Path | None = None,
    vocabulary: Vocabulary | str | Path = "chexpert",
    uncertain: str = "negative",
    prediction_column: str | None = None,
    id_column: str | None = None,
    prompt: str | None = None,
    max_new_tokens: int | None = None,
    trust_remote_code: bool = False,
) -> dict[str, Any]:
    """Measure which findings go together, and in what order they are described.

    Args:
        data: Prepared data, or any corpus that `prepare` reads. It need not be the one that the model was trained on.
        model: As for `generate_reports`. Its reports are set beside the references.
        predictions: In place of `model`, anyone's reports for the split: a run, or a file that `evaluate_files` reads.
        split: The split to audit: by default "train" for a corpus alone, and otherwise "test".
        out: Where to write the page.
        labeler: Reads the reports and their sentences. By default that is the rule labeler, and the corpus keeps the
            labels that it was prepared with.
        vocabulary: The findings: "chexpert", "extended" or a YAML file. The rules read those beyond CheXpert's.
        uncertain: Whether a doubted finding counts as "negative" or "positive".
        prediction_column: The column of reports in `predictions`, where it has an unusual name.
        id_column: Likewise, the column of ids.
        prompt, max_new_tokens, trust_remote_code: As for `generate_reports`.

    Returns:
        What `cofe audit --json` prints.
    """
    if out is not None:
        refuse_existing(Path(out), as_file=True)
    loading = {"prompt": prompt, "max_new_tokens": max_new_tokens, "trust_remote_code": trust_remote_code}
    if model is None:
        refuse_model_options(loading)
    result = measure_bias(
        data,
        None if model is None else partial(_write_reports, model, loading),
        predictions,
        split=split,
        labeler=labeler,
        vocabulary=load_vocabulary(vocabulary),
        uncertain=uncertain,
        prediction_column=prediction_column,
        id_column=id_column,
    )
    if out is not None:
        # Imported here because matplotlib is slow to load.
        from cofe.model_cards.audit_page import render_audit

        source = predictions if model is None else model
        name = (
            str(source) if isinstance(source, str | Path) else getattr(source, "__name__", "a model loaded in Python")
        )
        write_text(Path(out), render_audit(result, name))
    return result


def _write_reports(model: "ModelSource", loading: dict[str, Any], studies: list[Study], section: str) -> list[str]:
    # Imported here because a corpus or a file is audited without torch.
    from cofe.api.generate import open_model
    from cofe.inference.generating import predict
    from cofe.inference.processes import join_processes

    opened = open_model(model, join_processes().device, **loading)
    return [prediction.report for prediction in predict(opened, studies, section=section)]
