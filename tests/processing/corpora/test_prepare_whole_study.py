"""Each reader keeps a study's lateral view and its indication."""

from pathlib import Path

import datasets
import pytest
from corpus_files import Prepared, image_bytes, private_cache, put_image, put_table  # noqa: F401

from cofe.processing.reports.sections import read_sections
from cofe.processing.study import studies_of

REPORT = "No edema."


def laterals(result):
    return {name: Path(path).name for name, path in result.column("lateral_path").items()}


def test_a_table_may_have_a_column_a_row_or_a_list_for_the_lateral(tmp_path, caplog):
    for number, name in enumerate("abcdefg"):
        put_image(tmp_path / f"front/{name}.png", number)
        put_image(tmp_path / f"side/{name}.png", number, frontal=False)
    put_image(tmp_path / "side/f.dcm", frontal=False, view="LL")
    rows = [
        ["id", "image", "report", "view", "Lateral Image", "Clinical History"],
        ["column", "front/a.png", REPORT, "", "side/a.png", " Cough,\n fever "],
        ["row", "side/b.png", REPORT, "lateral", "", ""],
        ["row", "front/b.png", REPORT, "PA", "nan", "None."],
        ["list", "['side/c.png', 'front/c.png']", f"HISTORY: Fall.\nFINDINGS: {REPORT}", "", "", ""],
        ["lost", "front/d.png", REPORT, "", "side/gone.png", ""],
        ["oblique", "front/e.png", REPORT, "PA", "", ""],
        ["oblique", "side/e.png", REPORT, "LAO", "", ""],
        ["header", "front/f.png", REPORT, "", "", ""],
        ["header", "side/f.dcm", REPORT, "", "", ""],
        ["frontals", "['front/g.png', 'front/a.png']", REPORT, "", "", ""],
    ]
    result = Prepared(put_table(tmp_path / "studies.csv", rows), tmp_path / "data")

    assert {name: path for name, path in laterals(result).items() if path} == {
        "column": "a.png",
        "row": "b.png",
        "list": "c.png",
        "header": "f.dcm",
    }
    assert {name: text for name, text in result.column("indication").items() if text} == {
        "column": "Cough, fever",
        "list": "Fall.",
    }
    assert result.summary["left_out"] == {"further entry of the same study": 2, "no frontal image": 1}
    assert "1 lateral view(s), such as of lost, are left out: missing image" in caplog.text
    studies = {each.id: each for rows in result.corpus.splits.values() for each in studies_of(rows[:])}
    assert studies["column"].views == (str(tmp_path / "front/a.png"), str(tmp_path / "side/a.png"))
    assert (len(studies["column"].images), len(studies["lost"].images)) == (2, 1)


def test_data_without_either_has_the_columns_that_it_always_had(tmp_path):
    put_image(tmp_path / "a.png")
    table = put_table(tmp_path / "studies.csv", [["image", "report", "indication"], ["a.png", REPORT, "n/a"]])
    (row,) = Prepared(table, tmp_path / "data").rows.values()
    assert row.keys() == {"id", "patient_id", "image_path", "report", "impression", "labels", "split"}


def test_a_dataset_holds_its_laterals_as_images(tmp_path):
    side = image_bytes(frontal=False)
    columns = {"image": [image_bytes(0), image_bytes(1)], "lateral_image": [side, None], "report": [REPORT] * 2}
    datasets.Dataset.from_dict(columns | {"indication": [None, "Cough."]}).to_parquet(tmp_path / "rows.parquet")
    first, second = sorted(Prepared(tmp_path / "rows.parquet", tmp_path / "data").rows.values(), key=lambda r: r["id"])
    assert (Path(first["lateral_path"]).read_bytes(), first["indication"]) == (side, "")
    assert (second["lateral_path"], second["indication"]) == ("", "Cough.")


@pytest.mark.parametrize(
    ("text", "indication"),
    [
        (" FINAL REPORT\n INDICATION:  ___ with\n cough\n \n COMPARISON: None.\n\n FINDINGS: Clear.", "___ with cough"),
        ("HISTORY: Fall.\nREASON FOR EXAM: Fracture?\nIMPRESSION: Normal.", "Fall. Fracture?"),
        ("HISTORY: Cough.\n\nThere is an effusion.\n\nIMPRESSION: Effusion.", "Cough."),
        ("FINDINGS: Effusion.\nCLINICAL INFORMATION: Told of the effusion.", ""),
    ],
)
def test_the_indication_is_read_from_a_whole_report_and_takes_in_no_finding(text, indication):
    assert read_sections(text).indication == indication
