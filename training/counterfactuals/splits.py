"""Counterfactual splits on disk: Parquet and a card, which `datasets.load_dataset` opens with no script."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy import ndimage
from tqdm import tqdm

from cofe.model_cards.dataset_card import dataset_card
from cofe.patches import swap_patches
from cofe.processing.corpora.annotations import Box
from cofe.processing.errors import InputError
from cofe.processing.files.formats import read_record
from cofe.processing.image_processing_cofe import CoFEImageProcessor
from cofe.processing.vocabulary import CHEXPERT
from cofe.training.counterfactuals.augmented_splits import Augmented, read_augmented, write_augmented
from cofe.training.counterfactuals.rows import OUTCOMES, Counterfactual, summarize
from cofe.training.counterfactuals.twin_splits import read_twins, summarize_twins, write_twins
from cofe.training.counterfactuals.twins import Split, TwinMaker, TwinRow
from cofe.training.data.images import ImageFiles, png_cell, read_picture
from cofe.training.data.studies import Studies

FORMAT_VERSION = 1
MANIFEST = "mining.json"
_ROWS_A_GROUP, _ROWS_A_FILE = 100, 5000
_CONTENT = ("image", "report", "negative_report", "counterfactual_image")


@dataclass(frozen=True)
class MinedSplits:
    rows: Mapping[str, Sequence[Counterfactual]]
    grid: int
    image_size: int
    corpus: str
    terms: str
    settings: dict[str, Any]
    augmented: Augmented | None = None  # the `pcss` and `cube` configurations
    twins: Mapping[str, Sequence[TwinRow]] = field(default_factory=dict)  # by split

    def manifest(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "grid": [self.grid, self.grid],
            "image_size": self.image_size,
            "corpus": self.corpus,
            "terms": self.terms,
            "settings": self.settings,
            "splits": {split: summarize(rows) for split, rows in self.rows.items()},
            "augmented": self.augmented and self.augmented.manifest(),
            "twins": {split: summarize_twins(rows) for split, rows in self.twins.items() if rows},
        }

    def sorted_by(self, key: Callable[[str, str], Any]) -> "MinedSplits":
        """`key` takes a split and a study's id. The rows of one study keep their order."""
        rows = {split: sorted(rows, key=lambda row: key(split, row.id)) for split, rows in self.rows.items()}
        augmented = self.augmented and self.augmented.changed(
            lambda split, rows: sorted(rows, key=lambda row: key(split, row["id"]))
        )
        twins = {split: sorted(rows, key=lambda row: key(split, row.id)) for split, rows in self.twins.items()}
        return replace(self, rows=rows, augmented=augmented, twins=twins)

    def in_order_of(self, studies: Mapping[str, Studies]) -> "MinedSplits":
        """As they were mined. A private corpus's rows are published in another order."""
        return self.sorted_by(lambda split, study: studies[split].position.get(study, -1))


def write_splits(folder: Path, mined: MinedSplits, studies: Mapping[str, Studies] | None = None) -> None:
    """Write to the new `folder`. Without `studies` it gets ids and patches alone: no image and no report."""
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    schema = _features(with_content=studies is not None).arrow_schema
    (folder / "data").mkdir(parents=True)
    for split, rows in mined.rows.items():
        starts = range(0, len(rows), _ROWS_A_FILE)
        with tqdm(total=len(rows), desc=f"Writing {split}", disable=studies is None) as progress:
            for number, start in enumerate(starts):
                with ParquetWriter(
                    folder / f"data/{split}-{number:05d}-of-{len(starts):05d}.parquet", schema
                ) as writer:
                    for first in range(start, min(start + _ROWS_A_FILE, len(rows)), _ROWS_A_GROUP):
                        group = rows[first : first + _ROWS_A_GROUP]
                        records = [_record(row, mined, studies, split) for row in group]
                        writer.write_table(pa.Table.from_pylist(records, schema))
                        progress.update(len(group))
    if mined.augmented is not None:
        write_augmented(folder, mined.augmented, studies)
    processor = CoFEImageProcessor(mined.image_size)
    splits = {name: Split(each, ImageFiles(each.image_paths, processor)) for name, each in (studies or {}).items()}
    for split, twins in mined.twins.items():
        if twins:
            write_twins(folder, split, twins, TwinMaker(splits[split], splits["train"], mined.grid) if splits else None)
    manifest = mined.manifest() | {"ids_only": studies is None}
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")
    (folder / "README.md").write_text(dataset_card(manifest, OUTCOMES), encoding="utf-8")


def read_splits(folder: Path) -> MinedSplits:
    """The ids and patches of either form."""
    from pyarrow import ArrowException
    from pyarrow.parquet import read_table

    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder}: holds no {MANIFEST}; name a folder that `cofe mine` wrote")
    columns = [column.name for column in fields(Counterfactual)]
    manifest = read_record(folder / MANIFEST, FORMAT_VERSION, "copy it again, or mine again")
    try:
        rows = {}
        for split, summary in manifest["splits"].items():
            tables = [read_table(path, columns=columns) for path in sorted(folder.glob(f"data/{split}-*.parquet"))]
            rows[split] = [Counterfactual(**record) for table in tables for record in table.to_pylist()]
            if len(rows[split]) != summary["pairs"]:
                raise ValueError(f"{split} has {len(rows[split])} of its {summary['pairs']} rows")
        described = [manifest[key] for key in ("image_size", "corpus", "terms", "settings")]
        augmented = read_augmented(folder, manifest["augmented"]) if manifest.get("augmented") else None
        twins = read_twins(folder, manifest.get("twins", {}))
        return replace(MinedSplits(rows, int(manifest["grid"][0]), *described), augmented=augmented, twins=twins)
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, OSError, ArrowException) as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"{folder}: is damaged ({cause}); copy it again, or mine again") from error


