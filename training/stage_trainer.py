"""What the two training stages share: arguments, optimizer groups, progress and resuming."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import PrinterCallback, ProgressCallback, Trainer, TrainingArguments, set_seed

from cofe.processing.errors import InputError
from cofe.training.batches import EpochLoader, SeededSamples, StepBatches, derived_seed
from cofe.training.recipe import Recipe

logger = logging.getLogger(__name__)

WARMUP_SHARE = 0.05


@dataclass
class StageArguments(TrainingArguments):
    group_by_length: bool = True


def training_arguments(recipe: Recipe, folder: Path, **chosen: Any) -> TrainingArguments:
    shared: dict[str, Any] = {
        "output_dir": str(folder),
        "seed": recipe.seed,
        "use_cpu": not torch.cuda.is_available(),
        "bf16": recipe.precision == "bf16",
        "fp16": recipe.precision == "fp16",
        "dataloader_num_workers": recipe.loader_workers,
        "dataloader_pin_memory": torch.cuda.is_available(),
        "group_by_length": recipe.group_by_length,
        "optim": "adamw_torch_fused",
        "lr_scheduler_type": "cosine",
        "warmup_steps": WARMUP_SHARE,
        "eval_strategy": "epoch",
        "save_strategy": "epoch",
        "save_total_limit": 2,
        "load_best_model_at_end": True,
        "logging_nan_inf_filter": False,
        "remove_unused_columns": False,
        "label_names": ["labels"],
        "disable_tqdm": False,
        "report_to": "none",
    }
    arguments = StageArguments(**(shared | chosen))
    if arguments.n_gpu > 1:
        # Trainer would use nn.DataParallel, which parts each study from its counterfactual.
        logger.warning("Training on one GPU of %d; `accelerate launch` uses them all", arguments.n_gpu)
        arguments._n_gpu = 1
    return arguments


def latest_checkpoint(folder: Path) -> Path | None:
    # trainer_state.json is written last, so a checkpoint that has it is whole.
    whole = [path.parent for path in folder.glob("checkpoint-*/trainer_state.json")]
    return max(whole, key=lambda path: int(path.name.rpartition("-")[2]), default=None)


class StageTrainer(Trainer):
    """Gives the image layers a learning rate of their own, and keeps standard output free."""

    def __init__(
        self, *args: Any, image_learning_rate: float | None = None, lengths: Sequence[int] | None = None, **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        self.model_accepts_loss_kwargs = False  # compute_loss does the weighting
        self.lengths = getattr(self.train_dataset, "lengths", None) if lengths is None else lengths
        self.image_learning_rate = image_learning_rate or self.args.learning_rate
        self.remove_callback(PrinterCallback)
        if self.pop_callback(ProgressCallback):
            self.add_callback(_Progress())

    def get_train_dataloader(self) -> EpochLoader:
        args = self.args
        samples = SeededSamples(self.train_dataset, args.seed)
        batches = StepBatches(
            len(samples),
            args.per_device_train_batch_size,
            args.seed,
            args.gradient_accumulation_steps,
            args.world_size,
            args.process_index,
            self.lengths if getattr(args, "group_by_length", True) else None,
        )
        return EpochLoader(
            samples,
            batch_sampler=batches,
            collate_fn=self.data_collator,
            num_workers=args.dataloader_num_workers,
            pin_memory=args.dataloader_pin_memory,
        )

    def loss_counts(self, batch: dict[str, Any]) -> list[int]:
        """For each term of the loss, how many things it is a mean over. A negative label is one that is left out."""
        return [int((batch["labels"] >= 0).sum()) if "labels" in batch else 1]

    def get_batch_samples(self, epoch_iterator: Iterator[Any], num_batches: int, device: Any) -> tuple[list[Any], Any]:
        """An optimizer step's batches, and the mean of their `loss_counts` over all processes."""
        batches = [next(epoch_iterator) for _ in range(num_batches)]
        counts = torch.tensor([self.loss_counts(batch) for batch in batches], dtype=torch.float32, device=device)
        # Dropout then differs between processes, and does not depend on what ran before this step.
        set_seed(derived_seed(self.args.seed, self.state.global_step, self.args.process_index, 1))
        return batches, self.accelerator.gather(counts).mean(dim=0)

    def loss_shares(self, batch: dict[str, Any], mean_counts: Tensor | None) -> Tensor:
        """Times these, the batches' mean losses average to the mean over the whole step."""
        counts = torch.tensor(self.loss_counts(batch), dtype=torch.float32, device=self.args.device)
        return torch.ones_like(counts) if mean_counts is None else (counts / mean_counts).nan_to_num()

    def compute_loss(  # type: ignore[override]
        self, model: Any, inputs: dict[str, Any], return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        outputs = model(**inputs)
        loss = outputs["loss"] * self.loss_shares(inputs, num_items_in_batch)[0]
        return (loss, outputs) if return_outputs else loss

    def floating_point_ops(self, inputs: Any) -> int:
        """Trainer's estimate walks every parameter at every step, and holds for language models alone."""
        return 0

    def create_optimizer(self, model: Any = None) -> Any:
        if self.optimizer is None:
            model = self.model if model is None else model
            groups: dict[tuple[float, float], list[torch.Tensor]] = {}
            for name, parameter in model.named_parameters():
                if parameter.requires_grad:
                    rate = self.image_learning_rate if ".backbone." in name else self.args.learning_rate
                    groups.setdefault((rate, self.args.weight_decay * (parameter.ndim > 1)), []).append(parameter)
            optimizer_class, options = self.get_optimizer_cls_and_kwargs(self.args, model)
            # The first group's rate is the one that gets logged.
            ordered = sorted(groups.items(), key=lambda group: group[0][0] != self.args.learning_rate)
            self.optimizer = optimizer_class(
                [{"params": group, "lr": rate, "weight_decay": decay} for (rate, decay), group in ordered], **options
            )
        return self.optimizer

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        if not math.isfinite(logs.get("loss", 0)):
            raise InputError(f"the loss is {logs['loss']} at step {self.state.global_step}; lower the learning rate")
        super().log(logs, start_time)

    def _issue_warnings_after_load(self, load_result: Any) -> None:
        """Trainer only warns of a checkpoint that does not fit, and it mistakes tied tensors for missing ones."""
        missing = set(load_result.missing_keys) - set(getattr(self.model, "all_tied_weights_keys", ()))
        if strays := sorted(missing | set(load_result.unexpected_keys)):
            raise InputError(f"{self.args.output_dir}: a checkpoint does not fit the model at {strays[0]}; remove it")

    def train_or_resume(self) -> None:
        latest = latest_checkpoint(Path(str(self.args.output_dir)))
        if latest is not None:
            logger.info("Resuming from %s", latest)
        self.train(resume_from_checkpoint=None if latest is None else str(latest))


class _Progress(ProgressCallback):
    def on_prediction_step(self, args: Any, state: Any, control: Any, *rest: Any, **kwargs: Any) -> None:
        if self.training_bar is not None:
            self.training_bar.set_postfix_str("validating")

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **kwargs: Any) -> None:
        if self.training_bar is None:
            return
        if "loss" in logs:
            self.training_bar.set_postfix(loss=f"{logs['loss']:.3f}", refresh=False)
        scores = [
            f"{name.removeprefix('eval_')} {value:.3g}"
            for name, value in logs.items()
            if name.startswith("eval_") and not name.endswith(("runtime", "per_second", "time"))
        ]
        if scores:
            self.training_bar.clear()
            logger.info("Epoch %g, validation: %s", round(state.epoch, 2), ", ".join(scores))
