"""Are mined counterfactuals valid, small and fast? One run's discriminator, on its validation and test studies.

    python benchmarks/counterfactuals.py RUN [--only sham orders speed]

sham: the ranked search, capped at a quarter of the patches, on true negatives and afresh on sham donors.
orders: the patches that ranked, raster and random order need, uncapped.
speed: mining beside the paper's literal loops, on the same studies, both uncapped and with no margin, as in the paper.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import literal
import numpy as np
import torch
from tqdm import tqdm

from cofe.evaluation.protocols import tokenize
from cofe.inference.loading import load_model
from cofe.processing.corpora.storage import load_prepared
from cofe.processing.vocabulary import CLASSES, NO_FINDING
from cofe.search import FLIP_MARGIN, MAX_PATCH_SHARE, Flip, Goal, first_flip
from cofe.training.counterfactuals.miner import Case, Miner
from cofe.training.counterfactuals.mining import CHUNK, mine_split, pairs_in_mining_order
from cofe.training.counterfactuals.negatives import Query, build_bank, choose_donors
from cofe.training.counterfactuals.rows import FLIPPED
from cofe.training.data.images import ImageFiles
from cofe.training.data.studies import Studies, studies_by_split
from cofe.training.recipes.settings import MiningSettings
from cofe.training.runs.devices import start_processes

PARTS = ("sham", "orders", "speed")


class Bench:
    def __init__(self, arguments):
        self.margin = arguments.flip_margin
        self.model, self.processor = load_model(arguments.run, start_processes().device)
        self.grid = self.model.config.patch_grid
        splits = studies_by_split(load_prepared(arguments.data or Path(arguments.run) / "data"))
        self.train = splits["train"]
        parts = [splits[name] for name in ("validation", "test")]
        self.validation_studies = len(parts[0])
        self.unseen = Studies(
            *(
                getattr(parts[0], name) + getattr(parts[1], name)
                for name in ("ids", "patients", "image_paths", "reports")
            ),
            np.concatenate([part.labels for part in parts]),
        )
        self.bank = build_bank(self.train.labels, MiningSettings().bank_size, seed=0)

    def images(self, studies):
        return ImageFiles(studies.image_paths, self.processor.image_processor)

    def miner(self, **settings):
        chosen = MiningSettings(**{"search": "ranked", "flip_margin": self.margin} | settings)
        model = self.model
        return Miner(model, self.train, self.images(self.train), chosen)

    def cases(self, miner):
        """(study, case, sham donor) for each finding that the discriminator sees."""
        unseen, images = self.unseen, self.images(self.unseen)
        pairs = np.argwhere(unseen.labels[:, :NO_FINDING]).tolist()
        queries = [Query(unseen.reports[study], label, unseen.patients[study]) for study, label in pairs]
        cases = []
        for (study, label), donors in zip(tqdm(pairs), choose_donors(queries, self.train, self.bank), strict=True):
            (image,) = miner.see([images[study]])
            if donors is not None and image.margins[label] > 0:
                cases.append((study, Case(image, label, donors.negative), miner.sham_donor(label, donors.shams)))
        print(f"\nThe discriminator sees {len(cases)} of {len(pairs)} findings. Margin: {self.margin}.")
        return cases


def in_chunks(work, items):
    return [result for start in tqdm(range(0, len(items), CHUNK)) for result in work(items[start : start + CHUNK])]


def report_shams(bench, miner, cases):
    """A sham flip counts whatever findings it brings in; a true one must be valid."""
    paired = [(study, case, sham) for study, case, sham in cases if sham is not None]
    flips = in_chunks(miner.search, [case for _, case, _ in paired])
    valid = np.array([miner.outcome(case, flip) == FLIPPED for (_, case, _), flip in zip(paired, flips, strict=True)])
    afresh = in_chunks(miner.search, [replace(case, donor=sham) for _, case, sham in paired])
    sham_flips = np.array([flip is not None for flip in afresh])
    labels = np.array([case.label for _, case, _ in paired])
    is_validation = np.array([study < bench.validation_studies for study, _, _ in paired])
    groups = {"all": labels >= 0, "validation": is_validation, "test": ~is_validation}
    groups |= {CLASSES[label]: labels == label for label in np.unique(labels)}
    print(
        f"\n{len(paired)} have a sham donor.\n\n| findings | searches | valid flips | sham flips |\n|---|---|---|---|"
    )
    for name, rows in groups.items():
        counts = (f"{hits[rows].sum()} ({hits[rows].mean():.0%})" for hits in (valid, sham_flips))
        print(f"| {name} | {rows.sum()} | {' | '.join(counts)} |", flush=True)


def report_orders(bench, miner, cases):
    """Raster and random order advance a row's worth at a time, and are credited with the first patch of that step."""
    cases, grid, rng = [case for _, case, _ in cases], bench.grid, np.random.default_rng(0)

    def stepping(draw_order):
        def search(chunk):
            orders = [draw_order() for _ in chunk]
            steps = [[order[:count] for count in range(grid, grid**2 + 1, grid)] for order in orders]
            goals = [Goal(case.label, bench.margin) for case in chunk]
            return miner.run(list(map(first_flip, steps, goals)), chunk)

        return [np.inf if flip is None else len(flip.patches) - grid + 1 for flip in in_chunks(search, cases)]

    needed = {
        "ranked": np.array([np.inf if flip is None else len(flip.patches) for flip in in_chunks(miner.search, cases)]),
        "raster": np.array(stepping(lambda: range(grid**2))),
        "random": np.array(stepping(lambda: rng.permutation(grid**2).tolist())),
    }
    common = np.isfinite(np.stack(list(needed.values()))).all(axis=0)
    print(f"\n| order | flips in {len(cases)} | median, where all flip ({common.sum()}) | mean |\n|---|---|---|---|")
    for name, counts in needed.items():
        print(
            f"| {name} | {np.isfinite(counts).sum()} | {np.median(counts[common]):g} | {counts[common].mean():.0f} |",
            flush=True,
        )


