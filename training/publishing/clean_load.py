"""Loads a staged repository as its users will: in a new Python with no cofe, no cache and no network."""

import json
import logging
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from PIL import Image

from cofe.processing.errors import InputError
from cofe.training.publishing.examples import Trial

logger = logging.getLogger(__name__)

_TOLERANCE = 1e-4
_START = """
import json, runpy, sys
from pathlib import Path
sys.modules["cofe"] = None
folder, base, *paths = sys.argv[1:]
"""
_THROUGH_THE_HANDLER = """
handler = runpy.run_path(str(Path(folder, "handler.py")))["EndpointHandler"](folder)
answers = handler({"inputs": [Path(path).read_bytes() for path in paths]})
reports = [answer["generated_text"] for answer in answers]
probabilities = [list(answer["findings"].values()) for answer in answers]
"""
_THROUGH_PEFT = """
from peft import PeftModel
from transformers import AutoModel, AutoProcessor, GenerationConfig
model = PeftModel.from_pretrained(AutoModel.from_pretrained(base, trust_remote_code=True), folder).merge_and_unload()
model.generation_config = GenerationConfig.from_pretrained(folder)
processor = AutoProcessor.from_pretrained(base, trust_remote_code=True)
inputs = processor(images=paths, return_tensors="pt")
reports = processor.post_process_image_text_to_text(model.generate(**inputs))
probabilities = model.predict_findings(inputs["pixel_values"]).tolist()
"""
_END = 'Path("answers.json").write_text(json.dumps([reports, probabilities]))'


def check_in_clean_process(folder: Path, expected: Trial, base: Path | None = None) -> None:
    """Raise unless `folder`, a model or an adapter for `base`, gives the reports and probabilities of `expected`."""
    logger.info("Loading the staged %s in a Python without cofe", "model" if base is None else "adapter")
    script = _START + (_THROUGH_THE_HANDLER if base is None else _THROUGH_PEFT) + _END
    with TemporaryDirectory() as scratch:
        paths = [f"{number}.png" for number in range(len(expected.images))]
        for path, image in zip(paths, expected.images, strict=True):
            Image.fromarray(image).save(Path(scratch, path))
        finished = subprocess.run(
            [sys.executable, "-c", script, folder.absolute(), (base or folder).absolute(), *paths],
            cwd=scratch,
            env=_environment(scratch),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
        if finished.returncode:
            cause = (finished.stderr.strip().splitlines() or [f"exit status {finished.returncode}"])[-1][:300]
            raise InputError(f"the staged model does not load without cofe ({cause}); nothing was uploaded")
        reports, probabilities = json.loads(Path(scratch, "answers.json").read_bytes())
    if reports != expected.reports or not np.allclose(probabilities, expected.probabilities, rtol=0, atol=_TOLERANCE):
        raise InputError("the staged model's reports or probabilities differ from the run's; nothing was uploaded")


def _environment(home: str) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("HF_", "HUGGING"))}
    return inherited | {
        "HF_HOME": home,
        "HF_HUB_OFFLINE": "1",
        # The same device and threads add up in the same order, so the reports can be compared exactly.
        "CUDA_VISIBLE_DEVICES": "",
        "OMP_NUM_THREADS": str(torch.get_num_threads()),
    }
