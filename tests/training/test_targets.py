from itertools import product

import numpy as np
import pytest
import torch
from small_models import QUICK_RUN

import cofe
from cofe.processing.reports.defects import DEFECTS, find_defects
from cofe.processing.reports.garbling import is_garbled
from cofe.processing.reports.vocabularies import load_vocabulary
from cofe.processing.vocabulary import CHEXPERT, SIDES, ZONES, Status
from cofe.training.data.cleaning import cleaned_reports
from cofe.training.data.consensus import best_together, find_consensus, ridge_regression
from cofe.training.data.phrasebook import collect_phrases
from cofe.training.data.targets import consensus_targets
from cofe.training.stages.decoder import DecoderExamples

LABELER = cofe.load_labeler()
EAST = "The lungs are clear. Heart size is normal. No pleural effusion or pneumothorax. Bony structures are intact."
WEST = "Cardiomediastinal silhouette is unremarkable. There is no focal consolidation. The trachea is midline."


def affirmed(report):
    return LABELER.label([report])[0, :13] == Status.POSITIVE


def two_sites():
    site = np.arange(40) % 2
    features = np.random.default_rng(0).normal(size=(40, 6)) + 4 * site[:, None]
    reports = [(EAST, WEST)[each] for each in site]
    reports[0] = "Seen by Dr. Placeholder. " + WEST
    return site, find_consensus(reports, [str(study) for study in range(40)], features, LABELER, 0)


@pytest.mark.parametrize(
    ("report", "defect"),
    [
        (EAST, None),
        ("Right basilar opacity. The left lung is clear.", None),
        ("There is a nodule. The lungs are otherwise clear.", None),
        ("The heart is enlarged. Mediastinal contours are normal.", None),
        ("The XXXX are clear.", "deidentified"),
        ("Discussed with ___.", "deidentified"),
        ("Unchanged from the prior study.", "prior_study"),
        ("No edema. The lungs are clear. No edema.", "repeated_sentence"),
        ("The lungs are clear. There is no", "cut_off"),
        ("", "cut_off"),
        ("Lateral lateral lateral views.", "word_loop"),
        ("The hila are calcified, and calcified, and calcified, and calcified.", "word_loop"),
        ("The aorta is tortuousousousous.", "word_loop"),
        ("The heart is normal in the right upper zone.", "garbled"),
        ("The heart is no consolidation.", "garbled"),
        ("The lungs are clear the bones are intact.", "garbled"),
        ("There is a nodule in the.", "garbled"),
        ("The lungs are contar.", "garbled"),
        ("Ectatic aorta and pectus excavatum, as Dr. Okonkwo was told.", None),
        ("Kein Erguss. Herz normal gross.", None),
        ("The heart is no larger than normal, and what is seen is normal.", None),
        ("A very very small scar measures 1.1 x 1.1 x 1.1 cm.", None),
        ("The XXXX XXXX XXXX XXXX are clear.", "deidentified"),
        ("There is a pleural effusion. No pleural effusion or pneumothorax.", "contradiction"),
        ("There is atelectasis. The lungs are clear.", "contradiction"),
        ("Cardiomegaly. The cardiomediastinal silhouette is normal.", "contradiction"),
        ("The heart is enlarged. There is normal size and shape of the cardiac silhouette.", "contradiction"),
        ("There is a rib fracture. Bony structures are intact.", "contradiction"),
    ],
)
def test_defects(report, defect):
    assert find_defects([report], LABELER)[0].tolist() == [name == defect for name in DEFECTS]


def test_no_statement_of_a_vocabulary_counts_as_garbled():
    known = load_vocabulary("extended")
    stated = [known.statement(*each) for each in product(known.findings, SIDES, ZONES)]
    assert [each for each in stated if is_garbled(["The heart is normal in size.", each], known)] == []


def test_scores_count_the_defects():
    defects = cofe.score_reports([EAST, "XXXX is", "No XXXX."], [EAST] * 3, meteor=False, resamples=0)["defects"]
    assert {name: count for name, count in defects.items() if count} == {"deidentified": 2, "cut_off": 1, "any": 2}


def test_cleaning_keeps_findings_and_never_empties_a_report():
    reports = ["The XXXX are intact. Stable cardiomegaly. No edema. No change from the prior study.", "XXXX XXXX."]
    assert cleaned_reports(reports, LABELER) == ["Stable cardiomegaly. No edema.", "XXXX XXXX."]


def test_each_statement_affirms_its_finding_alone():
    assert np.array_equal(
        [affirmed(statement) for statement in map(CHEXPERT.statement, CHEXPERT.findings)], np.eye(13, dtype=bool)
    )


