"""Reads the manual. As a program, it runs the manual's Python snippets in the current folder."""

import re
import shlex
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def commands(text):
    """The words after `cofe` of each command in a bash block."""
    lines = [line for block in blocks(text, "bash") for line in block.splitlines()]
    found = (re.search(r"(?:^|/|-m )cofe(?:\.cli)? ([a-z]+.*)", line) for line in lines)
    return [shlex.split(match[1], comments=True) for match in found if match]


def given():
    """The variables that snippets leave to the reader."""
    import numpy as np
    import torch
    from transformers import AutoModel, AutoProcessor

    import cofe

    studies = cofe.load_prepared("data/mine").splits["train"][:]
    reports, features = studies["report"], torch.rand(len(studies["report"]), 49, 8)
    names = {"cofe": cofe, "np": np, "image": "chest.png", "paths": ["chest.png"]}
    names |= {"model": AutoModel.from_pretrained("RUN/model"), "processor": AutoProcessor.from_pretrained("RUN/model")}
    names |= {"references": reports, "predictions": reports[::-1], "ours": reports, "theirs": reports[::-1]}
    names |= {"features": features, "labels": np.array(studies["labels"]), "training_reports": reports}
    return names | {"image_features": features[0], "report": reports[0], "seed": 0, "epoch": 0, "index": 0}


if __name__ == "__main__":
    variables = given()
    for page in PAGES:
        names = dict(variables)
        for snippet in blocks(page.read_text(), "python"):
            exec(compile(snippet, page.name, "exec"), names)
            print("ran a snippet of", page.name, file=sys.stderr)
