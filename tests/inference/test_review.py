"""A report says when it needs review, and why."""

import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.stats import chi2
from small_models import build, phantoms
from transformers import AutoModel, AutoProcessor

import cofe
from cofe.cli.main import main
from cofe.evaluation.scorer import Scorer
from cofe.evaluation.withholding import review_of
from cofe.familiarity import Familiarity
from cofe.inference.cofe_model import CoFEReportModel
from cofe.inference.handler import EndpointHandler
from cofe.inference.outside import open_function
from cofe.inference.report_model import Prediction
from cofe.processing.files.tables import read_table
from cofe.processing.radiographs import read_radiograph
from cofe.processing.study import Study
from cofe.review import NEAR

UNLIKE = "The image is unlike the training images."


def starts(reasons):
    return [reason.partition(":")[0] for reason in reasons]


def gaussian(count, seed):
    """Three wide directions in 40."""
    return torch.randn(count, 40, generator=torch.Generator().manual_seed(seed)) * torch.tensor([9.0] * 3 + [1] * 37)


def test_the_distance_is_mahalanobiss_and_its_cut_off_holds_on_new_images():
    fitted = Familiarity.fit(gaussian(4000, 0), gaussian(2000, 1))
    assert float(fitted.cut_off) == pytest.approx(chi2.ppf(0.98, 40), rel=0.05)
    far_along_a_wide_and_a_narrow_direction = 15 * torch.eye(40)[[0, 20]]
    assert fitted.is_unfamiliar(far_along_a_wide_and_a_narrow_direction).tolist() == [False, True]
    from_few = Familiarity.fit(gaussian(60, 0), gaussian(2, 1))
    assert 0 < from_few.is_unfamiliar(gaussian(2000, 2)).float().mean() < 0.08


def test_an_unlike_image_is_flagged_by_the_command_the_handler_and_a_saved_copy(phantom_run, tmp_path, capsys):
    Image.fromarray(np.rot90(phantoms(1)[0].pixels)).save(image := tmp_path / "a.png")
    assert main(["generate", str(phantom_run), str(image)]) == 0
    assert f"needs review: {UNLIKE}" in capsys.readouterr().out

    for kind in (AutoModel, AutoProcessor):
        kind.from_pretrained(phantom_run / "model").save_pretrained(tmp_path / "copy")
    (result,) = cofe.generate_reports(tmp_path / "copy", image)
    (answer,) = EndpointHandler(str(tmp_path / "copy"))({"inputs": image.read_bytes()})
    assert result["needs_review"] and UNLIKE in result["review_reasons"]
    assert (answer["needs_review"], answer["review_reasons"]) == (True, result["review_reasons"])

    config = json.loads((file := tmp_path / "copy/config.json").read_text())
    file.write_text(json.dumps(config | {"familiarity": config["familiarity"][:400]}))
    with pytest.raises(cofe.InputError, match="`familiarity` is damaged"):
        cofe.generate_reports(tmp_path / "copy", image)


def test_few_of_a_runs_own_reports_are_flagged(phantom_run):
    rows = read_table(phantom_run / "predictions.csv").rows
    review = json.loads((phantom_run / "metrics.json").read_text())["review"]
    assert review["reasons"]["unfamiliar"] == sum(UNLIKE in row["review_reasons"] for row in rows) < 0.1 * len(rows)
    assert review["flagged"] == sum(row["needs_review"] == "True" for row in rows) < 0.5 * len(rows)
    assert "least trusted fifth" in (phantom_run / "report.html").read_text()


