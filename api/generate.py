"""`cofe generate`, and the one place where a name becomes a model of whichever kind."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import torch

from cofe.inference.generating import FileResult, list_files, report_on_files
from cofe.inference.loading import ModelSource, locate_model, open_cofe
from cofe.inference.outside import is_function_source, open_function
from cofe.inference.report_model import ReportModel
from cofe.inference.resuming import origin_of
from cofe.inference.stock_model import open_stock
from cofe.processing.errors import InputError


def generate_reports(
    model: ModelSource,
    paths: str | Path | Iterable[str | Path],
    *,
    prompt: str | None = None,
    trust_remote_code: bool = False,
    lateral: str | Path | None = None,
    indication: str = "",
    **generation: Any,
) -> Iterator[FileResult]:
    """For each image, also in folders: its `path`, and an `error` or `report`, `findings`, `diagnosed`, `warnings`.

    A CoFE model adds `observations`, `points` and `untrained_findings`, as its `observe` gives them.

    `model` is a run, a folder or a Hub id; or a loaded model, alone or as `(model, processor)`. `findings` holds the
    discriminator's probability for each class, and `diagnosed` names those above their threshold. `generation` goes to
    `generate()`. `lateral` and `indication` complete one study, whose frontal view is the one path.

    Any other transformers image-text-to-text model is given `prompt`, and runs its own code only if
    `trust_remote_code`. `model` may also be a function from a list of studies to a list of reports, or its name as
    `module:function`. Both kinds give `report` and `warnings` alone.
    """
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
        opened = open_cofe(model, device)
    if isinstance(model, str | Path):
        opened.name, opened.origin = str(model), origin_of(locate_model(model))
    return opened
