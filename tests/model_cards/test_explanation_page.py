"""What `cofe explain` says, in the terminal and on its page."""

import re

import numpy as np
import pytest
from browser import opened
from PIL import Image

import cofe
from cofe.cli.main import main
from cofe.model_cards.explanation_page import in_words, marked_sentences, outline
from cofe.model_cards.plain_words import named
from cofe.processing.corpora.phantoms import draw_phantom
from cofe.processing.vocabulary import CHEXPERT

THREE = ["Lung Lesion", "Pleural Effusion", "Support Devices"]
KEYS = (
    "finding threshold probability_before probability_after probability_control patches control_patches box edit "
    "passed confidence stray_findings edited_report"
)


def saved(path, findings):
    Image.fromarray(draw_phantom(findings, np.random.default_rng(1)).pixels).resize((300, 200)).save(path)
    return path


def test_the_page_explains_every_finding_on_a_dark_phone(phantom_run, tmp_path):
    image, file = saved(tmp_path / f"<b>{'w' * 80}.png", THREE), tmp_path / "page.html"
    result = cofe.explain(phantom_run, image, out=file)
    (generated,) = cofe.generate_reports(phantom_run, image)
    seen = [region["finding"] for region in result["regions"]]
    assert sorted(seen) == sorted(each["finding"] for each in generated["observations"]) and len(seen) > 1
    assert list(result["regions"][0]) == KEYS.split()

    with opened(file.as_uri(), viewport={"width": 390, "height": 800}, color_scheme="dark") as (page, elsewhere):
        text, first = page.inner_text("body"), page.locator(".answer").first.inner_text()
        assert image.name in page.inner_text("h1")
        assert all(name in first for name in (*map(named, seen), f"The model “{phantom_run.name}” "))
        assert not re.search("sham|donor|flip|counterfactual|patch", text, re.IGNORECASE)
        for region, part in zip(result["regions"], page.locator(".edits").all(), strict=True):
            assert all(sentence in text for sentence in in_words(region))
            assert part.locator(".side").all_inner_texts() == ["R", "L"] * 3
            picture = part.locator("img").first.bounding_box()
            assert picture["width"] / picture["height"] == pytest.approx(1.5, abs=0.01)
            drawn = part.locator("path").first.evaluate("path => path.getBoundingClientRect().toJSON()")
            left, top = drawn["left"] - picture["x"], drawn["top"] - picture["y"]
            assert [left / picture["width"], top / picture["height"]] == pytest.approx(region["box"][:2], abs=0.01)
        marked = page.locator("mark").all_inner_texts()
        assert marked and all(re.fullmatch(r"[A-Z][^.]*\.", sentence) for sentence in marked)
        assert page.locator(".legend").count() == len(seen)
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(20, 24, 31)"

        cofe.explain(phantom_run, saved(tmp_path / "normal.png", []), out=tmp_path / "normal.html")
        page.set_content((tmp_path / "normal.html").read_text())
        assert page.inner_text("h1") == "Nothing to explain in normal.png"
        assert "sees no finding" in page.inner_text(".answer") and not page.locator("path").count()
        assert not elsewhere
    with pytest.raises(cofe.InputError, match="already exists"):
        cofe.explain(phantom_run, image, out=file)


@pytest.mark.parametrize(
    ("finding", "words"),
    [
        ("support_devices", "sees a tube or device. It also sees .*a pleural effusion.*no longer sees a tube"),
        ("Pneumothorax", "does not see a pneumothorax in this image.* It does see .*a tube or device"),
        ("Fracture", "Fracture is unknown to this model"),
    ],
)
def test_one_finding_is_explained_and_the_others_are_named(finding, words, phantom_run, tmp_path, capsys):
    assert main(["explain", str(phantom_run), str(saved(tmp_path / "a.png", THREE)), "--finding", finding]) == 0
    assert re.search(words, capsys.readouterr().out, re.DOTALL)


def test_an_explanation_gives_the_reports_reasons_for_review(phantom_run, tmp_path, capsys):
    Image.effect_noise((256, 256), 60).save(image := tmp_path / "noise.png")
    assert main(["explain", str(phantom_run), str(image), "--out", str(tmp_path / "page.html")]) == 0
    for text in (capsys.readouterr().out, (tmp_path / "page.html").read_text()):
        assert "unlike the training images" in text


def test_a_page_with_another_patients_image_says_so(phantom_run, tmp_path):
    image, page = saved(tmp_path / "a.png", ["Support Devices"]), tmp_path / "page.html"
    result = cofe.explain(phantom_run, image, bank=phantom_run / "data", out=page)
    assert (result["donor"], result["flipped"], result["regions"][0]["edit"]) == ("bank", True, "bank")
    assert "holds parts of another patient" in page.read_text()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({}, "no longer sees edema.*from 90% to 10%.*it is 80%.*high"),
        ({"probability_after": 0.6, "confidence": "low"}, "still sees edema.*low.*does not confirm"),
        ({"probability_control": 0.2, "confidence": "low"}, "no longer.*low.*removes the finding too"),
        ({"stray_findings": ["Fracture"], "confidence": "medium"}, "also brings in a fracture"),
        ({"probability_after": 0.497, "confidence": "medium"}, r"to 49\.7%.*takes 50\.0%.*nearly the same"),
    ],
)
def test_doubt_is_put_in_words(change, words):
    region = {"finding": "Edema", "probability_before": 0.9, "probability_after": 0.1, "probability_control": 0.8}
    region |= {"threshold": 0.5, "edit": "average", "stray_findings": [], "confidence": "high"}
    assert re.search(words, " ".join(in_words(region | change)))


def test_whole_sentences_about_the_finding_are_marked():
    report = "The heart is enlarged. There is a left pleural effusion. No effusion on the right."
    assert [is_marked for _, is_marked in marked_sentences(report, "Pleural Effusion", CHEXPERT)] == [False, True, True]


def test_an_outline_has_no_line_between_neighbours():
    assert outline([0, 1], 4).count("M") == 6 and "M1 0v1" not in outline([0, 1], 4)
