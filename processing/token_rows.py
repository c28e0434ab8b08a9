"""Sequences of a prompt and an answer, cut and padded by a tokenizer's usual arguments."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from transformers.utils import logging

logger = logging.get_logger(__name__)

IGNORE_INDEX = -100  # as in losses.py, which this file cannot import both here and in a flat Hub repository
_READ = {"padding", "padding_side", "pad_to_multiple_of", "truncation", "max_length", "return_offsets_mapping"}
# The model has no start token to add, no token types, and never finds a placeholder in plain text.
_WITHOUT_EFFECT = {
    *("add_special_tokens", "return_attention_mask", "return_token_type_ids", "return_mm_token_type_ids"),
    *("return_text_replacement_offsets", "sanitize_control_tokens", "split_special_tokens"),
}


class Row(NamedTuple):
    prompt: list[int]
    answer: list[int]
    spans: Sequence[tuple[int, int]] = ()  # of the answer's tokens in its text


def text_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """As any processor takes them: on their own, or in `text_kwargs` and `common_kwargs`."""
    options = dict(given)
    for group in ("common_kwargs", "text_kwargs"):
        options |= options.pop(group, None) or {}
    known = {*_READ, *_WITHOUT_EFFECT, "return_tensors"}
    if unknown := sorted(name for name, value in options.items() if name not in known and value is not None):
        logger.warning_once(f"CoFEProcessor has no use for {', '.join(unknown)}")  # type: ignore[attr-defined]
    return options


def padded(rows: Sequence[Row], pad_id: int, options: Mapping[str, Any]) -> dict[str, list[list[Any]]]:
    """`input_ids`, `attention_mask`, `labels` for the answers alone, and on request `offset_mapping`."""
    limit, side = options.get("max_length"), options.get("padding_side") or "right"
    if side not in ("left", "right"):
        raise ValueError(f"padding_side is {side!r}; choose left or right")
    if limit is not None and options.get("truncation") not in (None, False, "do_not_truncate"):
        if limit < (needed := max(len(row.prompt) for row in rows)):
            raise ValueError(f"max_length is {limit}, and the image and the prompt take {needed} tokens; raise it")
        rows = [row._replace(answer=row.answer[: limit - len(row.prompt)]) for row in rows]
    width = max(len(row.prompt) + len(row.answer) for row in rows)
    if options.get("padding") == "max_length":
        width = max(width, limit or 0)
    width += -width % (options.get("pad_to_multiple_of") or 1)

    def filled(values: list[Any], filler: Any) -> list[Any]:
        gap = [filler] * (width - len(values))
        return values + gap if side == "right" else gap + values

    # Padding is masked by position: in GPT-2 the pad token is the end token, which must be learned.
    encoded = {
        "input_ids": [filled(row.prompt + row.answer, pad_id) for row in rows],
        "attention_mask": [filled([1] * (len(row.prompt) + len(row.answer)), 0) for row in rows],
        "labels": [filled([IGNORE_INDEX] * len(row.prompt) + row.answer, IGNORE_INDEX) for row in rows],
    }
    if options.get("return_offsets_mapping"):
        spans = ([(0, 0)] * len(row.prompt) + list(row.spans[: len(row.answer)]) for row in rows)
        encoded["offset_mapping"] = [filled(each, (0, 0)) for each in spans]
    return encoded