def test_a_composed_report_affirms_just_its_findings_and_drops_what_denies_them():
    phrasebook = collect_phrases([EAST, WEST] * 5, [""] * 10, LABELER)
    assert phrasebook.report(
        next(iter(phrasebook.frames)), np.isin(CHEXPERT.findings, ["Cardiomegaly", "Atelectasis"])
    ) == (
        "The heart is enlarged. There is atelectasis. No pleural effusion or pneumothorax. Bony structures are intact."
    )
    for findings in np.random.default_rng(0).random((30, 13)) < 0.2:
        for frame in phrasebook.frames:
            assert np.array_equal(affirmed(phrasebook.report(frame, findings)), findings)


def test_a_frame_is_extended_only_by_what_it_has_not_said():
    phrasebook = collect_phrases([EAST, WEST] * 5, [""] * 10, LABELER)
    closings = [frame[-1] for frame in phrasebook.extended(list(phrasebook.frames)[1:])]
    assert closings == ["No pleural effusion or pneumothorax.", "Bony structures are intact."]


def test_a_frame_has_no_remark_no_repeat_and_nothing_of_an_earlier_finding_or_another_view():
    report = f"The lungs are otherwise clear. The lateral view is normal. Tortuous aorta. {WEST} No consolidation."
    assert [" ".join(frame) for frame in collect_phrases([report] * 5, [""] * 5, LABELER).frames] == [WEST]


def test_one_patients_many_reports_give_no_phrase():
    assert not collect_phrases([EAST] * 9, ["the same"] * 9, LABELER).frames
    with pytest.raises(cofe.InputError, match="choose 'cleaned'"):
        find_consensus([EAST] * 9, ["the same"] * 9, np.eye(9), LABELER, 0)


def test_the_consensus_follows_the_image_and_not_the_studys_own_report():
    site, consensus = two_sites()
    assert [consensus.report(study, np.zeros(13, bool)) for study in range(40)] == [(EAST, WEST)[s] for s in site]


def test_made_up_findings_are_the_ones_that_the_target_states():
    site, consensus = two_sites()
    labels = np.eye(14, dtype=bool)[np.where(site, 1, 13)]
    torch.manual_seed(0)
    exercises = DecoderExamples(torch.zeros(40, 1), consensus_targets(consensus, labels[:, :13].astype(int), True))
    examples = [exercises[index] for index in range(len(exercises))]
    assert all(np.array_equal(affirmed(each["target"]), each["finding_labels"]) for each in examples)
    assert np.any([each["finding_labels"] for each in examples], axis=0).sum() > 6


def test_ridge_regression_equals_refitting_without_each_study():
    rng = np.random.default_rng(1)
    features = rng.normal(size=(30, 8)) * np.arange(1, 9)
    targets = features[:, :2] + rng.normal(0, 3, (30, 2))
    scaled = np.c_[(features - features.mean(axis=0)) / features.std(axis=0) / np.sqrt(8), np.ones(30)]

    def fit(rows, ridge):
        return np.linalg.solve(
            scaled[rows].T @ scaled[rows] + np.diag([ridge] * 8 + [0]), scaled[rows].T @ targets[rows]
        )

    def error(ridge):
        return sum(((scaled[row] @ fit(np.arange(30) != row, ridge) - targets[row]) ** 2).sum() for row in range(30))

    best = min((0.5, 1, 2, 4, 8, 16, 32, 64), key=error)
    weights, intercept = ridge_regression(features, targets)
    assert 0.5 < best < 64
    np.testing.assert_allclose(features @ weights + intercept, scaled @ fit(slice(None), best), atol=1e-4)


def test_a_frame_that_adds_nothing_is_not_kept():
    assert best_together(np.array([[3, 2.9, 0], [3, 2.9, 0], [0, 0, 1]]), 3) == [0, 2]


def test_a_run_learns_its_targets_and_is_scored_on_the_reports(tmp_path):
    settings = QUICK_RUN | {"phantoms": 120, "max_report_tokens": 40, "decoder_epochs": 8, "counterfactual_weight": 0}
    cofe.demo(tmp_path / "run", **settings, targets="consensus")
    rows = cofe.processing.files.tables.read_table(tmp_path / "run/predictions.csv").rows
    assert [row["reference"] for row in rows] == list(
        cofe.load_prepared(tmp_path / "run/data").splits["test"]["report"]
    )
    # The phantoms' own reports give a side for these; the statements never do.
    assert any("left" in row["reference"] for row in rows)
    assert not any("left" in row["prediction"] or "right" in row["prediction"] for row in rows)
    assert any(
        statement in row["prediction"] for row in rows for statement in map(CHEXPERT.statement, CHEXPERT.findings)
    )
