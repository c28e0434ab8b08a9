"""The app, in a real browser. The tests share one app and one page."""

import base64
import io
import os
import re
import socket
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from browser import find_chromium, opened
from PIL import Image
from radiograph_files import deepen, dicom

import cofe
from cofe.cli.main import main
from cofe.inference.loading import open_cofe
from cofe.inference.report_model import Prediction
from cofe.model_cards.app import running_app
from cofe.model_cards.app_results import answer
from cofe.model_cards.explanation_page import in_words
from cofe.processing.corpora.phantoms import draw_phantom
from cofe.processing.reports.sentences import split_sentences

ASKING = "**/component_server/"


def phantom(*findings, **header):
    """As a DICOM file, with a patient's name in its header."""
    pixels = draw_phantom(list(findings), np.random.default_rng(1)).pixels
    return dicom(deepen(pixels, 12), 12, PatientName="Zebedee^Q", **header)


def upload(page, **files):
    given = [{"name": name, "mimeType": "application/octet-stream", "buffer": each} for name, each in files.items()]
    page.locator("input[type=file]").set_input_files(given)


def finished(page, name):
    """The result for the file `name`, once its explanations are there."""
    result = page.locator("#result")
    result.get_by_text(f"For {name}, the model").wait_for()
    page.wait_for_function("!document.querySelector('#result [role=status]')")
    return result


@contextmanager
def held_back(page, word):
    """A request that holds `word` is answered only after the block, which is given a function that waits for it."""
    held = []

    def hold(route):
        return held.append(route) if word in route.request.post_data else route.fallback()

    def wait():
        while not held:
            page.wait_for_timeout(20)

    page.route(ASKING, hold)
    yield wait
    with page.expect_response(lambda response: word in (response.request.post_data or "")) as late:
        held[0].continue_()
    late.value.finished()
    page.unroute(ASKING)
    page.wait_for_timeout(150)  # for the page to do whatever it would with the answer


def test_a_taken_port_gets_one_line(phantom_run, capsys):
    pytest.importorskip("gradio")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["app", str(phantom_run), "--port", str(taken.getsockname()[1])]) == 1

    assert capsys.readouterr().err.endswith("choose a free one with --port\n")


def test_a_missing_gradio_names_the_extra(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "gradio", None)

    assert main(["app", "run"]) == 1

    assert "pip install 'gradio>=6.34,<7'" in capsys.readouterr().err


def asked(model, name, content, **more):
    return answer(model, {"files": [{"name": name, "content": base64.b64encode(content).decode()}], **more})


def test_bad_requests_and_images_are_named_and_names_stay_text(phantom_run):
    model, blank = open_cofe(phantom_run), dicom(np.zeros((160, 160), dtype=np.uint16), 12)
    shown = asked(model, "<script>\udc80.dcm", blank, indication="<i>cough")
    assert "Warning: the image is blank" in shown and "needs review" in shown
    assert "&lt;script&gt;?.dcm" in shown and "&lt;i&gt;cough" in shown and "<script>" not in shown
    assert "empty.dcm: the file is empty" in asked(model, "empty.dcm", b"")
    assert "Nothing was drawn" in asked(
        model, "a", blank, plant={"lesion": "effusion", "size": "large", "side": "left"}
    )
    for wrong in (None, {"files": "a"}, {"files": [], "plant": {"lesion": "wart"}}):
        assert "could not read that request" in answer(model, wrong)


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        ("No effusion.", "Left effusion.", 'class="answer".*now states a pleural effusion on the left.<'),
        ("No effusion.", "Right effusion.", 'class="warning".*on the right, without the true side'),
        ("Left effusion.", "Left effusion.", 'class="warning".*already stated'),
        ("Cardiomegaly.", "Edema.", "misses it.*also adds edema. It drops an enlarged heart"),
        ("Kein Erguss.", "Es zeigt sich ein Erguss auf der linken Seite und das Herz ist normal.", "^(?!.*misses it)"),
    ],
)
def test_what_a_drawn_lesion_did_is_told_truly(before, after, words, phantom_run):
    model = open_cofe(phantom_run)
    model.generate = lambda studies: [Prediction(before), Prediction(after)]
    shown = asked(model, "a", phantom(), plant={"lesion": "effusion", "size": "large", "side": "left"})
    assert re.search(words, shown, re.DOTALL)


@pytest.fixture(scope="module")
def browsing(phantom_run):
    find_chromium()
    pytest.importorskip("gradio")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRADIO_RUN_HISTORY", "True")
        with running_app(phantom_run) as app, opened(app.local_url) as (page, elsewhere):
            folder = Path(os.environ["GRADIO_TEMP_DIR"])
            yield app, page
            assert not elsewhere
            assert not any(path.is_file() for path in folder.rglob("*"))
    assert not folder.exists()


@pytest.fixture
def page(browsing):
    _, page = browsing
    page.get_by_role("button", name="Clear").click()
    return page


def test_the_app_says_what_it_is_and_keeps_to_this_machine(browsing, page):
    app, _ = browsing
    assert "For research only." in page.inner_text("body")
    trained = page.inner_text("#trained")
    assert "drawn chests, not real patients" in trained and "Pneumothorax" in trained and "Edema" not in trained
    assert "default-src 'self'" in page.request.get(app.local_url).headers["content-security-policy"]
    assert [listener.getsockname()[0] for listener in app.server.servers[0].sockets] == ["127.0.0.1"]
    assert not app.analytics_enabled and not app.run_history


