"""A run's page, the audit's and the probe's, in one browser: on a phone, in the dark theme."""

import json
import re

import pytest
from browser import opened

import cofe

# Every cell of the tables that lies past the screen's edge, but for those of a heat map, which scrolls.
OUT_OF_SIGHT = """() => [...document.querySelectorAll("table:not(.map) td")]
    .filter(cell => cell.getBoundingClientRect().right > innerWidth - 15).map(cell => cell.textContent)"""


@pytest.fixture(scope="module")
def phone():
    with opened("about:blank", viewport={"width": 390, "height": 800}, color_scheme="dark", has_touch=True) as found:
        yield found[0]
        assert not found[1]


def show(page, file):
    """Checks what every page must do, with all its parts unfolded, and returns its text."""
    page.set_content(file.read_text())
    page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert not page.evaluate(OUT_OF_SIGHT)
    colours = page.evaluate("['backgroundColor', 'color'].map(name => getComputedStyle(document.body)[name])")
    paper, ink = (max(map(int, re.findall(r"\d+", colour))) for colour in colours)
    assert paper < 50 and ink > 200
    assert page.locator(".side").all_text_contents() == ["R", "L"] * page.locator(".picture").count()
    assert not page.locator("body [title]").count()  # which only a mouse can read
    page.evaluate("document.querySelector('pre')?.remove()")  # the settings have the method's own names
    text = page.inner_text("body")
    assert not re.search(r"\b(sham|donor|flip|twin)s?\b|\b[AB][:+]", text, re.IGNORECASE)
    return text


def test_a_runs_page(phone, phantom_run):
    text, metrics = show(phone, phantom_run / "report.html"), json.loads((phantom_run / "metrics.json").read_text())

    found, there = (sum(each[key] for each in metrics["per_finding"].values()) for key in ("correct", "support"))
    assert f"found {found} of the {there} findings" in phone.locator(".answer").first.inner_text()
    assert "Edema" in phone.inner_text("#untrained") and not phone.locator("tr", has_text="Edema").count()
    assert "Counterfactual:" not in text and "After: it no longer sees" in text

    for title, metric in (("Findings F1", "ce_findings_f1"), ("BLEU-4", "bleu_4"), ("ROUGE-L", "rouge_l")):
        row = phone.locator("tr", has=phone.get_by_text(title, exact=True)).first
        for name, baseline in metrics["baselines"].items():
            low, high = baseline["differences"][metric]["interval"]
            mark = "model wins" if low > 0 else "model loses" if high < 0 else "tie"
            assert (
                f"{baseline[metric]:.3f} {mark}"
                in row.locator(f"[data-column='{name.replace('_', ' ')}']").inner_text()
            )

    # No chart is shrunk, so its labels have the size that they were set in.
    sizes = phone.evaluate("[...document.querySelectorAll('.chart')].map(chart => chart.width / chart.naturalWidth)")
    assert len(sizes) > 3 and min(sizes) > 0.99
    phone.set_viewport_size({"width": 1280, "height": 800})
    assert phone.evaluate("[...document.querySelectorAll('table')].every(each => each.scrollWidth <= each.clientWidth)")
    phone.set_viewport_size({"width": 390, "height": 800})


def test_an_audit_names_its_model_and_a_tap_gives_a_cells_counts(phone, phantom_run, tmp_path):
    (file := tmp_path / f"{'w' * 120}.csv").write_bytes((phantom_run / "predictions.csv").read_bytes())
    audit = cofe.audit(phantom_run / "data", predictions=file, out=tmp_path / "audit.html")

    assert f"reports of the model {file.name} for" in show(phone, tmp_path / "audit.html")

    (pair,) = (each for each in audit["comparison"] if (each["a"], each["b"]) == ("Cardiomegaly", "Lung Lesion"))
    cell = phone.locator("[data-measure=false_reports] [data-details^='Row Cardiomegaly, column Lung Lesion']")
    details = "cell => getComputedStyle(cell, '::after').content"
    assert cell.evaluate(details) == "none"
    cell.tap()
    assert "{count} of {of}".format(**pair["false_reports"]) in cell.evaluate(details)


def test_a_probes_page_shows_a_report_as_text(phone, phantom_run, tmp_path):
    def write(studies):
        return [f"The lungs are clear. <em>{'x' * 200}</em>"] * len(studies)

    result = cofe.probe(write, phantom_run / "data", limit=2, out=tmp_path / "probe.html")

    text = show(phone, tmp_path / "probe.html")
    assert result["verdict"] in text and result["model"] in text and "may rightly ignore" in text and "<em>" in text
    right, left = (mark.bounding_box() for mark in phone.locator(".picture").first.locator(".side").all())
    assert right["x"] < left["x"]
