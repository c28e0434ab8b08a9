"""The processor: radiographs, and reports for training, to the model's inputs; generated tokens to reports."""

import warnings
from collections.abc import Sequence
from typing import Any

from transformers import BatchFeature, ProcessorMixin

from .chat import chat_images, current_template, read_chat
from .image_processing_cofe import flatten_images
from .prompts import FINDING_TOKEN, IMAGE_TOKEN, PAPER_INSTRUCTION, PROMPT_TOKEN, PROMPTS, REPORT_TOKEN
from .study_inputs import IGNORED_INDICATION, indication_ids, lateral_pixel_values, paired_views
from .token_rows import Row, padded, text_options
from .vocabulary import CHEXPERT

FORMAT_VERSION = 1


class CoFEProcessor(ProcessorMixin):
    """Joins an image processor, a tokenizer and the prompt template.

    A sequence reads: image tokens, hint (`paper`, in training), finding slots (`predicted`), the learnable
    instruction (both), `<report>`, and in training the report and the end token.

    Args:
        prompt: `paper`, `predicted`, or `plain` for the image alone.
        instruction: The words that the learnable prompt starts from. Their token count is its length.
        image_seq_length: The model's `config.image_seq_length`.
        max_report_tokens: A longer training report is cut to this, and gets no end token.
        finding_slots: The findings of the model's vocabulary.
        takes_lateral: Whether the model reads a lateral view.
        indication_words: The words that it knows in an indication; none if it reads no indication.
    """

    image_processor: Any
    tokenizer: Any
    image_token = IMAGE_TOKEN

    def __init__(
        self,
        image_processor: Any = None,
        tokenizer: Any = None,
        prompt: str = "predicted",
        instruction: str = PAPER_INSTRUCTION,
        image_seq_length: int = 197,
        max_report_tokens: int = 160,
        chat_template: str | None = None,
        format_version: int = FORMAT_VERSION,
        finding_slots: int = len(CHEXPERT.findings),
        takes_lateral: bool = False,
        indication_words: Sequence[str] = (),
        **kwargs: Any,
    ) -> None:
        if format_version > FORMAT_VERSION:
            raise ValueError(f"this processor has format version {format_version}; upgrade cofe")
        self.format_version = format_version
        if prompt not in PROMPTS:
            raise ValueError(f"prompt is {prompt!r}; choose one of {PROMPTS}")
        self.prompt = prompt
        self.finding_slots = finding_slots
        self.takes_lateral = takes_lateral
        self.indication_words = list(indication_words)
        self.instruction = instruction
        self.image_seq_length = image_seq_length
        self.max_report_tokens = max_report_tokens
        super().__init__(image_processor, tokenizer, chat_template=current_template(chat_template))

    @property
    def image_token_id(self) -> int:
        return self.tokenizer.convert_tokens_to_ids(IMAGE_TOKEN)

    def __call__(  # type: ignore[override]
        self,
        images: Any = None,
        text: str | Sequence[str] | None = None,
        reports: str | Sequence[str] | None = None,
        return_tensors: str | None = None,
        padding: Any = True,
        videos: None = None,
        audio: None = None,
        indication: str | Sequence[str | None] | None = None,
        **kwargs: Any,
    ) -> BatchFeature:
        """Give `pixel_values`, `input_ids` and `attention_mask`; with `reports`, the training `labels` too.

        `images` are paths, PIL images, arrays or tensors. The prompt is learned, so `text` holds no question. It is
        the indication, or `<image>indication<report>report` as `apply_chat_template` gives it. `kwargs` are a
        tokenizer's `truncation`, `max_length`, `padding_side` and the like. A batch is always padded to its longest.

        `[a, b]` is two studies. For a model that `takes_lateral`, `[[frontal, lateral], [frontal]]` is two as well,
        and adds `lateral_pixel_values`; for others, nested lists are flattened. `indication`, one for each study,
        adds `indication_ids`. Each is added only if some study has it.
        """
        if videos is not None or audio is not None:
            raise ValueError("this model takes images, and no video or audio")
        options = text_options({"padding": padding, "return_tensors": return_tensors, **kwargs})
        studies, rows = self._read(images, [text] if isinstance(text, str) else list(text or ()), indication)
        if reports is not None:
            reports = [reports] if isinstance(reports, str) else reports
            if any(row.answer for row in rows):
                raise ValueError("the text holds a report already; leave out reports")
            if len(reports) != len(rows):
                raise ValueError(f"got {len(rows)} images and {len(reports)} reports; pass one of each a study")
            rows = [self._training_row(report) for report in reports]
        tokens = padded(rows, self.tokenizer.pad_token_id, options)
        if reports is None:
            del tokens["labels"]
        return BatchFeature({**tokens, **studies}, tensor_type=options["return_tensors"])

    def encode_studies(self, images: Any, indication: str | Sequence[str | None] | None = None) -> dict[str, Any]:
        """The arrays that hold the studies themselves, which are the arguments of the model's `observe`."""
        laterals: list[Any] = []
        if self.takes_lateral and (pairs := list(paired_views(images))):
            images, laterals = map(list, zip(*pairs, strict=True))
        arrays = {"pixel_values": self.image_processor(images)["pixel_values"]}
        if any(lateral is not None for lateral in laterals):
            arrays["lateral_pixel_values"] = lateral_pixel_values(laterals, self.image_processor)
        indications = [indication] if isinstance(indication, str) else list(indication or ())
        if not all(each is None or isinstance(each, str) for each in indications):
            raise ValueError("an indication must be text, or None where a study has none")
        if any(each and each.strip() for each in indications):
            if len(indications) != (count := len(arrays["pixel_values"])):
                raise ValueError(f"got {count} studies and {len(indications)} indications; pass one for each, or None")
            if self.indication_words:
                arrays["indication_ids"] = indication_ids(indications, self.indication_words)
            else:
                warnings.warn(IGNORED_INDICATION, stacklevel=3)
        return arrays

    def encode_prompts(self, count: int) -> dict[str, list[list[int]]]:
        """The inference prompt, which is the same for every image and so needs no padding."""
        ids = self._prompt_ids()
        return {"input_ids": [ids] * count, "attention_mask": [[1] * len(ids)] * count}

    def encode_reports(self, reports: Sequence[str], hints: Sequence[str] = ()) -> dict[str, list[list[int]]]:
        """Training sequences, padded on the right. Only the report and its end token are labelled."""
        pairs = zip(reports, hints or [""] * len(reports), strict=True)
        return padded([self._training_row(*pair) for pair in pairs], self.tokenizer.pad_token_id, {})

    def text_ids(self, text: str) -> list[int]:
        """Tokens of plain text: a report that spells out `<image>` gets no placeholder."""
        return self.tokenizer(text, add_special_tokens=False, split_special_tokens=True)["input_ids"] if text else []

    def instruction_ids(self) -> list[int]:
        return [] if self.prompt == "plain" else self.text_ids(self.instruction)

    def post_process_image_text_to_text(
        self, generated_outputs: Any, skip_special_tokens: bool = True, **kwargs: Any
    ) -> list[str]:
        """The reports alone, from what `generate()` returned."""
        start = self.tokenizer.convert_tokens_to_ids(REPORT_TOKEN)
        reports = []
        for sequence in getattr(generated_outputs, "sequences", generated_outputs):
            ids = sequence.tolist() if hasattr(sequence, "tolist") else list(sequence)
            report = ids[ids.index(start) + 1 :] if start in ids else ids
            reports.append(self.tokenizer.decode(report, skip_special_tokens=skip_special_tokens, **kwargs).strip())
        return reports

    def _read(self, images: Any, texts: list[str], indication: Any) -> tuple[dict[str, Any], list[Row]]:
        """The studies' arrays, and their sequences."""
        are_chats = any(IMAGE_TOKEN in each for each in texts)
        if images is None:
            if are_chats or not any(texts):
                raise ValueError('pass the radiographs as images=..., and to a pipeline with text=""')
            return {}, [self._row([], each) for each in texts]  # answers, which a trainer joins to their prompts
        chats = [read_chat(each) for each in texts if are_chats]
        if chats:
            images = chat_images(chats, list(flatten_images(images)), self.takes_lateral)
            texts = [chat.indication for chat in chats]
        elif any(texts) and not self.indication_words:
            raise ValueError('this model has a learned prompt and takes no text; pass text="" or leave it out')
        if any(texts) and indication is not None:
            raise ValueError("the text is the indication already; leave out one of the two")
        studies, prompt = self.encode_studies(images, texts if any(texts) else indication), self._prompt_ids()
        rows = [self._row(prompt, chat.answer, chat.answer_start) for chat in chats]
        return studies, rows or [Row(prompt, [])] * len(studies["pixel_values"])

    def _training_row(self, report: str, hint: str = "") -> Row:
        target = [*self.text_ids(report), self.tokenizer.eos_token_id]
        return Row(self._prompt_ids(hint), target[: self.max_report_tokens])

    def _row(self, prompt: list[int], answer: str, start: int = 0) -> Row:
        """`answer` is plain text but for an end token at its end. It begins at `start` in the caller's text."""
        words = answer.removesuffix(self.tokenizer.eos_token)
        found = self.tokenizer(words, add_special_tokens=False, split_special_tokens=True, return_offsets_mapping=True)
        ids = [*found["input_ids"], *[self.tokenizer.eos_token_id] * (words != answer)]
        spans = [*found.get("offset_mapping", ()), (len(words), len(answer))]
        return Row(prompt, ids[: self.max_report_tokens], [(start + first, start + last) for first, last in spans])

    def _prompt_ids(self, hint: str = "") -> list[int]:
        image, finding, prompt, report = self.tokenizer.convert_tokens_to_ids(
            [IMAGE_TOKEN, FINDING_TOKEN, PROMPT_TOKEN, REPORT_TOKEN]
        )
        return [
            *[image] * self.image_seq_length,
            *(self.text_ids(hint) if self.prompt == "paper" else []),
            *([finding] * self.finding_slots if self.prompt == "predicted" else []),
            *[prompt] * len(self.instruction_ids()),
            report,
        ]