def read_for_training(folder: Path, train: Studies, grid: int) -> MinedSplits:
    """The training split of `folder`, if it was mined from these studies on this grid."""
    mined = read_splits(folder)
    if "train" not in mined.rows:
        raise InputError(f"{folder}: has no train split; mine that one too")
    if mined.grid != grid:
        raise InputError(f"{folder}: has {mined.grid} patches a side and this image encoder has {grid}; mine again")
    check_against(mined, folder, {"train": train})
    for row in mined.rows["train"]:
        if row.flipped and not train.labels[train.position[row.id], row.label]:
            raise InputError(
                f"{folder}: study {row.id!r} lacks {CHEXPERT.classes[row.label]} here; use the labels it was mined with"
            )
    augmented = mined.augmented and mined.augmented.only("train")
    return replace(mined, rows={"train": mined.rows["train"]}, augmented=augmented, twins={}).in_order_of(
        {"train": train}
    )


def read_regions(folder: Path, split: str, ids: Sequence[str]) -> dict[str, list[Box]]:
    """By study, a box around each group of patches whose swap removed a finding. `ids` are the split's studies."""
    mined = read_splits(folder)
    if split not in mined.rows:
        raise InputError(f"{folder}: has no {split} split; mine that one with `cofe mine --splits {split}`")
    if strangers := {row.id for row in mined.rows[split]} - set(ids):
        raise InputError(f"{folder}: study {min(strangers)!r} is not in the {split} split; use the data it came from")
    regions: dict[str, list[Box]] = {}
    for row in mined.rows[split]:
        if row.flipped and row.label < len(CHEXPERT.findings):
            swapped = np.isin(np.arange(mined.grid**2), row.patches).reshape(mined.grid, mined.grid)
            for down, across in ndimage.find_objects(ndimage.label(swapped, np.ones((3, 3)))[0]):
                corners = (each / mined.grid for each in (across.start, down.start, across.stop, down.stop))
                regions.setdefault(row.id, []).append(Box(row.label, *corners))
    return regions


def check_against(mined: MinedSplits, folder: Path, studies: Mapping[str, Studies]) -> None:
    """Raise unless every row of the splits in `studies` can be rebuilt from them."""
    for split in mined.rows.keys() & studies.keys():
        twins = mined.twins.get(split, ())
        own = [*(row.id for row in mined.rows[split]), *(row.id for row in twins)]
        donors = [*(row.negative_id for row in mined.rows[split]), *(row.donor_id for row in twins)]
        for name, named in ((split, own), ("train", [*donors, *(row.sham_id for row in twins)])):
            if study := next((each for each in named if each and each not in studies[name].position), None):
                raise InputError(
                    f"{folder}: study {study!r} is not in the {name} split; use the data and images it came from"
                )
        for row in mined.rows[split]:
            if row.flipped and not (row.negative_id and row.patches and set(row.patches) <= set(range(mined.grid**2))):
                raise InputError(f"{folder}: the flip of study {row.id!r} has no valid donor or patches; mine again")


def _features(with_content: bool) -> Any:
    from datasets import ClassLabel, Features, Image, List, Value

    label, text = ClassLabel(names=list(CHEXPERT.classes)), Value("string")
    columns = {
        "id": text,
        "image": Image(),
        "report": text,
        "label": label,
        "negative_id": text,
        "negative_report": text,
        "negative_label": label,
        "bleu": Value("float64"),
        "patches": List(Value("int32")),
        "counterfactual_image": Image(),
        "counterfactual_label": label,
        "flipped": Value("bool"),
        "sham_flipped": Value("bool"),
        "sham_id": text,
        "outcome": text,
    }
    return Features({name: kind for name, kind in columns.items() if with_content or name not in _CONTENT})


def _record(
    row: Counterfactual, mined: MinedSplits, studies: Mapping[str, Studies] | None, split: str
) -> dict[str, Any]:
    record = asdict(row) | {"flipped": row.flipped}
    if studies is None:
        return record
    own, train = studies[split], studies["train"]
    study = own.position[row.id]
    picture = read_picture(own.image_paths[study], mined.image_size)
    record |= {"image": png_cell(picture), "report": own.reports[study]}
    if row.negative_id is not None:
        donor = train.position[row.negative_id]
        record["negative_report"] = train.reports[donor]
        if row.flipped:
            donated = read_picture(train.image_paths[donor], mined.image_size)
            swapped = swap_patches(torch.from_numpy(picture), torch.from_numpy(donated), row.patches, mined.grid)
            record["counterfactual_image"] = png_cell(swapped.numpy())
    return record