def test_from_upload_to_explanation(page, phantom_run, tmp_path):
    (file := tmp_path / "IM0001").write_bytes(phantom("Pleural Effusion", "Support Devices"))
    (generated,), explained = cofe.generate_reports(phantom_run, file), cofe.explain(phantom_run, file)

    upload(page, IM0001=file.read_bytes())
    result = finished(page, "IM0001")

    assert result.locator("#report").inner_text() == generated["report"]
    review = result.locator(".review")
    assert review.locator("li").all_inner_texts() == generated["review_reasons"]
    assert ("needs review" in review.inner_text()) == generated["needs_review"]
    shown = dict(text.rsplit(maxsplit=1) for text in result.locator(".finding").all_inner_texts())
    for name in ("No Finding", *generated["untrained_findings"]):
        del generated["findings"][name]
    assert {name: int(text[:-1]) / 100 for name, text in shown.items()} == pytest.approx(
        generated["findings"], abs=0.006
    )
    assert "Edema" in result.locator("#untrained").inner_text()
    assert len(generated["observations"]) == result.locator(".explanation").count() > 1
    assert all(sentence in result.inner_text() for region in explained["regions"] for sentence in in_words(region))
    assert "Zebedee" not in page.content()

    boxes = {each["finding"]: each["box"] for each in generated["observations"]}
    for finding, word in (("Pleural Effusion", "effusion"), ("Support Devices", "device")):
        result.locator("#report .linked", has_text=word).focus()
        assert [float(result.locator("rect.lit").get_attribute(axis)) for axis in "xy"] == boxes[finding][:2]


def test_a_whole_study_is_shown_on_a_phone_and_what_is_ignored_is_said(page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.get_by_label("Indication").fill("Cough for a week")
    upload(page, **{"side": phantom("Cardiomegaly", ViewPosition="LL"), "w" * 120: phantom()})
    result = finished(page, "w" * 120)

    assert result.locator(".views figcaption").all_inner_texts() == [f"Frontal: {'w' * 120}", "Lateral: side"]
    assert result.locator(".views .side").all_inner_texts() == ["R", "L"]
    for words in ("Indication: Cough for a week", "takes no lateral view", "takes no indication"):
        assert words in result.inner_text()
    assert (
        result.evaluate("result => result.scrollWidth") < 390 == page.evaluate("document.documentElement.scrollWidth")
    )


def test_a_lesion_is_drawn_on_an_example(page, phantom_run, tmp_path):
    page.get_by_role("button", name="Normal").click()
    result = finished(page, "the example “Normal”")
    page.get_by_label("Lesion").select_option("wedge of consolidation")
    page.locator("[name=side]").select_option("left")
    page.get_by_role("button", name="Draw it").click()
    result.locator("#planted .twins").wait_for()

    images, reports = (result.locator(f"#planted section {part}").all() for part in ("img", "p"))
    files = [tmp_path / "before.png", tmp_path / "after.png"]
    for file, image in zip(files, images, strict=True):
        file.write_bytes(base64.b64decode(image.get_attribute("src").partition(",")[2]))
    before, after = (np.asarray(Image.open(file), dtype=int) for file in files)
    assert np.nonzero(abs(after - before) > 5)[1].min() > before.shape[1] / 2  # the patient's left
    written = [each["report"] for each in cofe.generate_reports(phantom_run, files)]
    assert [report.inner_text() for report in reports] == written
    new = [sentence for sentence in split_sentences(written[1]) if sentence not in written[0]]
    assert new and result.locator("#planted ins").all_inner_texts() == new


def test_an_answer_for_an_earlier_file_is_never_shown(page):
    with held_back(page, '"explain"') as wait:
        upload(page, first=phantom("Pleural Effusion"))
        wait()
        upload(page, second=phantom())
        assert "first" not in page.inner_text("#result")
        shown = finished(page, "second").inner_text()
    assert page.inner_text("#result") == shown


def test_clearing_cancels_a_waiting_file(page):
    with held_back(page, '"waiting"') as wait:
        upload(page, waiting=phantom())
        wait()
        page.get_by_role("button", name="Clear").click()
    assert not page.inner_text("#result")


@pytest.mark.parametrize("fault", ["unreadable", "unanswered", "too many"])
def test_a_failed_upload_leaves_no_report(fault, page):
    upload(page, good=phantom())
    result = finished(page, "good")
    if fault == "unanswered":
        page.route(ASKING, lambda route: route.abort(), times=1)

    upload(page, **dict.fromkeys("abc" if fault == "too many" else "a", b"These are notes, and no picture."))

    words = {"unreadable": "a: ", "unanswered": "That failed", "too many": "3 files were given"}[fault]
    assert result.get_by_role("alert").inner_text().startswith(words)
    assert not result.locator("#report").count()


def test_a_second_file_that_is_dropped_is_not_passed_over_in_silence(page):
    png = io.BytesIO()
    Image.fromarray(draw_phantom([], np.random.default_rng(1)).pixels).save(png, "PNG")
    dropped = page.evaluate_handle(
        """bytes => {
            const transfer = new DataTransfer();
            for (const name of ["one", "two"]) transfer.items.add(new File([new Uint8Array(bytes)], name));
            return transfer;
        }""",
        list(png.getvalue()),
    )
    page.dispatch_event(".drop", "drop", {"dataTransfer": dropped})
    assert "two does not look like a lateral view, so the model ignored it" in finished(page, "one").inner_text()


def test_two_users_get_a_report_each_for_the_same_file(browsing, page):
    content = phantom()
    with page.context.browser.new_page() as other:
        other.goto(browsing[0].local_url, timeout=90_000)
        other.set_default_timeout(90_000)
        with held_back(page, '"same"') as wait:
            upload(page, same=content)
            wait()
            upload(other, same=content)
            report = finished(other, "same").locator("#report").inner_text()
        assert finished(page, "same").locator("#report").inner_text() == report
