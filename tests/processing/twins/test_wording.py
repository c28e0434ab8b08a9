"""A twin's report, against edits worked out by hand."""

import pytest

from cofe.processing.twins.wording import gaining, losing

NORMAL = "Heart size is normal. The lungs are clear. No pneumothorax or pleural effusion"


@pytest.mark.parametrize(
    ("report", "lesion", "expected"),
    [
        (
            NORMAL,
            ("Lung Lesion", "left", "upper"),
            "Heart size is normal. There is a pulmonary nodule or mass in the left upper zone. "
            "No pneumothorax or pleural effusion.",
        ),
        (
            NORMAL,
            ("Pneumothorax", "right", "upper"),
            "Heart size is normal. The lungs are clear. There is a right pneumothorax. There is no pleural effusion.",
        ),
        (
            "Cardiomegaly without pleural effusion.",
            ("Pleural Effusion", "left", None),
            "There is a left pleural effusion. The heart is enlarged.",
        ),
        (
            "Mild scoliosis",
            ("Support Devices", "left", None),
            "Mild scoliosis. A support device is present on the left.",
        ),
        ("No left pleural effusion.", ("Pleural Effusion", "left", None), "There is a left pleural effusion."),
        (
            "No left pleural effusion.",
            ("Pleural Effusion", "right", None),
            "No left pleural effusion. There is a right pleural effusion.",
        ),
        (
            "The lungs remain clear. No evidence of active disease. Normal chest.",
            ("Lung Lesion", "left", "upper"),
            "There is a pulmonary nodule or mass in the left upper zone.",
        ),
        ("Possible right basilar atelectasis.", ("Atelectasis", "left", "lower"), None),
        ("There is a right effusion.", ("Pleural Effusion", "left", None), None),
    ],
)
def test_a_planted_lesion_is_stated_in_the_place_of_its_denial(report, lesion, expected):
    assert gaining(report, *lesion) == expected


@pytest.mark.parametrize(
    ("report", "finding", "expected"),
    [
        ("The heart is enlarged. No edema.", "Cardiomegaly", "Heart size is normal. No edema."),
        ("Left basilar opacity, probably atelectasis. No edema.", "Lung Opacity", "The lungs are clear. No edema."),
        # The donor's sentence would deny the pneumothorax too.
        (
            "Left pneumothorax. Right pleural effusion.",
            "Pleural Effusion",
            "Left pneumothorax. There is no pleural effusion.",
        ),
        (
            "Cardiomegaly and a left effusion.",
            "Cardiomegaly",
            "Heart size is normal. There is a left pleural effusion.",
        ),
        # Any denial of an opacity would deny the nodule.
        ("Right basilar opacity. Left apical nodule.", "Lung Opacity", "Left apical nodule."),
        (NORMAL, "Cardiomegaly", None),
    ],
)
def test_a_removed_finding_gives_way_to_the_donors_denial(report, finding, expected):
    assert losing(report, finding, donor_report=NORMAL) == expected
