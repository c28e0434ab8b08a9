"""The `twins` and `preference` configurations of a counterfactual dataset."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from tqdm import tqdm

from cofe.inference.processes import in_batches
from cofe.processing.twins.lungs import LUNG_SIDES
from cofe.processing.twins.planting import PAINTERS
from cofe.training.counterfactuals.twins import KINDS, REMOVE, TwinMaker, TwinRow
from cofe.training.data.images import png_cell

PROMPT = "Write the findings section of the radiology report for this chest X-ray."
_ROWS_A_GROUP = 100
_DESCRIBED = ("id", "kind", "finding", "side")


def summarize_twins(rows: Sequence[TwinRow]) -> dict[str, Any]:
    kinds = Counter(row.kind for row in rows)
    return {"rows": len(rows), "studies": len({row.id for row in rows}), **{kind: kinds[kind] for kind in KINDS}}


def write_twins(folder: Path, split: str, rows: Sequence[TwinRow], maker: TwinMaker | None) -> None:
    """Without a `maker`, no image and no word of a report is written."""
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    with ExitStack() as files:
        writers = []
        for name, features in _features(with_content=maker is not None).items():
            (folder / name).mkdir(exist_ok=True)
            writers.append(files.enter_context(ParquetWriter(folder / _file(name, split), features.arrow_schema)))
        groups = in_batches(rows, _ROWS_A_GROUP)
        for group in tqdm(groups, f"Writing the twins of {split}", disable=maker is None):
            records = [asdict(row) | ({} if maker is None else _content(row, maker)) for row in group]
            for writer in writers:
                writer.write_table(pa.Table.from_pylist(records, writer.schema))


def read_twins(folder: Path, manifest: Mapping[str, Mapping[str, int]]) -> dict[str, list[TwinRow]]:
    from pyarrow.parquet import read_table

    rows = {}
    for split, summary in manifest.items():
        table = read_table(folder / _file("twins", split), columns=[column.name for column in fields(TwinRow)])
        rows[split] = [TwinRow(**record) for record in table.to_pylist()]
        if len(rows[split]) != summary["rows"]:
            raise ValueError(f"twins has {len(rows[split])} of its {summary['rows']} {split} rows")
        if not all(map(_can_be_made, rows[split])):
            raise ValueError("twins has a row that this version cannot make")
    return rows


def _can_be_made(row: TwinRow) -> bool:
    if row.kind == REMOVE:
        return bool(row.donor_id and row.sham_id and row.patches)
    return row.kind in KINDS and row.finding in PAINTERS and row.side in LUNG_SIDES and row.seed is not None


def _file(configuration: str, split: str) -> str:
    return f"{configuration}/{split}-00000-of-00001.parquet"


def _content(row: TwinRow, maker: TwinMaker) -> dict[str, Any]:
    """The columns of both configurations. The preference is in the conversational form that TRL documents."""
    start, twin, sham = (each.study for each in maker.triplet(row))
    image, twin_image, sham_image = (png_cell((each.frontal().pixels * 255).round()) for each in (start, twin, sham))
    return {
        "image": image,
        "twin_image": twin_image,
        "sham_image": sham_image,
        "report": start.report,
        "twin_report": twin.report,
        "images": [twin_image],
        "prompt": [{"role": "user", "content": PROMPT}],
        "chosen": [{"role": "assistant", "content": twin.report}],
        "rejected": [{"role": "assistant", "content": start.report}],
    }


def _features(with_content: bool) -> dict[str, Any]:
    from datasets import Features, Image, List, Value

    text = Value("string")
    preference = dict.fromkeys(_DESCRIBED, text)
    twins = preference | {"zone": text, "box": List(Value("float64")), "seed": Value("int64")}
    twins |= {"donor_id": text, "sham_id": text, "patches": List(Value("int32"))}
    if with_content:
        twins |= {name: Image() for name in ("image", "twin_image", "sham_image")}
        twins |= {"report": text, "twin_report": text}
        turns = List({"role": text, "content": text})
        preference |= {"images": List(Image()), "prompt": turns, "chosen": turns, "rejected": turns}
    return {"twins": Features(twins), "preference": Features(preference)}
