"""The prepared-data folder: a saved `DatasetDict`, a manifest, and the list of rows left out."""

import json
import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cofe.processing.corpora.entries import IU_NAME, MIMIC_NAME, SPLITS, Entry, NamedBox, RawCorpus
from cofe.processing.corpora.leaks import image_keys
from cofe.processing.corpora.selection import may_be_mislabelled
from cofe.processing.errors import InputError
from cofe.processing.files.formats import read_record
from cofe.processing.files.tables import write_csv
from cofe.processing.vocabulary import CHEXPERT, NORMAL, Vocabulary

if TYPE_CHECKING:
    from datasets import Dataset, DatasetDict

logger = logging.getLogger(__name__)

# Only data without reports has the later version, since a cofe that reads up to 1 would take it for blank reports.
FORMAT_VERSION, _VERSION_WITH_REPORTS = 2, 1
MANIFEST, LEFT_OUT = "cofe_data.json", "left_out.csv"
_TEXT_COLUMNS = ("id", "patient_id", "image_path", "report", "impression")
WHOLE_STUDY_COLUMNS = ("lateral_path", "indication")  # each is stored only where some study has one
_PATH_COLUMNS = ("image_path", "lateral_path")
_IMAGES_TO_PROBE = 20


@dataclass(frozen=True)
class Corpus:
    """`splits` has train, validation and test, with the columns id, patient_id, image_path, report, impression and
    labels. `labeler` names what made the labels, and `vocabulary` their classes. If any study has a lateral view or an
    indication, there is a column lateral_path or indication, which is blank for the others.

    Without reports, the texts are blank and `given_labels` stands in for `labels`: 1, 0 or -1 (unknown) for each of
    `labelled`. Any corpus may have a column `boxes`. `names` gives the finding that each of the source's names means.
    """

    splits: "DatasetDict"
    name: str
    terms: str
    labeler: str
    vocabulary: Vocabulary = CHEXPERT
    is_equalised: bool = False  # whether the images are histogram-equalised
    has_reports: bool = True
    labelled: tuple[str, ...] = ()
    names: dict[str, str] = field(default_factory=dict)
    section: str = "findings"  # which part of the source's reports the column `report` holds

    def require_reports(self, source: str | Path) -> None:
        if not self.has_reports:
            raise InputError(
                f"{source}: has labels or boxes, and this needs reports; give it to `cofe train` as --extra-data, "
                "beside a corpus with reports, or score a model on it with `cofe evaluate MODEL --data`"
            )

    def studies(self, split: str) -> dict[str, list[Any]]:
        """The columns of a split that must not be empty."""
        if split not in self.splits or not len(self.splits[split]):
            raise InputError(f"{self.name}: has no studies in a split called {split!r}; choose another with --split")
        return self.splits[split][:]

    def leaks(self, split: str) -> list[str]:
        """Warnings for the scores of `split`: what it shares with the splits that train and choose a model."""
        names = SPLITS[: SPLITS.index(split) + 1]
        earlier = {name: self.splits[name].select_columns(["patient_id", "image_path"])[:] for name in names}
        scored = earlier.pop(split)
        keys = image_keys(path for part in (scored, *earlier.values()) for path in part["image_path"])
        warnings = []
        for name, part in earlier.items():
            patients, images = set(part["patient_id"]), {keys[path] for path in part["image_path"]}
            counts = {
                "a patient": sum(patient in patients for patient in scored["patient_id"]),
                "an image": sum(keys[path] in images for path in scored["image_path"]),
            }
            warnings += [
                f"The {split} split leaks: {count} of its {len(self.splits[split])} studies share {what} with the "
                f"{'training' if name == 'train' else name} split, so its scores may be too high."
                for what, count in counts.items()
                if count
            ]
        return warnings


def is_prepared(path: str | Path) -> bool:
    return (Path(path) / MANIFEST).is_file()


