"""A corpus of phantoms: drawn chests whose findings, and where they are, are known exactly."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image
from tqdm import tqdm

from cofe.processing.corpora.phantom_images import LESIONS, draw_chest, draw_lateral
from cofe.processing.errors import InputError
from cofe.processing.files.tables import write_csv

PHANTOM_FINDINGS = tuple(LESIONS)
PREVALENCE = 0.16
_SPLIT_SHARES = {"train": 0.75, "validation": 0.1, "test": 0.15}
# For each finding, in the order reported: ways to affirm it, and ways to deny it. An empty one leaves it unmentioned.
_SENTENCES = {
    "Cardiomegaly": (
        ("The heart is enlarged.", "There is cardiomegaly.", "The cardiac silhouette is enlarged."),
        ("The heart is normal in size.", "Heart size is within normal limits.", "There is no cardiomegaly."),
    ),
    "Consolidation": (
        ("There is consolidation in the {side} {zone} lung.", "Patchy consolidation fills the {side} {zone} zone."),
        ("No focal consolidation.", "There is no consolidation.", ""),
    ),
    "Lung Lesion": (
        ("A nodule is seen in the {side} {zone} lung.", "There is a round nodule in the {side} {zone} zone."),
        ("No pulmonary nodule is seen.", "", ""),
    ),
    "Pleural Effusion": (
        ("There is a {side} pleural effusion.", "A pleural effusion is present on the {side}."),
        ("No pleural effusion.", "There is no pleural effusion.", ""),
    ),
    "Pneumothorax": (
        ("There is a {side} apical pneumothorax.", "A pneumothorax is seen at the {side} apex."),
        ("No pneumothorax.", "There is no pneumothorax.", "No pneumothorax is seen."),
    ),
    "Support Devices": (
        ("A pacemaker overlies the {side} chest.", "There is a pacemaker on the {side}."),
        ("",),
    ),
}
_CLOSINGS = ("The bones are intact.", "The trachea is midline.", "The soft tissues are unremarkable.", "")
HIDDEN_NODULE = "A nodule is seen behind the heart."
_SYMPTOMS = {"Cardiomegaly": "Swollen ankles.", "Consolidation": "Fever and cough.", "Pneumothorax": "Chest pain."}
_INDICATIONS = (*_SYMPTOMS.values(), *("Routine check.", "Before surgery.", "") * 3)


@dataclass(frozen=True)
class Phantom:
    pixels: np.ndarray  # [side, side], 8 bits
    masks: dict[str, np.ndarray]  # for each finding present, the pixels that it changed
    report: str


def draw_phantom(findings: list[str], rng: np.random.Generator, faintest: float = 1.0) -> Phantom:
    pixels, lesions = draw_chest(findings, rng, faintest)
    sentences = [
        rng.choice(affirming).format(**lesions[finding].place) if finding in lesions else rng.choice(denying)
        for finding, (affirming, denying) in _SENTENCES.items()
    ]
    report = " ".join(filter(None, [*sentences, rng.choice(_CLOSINGS)]))
    return Phantom(pixels, {name: lesion.mask for name, lesion in lesions.items()}, report)


def choose_findings(rng: np.random.Generator, pair: tuple[str, str] | None = None, coupling: float = 1.0) -> list[str]:
    """Independent findings, except that with probability `coupling` the second of `pair` copies the first."""
    present = {name: rng.random() < PREVALENCE for name in PHANTOM_FINDINGS}
    if pair is not None and rng.random() < coupling:
        present[pair[1]] = present[pair[0]]
    return [name for name in PHANTOM_FINDINGS if present[name]]


def write_phantoms(
    folder: Path,
    count: int,
    seed: int = 0,
    pair: tuple[str, str] | None = None,
    coupling: float = 1.0,
    faintest: float = 1.0,
    whole: bool = False,
) -> None:
    """Write `studies.csv`, `images/` and `masks/`. `pair` co-occurs in training and validation, but not in test.

    A `whole` study also has an indication and, in `laterals/`, a lateral view.
    """
    if pair is not None and (pair[0] == pair[1] or not set(pair) <= set(PHANTOM_FINDINGS)):
        raise InputError(f"phantom_pair is {list(pair)}; name two of {', '.join(PHANTOM_FINDINGS)}")
    (folder / "images").mkdir(parents=True)
    (folder / "masks").mkdir()
    if whole:
        (folder / "laterals").mkdir()
    splits = [split for split, share in _SPLIT_SHARES.items() for _ in range(round(share * count))]
    rows = []
    for number, split in enumerate(tqdm((splits + ["test"] * count)[:count], desc="Drawing phantoms")):
        rng = np.random.default_rng([seed, number])
        phantom = draw_phantom(choose_findings(rng, None if split == "test" else pair, coupling), rng, faintest)
        study = f"phantom-{number:05d}"
        Image.fromarray(phantom.pixels).save(folder / "images" / f"{study}.png", compress_level=1)
        for finding, mask in phantom.masks.items():
            Image.fromarray(mask).save(mask_path(folder, study, finding))
        rows.append({"id": study, "image": f"images/{study}.png", "report": phantom.report, "split": split})
        if whole:
            rows[-1] |= _rest_of_study(phantom, folder, f"laterals/{study}.png", rng)
    write_csv(folder / "studies.csv", ["id", "image", "report", *["lateral_path", "indication"] * whole, "split"], rows)


def _rest_of_study(phantom: Phantom, folder: Path, lateral: str, rng: np.random.Generator) -> dict[str, str]:
    """Some gain a nodule that only the lateral shows. Half of the time, a finding's symptom is in the indication."""
    findings, report = list(phantom.masks), phantom.report
    is_hidden = "Lung Lesion" not in findings and rng.random() < PREVALENCE
    if is_hidden:
        report = f"{report.replace(_SENTENCES['Lung Lesion'][1][0], '')} {HIDDEN_NODULE}".replace("  ", " ")
    Image.fromarray(draw_lateral(findings, is_hidden, rng)).save(folder / lateral, compress_level=1)
    symptoms = [words for name, words in _SYMPTOMS.items() if name in findings and rng.random() < 0.5]
    return {"report": report, "lateral_path": lateral, "indication": " ".join(symptoms) or rng.choice(_INDICATIONS)}


def mask_path(folder: Path, study: str, finding: str) -> Path:
    return folder / "masks" / f"{study}-{finding.lower().replace(' ', '-')}.png"
