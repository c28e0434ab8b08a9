"""The card of a counterfactual dataset."""

from collections.abc import Iterable, Mapping
from typing import Any

from huggingface_hub import DatasetCard, DatasetCardData

from cofe.model_cards.pages import as_markdown_text, render
from cofe.model_cards.physionet import RULE, is_mimic


def dataset_card(manifest: dict[str, Any], outcomes: Mapping[str, str]) -> str:
    configs = [_configuration("default", "data", manifest["splits"])]
    if augmented := manifest.get("augmented"):
        configs += [_configuration(name, name, splits) for name, splits in augmented["rows"].items() if splits]
    if twins := manifest["twins"]:
        configs += [_configuration(name, name, twins) for name in ("twins", "preference")]
    metadata = DatasetCardData(
        license="other",
        tags=["medical", "chest-x-ray", "counterfactual", "cofe"],
        configs=configs,
    )
    names = {key: as_markdown_text(manifest[key]) for key in ("corpus", "terms")}
    rule = RULE if is_mimic(manifest["corpus"], manifest["terms"]) else None
    body = render("dataset_card.md.jinja", **(manifest | names), outcomes=outcomes, physionet_rule=rule)
    return str(DatasetCard(f"---\n{metadata.to_yaml()}\n---\n{body}\n"))


def _configuration(name: str, folder: str, splits: Iterable[str]) -> dict[str, Any]:
    return {"config_name": name, "data_files": [{"split": split, "path": f"{folder}/{split}-*"} for split in splits]}