def write_prepared(corpus: RawCorpus, draft: Path, vocabulary: Vocabulary, details: dict[str, Any]) -> None:
    """Write to `draft`, a sibling of the final folder, so that a path relative to one holds for the other."""
    kept = corpus.kept()
    paths = (path for study in kept for path in (study.image_path, study.lateral_path) if path)
    root = os.path.commonpath({path.rpartition(os.sep)[0] or os.sep for path in paths})
    labelled = list(dict.fromkeys(name for study in kept for name in study.given or ()))
    splits = {
        split: _dataset(corpus, [study for study in kept if study.split == split], root, vocabulary, labelled)
        for split in SPLITS
    }
    _save_quietly(splits, draft)

    left_out = [
        {"id": study.id, "reason": study.left_out.value, "detail": study.detail}
        for study in corpus.studies
        if study.left_out
    ]
    write_csv(draft / LEFT_OUT, ["id", "reason", "detail"], left_out)
    manifest = {
        "format_version": _VERSION_WITH_REPORTS if corpus.has_reports else FORMAT_VERSION,
        "name": corpus.name,
        "terms": corpus.terms,
        "layout": corpus.layout,
        "classes": vocabulary.classes,
        "sentence_breaks": True,
        "image_root": root,
        "image_root_relative": _relative(Path(root), draft),
        **({} if corpus.has_reports else {"has_reports": False, "labelled": labelled}),
        **({"names": corpus.names} if corpus.names else {}),
        **details,
    }
    (draft / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")


def load_prepared(path: str | Path) -> Corpus:
    """Load what `prepare` wrote, with absolute image paths."""
    import pyarrow as pa
    from datasets import Dataset, DatasetDict

    folder = Path(path)
    manifest = _read_manifest(folder)
    try:
        stored = DatasetDict.load_from_disk(str(folder), keep_in_memory=True)
        tables = {split: stored[split].data.table for split in SPLITS}
        paths = {split: table["image_path"].to_pylist() for split, table in tables.items()}
    except (OSError, ValueError, KeyError, TypeError, IndexError, pa.ArrowException) as error:
        raise InputError(f"{folder}: the prepared data is damaged ({error}); run `cofe prepare` again") from error

    root = _find_image_root(folder, manifest, [image for images in paths.values() for image in images])
    splits = DatasetDict()
    for split, table in tables.items():
        for name in set(_PATH_COLUMNS).intersection(table.column_names):
            absolute = [image and os.path.normpath(f"{root}/{image}") for image in table[name].to_pylist()]
            table = table.set_column(table.column_names.index(name), name, pa.array(absolute, pa.string()))
        splits[split] = Dataset(table)
    is_sound = "sentence_breaks" in manifest or manifest["name"] == IU_NAME or manifest["labeler"].startswith("file:")
    if not is_sound and any(may_be_mislabelled(table["report"].to_pylist()) for table in tables.values()):
        logger.warning(
            "Warning: %s was prepared by a cofe that ran a report's lines together and took placeholders for normal "
            "studies, so its labels may be wrong; run `cofe prepare` on the corpus again, with a new --out",
            folder,
        )
    vocabulary = Vocabulary(tuple(manifest["classes"][:-1]))
    # R2Gen's copy of MIMIC-CXR holds MIMIC-CXR-JPG's images too.
    is_equalised = manifest["name"] == MIMIC_NAME and manifest.get("layout") in ("mimic-jpg", "r2gen")
    given = manifest.get("has_reports", True), tuple(manifest.get("labelled", ())), manifest.get("names", {})
    described = manifest["name"], manifest["terms"], manifest["labeler"], vocabulary, is_equalised
    return Corpus(splits, *described, *given, section=manifest.get("section", "findings"))


def _dataset(
    corpus: RawCorpus, studies: Sequence[Entry], image_root: str, vocabulary: Vocabulary, labelled: list[str]
) -> "Dataset":
    from datasets import Dataset, Features, List, Value

    added = [name for name in WHOLE_STUDY_COLUMNS if any(getattr(study, name) for study in corpus.kept())]
    columns = {name: [getattr(study, name) for study in studies] for name in (*_TEXT_COLUMNS, *added)}
    for name in columns.keys() & _PATH_COLUMNS:
        columns[name] = [path.removeprefix(image_root).lstrip(os.sep).replace(os.sep, "/") for path in columns[name]]
    features = Features({name: Value("string") for name in columns})
    if corpus.has_reports:
        columns["labels"] = [study.labels for study in studies]
        features["labels"] = List(Value("int8"), length=len(vocabulary.classes))
    else:
        columns["given_labels"] = [[(study.given or {}).get(name, -1) for name in labelled] for study in studies]
        features["given_labels"] = List(Value("int8"))
    if corpus.boxes:
        columns["boxes"] = [[box._asdict() for box in corpus.boxes.get(study.image_path, ())] for study in studies]
        features["boxes"] = List(
            {name: Value("string" if name == "finding" else "float64") for name in NamedBox._fields}
        )
    return Dataset.from_dict(columns, features=features)


def _save_quietly(splits: dict[str, "Dataset"], folder: Path) -> None:
    import datasets

    shows_progress = datasets.is_progress_bar_enabled()
    if shows_progress:
        datasets.disable_progress_bars()
    try:
        # Left to itself, `datasets` may write no shard for an empty split and then fail to load it.
        datasets.DatasetDict(splits).save_to_disk(str(folder), num_shards=dict.fromkeys(SPLITS, 1))
    finally:
        if shows_progress:
            datasets.enable_progress_bars()


def _relative(root: Path, folder: Path) -> str:
    try:
        return Path(os.path.relpath(root.resolve(), folder.resolve())).as_posix()
    except ValueError:  # On Windows, no relative path leads to another drive.
        return str(root)


def _read_manifest(folder: Path) -> dict[str, Any]:
    if not folder.exists():
        raise InputError(f"{folder}: no such folder; check the path")
    if not is_prepared(folder):
        raise InputError(f"{folder}: not prepared data; make some with `cofe prepare {folder} --out DATA`")
    cure = "run `cofe prepare` again"
    manifest = read_record(folder / MANIFEST, FORMAT_VERSION, cure)
    keys = ("name", "terms", "labeler", "image_root", "image_root_relative")
    has_classes = isinstance(manifest.get("classes"), list) and manifest["classes"][-1:] == [NORMAL]
    names, labelled = manifest.get("names", {}), manifest.get("labelled", [])
    has_names = isinstance(names, dict) and isinstance(labelled, list) and all(str(name) in names for name in labelled)
    if not (has_classes and has_names) or not all(isinstance(manifest.get(key), str) for key in keys):
        raise InputError(f"{folder / MANIFEST}: is damaged; {cure}")
    return manifest


def _find_image_root(folder: Path, manifest: dict[str, Any], images: list[str]) -> Path:
    """The images either moved together with the data or stayed where they were."""
    probes = images[:: max(1, len(images) // _IMAGES_TO_PROBE)]
    roots = ((folder / manifest["image_root_relative"]).resolve(), Path(manifest["image_root"]))
    found = {root: sum((root / image).is_file() for image in probes) for root in roots}
    root = max(found, key=found.__getitem__)
    if not found[root]:
        raise InputError(
            f"{folder}: its images are no longer in {manifest['image_root']}; "
            f'set "image_root" in {MANIFEST} to their new folder, or run `cofe prepare` again'
        )
    return root
