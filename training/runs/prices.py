"""What each unit of a run's work costs on this machine, timed on a few of the run's own studies."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from accelerate import PartialState
from torch import Tensor, nn
from transformers import TrainerCallback

from cofe.training.data.examples import TrainingStudies
from cofe.training.data.images import Images
from cofe.training.data.state_cache import SharedStates
from cofe.training.data.targets import Targets, slots_of
from cofe.training.runs.context import RunContext
from cofe.training.runs.costs import Cost, now, timed, timed_once
from cofe.training.runs.devices import autocast
from cofe.training.trainers.arguments import StageArguments, steps_an_epoch
from cofe.training.trainers.cofe_trainer import CoFETrainer
from cofe.training.trainers.stage_trainer import StageTrainer

SAMPLE = 8  # images
_FIRST_STEPS, _TIMED_STEPS = 2, 8
_UNRECORDED = {"eval_strategy": "no", "save_strategy": "no", "logging_strategy": "no", "report_to": []}
_KEPT_CHECKPOINTS = 3  # the best, the newest, and the one being written
_LONGEST_OF_A_BATCH = 90  # the percentile of the reports' lengths; a batch is written until its longest ends


class StandIns:
    """`count` images that repeat a few, in place of those that an earlier stage has yet to compute."""

    def __init__(self, few: Sequence[Tensor] | Tensor, count: int, key: str) -> None:
        self.few, self.count, self.key = few, count, key

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> Tensor:
        return self.few[index % len(self.few)]


class Prices:
    """Unless it says otherwise, each is for one image, and allows for the processes that share the work."""

    def __init__(self, context: RunContext) -> None:
        self.context, self.recipe, self.host = context, context.recipe, context.host
        self.train, self.device = context.studies["train"], PartialState().device
        self.share = 1 / PartialState().num_processes
        self.is_cached = self.host.has_frozen_layers and self.recipe.cache_frozen_layers
        files = context.files["train"]
        self.first_reading = self.reading(files)  # decodes the file, and leaves a small copy
        self.first_reading += Cost(disk=self.recipe.image_size**2)
        self.later_reading = self.reading(files)
        self.pixels = torch.stack(_sample(files))

    def reading(self, images: Images) -> Cost:
        readers = max(self.recipe.loader_workers, 1)
        return self.share / readers / min(len(images), SAMPLE) * timed_once(lambda: _sample(images))

    def passing(self, module: Callable[[Tensor], object], batch: Tensor) -> Cost:
        """Through any layers, without gradients."""
        with torch.no_grad(), autocast(self.device, self.recipe.precision):
            return self.share / len(batch) * timed(lambda: module(batch.to(self.device)))

    @cached_property
    def frozen_pass(self) -> Cost:
        return self.passing(self._frozen_layers, self.pixels)

    @cached_property
    def encoding(self) -> Cost:
        """From what `images` holds to the encoder's tokens."""
        model = self.new_model()
        return self.passing(lambda batch: self.host.image_tokens(model, batch), self.inputs)

    @cached_property
    def whole_pass(self) -> Cost:
        """From a small copy of the image to the encoder's tokens."""
        return self.later_reading + self.encoding + self.is_cached * self.frozen_pass

    def caching(self, images: Images) -> Cost:
        """Reading one of `images`, and keeping what the frozen layers make of it, unless the shared cache has that."""
        cost, new, size = self.reading(images), 1.0, Cost(disk=2 * self.inputs[0].numel())
        if not self.is_cached:
            return cost
        if self.recipe.shared_cache:
            new = float(np.mean([not self._shared.file_of(image).is_file() for image in _sample(images)]))
        return cost + size + (new * self.frozen_pass if new else Cost())

    @cached_property
    def inputs(self) -> Tensor:
        """A few training images as the stages get them: pixels, or the frozen layers' output."""
        with torch.no_grad():
            return self._frozen_layers(self.pixels.to(self.device)).cpu() if self.is_cached else self.pixels

    @property
    def images(self) -> Images:
        return StandIns(self.inputs, len(self.train), "image_states" if self.is_cached else "pixel_values")

    @property
    def targets(self) -> Targets:
        return Targets(self.train.reports, slots_of(self.context.annotations("train"), has_places=False))

    def new_model(self) -> Any:
        """Of the run's kind and size. What it has learned does not change its speed."""
        loaded = self.host.new(self.train)
        loaded.model.to(self.device).eval()
        return loaded

    def training(
        self,
        model: nn.Module,
        arguments: StageArguments,
        collator: Any,
        examples: Any = None,
        count: int | None = None,
        trainer_class: type[StageTrainer] = CoFETrainer,
    ) -> Cost:
        """All the epochs over `count` examples like `examples`, by default the training studies and their reports."""
        examples = TrainingStudies(self.train, self.images, targets=self.targets) if examples is None else examples
        steps = math.ceil(arguments.num_train_epochs) * steps_an_epoch(arguments, count or len(examples))
        vars(arguments).update(_UNRECORDED, output_dir=str(self.context.drafts / "steps"), disable_tqdm=True)
        vars(arguments).update(max_steps=_FIRST_STEPS + _TIMED_STEPS, load_best_model_at_end=False)
        trainer_class(model, arguments, collator, examples, callbacks=[clock := _StepClock()]).train()
        step = Cost((clock.ends[-1] - clock.ends[_FIRST_STEPS - 1]) / _TIMED_STEPS)
        step += Cost() if self.is_cached else arguments.train_batch_size / self.share * self.later_reading
        # Adam keeps two numbers for each weight that trains.
        size = sum(each.nbytes * (1 + 2 * each.requires_grad) for each in model.parameters())
        return steps * step + Cost(disk=_KEPT_CHECKPOINTS * size)

    def writing(self, batch_size: int, num_beams: int) -> Cost:
        """A report, from what `images` holds."""
        loaded, batch = self.new_model(), torch.stack([self.images[row] for row in range(batch_size)])
        tokenizer = getattr(loaded, "processor", loaded).tokenizer
        lengths = list(map(len, tokenizer(self.train.reports[:500])["input_ids"]))
        tokens = min(int(np.percentile(lengths, _LONGEST_OF_A_BATCH)), self.recipe.max_report_tokens)
        cost = timed_once(lambda: loaded.write(batch, max_new_tokens=tokens, num_beams=num_beams))
        return self.share / batch_size * cost

    @cached_property
    def _frozen_layers(self) -> nn.Module:
        layers = self.host.frozen_layers(self.train) if self.host.has_frozen_layers else nn.Identity()
        return layers.to(self.device).eval()

    @cached_property
    def _shared(self) -> SharedStates:
        return SharedStates(self._frozen_layers, self.recipe.precision)


def _sample(images: Images) -> list[Tensor]:
    return [images[row * len(images) // min(len(images), SAMPLE)] for row in range(min(len(images), SAMPLE))]


class _StepClock(TrainerCallback):
    def __init__(self) -> None:
        self.ends: list[float] = []

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self.ends.append(now())
