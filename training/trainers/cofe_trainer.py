"""The Trainer of joint training."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from transformers import TrainerCallback

from cofe.losses import generation_divisor
from cofe.modeling_cofe import LOSSES, CoFEForConditionalGeneration, OptimizerStep
from cofe.training.trainers.pushing import SafePushing
from cofe.training.trainers.stage_trainer import StageTrainer

_KEY_INPUTS = ("text_input_ids", "text_attention_mask", "pixel_values", "image_states")


class CoFETrainer(SafePushing, StageTrainer):
    """Computes CoFE's loss (Eq. 8) over a whole optimizer step, however it is divided, and evaluates greedily.

    Each study is contrasted with all those of its step, in every process and accumulated batch. The momentum encoders
    and the queue move after the step. `compute_metrics` gets the generated token ids as `predictions`, in the order of
    the evaluation set. A model that is not CoFE is trained on its own `loss`.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        parts = self.model.modules()  # peft may have wrapped it
        self.cofe = next((part for part in parts if isinstance(part, CoFEForConditionalGeneration)), None)
        self._step_keys: Tensor | None = None
        # For each loss since the last log: its sum over what it is a mean of, and their count.
        self._logged = torch.zeros(2, len(LOSSES), device=self.args.device)
        self.add_callback(_MomentumStep(self))

    def loss_counts(self, batch: dict[str, Any]) -> list[int]:
        if self.cofe is None:
            return super().loss_counts(batch)
        tokens = int(generation_divisor(batch["labels"], self.cofe.config.generation_reduction))
        return [len(batch.get("text_input_ids", ())), tokens, len(batch.get("counterfactual_rows", ()))]

    def get_batch_samples(self, epoch_iterator: Iterator[Any], num_batches: int, device: Any) -> tuple[list[Any], Any]:
        batches, counts = super().get_batch_samples(epoch_iterator, num_batches, device)
        if self.cofe is not None and "text_input_ids" in batches[0]:
            self._step_keys = self._share_keys(self.cofe, batches)
        return batches, counts

    def _share_keys(self, model: CoFEForConditionalGeneration, batches: list[dict[str, Any]]) -> Tensor:
        """Keys need no gradient, so all of a step's can be made first, and given to each of its batches."""
        gathered: list[Tensor] = []
        starts = []
        for batch in batches:
            inputs = self._prepare_inputs({name: batch[name] for name in _KEY_INPUTS if name in batch})
            with self.accelerator.autocast():
                keys, batch["image_states"] = model.momentum_keys(**inputs)
            batch.pop("pixel_values", None)  # or they would be sent to the device again
            starts.append(sum(len(earlier) for earlier in gathered) + self.args.process_index * len(keys))
            gathered.append(self.accelerator.gather(keys))
        step_keys = torch.cat(gathered)
        for batch, start in zip(batches, starts, strict=True):
            batch["step_keys"] = step_keys.roll(-start, dims=0)
        return step_keys

    def compute_loss(  # type: ignore[override]
        self, model: Any, inputs: dict[str, Any], return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        if self.cofe is None:
            return super().compute_loss(model, inputs, return_outputs, num_items_in_batch)
        batch = dict(inputs)
        step = OptimizerStep(self.loss_shares(batch, num_items_in_batch), batch.pop("step_keys", None))
        outputs = model(**batch, step=step)
        terms = torch.stack([outputs[name] for name in LOSSES]).detach()
        counts = terms.new_tensor(self.loss_counts(batch))
        self._logged += torch.stack([terms * counts, counts]).where(terms.isfinite(), 0)
        return (outputs["loss"], outputs) if return_outputs else outputs["loss"]

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        if "loss" in logs:
            summed = self.accelerator.reduce(self._logged, "sum").T.tolist()
            logs = logs | {name: total / count for name, (total, count) in zip(LOSSES, summed, strict=True) if count}
            self._logged.zero_()
        super().log(logs, start_time)

    def prediction_step(
        self, model: Any, inputs: dict[str, Any], prediction_loss_only: bool, ignore_keys: list[str] | None = None
    ) -> tuple[None, Tensor, Tensor]:
        prompt = self._prepare_inputs(inputs)
        generated = self.accelerator.unwrap_model(model).generate(**prompt, num_beams=1, do_sample=False)
        # Trainer calls compute_metrics only when a step also returns labels, so the prompt stands in for them.
        return None, generated, prompt.get("input_ids", generated)

    def move_momentum(self) -> None:
        if self._step_keys is not None and self.accelerator.scaler is not None:
            # In the queue, one key that overflowed would spoil every later step.
            self._step_keys = self._step_keys[self._step_keys.isfinite().flatten(1).all(dim=1)]
        if self.cofe is not None:
            self.cofe.update_momentum(self._step_keys)
        self._step_keys = None


class _MomentumStep(TrainerCallback):
    def __init__(self, trainer: CoFETrainer) -> None:
        self.trainer = trainer

    def on_optimizer_step(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self.trainer.move_momentum()
