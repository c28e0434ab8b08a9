"""`cofe generate --studies`: how files are grouped, what is written, and what an interrupted command keeps."""

import io
import json

import numpy as np
import pydicom
import pytest
from corpus_files import put, put_table
from radiograph_files import deepen, dicom, picture
from small_models import build, phantoms

import cofe
from cofe.cli.main import main
from cofe.processing.corpora.study_lists import list_studies
from cofe.processing.files.tables import read_table

FRONTAL, OTHER = (phantom.pixels for phantom in phantoms(2))
SIDEWAYS = np.ascontiguousarray(FRONTAL.T)


def describe(studies):
    return [f"{len(study.images)} views for {study.indication or 'no reason'}" for study in studies]


def in_study(pixels, uid, patient="p", **tags):
    dataset, file = pydicom.dcmread(io.BytesIO(dicom(deepen(pixels, 12), 12))), io.BytesIO()
    dataset.update({"StudyInstanceUID": uid, "PatientID": patient, **tags})
    dataset.save_as(file)
    return file.getvalue()


@pytest.fixture(autouse=True)
def images(tmp_path, monkeypatch, unfinished):
    monkeypatch.chdir(tmp_path)
    for name, pixels in {"a": FRONTAL, "b": OTHER, "side": SIDEWAYS}.items():
        put(tmp_path / f"{name}.png", picture(pixels, "PNG"))


def test_a_folder_is_grouped_by_dicom_study_or_else_by_subfolder(tmp_path):
    files = {
        "export/1": in_study(OTHER, "1.2", ViewPosition="LL"),
        "other/2": in_study(FRONTAL, "1.2"),
        "export/3": in_study(FRONTAL, "1.3"),
        "export/4": in_study(FRONTAL, "1.3", patient="someone else"),
        "p/s1/0.png": picture(SIDEWAYS, "PNG"),
        "p/s1/1.png": picture(FRONTAL, "PNG"),
        "p/s1/2.png": b"damaged",
        "p/s2/0.png": b"damaged",
        "alone.png": picture(FRONTAL, "PNG"),
    }
    for name, content in files.items():
        put(tmp_path / "in" / name, content)
    results = list(cofe.generate_reports(describe, studies="in"))
    assert [(each["id"], [path[3:] for path in each["paths"]], each.get("report", "")[:1]) for each in results] == [
        ("alone.png", ["alone.png"], "1"),
        ("1.2", ["other/2", "export/1"], "2"),
        ("1.3", ["export/3"], "1"),
        ("1.3", ["export/4"], "1"),
        ("p/s1", ["p/s1/1.png", "p/s1/0.png", "p/s1/2.png"], "2"),
        ("p/s2", ["p/s2/0.png"], ""),
    ]
    assert any(warning.startswith("left out in/p/s1/2.png") for warning in results[4]["warnings"])
    assert "in/p/s2/0.png" in results[5]["error"]


def test_a_folder_of_many_images_is_not_taken_for_one_study(tmp_path):
    for number in range(13):
        put(tmp_path / f"in/images/{number}.png", b"")
    assert "too many for one study" in list_studies("in")[0].error


def test_rows_with_one_id_are_one_study(tmp_path):
    rows = [
        ["id", "Study ID", "patient", "file", "view", "history"],
        [1, "007", "p", "b.png", "LATERAL", "cough"],
        [2, "008", "p", "a.png", "PA", "n/a"],
        [3, "007", "p", "a.png", "PA", "cough"],
        [4, "009", "p", "side.png", "LL", ""],
        [5, "010", "p", "a.png", "", ""],
        [6, "010", "q", "b.png", "", ""],
    ]
    put_table(tmp_path / "studies.csv", rows)
    first, second, *refused = cofe.generate_reports(describe, studies="studies.csv")
    assert (first["id"], first["report"], first["paths"][0]) == ("007", "2 views for cough", str(tmp_path / "a.png"))
    assert second["report"] == "1 views for no reason"
    assert ["no frontal" in refused[0]["error"], "several patients" in refused[1]["error"]] == [True, True]


def test_both_formats_hold_what_one_image_gives(tmp_path, capsys):
    model, processor, _ = build(max_report_tokens=4)
    model.drop_training_parts()
    for part in (model, processor):
        part.save_pretrained("model")
    put_table(tmp_path / "t.csv", [["id", "image", "lateral"], ["=1", "a.png", "side.png"], ["2", "gone.png", ""]])
    for name in ("out.csv", "out.jsonl"):
        assert main(["generate", "model", "--studies", "t.csv", "--out", name]) == 1
    (alone,) = cofe.generate_reports("model", "a.png")
    whole, failed = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    assert all(whole[key] == alone[key] for key in alone.keys() - {"path", "warnings"})
    assert "takes no lateral view" in whole["warnings"][-1]
    row, failed_row = read_table("out.csv").rows
    assert (float(row["Edema"]), failed_row["error"]) == (alone["findings"]["Edema"], failed["error"])
    assert not (tmp_path / "out.csv").read_text().splitlines()[1].startswith("=")
    assert main(["generate", "model", "--studies", "t.csv", "--out", "out.csv"]) == 1
    assert "out.csv: already exists" in capsys.readouterr().err


def test_an_interrupted_command_carries_on(tmp_path, unfinished):
    put_table(tmp_path / "t.csv", [["id", "image"], *([number, "a.png"] for number in range(20))])
    put(tmp_path / "mine.py", WRITER)
    words = ["generate", "mine.py:write", "--studies", "t.csv", "--out", "out.csv"]
    put(tmp_path / "stop", "")
    assert main(words) == 130
    assert not (tmp_path / "out.csv").exists()
    (tmp_path / "stop").unlink()
    assert main(words) == 0
    assert (tmp_path / "asked").read_text().split() == list(map(str, range(20)))
    assert [row["report"] for row in read_table("out.csv").rows] == [f"Study {number}." for number in range(20)]
    assert not list(unfinished.iterdir())


WRITER = """
import os

def write(studies):
    if studies[0].id == "16" and os.path.exists("stop"):
        raise KeyboardInterrupt
    with open("asked", "a") as file:
        print(*(study.id for study in studies), file=file)
    return [f"Study {study.id}." for study in studies]
"""