def report_speed(bench, count):
    unseen, train = bench.unseen, bench.train
    with TemporaryDirectory() as folder:
        start = time.perf_counter()
        rows = mine_split(bench.miner(max_searches=count, flip_margin=0), unseen, bench.images(unseen), 0, Path(folder))
        ours = time.perf_counter() - start

    miner, images, donors = bench.miner(), bench.images(unseen), bench.images(train)
    start, valid, small_literal = time.perf_counter(), 0, 0
    words = dict(zip(bench.bank.studies, tokenize([train.reports[study] for study in bench.bank.studies]), strict=True))
    for study, label in tqdm(pairs_in_mining_order(unseen.labels, 0)[:count]):
        (image,) = miner.see([images[study]])
        if image.margins[label] > 0:
            allowed = [(other, report) for other, report in words.items() if not train.labels[other, label]]
            donor = literal.choose_negative(tokenize([unseen.reports[study]])[0], allowed)
            donated = donors[donor].to(image.pixels)
            flip = literal.swap_until_flip(miner.diagnose, image.pixels, donated, label, bench.grid)
            if miner.outcome(Case(image, label, donor), flip and Flip(*flip)) == FLIPPED:
                valid += 1
                small_literal += len(flip[0]) <= MAX_PATCH_SHARE * bench.grid**2
    theirs = time.perf_counter() - start
    print(f"\n{count} findings. Literal loops: {theirs:.0f} s, {valid} valid flips.")
    print(f"Mining: {ours:.0f} s, {sum(row.flipped for row in rows)} valid flips. Ratio {ours / theirs:.3f}.")
    small = sum(row.flipped and len(row.patches) <= MAX_PATCH_SHARE * bench.grid**2 for row in rows)
    print(f"Within a quarter of the patches: {small} of mining's, {small_literal} of the literal loops'.")


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run")
    parser.add_argument("--data", help="prepared data; default: the run's own")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--flip-margin", type=float, default=FLIP_MARGIN)
    parser.add_argument("--timed-findings", type=int, default=32)
    arguments = parser.parse_args()
    bench = Bench(arguments)
    capped = bench.miner(max_patch_share=MAX_PATCH_SHARE)
    cases = bench.cases(capped) if set(arguments.only) != {"speed"} else []
    if "sham" in arguments.only:
        report_shams(bench, capped, cases)
    if "orders" in arguments.only:
        report_orders(bench, bench.miner(), cases)
    if "speed" in arguments.only:
        report_speed(bench, arguments.timed_findings)


if __name__ == "__main__":
    main()
