"""Other people's trainers and servers, on a published folder and with no code of ours."""

import base64
import json
import socket
import subprocess
import sys
import time
from urllib.request import Request, urlopen

import new_python
import pytest
import torch
from datasets import Dataset, Image, List
from transformers import AutoModel, AutoProcessor

import cofe


def rewordings(images):
    prompt = [{"role": "user", "content": [{"type": "image"}]}]
    completion = [{"role": "assistant", "content": [{"type": "text", "text": "No pneumothorax. No effusion."}]}]
    return [{"images": [image], "prompt": prompt, "completion": completion} for image in images]


@pytest.mark.slow
@pytest.mark.parametrize("form", ["completion", "messages"])
def test_trls_trainer_fine_tunes_it_with_its_own_collator(form, phantom_run, tmp_path):
    trl, folder = pytest.importorskip("trl"), phantom_run / "model"
    rows = rewordings(sorted(map(str, (phantom_run / "phantoms/images").iterdir()))[:4])
    if form == "messages":
        rows = [{"images": row["images"], "messages": row["prompt"] + row["completion"]} for row in rows]
    model, processor = AutoModel.from_pretrained(folder), AutoProcessor.from_pretrained(folder)
    inputs = processor(images=rows[0]["images"], return_tensors="pt")
    before = model.predict_findings(inputs["pixel_values"])
    options = {"max_steps": 20, "learning_rate": 3e-3, "logging_steps": 5, "assistant_only_loss": form == "messages"}
    arguments = trl.SFTConfig(str(tmp_path), use_cpu=True, bf16=False, save_strategy="no", report_to="none", **options)
    studies = Dataset.from_list(rows).cast_column("images", List(Image()))
    trainer = trl.SFTTrainer(model, arguments, train_dataset=studies, processing_class=processor)

    trainer.train()
    trainer.save_model(tmp_path / "tuned")

    first, *_, last = (entry["loss"] for entry in trainer.state.log_history if "loss" in entry)
    assert last < first / 4
    (result,) = cofe.generate_reports(tmp_path / "tuned", rows[0]["images"])
    assert result["report"] == "No pneumothorax. No effusion."
    torch.testing.assert_close(model.predict_findings(inputs["pixel_values"]), before)


@pytest.mark.slow
def test_transformers_serve_answers_for_it(phantom_run, tmp_path, free_port):
    pytest.importorskip("openai", reason="pip install 'transformers[serving]'")
    folder, image = str(phantom_run / "model"), min((phantom_run / "phantoms/images").iterdir())
    part = {
        "type": "image_url",
        "image_url": {"url": f"data:image/png;base64,{base64.b64encode(image.read_bytes()).decode()}"},
    }
    body = json.dumps({"model": folder, "messages": [{"role": "user", "content": [part]}]}).encode()
    request = Request(f"http://127.0.0.1:{free_port}/v1/chat/completions", body, {"Content-Type": "application/json"})
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", folder, "--trust-remote-code"]
    command += ["--host", "127.0.0.1", "--port", str(free_port)]
    with subprocess.Popen(command, env=new_python.offline(tmp_path)) as server:
        try:
            while server.poll() is None and not is_listening(free_port):
                time.sleep(1)
            with urlopen(request) as response:
                answer = json.load(response)["choices"][0]["message"]["content"]
        finally:
            server.terminate()
    assert answer.strip() == next(cofe.generate_reports(folder, image))["report"]


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0
