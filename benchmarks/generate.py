"""`cofe generate` beside plain transformers code: on 200 images, and on one.

    python benchmarks/generate.py MODEL_FOLDER IMAGES [--images 200]

On many images, neither side's loading is timed. On one, each side is a new process, and the baseline only loads.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import cofe
from cofe.inference.loading import load_model

LOADING = """
import sys, torch, transformers
transformers.AutoModel.from_pretrained(sys.argv[1], trust_remote_code=True)
transformers.AutoProcessor.from_pretrained(sys.argv[1], trust_remote_code=True)
"""
TURN = 100  # images, so that other work on the machine slows both sides alike


def many(folder: str, paths: list[str]) -> None:
    model, processor = load_model(folder)

    def loop(paths: list[str]) -> list[str]:
        inputs = (processor(images=path, return_tensors="pt").to(model.device) for path in paths)
        return [processor.post_process_image_text_to_text(model.generate(**each))[0] for each in inputs]

    def ours(paths: list[str]) -> list[str]:
        return [result["report"] for result in cofe.generate_reports((model, processor), paths)]

    seconds, reports = {loop: 0.0, ours: 0.0}, {loop: [], ours: []}
    for first in range(0, len(paths), TURN):
        for way in seconds:
            start = time.perf_counter()
            reports[way] += way(paths[first : first + TURN])
            seconds[way] += time.perf_counter() - start
    same = sum(one == other for one, other in zip(*reports.values(), strict=True))
    print(f"{len(paths)} images: {seconds[ours]:.1f} s, and {seconds[loop]:.1f} s in a plain loop")
    print(f"  {seconds[loop] / seconds[ours]:.2f} times as fast; {same} reports are the same")


def one(folder: str, path: str, turns: int = 5) -> None:
    commands = [["-m", "cofe.cli", "generate", folder, path], ["-c", LOADING, folder]]

    def timed(words: list[str]) -> float:
        start = time.perf_counter()
        subprocess.run([sys.executable, *words], check=True, capture_output=True)
        return time.perf_counter() - start

    ours, loading = map(median, zip(*[list(map(timed, commands)) for _ in range(turns)], strict=True))
    print(f"1 image: {ours:.1f} s, and {loading:.1f} s to import and load: a ratio of {ours / loading:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--images", type=int, default=200)
    given = parser.parse_args()
    files = sorted(map(str, given.folder.iterdir()))[: given.images]
    many(given.model, files)
    one(given.model, files[0])
