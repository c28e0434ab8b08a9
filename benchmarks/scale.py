"""A training step, generation, the loader and peak memory, each beside its baseline.

    OMP_NUM_THREADS=1 python benchmarks/scale.py [step] [generate] [loader] [memory]

Needs no network and no data. Times are CPU seconds, taken in turns with the baseline's.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from copy import deepcopy
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch
from PIL import Image
from synthetic import Synthetic, flips_of
from torch.nn import functional
from transformers import TrainerCallback

from cofe import losses
from cofe.image_encoder import visual_tokens
from cofe.processing.corpora.phantoms import choose_findings, draw_phantom
from cofe.processing.files.tables import write_csv
from cofe.training.data.examples import TrainingStudies
from cofe.training.data.images import ImageFiles, SwappedImages
from cofe.training.runs.devices import reuse_freed_memory

STEPS = 8  # one pool of length-grouped steps, from the shortest reports to the longest


def plain_loss(setup: Synthetic, model: Any, batch: dict[str, Any]) -> tuple[torch.Tensor, torch.Tensor]:
    """Eq. 8 with padding to the maximum length, every logit, and a pass of its own for the counterfactual images."""
    config, contrast, size = model.config, model.contrast, len(batch["labels"])
    prompt = int((batch["labels"] != losses.IGNORE_INDEX).int().argmax(dim=1).max())

    def padded(name: str, width: int, value: int = 0) -> torch.Tensor:
        return functional.pad(batch[name], (0, width - batch[name].shape[1]), value=value)

    width = prompt + setup.recipe.max_report_tokens
    ids, mask, labels = padded("input_ids", width), padded("attention_mask", width), padded("labels", width, -100)
    text = [padded(name, setup.collator.max_text_tokens) for name in ("text_input_ids", "text_attention_mask")]
    states = batch["image_states"] if "image_states" in batch else model.image_stem(batch["pixel_values"])
    tokens, rows = model.image_encoder(states[:size]), batch["counterfactual_rows"]

    visual = visual_tokens(tokens, config.patch_grid, config.visual_grid)
    embeddings = model._fill_prompt(ids, model.get_input_embeddings()(ids), visual, batch.get("finding_labels"))
    logits = model.language_model(inputs_embeds=embeddings, attention_mask=mask, use_cache=False).logits
    generation = functional.cross_entropy(logits[:, :-1].flatten(0, 1), labels[:, 1:].flatten())

    images, reports = contrast.embedder.images(tokens), contrast.embedder.reports(*text)
    with torch.no_grad():
        momentum_images = contrast.momentum_embedder.images(contrast.momentum_image_encoder(states[:size]))
        own_keys = torch.stack([momentum_images, contrast.momentum_embedder.reports(*text)], dim=1)
    keys = torch.cat([own_keys, contrast.queue[: contrast.queued]])
    contrastive = losses.image_report_contrastive_loss(
        images, reports, keys[:, 0], keys[:, 1], contrast.temperature, config.soft_target_weight
    )
    swapped = contrast.embedder.images(model.image_encoder(states[size:])) if len(rows) else images[:0]
    counterfactual = losses.counterfactual_loss(images[rows], swapped, reports[rows], contrast.temperature)
    weights = (config.contrastive_weight, config.generation_weight, config.counterfactual_weight)
    return losses.total_loss(torch.stack([contrastive, generation, counterfactual]), weights), own_keys


class PlainTwin(TrainerCallback):
    """After each of Trainer's steps, takes the plain one on the same batch, with its own copy of the model."""

    def __init__(self, setup: Synthetic) -> None:
        self.setup, self.model = setup, deepcopy(setup.model).train()
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=1e-4, weight_decay=0, fused=True)
        self.ours: list[float] = []
        self.plain: list[float] = []
        self.losses: list[float] = []

    def collate(self, examples: list[dict[str, Any]]) -> dict[str, Any]:
        self.examples = examples
        return self.setup.collator(examples)

    def on_epoch_begin(self, *args: Any, **kwargs: Any) -> None:
        self.start = time.process_time()

    def on_step_end(self, *args: Any, **kwargs: Any) -> None:
        middle = time.process_time()
        loss, keys = plain_loss(self.setup, self.model, self.setup.collator(self.examples))
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1)
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.model.update_momentum(keys)
        self.losses.append(loss.item())
        self.ours.append(middle - self.start)
        self.start = time.process_time()
        self.plain.append(self.start - middle)


