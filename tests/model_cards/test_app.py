"""The app, in a real browser."""

import os
import socket
import sys
from pathlib import Path

import numpy as np
import pytest
from browser import find_chromium, opened
from radiograph_files import deepen, dicom

import cofe
from cofe.cli.main import main
from cofe.inference.cofe_model import CoFEReportModel
from cofe.inference.loading import load_model, open_cofe
from cofe.model_cards.app import running_app
from cofe.model_cards.app_results import results_for
from cofe.model_cards.explanation_page import in_words
from cofe.processing.corpora.phantoms import draw_phantom


def phantom(findings, seed=0):
    """As a DICOM file, with a patient's name in its header."""
    return dicom(deepen(draw_phantom(findings, np.random.default_rng(seed)).pixels, 12), 12, PatientName="Zebedee^Q")


def upload(page, name, content):
    file = {"name": name, "mimeType": "application/octet-stream", "buffer": content}
    page.locator("input[type=file]").set_input_files(file)


def explainable(run):
    """A phantom that the model has a region for, and that region."""
    model = open_cofe(run)
    for seed in range(20):
        content = phantom(["Pleural Effusion"], seed)
        result, _ = model.explain(cofe.read_radiograph(content), "Pleural Effusion")
        if result["regions"]:
            return content, result["regions"][0]
    raise AssertionError("the model explains no effusion")


def test_from_upload_to_explanation(phantom_run, tmp_path, monkeypatch):
    find_chromium()
    pytest.importorskip("gradio")
    content, expected = explainable(phantom_run)
    (tmp_path / "IM0001").write_bytes(content)
    (generated,) = cofe.generate_reports(phantom_run, tmp_path / "IM0001")
    monkeypatch.setenv("GRADIO_RUN_HISTORY", "True")

    with running_app(phantom_run) as app, opened(app.local_url) as (page, elsewhere):
        uploads, result = Path(os.environ["GRADIO_TEMP_DIR"]), page.locator("#result")
        page.get_by_text("For research only.").wait_for()

        upload(page, "notes.png", b"These are notes, and no picture.")
        error = result.get_by_role("alert").inner_text()
        assert error.startswith("notes.png: ") and str(uploads) not in error

        upload(page, "IM0001", content)
        explanation = result.locator(".explanation", has_text="Why Pleural Effusion?")
        assert all(sentence in explanation.inner_text() for sentence in in_words(expected))
        assert explanation.locator("path.region").count() == 2
        assert explanation.locator("img").last.evaluate("image => image.decode().then(() => image.naturalWidth)") > 0
        assert result.locator("#report").inner_text() == generated["report"]
        shown = dict(text.rsplit(maxsplit=1) for text in result.locator(".finding").all_inner_texts())
        for name in ("No Finding", *generated["untrained_findings"]):
            del generated["findings"][name]
        assert "Edema" in result.inner_text()  # as a finding that the model cannot judge
        assert {name: float(text) for name, text in shown.items()} == pytest.approx(generated["findings"], abs=0.0051)

        assert not elsewhere
        assert "default-src 'self'" in page.request.get(app.local_url).headers["content-security-policy"]
        assert [listener.getsockname()[0] for listener in app.server.servers[0].sockets] == ["127.0.0.1"]
        assert not app.analytics_enabled and not app.run_history
        assert not any(path.stat().st_size for path in uploads.rglob("*") if path.is_file())
        assert "Zebedee" not in page.content()
    assert not uploads.exists()


def test_warnings_are_shown_names_stay_text_and_no_donor_is_needed(phantom_run, tmp_path):
    model, processor = load_model(phantom_run)

    def shown(name, content):
        (tmp_path / "upload").mkdir()
        (tmp_path / "upload" / name).write_bytes(content)
        return list(results_for(CoFEReportModel(model, processor), tmp_path / "upload" / name))[-1]

    model.discriminator.thresholds.fill_(30)
    blank = shown("<script>.dcm", dicom(np.zeros((160, 160), dtype=np.uint16), 12))
    assert "Warning: the image is blank" in blank and "nothing to explain" in blank
    assert "&lt;script&gt;.dcm" in blank and "<script>" not in blank
    assert "empty.dcm: the file is empty" in shown("empty.dcm", b"")

    model.discriminator.thresholds.fill_(-30)
    model.config.donor_classes = []
    assert "painted over in the greys around it" in shown("chest.dcm", phantom([]))
    assert not any(tmp_path.iterdir())


def test_a_taken_port_gets_one_line(phantom_run, capsys):
    pytest.importorskip("gradio")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["app", str(phantom_run), "--port", str(taken.getsockname()[1])]) == 1

    assert capsys.readouterr().err.endswith("choose a free one with --port\n")


def test_a_missing_gradio_names_the_extra(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "gradio", None)

    assert main(["app", "run"]) == 1

    assert "pip install 'gradio>=6.34,<7'" in capsys.readouterr().err
