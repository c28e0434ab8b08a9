"""How often does a diagnosed finding get a region that passes its control, and is the region on the lesion?

    python benchmarks/explanations.py RUN [--data DATA] [--findings 100] [--only findings boxes]

findings: a sample of all that the model diagnoses in a split, rightly or not. Each is also tested with a region that
grows around a random point of the chest. A run on phantoms has masks that say where the lesions are.
boxes: the held-out boxes of the run's first extra corpus, without Cardiomegaly, which any guess hits.
"""

import argparse
import time
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from scipy.stats import binomtest
from tqdm import tqdm

from cofe.evaluation.detection import _commonest_spot
from cofe.finding_map import patch_centres
from cofe.inference.loading import open_cofe
from cofe.processing.corpora.annotations import boxes_of
from cofe.processing.corpora.phantoms import mask_path
from cofe.processing.corpora.storage import load_prepared
from cofe.regions import RegionFinder

PARTS = ("findings", "boxes")
SIDE = 192  # of the masks that are compared
CHEST = (0.15, 0.85)


def finder_for(loaded, path):
    pixel_values = loaded.processor(images=path, return_tensors="pt")["pixel_values"]
    return RegionFinder(loaded.model, pixel_values[0].to(loaded.model.device))


def around(point, grid):
    """The patches, nearest first."""
    return (patch_centres(grid) - torch.tensor(point)).norm(dim=1).argsort(stable=True).tolist()


def mask_of(patches, grid):
    steps = np.arange(SIDE) * grid // SIDE
    return np.isin(steps[:, None] * grid + steps, patches)


def inside(boxes, side=SIDE):
    x, y = np.meshgrid(*[(np.arange(side) + 0.5) / side] * 2)
    return np.any([(box.x0 <= x) & (x <= box.x1) & (box.y0 <= y) & (y <= box.y1) for box in boxes], axis=0)


def print_table(rows, first):
    """`rows` go from a name to dictionaries of shares; one that a row lacks is left out of its mean."""
    columns = list(dict.fromkeys(key for group in rows.values() for row in group for key in row))
    print(f"\n| {first} | n | {' | '.join(columns)} |\n" + "|---" * (len(columns) + 2) + "|")
    for name, group in sorted(rows.items(), key=lambda item: -len(item[1])):
        means = (f"{np.mean(known):.0%}" if (known := [r[c] for r in group if c in r]) else "" for c in columns)
        print(f"| {name} | {len(group)} | {' | '.join(means)} |")


def report_findings(loaded, studies, count, phantoms, only):
    rng, rows, edits, seconds = np.random.default_rng(0), defaultdict(list), Counter(), 0.0
    for study in tqdm(rng.permutation(len(studies["id"]))):
        finder = finder_for(loaded, studies["image_path"][study])
        for label in (each for each in finder.diagnosed if only in (None, finder.findings[each])):
            start = time.process_time()
            region = finder.region(label)
            seconds += time.process_time() - start
            chance = finder.region(label, order=around(rng.uniform(*CHEST, 2), finder.grid))
            row = {"removed": region.probability_after <= region.threshold}
            for name, each in (("", region), ("random: ", chance)):
                row |= {f"{name}passed": each.passed, f"{name}high confidence": each.confidence == "high"}
                row[f"{name}area"] = len(each.patches) / finder.grid**2
                if (file := mask_path(phantoms, studies["id"][study], region.finding)).is_file():
                    lesion = np.asarray(Image.open(file)) > 0
                    row[f"{name}on the lesion"] = mask_of(each.patches, finder.grid)[lesion].mean() >= 0.5
            nearness = "within" if finder.margins[label] < finder.flip_margin else "beyond"
            for group in ("all", region.finding, f"{nearness} {finder.flip_margin} logits of the threshold"):
                rows[group].append(row)
            edits[region.edit] += 1
        if edits.total() >= count:
            break
    print_table(rows, "diagnosed")
    low, high = binomtest(sum(row["passed"] for row in rows["all"]), edits.total()).proportion_ci(method="wilson")
    print(f"\nPassed: 95% interval {low:.0%} to {high:.0%}. Edits: {dict(edits)}.")
    print(f"{seconds / edits.total():.2f} CPU seconds a region. 'On the lesion' is covering half of it or more.")


def report_boxes(loaded, corpus):
    findings, rows = loaded.vocabulary.findings, defaultdict(list)
    seen = boxes_of(corpus, "train", loaded.vocabulary)
    for split in ("validation", "test"):
        studies = zip(corpus.splits[split]["image_path"], boxes_of(corpus, split, loaded.vocabulary), strict=True)
        for path, boxes in tqdm(list(studies)):
            labels = sorted({box.finding for box in boxes} - {findings.index("Cardiomegaly")})
            finder = finder_for(loaded, path) if labels else None
            for label in labels:
                own, *others = ([box for box in its if box.finding == label] for its in (boxes, *seen))
                patches, grid, box = finder.region(label).patches, finder.grid, inside(own)
                boxed = sum((inside(its, grid) for its in others if its), np.zeros((grid, grid))).flatten()
                orders = {
                    "region": patches,
                    "commonest spot": around(_commonest_spot(others), grid),
                    "most boxed patches": np.argsort(-boxed, kind="stable"),
                }
                masks = {name: mask_of(order[: len(patches)], grid) for name, order in orders.items()}
                row = {f"{name}: overlaps": (mask & box).any() for name, mask in masks.items()}
                row |= {f"{name}: IoU": (mask & box).sum() / (mask | box).sum() for name, mask in masks.items()}
                for group in ("all", *(["diagnosed"] if label in finder.diagnosed else [])):
                    rows[group].append(row)
    print_table(rows, "boxed findings")
    for name, group in rows.items():
        gains = Counter(int(row["region: overlaps"]) - int(row["commonest spot: overlaps"]) for row in group)
        chance = binomtest(gains[1], gains[1] + gains[-1]).pvalue if gains[1] + gains[-1] else 1
        print(
            f"{name}: only the region overlaps in {gains[1]}, only the spot in {gains[-1]}; sign test p = {chance:.2g}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("--data", help="prepared data; default: the run's own")
    parser.add_argument("--split", default="test")
    parser.add_argument("--findings", type=int, default=100, help="stop after about this many")
    parser.add_argument("--finding", help="sample this one alone")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    run, loaded = arguments.run, open_cofe(arguments.run)
    if "findings" in arguments.only:
        studies = load_prepared(arguments.data or run / "data").studies(arguments.split)
        report_findings(loaded, studies, arguments.findings, run / "phantoms", arguments.finding)
    if "boxes" in arguments.only and (extra := run / "extra-data/1").is_dir():
        report_boxes(loaded, load_prepared(extra))


if __name__ == "__main__":
    main()
