"""Batches for joint training, and for validation by generating."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from cofe.losses import IGNORE_INDEX
from cofe.processing.processing_cofe import CoFEProcessor
from cofe.processing.prompts import REPORT_TOKEN

_UNUSED_COUNTERFACTUALS = (
    "these examples' counterfactuals are left out, as L_CF needs a text encoder; give CoFECollator max_text_tokens, "
    "and train a run's checkpoints/best, which has one"
)


@dataclass
class CoFECollator:
    """Examples with a `report` become a training batch, and those without one a prompt for `generate()`.

    `max_text_tokens` is the most that the text encoder reads; 0 says that there is none. Without a `text_tokenizer`
    it reads the decoder's tokens. Where examples have no `findings`, the discriminator fills the prompt's slots.
    """

    processor: CoFEProcessor
    max_text_tokens: int = 0
    text_tokenizer: Any = None

    def __call__(self, examples: Sequence[dict[str, Any]]) -> dict[str, Any]:
        key = "image_states" if "image_states" in examples[0] else "pixel_values"
        images = [example[key] for example in examples]
        if "report" not in examples[0]:
            return {key: torch.stack(images), **_tensors(self.processor.encode_prompts(len(examples)))}

        reports = [example["report"] for example in examples]
        hints = [example.get("hint", "") for example in examples]
        targets = [example.get("target", example["report"]) for example in examples]
        batch = report_tensors(self.processor, targets, hints)
        if self.processor.prompt == "predicted" and any("findings" in example for example in examples):
            batch["finding_labels"] = torch.stack([example["findings"] for example in examples])
        if self.max_text_tokens:
            rows = [row for row, example in enumerate(examples) if "counterfactual" in example]
            images += [examples[row]["counterfactual"] for row in rows]
            batch["counterfactual_rows"] = torch.tensor(rows, dtype=torch.long)
            text = self._text_inputs(reports)
            batch["text_input_ids"], batch["text_attention_mask"] = text["input_ids"], text["attention_mask"]
        elif any("counterfactual" in example for example in examples):
            warnings.warn(_UNUSED_COUNTERFACTUALS, stacklevel=2)
        return {key: torch.stack(images), **batch}

    def _text_inputs(self, reports: list[str]) -> Any:
        # The text encoder's first token sums up the report, so it must come first whatever the tokenizer's habit.
        padding = {"padding": True, "padding_side": "right", "return_tensors": "pt"}
        if self.text_tokenizer is not None:
            return self.text_tokenizer(
                reports, truncation=True, max_length=self.max_text_tokens, split_special_tokens=True, **padding
            )
        start = self.processor.tokenizer.convert_tokens_to_ids(REPORT_TOKEN)
        rows = [torch.tensor([start, *self.processor.text_ids(report)][: self.max_text_tokens]) for report in reports]
        return {
            "input_ids": pad_sequence(rows, batch_first=True, padding_value=self.processor.tokenizer.pad_token_id),
            "attention_mask": pad_sequence([torch.ones_like(row) for row in rows], batch_first=True),
        }


@dataclass
class PlainCollator:
    """The same for a model with no prompt, which takes the images and the `labels` alone."""

    tokenizer: Any
    max_report_tokens: int

    def __call__(self, examples: Sequence[dict[str, Any]]) -> dict[str, Tensor]:
        key = "image_states" if "image_states" in examples[0] else "pixel_values"
        batch = {key: torch.stack([example[key] for example in examples])}
        if "report" in examples[0]:
            reports = [example["report"] for example in examples]
            rows = self.tokenizer(reports, add_special_tokens=False, split_special_tokens=True)["input_ids"]
            targets = [torch.tensor([*ids, self.tokenizer.eos_token_id][: self.max_report_tokens]) for ids in rows]
            batch["labels"] = pad_sequence(targets, batch_first=True, padding_value=IGNORE_INDEX)
        return batch


def report_tensors(processor: CoFEProcessor, reports: Sequence[str], hints: Sequence[str] = ()) -> dict[str, Any]:
    """The decoder's training inputs, which ask for logits only from the first report token on."""
    batch = _tensors(processor.encode_reports(reports, hints))
    first_labelled = int((batch["labels"] != IGNORE_INDEX).any(dim=0).int().argmax())
    return {**batch, "logits_to_keep": batch["labels"].shape[1] - first_labelled + 1, "use_cache": False}


def _tensors(encoded: dict[str, list[list[int]]]) -> dict[str, Tensor]:
    return {name: torch.tensor(rows) for name, rows in encoded.items()}
