"""How often a model gives each reason for review, on a split and on images that it should not trust.

python benchmarks/review.py RUN DATA [--others FOLDER] [--photographs FOLDER] [--limbs FOLDER]
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import cofe
from cofe.evaluation.scorer import Scorer
from cofe.evaluation.withholding import given_reasons, review_of
from cofe.inference.generating import predict
from cofe.inference.loading import open_cofe
from cofe.model_cards.withholding import review_sentences, withheld_rows
from cofe.processing.corpora.phantoms import choose_findings, draw_phantom
from cofe.processing.radiographs import Radiograph, find_radiographs, read_radiograph
from cofe.processing.study import Study, studies_of


def crops(folder: Path, count: int, rng: np.random.Generator) -> Iterator[Radiograph]:
    """Each keeps half to all of either side, and half of them are mirrored. No header goes along."""
    files = find_radiographs(folder)
    for file in files:
        pixels = read_radiograph(file).pixels
        for _ in range(-(-count // len(files))):
            height, width = (rng.uniform(0.5, 1, 2) * pixels.shape).astype(int)
            top, left = rng.integers(np.subtract(pixels.shape, (height, width)) + 1)
            yield read_radiograph(pixels[top : top + height, left : left + width][:, :: rng.choice([1, -1])].copy())


def spread(items: Sequence[Any], count: int) -> Sequence[Any]:
    return [items[at * len(items) // min(count, len(items))] for at in range(min(count, len(items)))]


def print_row(name: str, marks: dict[str, np.ndarray]) -> None:
    is_flagged = np.any(list(marks.values()), axis=0)
    shares = (f"{each.mean():.1%}" for each in (is_flagged, *marks.values()))
    print(f"| {name} | {len(is_flagged)} | {' | '.join(shares)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run")
    parser.add_argument("data", help="prepared data with reports; its laterals are also given as frontals")
    parser.add_argument("--split", default="test")
    parser.add_argument("--others", type=Path, help="frontal chests from another hospital")
    parser.add_argument("--photographs", type=Path)
    parser.add_argument("--limbs", type=Path)
    parser.add_argument("--limit", type=int, default=200, help="images of each kind but the split's own frontals")
    arguments = parser.parse_args()
    model, limit, rng = open_cofe(arguments.run), arguments.limit, np.random.default_rng(2)
    studies = studies_of(cofe.load_prepared(arguments.data).studies(arguments.split))

    predictions = predict(model, studies)
    given = given_reasons(predictions)
    print(f"| images | n | any | {' | '.join(given)} |\n{'|---' * (len(given) + 3)}|")
    print_row(f"the {arguments.split} split", given)
    kinds = {
        "its laterals": spread([study.views[1] for study in studies if study.has_lateral], limit),
        "phantoms": (draw_phantom(choose_findings(rng), rng).pixels for _ in range(limit // 2)),
        "another hospital": spread(find_radiographs(arguments.others), limit) if arguments.others else [],
    }
    for name in ("photographs", "limbs"):
        if folder := getattr(arguments, name):
            kinds[f"crops of {len(find_radiographs(folder))} {name}"] = crops(folder, limit // 2, rng)
    for name, images in kinds.items():
        if others := [Study((model.shrink(read_radiograph(image)),)) for image in images]:
            print_row(name, given_reasons(predict(model, others)))

    scorer = Scorer([study.report for study in studies], patient_ids=[study.patient for study in studies], meteor=False)
    metrics = {"n": len(studies), "review": review_of(model, predictions, scorer)}
    print("", *(f"| {' | '.join(row)} |" for row in withheld_rows(metrics)), "", *review_sentences(metrics), sep="\n")


if __name__ == "__main__":
    main()
