"""IU X-Ray, as Open-i has it and as Kaggle has it."""

import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from cofe.processing.corpora.archives import ARCHIVE_SUFFIXES, read_members, unpack
from cofe.processing.corpora.cache import cache_folder
from cofe.processing.corpora.downloads import download_archive
from cofe.processing.corpora.entries import (
    IU_NAME,
    IU_TERMS,
    MAX_REPORT_BYTES,
    Entry,
    RawCorpus,
    ReadOptions,
    Reason,
)
from cofe.processing.corpora.locating import IMAGE_SUFFIXES, images_by_stem, read_columns, walk_files
from cofe.processing.errors import InputError

DOWNLOAD_NAME = "iu-xray"
OPENI_URL = "https://openi.nlm.nih.gov/imgs/collections/"
REPORTS, IMAGES, UNPACKED_REPORTS = "NLMCXR_reports", "NLMCXR_png", "ecgen-radiology"
KAGGLE_TABLES = ("indiana_reports.csv", "indiana_projections.csv")
_MAX_XML_BYTES = 10 * MAX_REPORT_BYTES


def download_openi() -> Path:
    """Return the cache folder that holds both archives, fetching any that it lacks."""
    base_url = (os.environ.get("COFE_OPENI_URL") or OPENI_URL).rstrip("/")
    if not base_url.startswith(("https://", "http://")):
        raise InputError(f"COFE_OPENI_URL: {base_url!r} is not a web address; start it with https://, or unset it")
    folder = cache_folder(DOWNLOAD_NAME)
    for name in (f"{REPORTS}.tgz", f"{IMAGES}.tgz"):
        download_archive(f"{base_url}/{name}", folder / name)
    return folder


def read_openi(folder: Path, options: ReadOptions) -> RawCorpus:
    """An XML file for each report, and PNG images whose views are not marked."""
    # An archive comes before a folder of the same name, which may be an unpacking that was cut short.
    reports = options.reports or _archive(folder, REPORTS) or folder
    images = options.images or _archive(folder, IMAGES) or folder
    on_disk = images_by_stem(unpack(images, IMAGE_SUFFIXES) if images.is_file() else images)
    if not on_disk:
        raise InputError(f"{images}: holds no images; add {IMAGES}.tgz, or give its place with --images")
    studies = [_study(name, xml, on_disk, images) for name, xml in _documents(reports)]
    if not studies:
        raise InputError(f"{reports}: holds no XML reports; add {REPORTS}.tgz, or give its place with --reports")
    studies.sort(key=lambda study: (len(study.id), study.id))
    return _corpus("iu-openi", studies, folder)


def read_kaggle(folder: Path, options: ReadOptions) -> RawCorpus:
    """A table of reports, a table of views and a folder of images."""
    reports, projections = (folder / name for name in KAGGLE_TABLES)
    for table in (reports, projections):
        if not table.is_file():
            raise InputError(f"{table}: no such file; Kaggle's IU X-Ray needs both {' and '.join(KAGGLE_TABLES)}")
    image_folder = options.images or folder
    on_disk = images_by_stem(image_folder)

    frontals: dict[str, list[str]] = defaultdict(list)
    unmarked: dict[str, list[str]] = defaultdict(list)
    laterals: dict[str, list[str]] = defaultdict(list)
    for uid, filename, projection in read_columns(projections, ("uid", "filename", "projection")):
        # Copies of the corpus convert the images and keep the table, so the extension is not compared.
        path = on_disk.get(filename.split(".")[0], str(image_folder / filename))
        frontals.setdefault(uid, [])
        {"frontal": frontals, "lateral": laterals}.get(projection.lower(), unmarked)[uid].append(path)

    rows = read_columns(reports, ("uid", "findings", "impression"), optional=("indication",))
    studies = [
        # The corpus has one study a patient.
        Entry(uid, uid, findings, impression, frontals.get(uid, []), unmarked[uid], laterals[uid], indication)
        for uid, findings, impression, indication in rows
    ]
    for uid in sorted(frontals.keys() - {study.id for study in studies}):
        studies.append(Entry(uid, uid, left_out=Reason.MISSING_REPORT, detail=f"listed in {projections.name} only"))
    return _corpus("iu-kaggle", studies, folder)


def _corpus(layout: str, studies: list[Entry], folder: Path) -> RawCorpus:
    split_file = folder / "annotation.json"
    return RawCorpus(IU_NAME, IU_TERMS, layout, studies, split_file if split_file.is_file() else None)


def _archive(folder: Path, stem: str) -> Path | None:
    return next(filter(Path.is_file, (folder / f"{stem}{suffix}" for suffix in ARCHIVE_SUFFIXES)), None)


def _documents(reports: Path) -> Iterator[tuple[str, bytes]]:
    if reports.is_file():
        yield from read_members(reports, (".xml",), _MAX_XML_BYTES + 1)
        return
    for path in map(Path, walk_files(reports)):
        if path.suffix.lower() == ".xml":
            with path.open("rb") as file:
                yield path.name, file.read(_MAX_XML_BYTES + 1)


def _study(name: str, xml: bytes, on_disk: dict[str, str], images: Path) -> Entry:
    number = Path(name).stem
    if len(xml) > _MAX_XML_BYTES:
        return Entry(number, number, left_out=Reason.REPORT_TOO_LONG, detail=f"{name}: over {_MAX_XML_BYTES:,} bytes")
    try:
        # Open-i declares no entities, and they are how a small file is made to fill the memory.
        if b"<!ENTITY" in xml.replace(b"\0", b""):
            raise ValueError("declares entities")
        root = ElementTree.fromstring(xml)
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        return Entry(number, number, left_out=Reason.UNREADABLE_REPORT, detail=f"{name}: {error}")

    if (uid := root.find("uId")) is not None:
        number = uid.get("id", number).removeprefix("CXR")
    text = {part.get("Label", "").upper(): "".join(part.itertext()) for part in root.iter("AbstractText")}
    stems = [image.get("id", "") for image in root.iter("parentImage")]
    paths = [on_disk.get(stem, f"{images}{os.sep}{stem}.png") for stem in stems]
    findings, impression, indication = (text.get(name, "") for name in ("FINDINGS", "IMPRESSION", "INDICATION"))
    return Entry(number, number, findings, impression, unmarked_images=paths, indication=indication)
