"""The files of a Space that runs the app on a published model."""

from pathlib import Path

from huggingface_hub import SpaceCardData

from cofe.model_cards.pages import render
from cofe.model_cards.wheel import PYTHON_VERSION, requirements, write_wheel
from cofe.processing.files.outputs import staged

GRADIO_VERSION = "6.34.0"  # which the app is tested with
HARDWARE = "cpu-basic"


def write_space(folder: Path, model_id: str, has_own_code: bool = False) -> None:
    """Write app.py, README.md, requirements.txt and cofe's wheel into `folder`, which must be new or empty."""
    name = model_id.rpartition("/")[2]
    card = SpaceCardData(
        title=name,
        sdk="gradio",
        sdk_version=GRADIO_VERSION,
        python_version=PYTHON_VERSION,
        suggested_hardware=HARDWARE,
        app_file="app.py",
        license="apache-2.0",
        models=[model_id],
        short_description="Chest X-ray reports, explained. For research only.",
    )
    with staged(folder) as draft:
        draft.mkdir()
        values = {"model_id": model_id, "name": name, "wheel": write_wheel(draft).name, "has_own_code": has_own_code}
        texts = {
            "app.py": render("space_app.py.jinja", **values),
            "README.md": f"---\n{card.to_yaml()}\n---\n\n{render('space_readme.md.jinja', **values)}",
            "requirements.txt": "\n".join(requirements()),
        }
        for file, text in texts.items():
            (draft / file).write_text(text + "\n", encoding="utf-8", newline="")
