"""A cold run, stage by stage, beside its dry run's estimate, a second seed, and one pass of the encoder.

    python benchmarks/run_time.py OUT RECIPE [--setting value ...]

OUT is a new folder. It gets the two runs, `cold` and `again`, and their own empty cache of image features. Each command
is a process of its own, timed by the clock. The pass is timed on a sample of the images, after each run.
"""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import torch

from cofe.training.models.pretrained import load_backbone
from cofe.training.pipeline import Pipeline
from cofe.training.recipes.files import load_recipe
from cofe.training.runs.context import opened_run
from cofe.training.runs.folder import RunFolder

SAMPLE, BATCH = 128, 8


def stage_seconds(command: list[str]) -> dict[str, float]:
    """From each stage's start to the next one's."""
    starts = {"data": time.perf_counter()}
    with subprocess.Popen(command, stdout=sys.stderr, stderr=subprocess.PIPE, text=True) as process:
        for line in process.stderr:
            sys.stderr.write(line)
            if stage := re.search(r"Stage \d+ of \d+: (.+)", line):
                starts[stage[1]] = time.perf_counter()
    if process.returncode:
        sys.exit(process.returncode)
    ends = [*starts.values(), time.perf_counter()][1:]
    return {name: end - start for (name, start), end in zip(starts.items(), ends, strict=True)}


@torch.no_grad()
def encoder_pass(run: Path) -> tuple[int, float]:
    """How many images a finished run read, twins and shams included, and a plain fp32 pass's time for each."""
    recipe = load_recipe(run / "recipe.yaml", {})
    with opened_run(recipe, RunFolder(run)) as context:
        mining, files = Pipeline(context).mining, context.files["train"]
        count = sum(len(context.studies[split]) for split in {"train", "validation", recipe.evaluation_split})
        count += sum(len(corpus.splits["train"]) for corpus in context.extra_corpora)
        count += len(mining.discriminator.planting.rows) + round(recipe.sham_share * len(files)) + len(mining.flips())
        encoder, start = load_backbone(recipe).eval(), time.perf_counter()
        for first in range(0, SAMPLE, BATCH):
            encoder(pixel_values=torch.stack([files[(first + row) % len(files)] for row in range(BATCH)]))
        return count, (time.perf_counter() - start) / SAMPLE


def main() -> None:
    if len(sys.argv) < 3 or Path(sys.argv[1]).exists():
        sys.exit(__doc__)
    out, train = Path(sys.argv[1]), [sys.executable, "-m", "cofe.cli", "train", *sys.argv[2:]]
    os.environ["HF_ASSETS_CACHE"] = str(out.absolute() / "cache")
    dry = json.loads(subprocess.check_output([*train, "--out", out / "cold", "--dry-run", "--json"]))
    estimate = {"data": dry["data"]["seconds"]} | {stage["name"]: stage["seconds"] for stage in dry["stages"]}
    cold = stage_seconds([*train, "--out", out / "cold"])
    count, before = encoder_pass(out / "cold")
    print(f"The cold run took {sum(cold.values()):.0f} s: {cold}; a pass, {before:.4f} s an image", file=sys.stderr)
    again = stage_seconds([*train, "--out", out / "again", "--seed", "1"])
    floor = count * (before + encoder_pass(out / "again")[1]) / 2

    columns = {"estimate": estimate, "cold": cold, "again": again}
    totals = {name: sum(each.values()) for name, each in columns.items()}
    print(f"\n{f'seconds, {torch.get_num_threads()} threads':<22}" + "".join(f"{name:>10}" for name in columns))
    for stage in cold:
        print(f"{stage:<22}" + "".join(f"{each.get(stage, 0):>10.0f}" for each in columns.values()))
    print(f"{'all':<22}" + "".join(f"{total:>10.0f}" for total in totals.values()))
    print(f"\none pass over its {count} images: {floor:.0f} s\ncold / pass: {totals['cold'] / floor:.2f}")
    print(f"again / cold: {totals['again'] / totals['cold']:.2f}")
    print(f"estimate / cold: {totals['estimate'] / totals['cold']:.2f}")


if __name__ == "__main__":
    main()
