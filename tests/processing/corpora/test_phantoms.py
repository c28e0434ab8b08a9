import numpy as np
import pytest
from PIL import Image

from cofe import InputError, load_labeler
from cofe.processing.corpora.phantoms import PHANTOM_FINDINGS, choose_findings, draw_phantom, mask_path, write_phantoms
from cofe.processing.files.tables import read_table
from cofe.processing.vocabulary import CHEXPERT

PAIR = ("Cardiomegaly", "Pleural Effusion")


@pytest.mark.parametrize("finding", PHANTOM_FINDINGS)
def test_a_lesion_is_small_and_on_the_side_that_the_report_names(finding):
    for seed in range(12):
        phantom = draw_phantom([finding], np.random.default_rng(seed))
        mask = phantom.masks[finding]
        assert 0 < mask.reshape(12, 16, 12, 16).any(axis=(1, 3)).sum() <= 14
        on_patients_right = np.nonzero(mask)[1].mean() < 96
        assert on_patients_right == ("right" in phantom.report)


def test_fainter_phantoms_differ_only_in_their_lesions_contrast():
    kept = []
    for seed in range(12):
        plain, faint = (draw_phantom(["Lung Lesion"], np.random.default_rng(seed), least) for least in (1, 0.2))
        mask = plain.masks["Lung Lesion"]
        assert faint.report == plain.report and (faint.pixels == plain.pixels)[~mask].all()
        kept.append(1 - (plain.pixels.astype(int) - faint.pixels).max() / 128)  # a nodule adds about half of white
    assert 0.1 < min(kept) < 0.45 and 0.8 < max(kept) <= 1


def test_the_labeler_reads_the_truth_from_the_varied_reports():
    generators = [np.random.default_rng(seed) for seed in range(150)]
    drawn = [draw_phantom(choose_findings(rng), rng) for rng in generators]
    labels = load_labeler().label([phantom.report for phantom in drawn])
    assert [{CHEXPERT.findings[i] for i in np.flatnonzero(row[:13] == 1)} for row in labels] == [
        set(p.masks) for p in drawn
    ]
    assert len({phantom.report for phantom in drawn}) > 100


def test_a_pair_co_occurs_in_training_but_not_in_test(tmp_path):
    write_phantoms(tmp_path, 200, pair=PAIR)
    seen = {"train": set(), "validation": set(), "test": set()}
    for row in read_table(tmp_path / "studies.csv").rows:
        seen[row["split"]].add(tuple(mask_path(tmp_path, row["id"], name).exists() for name in PAIR))
        assert Image.open(tmp_path / row["image"]).size == (192, 192)
    assert seen["train"] == {(False, False), (True, True)}
    assert seen["test"] >= {(True, False), (False, True)}


def test_an_unknown_pair_is_refused(tmp_path):
    with pytest.raises(InputError, match="name two of Cardiomegaly"):
        write_phantoms(tmp_path, 5, pair=("Edema", "Cardiomegaly"))
