"""`cofe generate`, and the one place where a name becomes a model of whichever kind."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import torch

from cofe.inference.generating import list_files, report_on_files
from cofe.inference.loading import ModelSource, locate_model, open_cofe, trust_code_of
from cofe.inference.outside import is_function_source, open_function
from cofe.inference.report_model import ReportModel
from cofe.inference.resuming import origin_of
from cofe.inference.stock_model import open_stock
from cofe.inference.study_reports import check_output, report_on_studies
from cofe.processing.corpora.study_lists import list_studies
from cofe.processing.errors import InputError


def generate_reports(
    model: ModelSource,
    paths: str | Path | Iterable[str | Path] | None = None,
    *,
    studies: str | Path | None = None,
    out: str | Path | None = None,
    prompt: str | None = None,
    trust_remote_code: bool = False,
    lateral: str | Path | None = None,
    indication: str = "",
    **generation: Any,
) -> Iterator[Any]:
    """Write a report for each image or study, and yield what `cofe generate --json` prints.

    Each result has a `path`, and either an `error` or a `report` with `findings`, `diagnosed` and `warnings`.
    `paths` may name folders.

    A CoFE model adds `observations`, `points` and `untrained_findings`, as its `observe` gives them.

    `model` is a run, a folder or a Hub id; or a loaded model, alone or as `(model, processor)`. `findings` holds the
    discriminator's probability for each class, and `diagnosed` names those above their threshold. `generation` goes to
    `generate()`. `lateral` and `indication` complete one study, whose frontal view is the one path.

    `studies`, in place of `paths`, is a table or a folder of whole studies. Each gets one result, with `id` and `paths`
    for `path`, and a call that stops carries on when it is repeated. `out` is a new CSV or JSONL file for them.

    Any other transformers image-text-to-text model is given `prompt`, and runs its own code only if
    `trust_remote_code`. `model` may also be a function from a list of studies to a list of reports, or its name as
    `module:function`. Both kinds give `report` and `warnings` alone.
    """
    if studies is not None:
        if paths is not None or lateral is not None or indication:
            raise InputError("--studies gives the whole of each study; leave out PATH, --lateral and --indication")
        if out is not None:
            check_output(out := Path(out))
        listed, opened = list_studies(studies), open_model(model, prompt=prompt, trust_remote_code=trust_remote_code)
        return report_on_studies(opened, listed, Path(studies), out, **generation)
    if paths is None or out is not None:
        raise InputError("name radiographs as PATH, or whole studies with --studies; --out goes with --studies")
    files = list_files([paths] if isinstance(paths, str | Path) else paths)
    if (lateral is not None or indication) and len(files) != 1:
        flag = "--indication" if lateral is None else "--lateral"
        raise InputError(f"{flag} belongs to one study, and there are {len(files)} images; name its frontal view alone")
    opened = open_model(model, prompt=prompt, trust_remote_code=trust_remote_code)
    return report_on_files(opened, files, lateral, indication, **generation)


def open_model(
    model: ModelSource,
    device: torch.device | None = None,
    *,
    prompt: str | None = None,
    max_new_tokens: int | None = None,
    trust_remote_code: bool = False,
) -> ReportModel:
    if isinstance(model, str) and model.endswith(".py") and Path(model).is_file():
        raise InputError(f"{model}: is a Python file; also name its function, as in {model}:write_reports")
    is_function = is_function_source(model)
    if not is_function and (stock := open_stock(model, device, prompt, max_new_tokens, trust_remote_code)):
        return stock
    if prompt is not None or max_new_tokens is not None:
        flag = "--prompt" if prompt is not None else "--max-new-tokens"
        cause = "a function decides that itself" if is_function else "a model that cofe trained has its own"
        raise InputError(f"{flag} is for other transformers models, and {cause}; leave it out")
    if is_function:
        return open_function(model)
    opened: ReportModel
    if isinstance(model, str | Path) and Path(model, "model/tokenizer").is_dir():
        # Imported late: only a comparison model's run, which keeps its tokenizer apart, needs the training code.
        from cofe.training.models.comparison import open_comparison_run

        opened = open_comparison_run(Path(model))
    else:
        if trust_remote_code and isinstance(model, str | Path):
            trust_code_of(model)
        opened = open_cofe(model, device)
    if isinstance(model, str | Path):
        opened.name, opened.origin = str(model), origin_of(locate_model(model))
    return opened
