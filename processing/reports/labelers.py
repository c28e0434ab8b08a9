"""The labelers, and the one way to name them."""

from pathlib import Path

from cofe.processing.errors import InputError
from cofe.processing.reports.interface import Labeler
from cofe.processing.reports.label_file import LabelFile
from cofe.processing.reports.rule_labeler import RuleLabeler


def load_labeler(spec: Labeler | str | Path = "rules") -> Labeler:
    """Load a labeler, which reads the findings in reports. `spec` is its name or its file.

    - `rules`, or a vocabulary (`.yaml`) that extends it
    - `chexbert`, `chexbert:org/repo[/file]` on the Hub, or a checkpoint (`.pth`, `.pt`, `.bin`, `.safetensors`)
    - a table of labels, such as MIMIC-CXR's CheXpert CSV
    """
    if not isinstance(spec, str | Path):
        return spec
    if spec == "rules":
        return RuleLabeler()
    path = Path(spec)
    on_hub = isinstance(spec, str) and spec.partition(":")[0] == "chexbert"
    if not on_hub and not path.is_file():
        raise InputError(
            f"{spec}: no such labeler or file; give 'rules', 'chexbert', a vocabulary, a checkpoint or a label file"
        )
    if on_hub or path.suffix.lower() in (".pth", ".pt", ".bin", ".safetensors"):
        # Imported here because torch takes seconds to load.
        from cofe.processing.reports.chexbert import CheXbertLabeler

        return CheXbertLabeler.from_hub(str(spec).partition(":")[2]) if on_hub else CheXbertLabeler(path)
    if path.suffix.lower() in (".yaml", ".yml"):
        return RuleLabeler(path)
    return LabelFile(path)
