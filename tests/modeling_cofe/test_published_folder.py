"""A run's model folder, loaded by transformers in a Python that has no cofe, and in one that has."""

import json
import shutil

import new_python
import pytest

from cofe.cli.main import main

WITHOUT_COFE = """
import json, sys
sys.modules["cofe"] = None  # so that any import of it fails
from PIL import Image
from transformers import AutoModel, AutoModelForImageTextToText, AutoProcessor, pipeline

folder, *paths = sys.argv[1:]
model = AutoModel.from_pretrained(folder, trust_remote_code=True)
processor = AutoProcessor.from_pretrained(folder, trust_remote_code=True)
AutoModelForImageTextToText.from_pretrained(folder, trust_remote_code=True)

def reports(images, **options):
    ids = model.generate(**processor(images=images, return_tensors="pt"), **options)
    return processor.post_process_image_text_to_text(ids)

images = [Image.open(path) for path in paths]
pipe = pipeline("image-text-to-text", model=folder, trust_remote_code=True)
print(json.dumps({
    "batch": reports(images),
    "singly": [reports([image])[0] for image in images],
    "beams": reports(images, num_beams=3),
    "beams_singly": [reports([image], num_beams=3)[0] for image in images],
    "pipeline": [pipe(images=image, text="")[0]["generated_text"] for image in images],
    "patches": [
        [found.patches, *(region.patches for region in found.regions)]
        for found in (model.explain(**processor(images=image, return_tensors="pt")) for image in images)
    ],
}))
"""


def json_lines(capsys, *words):
    status = main([str(word) for word in words])
    return status, [json.loads(line) for line in capsys.readouterr().out.splitlines()]


def test_the_published_folder_works_without_cofe(phantom_run, tmp_path, capsys):
    paths = sorted((phantom_run / "phantoms/images").iterdir())[-5:]
    folder = shutil.copytree(phantom_run / "model", tmp_path / "model")

    got = json.loads(new_python.output_of("-c", WITHOUT_COFE, folder, *paths, env=new_python.offline(tmp_path / "hf")))

    _, lines = json_lines(capsys, "generate", phantom_run, *paths, "--json")
    assert len(set(got["batch"])) > 1
    assert got["batch"] == got["singly"] == got["pipeline"] == [line["report"] for line in lines]
    _, lines = json_lines(capsys, "generate", phantom_run, *paths, "--json", "--num-beams", 3)
    assert got["beams"] == got["beams_singly"] == [line["report"] for line in lines]
    assert any(got["patches"])
    explained = [json_lines(capsys, "explain", folder, path, "--json")[1][0] for path in paths]
    assert got["patches"] == [[each["patches"] for each in (found, *found["regions"])] for found in explained]


def test_the_published_folder_holds_no_training_part_and_no_path(phantom_run):
    for file in (phantom_run / "model").iterdir():
        assert file.suffix in (".jinja", ".json", ".py", ".safetensors")
        assert str(phantom_run.parent).encode() not in file.read_bytes()
    assert b'"contrast.' not in (phantom_run / "model/model.safetensors").read_bytes()


@pytest.mark.parametrize("imports", ["cofe, transformers", "transformers, cofe", "cofe.modeling_cofe, transformers"])
def test_after_importing_cofe_no_remote_code_is_needed(imports, phantom_run):
    code = f"""import sys, {imports}
for kind in (transformers.AutoModel, transformers.AutoProcessor):
    print(type(kind.from_pretrained(sys.argv[1])).__module__)"""
    output = new_python.output_of("-c", code, phantom_run / "model")
    assert output.split() == ["cofe.modeling_cofe", "cofe.processing.processing_cofe"]