@pytest.mark.parametrize("frozen", [0, 1])
def test_the_models_own_reasons_cost_no_pass(frozen):
    model, processor, _ = build(max_report_tokens=2, frozen_image_layers=frozen)
    writer, passes = CoFEReportModel(model, processor), []
    for part in (model.image_stem, model.discriminator.encoder):
        part.register_forward_hook(lambda *_: passes.append(1))
    turned = Study((read_radiograph(np.rot90(phantoms(1)[0].pixels)),))

    (unchecked,), before = writer.generate([turned]), len(passes)
    assert starts(unchecked.cautions)[:2] == [
        "The image may not be an ordinary frontal chest radiograph",
        "The image was not compared with the training images",
    ]

    pixels = processor(images=[each.pixels for each in phantoms(20)], return_tensors="pt")["pixel_values"]
    model.config.familiarity = Familiarity.fit(*writer.features(pixels).split(18)).to_text()
    model.config.beat_no_baseline = True
    gaps = torch.tensor([1, -0.9, 0.9, -1.1] + [50] * 9) * NEAR * torch.tensor([20] + [1] * 12)
    model.discriminator.thresholds = torch.from_numpy(unchecked.probabilities[:-1]).logit() + gaps
    passes.clear()
    (checked,) = writer.generate([turned])
    assert len(passes) == before
    assert checked.cautions[-2] == "A finding is near its threshold: Cardiomegaly, Lung Opacity."
    assert starts(checked.cautions)[-1] == "The model beat no baseline"


@pytest.mark.parametrize(
    ("report", "reasons"),
    [
        ("Left pleural effusion. No edema.", []),
        ("Pleural effusion.", []),
        (
            "Right pleural effusion.",
            ["The text disagrees with the observations: it puts Pleural Effusion on another side."],
        ),
        (
            "Cardiomegaly.",
            ["The text disagrees with the observations: it leaves out Pleural Effusion; it adds Cardiomegaly."],
        ),
        ("Left pleural effusion. The heart is", ["The text has a defect: it is cut off."]),
    ],
)
def test_the_text_is_held_against_the_observations(report, reasons):
    prediction = Prediction(report, observations=[{"finding": "Pleural Effusion", "side": "left"}])
    assert (prediction.review_reasons, prediction.needs_review) == (reasons, bool(reasons))


def test_withholding_drops_faults_and_then_close_calls():
    model = open_function(lambda studies: [])
    model.thresholds = np.full(13, 0.5)
    cases = (
        [("No edema.", "No edema.", 0.01)] * 4 + [("Edema.", "Edema.", 0.9)] * 2 + [("No edema.", "Edema.", 0.1)] * 2
    )
    cases += [("Edema.", "No edema.", 0.6), ("No edema", "Edema.", 0.01)]
    predictions = [Prediction(report, np.full(14, chance)) for report, _, chance in cases]

    review = review_of(model, predictions, Scorer([case[1] for case in cases], meteor=False, resamples=100))

    assert (review["flagged"], review["reasons"]["defect"]) == (1, 1)
    scores = [[row[name] for name in ("kept", "exact", "findings_f1", "always_normal")] for row in review["withheld"]]
    np.testing.assert_allclose(scores[:3], [[10, 0.6, 4 / 8, 0.5], [9, 6 / 9, 4 / 7, 5 / 9], [8, 0.75, 4 / 6, 0.5]])
    assert review["withheld"][2]["gains"]["exact"]["difference"] == pytest.approx(0.15)


def test_a_blind_model_is_flagged_and_each_warning_is_printed_once(phantom_data, tmp_path, capsys, unfinished):
    (tmp_path / "blind.py").write_text("def write(studies):\n    return ['No edema.'] * len(studies)\n")
    shutil.copytree(phantom_data.parent / "images", tmp_path / "images")
    header, *rows = (phantom_data.parent / "studies.csv").read_text().splitlines()
    (tmp_path / "tests.csv").write_text("\n".join([header, *rows[-8:]]))
    command = f"evaluate {tmp_path}/blind.py:write --data {tmp_path}/tests.csv --out {tmp_path}/out --no-meteor"

    assert main([*command.split(), "--resamples", "0"]) == 0

    assert "".join(capsys.readouterr()).count("There is no training split") == 1
    rows = read_table(tmp_path / "out/predictions.csv").rows
    assert {row["review_reasons"].partition(":")[0] for row in rows} == {"The model beat no baseline"}