def step(folder: Path) -> None:
    for size in ("small", "iu-cpu"):
        setup = Synthetic(size, precision="fp32", loader_workers=0)
        for module in setup.model.modules():
            if isinstance(module, torch.nn.Dropout):
                module.p = 0  # or the two losses would differ by chance
        twin = PlainTwin(setup)
        constant = {"learning_rate": 1e-4, "lr_scheduler_type": "constant", "warmup_steps": 0}
        trainer = setup.trainer(folder, STEPS, logging_steps=1, **constant)
        trainer.data_collator = twin.collate
        trainer.add_callback(twin)
        trainer.train()
        ours = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
        if not np.allclose(ours, twin.losses, atol=1e-3):
            raise RuntimeError(f"the two steps have different losses: {ours} and {twin.losses}")
        print(
            f"Step, {size}: {sum(twin.plain) / sum(twin.ours):.2f} times as fast as the plain one "
            f"({sum(twin.ours) / STEPS:.2f} s against {sum(twin.plain) / STEPS:.2f} s); "
            f"over {STEPS} steps the losses differ by at most {np.abs(np.subtract(ours, twin.losses)).max():.0e}"
        )


def generate(folder: Path) -> None:
    for size, prompt, beams in (("small", "paper", 1), ("small", "paper", 3), ("small", "predicted", 1)):
        ratios = generation_ratios(Synthetic(size, prompt=prompt, num_beams=beams))
        print(
            f"generate(), {size}, {prompt} prompt, {beams} beams: {median(ratios):.2f} times the bare parts' time "
            f"(from {min(ratios):.2f} to {max(ratios):.2f} in {len(ratios)} turns), for the same tokens"
        )


@torch.no_grad()
def generation_ratios(setup: Synthetic, turns: int = 5) -> list[float]:
    """The bare decoder is given the findings of a `predicted` prompt, so the discriminator counts as overhead."""
    model, config = setup.model.eval(), setup.model.config
    inputs = setup.collator([{"pixel_values": pixels} for pixels in setup.pixels(8).few[:8]])
    ids, pixels = inputs["input_ids"], inputs["pixel_values"]
    findings = model.discriminator.margins(model.discriminator(model.image_stem(pixels)))[:, :-1] > 0
    model.generation_config.update(min_new_tokens=setup.median_tokens, max_new_tokens=setup.median_tokens)

    def bare() -> torch.Tensor:
        visual = visual_tokens(model.image_encoder(model.image_stem(pixels)), config.patch_grid, config.visual_grid)
        embeddings = model._fill_prompt(ids, model.get_input_embeddings()(ids), visual, findings)
        return model.language_model.generate(
            inputs_embeds=embeddings, attention_mask=inputs["attention_mask"], generation_config=model.generation_config
        )

    def ours() -> torch.Tensor:
        return model.generate(**inputs)[:, ids.shape[1] :]

    if not ours().equal(bare()):
        raise RuntimeError("the two ways give different tokens")
    ratios = []
    for turn in range(turns):
        seconds = {}
        for way in (ours, bare) if turn % 2 else (bare, ours):
            start = time.process_time()
            way()
            seconds[way] = time.process_time() - start
        ratios.append(seconds[ours] / seconds[bare])
    return ratios


def loader(folder: Path, files: int = 64, readings: int = 16) -> None:
    """Whole training batches from two workers; half of the studies also read a donor, for their counterfactual."""
    setup, rng = Synthetic("small", precision="fp32", loader_workers=2), np.random.default_rng(0)
    chest = Image.fromarray(draw_phantom([], rng).pixels).resize((2500, 3000))
    grainy = Image.fromarray(np.clip(chest + rng.normal(0, 4, (3000, 2500)), 0, 255).astype(np.uint8))
    paths = [str(folder / f"{number}.jpg") for number in range(files)]
    for path in paths:
        grainy.save(path, quality=95)

    def epoch(count: int, cache: Path) -> str:
        studies = setup.studies(count)
        images = ImageFiles((paths * readings)[:count], setup.processor.image_processor, cache)
        flips = flips_of(studies)
        swapped = SwappedImages(images, [(at, at + 1, flip.patches) for at, flip in enumerate(flips)], 14)
        trainer = setup.trainer(folder, 1)
        trainer.train_dataset, trainer.lengths = TrainingStudies(studies, images, flips, swapped), None
        start = os.times()
        read = sum(len(batch["labels"]) for batch in trainer.get_train_dataloader())
        *cpu, wall = np.subtract(os.times(), start)
        return f"{read / wall:.0f} studies a second ({read / sum(cpu):.0f} a CPU second)"

    print(f"Loader, 2,500 x 3,000 JPEGs of {Path(paths[0]).stat().st_size / 1e6:.1f} MB, on {os.cpu_count()} cores:")
    print(f"  first epoch, {epoch(files, folder / 'pictures')}; later, {epoch(files * readings, folder / 'pictures')}")


def memory(folder: Path, counts: tuple[int, int] = (800, 8000)) -> None:
    """Every stage of `cofe train`, from a table and 448-pixel JPEGs. A tenth of the studies get a twin."""
    vit = {"model_type": "vit", "patch_size": 32, "hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
    recipe = {"base": "demo", "scratch_image_encoder": vit | {"num_hidden_layers": 1}, "image_size": 224}
    recipe |= {"discriminator_epochs": 1, "decoder_epochs": 0, "epochs": 1, "max_searches": 64, "meteor": False}
    recipe |= {"twins": ["plant", "remove"]}
    (folder / "recipe.yaml").write_text(json.dumps(recipe))
    rng = np.random.default_rng(0)
    drawn = [draw_phantom(choose_findings(rng), rng) for _ in range(100)]
    rows = []
    for number in range(max(counts)):
        phantom = drawn[number % len(drawn)]
        grainy = np.clip(phantom.pixels + rng.normal(0, 4, phantom.pixels.shape), 0, 255).astype(np.uint8)
        Image.fromarray(grainy).resize((448, 448)).save(folder / f"{number}.jpg")
        rows.append({"id": str(number), "image": f"{number}.jpg", "report": phantom.report})
    peaks, seconds = [], []
    for count in counts:
        write_csv(folder / f"{count}.csv", list(rows[0]), rows[:count])
        words = ["train", folder / "recipe.yaml", "--data", folder / f"{count}.csv", "--out", folder / f"run-{count}"]
        words, start = [*words, "--planted-lesions", str(count // 10)], os.times().children_user
        code = "import sys; from cofe.cli.main import main; status = main(); print(open('/proc/self/status').read())"
        # The high-water mark in /proc is the new program's own; getrusage would include this process's.
        run = subprocess.run(
            [sys.executable, "-c", f"{code}; sys.exit(status)", *words], capture_output=True, text=True
        )
        if run.returncode:
            raise RuntimeError(run.stderr[-2000:])
        peaks.append(int(run.stdout.partition("VmHWM:")[2].split()[0]) / 1024)
        seconds.append(os.times().children_user - start)
    print(f"Time: {seconds[0]:.0f} and {seconds[1]:.0f} CPU seconds, {seconds[1] / seconds[0]:.1f} times as long")
    print(
        f"Peak memory: {peaks[0]:.0f} MiB at {counts[0]:,} studies and {peaks[1]:.0f} MiB at {counts[1]:,}, "
        f"{peaks[1] / peaks[0]:.2f} times as much: "
        f"{1024 * (peaks[1] - peaks[0]) / (counts[1] - counts[0]):.1f} KiB for each further study"
    )


def main() -> None:
    parts = {part.__name__: part for part in (step, generate, loader, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}; by default all")
    names = parser.parse_args().parts or list(parts)
    if not set(names) <= set(parts):
        parser.error(f"choose from {', '.join(parts)}")
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    reuse_freed_memory()
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))
        sys.stdout.flush()


if __name__ == "__main__":
    main()
