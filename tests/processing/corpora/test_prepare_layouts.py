"""The published corpora. The MIMIC-CXR fixture follows PhysioNet's description of the files."""

import csv
import json
from pathlib import Path

import pytest
from corpus_files import (  # noqa: F401
    Prepared,
    openi_files,
    openi_xml,
    private_cache,
    put,
    put_archive,
    put_image,
    put_table,
)

from cofe.processing.corpora import image_choice
from cofe.processing.corpora.prepared import prepare
from cofe.processing.errors import InputError
from cofe.processing.vocabulary import CLASSES

REPORT = "   FINAL REPORT\n INDICATION:  ___ with cough\n \n FINDINGS: \n \n No\n edema.\n \n IMPRESSION:  Normal.\n"
# Study: split, report, and each image's ViewPosition, coded view and true look (None where it was not downloaded).
MIMIC = {
    "50000001": ("train", REPORT, [("LATERAL", "lateral", False), ("AP", "", True), ("PA", "", True)]),
    "50000002": ("validate", REPORT, [("", "lateral", False), ("", "antero-posterior", True)]),
    "50000003": ("test", REPORT, [("", "", False), ("", "", True)]),
    "50000004": ("train", REPORT, [("PA", "", None), ("AP", "", True)]),
    "50000005": ("train", REPORT, [("LL", "left lateral", False)]),
    "50000006": ("train", REPORT, [("", "", False)]),
    "50000007": ("train", REPORT, [("PA", "", None), ("LATERAL", "", False)]),
    "50000008": ("train", " FINAL REPORT\n IMPRESSION:  Normal.\n", [("PA", "", True)]),
    "50000009": ("train", None, [("PA", "", True)]),
    "50000010": ("train", b"\xff\xfe\0", [("PA", "", True)]),
    "50000011": ("train", REPORT * 2000, [("PA", "", True)]),
}
MIMIC_IMAGES = {"50000001": 2, "50000002": 1, "50000003": 1, "50000004": 1}
MIMIC_LEFT_OUT = [
    ("50000005", "no frontal image"),
    ("50000006", "no frontal image"),
    ("50000007", "missing image"),
    ("50000008", "no findings section"),
    ("50000009", "missing report"),
    ("50000010", "unreadable report"),
    ("50000011", "report too long"),
]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "data"


def image_names(result):
    return {study_id: Path(path).stem for study_id, path in result.column("image_path").items()}


def put_mimic(folder, suffix=".jpg"):
    """Write the images and tables, and return the reports by name."""
    split_rows = [["dicom_id", "study_id", "subject_id", "split"]]
    metadata = [["dicom_id", "ViewPosition", "Rows", "Columns", "ViewCodeSequence_CodeMeaning"]]
    reports = {}
    for study, (split, report, images) in MIMIC.items():
        subject = f"1{study[1:]}"
        name = f"files/p10/p{subject}/s{study}"
        if report is not None:
            reports[f"{name}.txt"] = report
        for number, (position, coded, frontal) in enumerate(images):
            dicom_id = f"{study}-{number}"
            split_rows.append([dicom_id, study, subject, split])
            metadata.append([dicom_id, position, 64, 64, coded])
            if frontal is not None:
                put_image(folder / name / f"{dicom_id}{suffix}", len(metadata), frontal=frontal, view=position)
    if suffix == ".dcm":
        put_table(folder / "cxr-record-list.csv.gz", [row[:3] for row in split_rows])
    else:
        put_table(folder / "mimic-cxr-2.0.0-split.csv.gz", split_rows)
        put_table(folder / "mimic-cxr-2.0.0-metadata.csv.gz", metadata)
    return reports


def put_all(folder, files):
    for name, content in files.items():
        put(folder / name, content)


@pytest.mark.parametrize(
    "place",
    [
        "mimic-cxr-jpg/2.1.0/mimic-cxr-reports.zip",
        "mimic-cxr-jpg/2.1.0/mimic-cxr-reports.tar.gz",
        "mimic-cxr-jpg/2.1.0/mimic-cxr-reports",
        "mimic-cxr-jpg/2.1.0",
        "mimic-cxr/2.0.0/mimic-cxr-reports.zip",
    ],
)
def test_mimic_jpg(tmp_path, out, place):
    mirror = tmp_path / "download" / "physionet.org" / "files"
    reports = put_mimic(mirror / "mimic-cxr-jpg" / "2.1.0")
    (put_archive if place.endswith(("zip", "gz")) else put_all)(mirror / place, reports)
    result = Prepared(tmp_path / "download", out)
    assert image_names(result) == {study: f"{study}-{number}" for study, number in MIMIC_IMAGES.items()}
    assert result.left_out == MIMIC_LEFT_OUT
    assert result.summary["splits"] == {"train": 2, "validation": 1, "test": 1}
    row = result.rows["50000002"]
    assert (row["patient_id"], row["report"], row["impression"]) == ("10000002", "No edema.", "Normal.")
    assert set(result.column("indication").values()) == {"___ with cough"}
    assert [Path(path).stem[-2:] for _, path in sorted(result.column("lateral_path").items())] == ["-0"] * 3 + [""]
    assert (result.corpus.name, result.corpus.terms) == ("MIMIC-CXR", "PhysioNet credentialed")
    assert result.corpus.is_equalised


def test_mimic_dicom_takes_views_from_headers(tmp_path, out):
    put_all(tmp_path / "mimic", put_mimic(tmp_path / "mimic", ".dcm"))
    result = Prepared(tmp_path / "mimic", out)
    assert image_names(result) == {study: f"{study}-{number}" for study, number in MIMIC_IMAGES.items()}
    assert result.left_out == MIMIC_LEFT_OUT
    assert not result.corpus.is_equalised


def test_mimic_lateral_marked_pa_gives_way_to_the_ap(tmp_path, out):
    put_all(tmp_path / "mimic", put_mimic(tmp_path / "mimic"))
    put_image(next(tmp_path.rglob("50000001-2.jpg")), frontal=False)
    assert image_names(Prepared(tmp_path / "mimic", out))["50000001"] == "50000001-1"


def test_mimic_reports_elsewhere_and_chexpert_labels(tmp_path, out):
    folder = tmp_path / "mimic"
    reports = put_archive(tmp_path / "texts.zip", put_mimic(folder))
    with pytest.raises(InputError, match=r"mimic-cxr-reports\.zip.*--reports"):
        prepare(folder, out)
    cells = {"Edema": "1.0", "Fracture": "-1.0", "Pneumonia": "0.0"}
    rows = [["1", study, *(cells.get(name, "") for name in sorted(CLASSES))] for study in MIMIC]
    labels = put_table(
        folder / "mimic-cxr-2.0.0-chexpert.csv.gz", [["subject_id", "study_id", *sorted(CLASSES)], *rows]
    )
    result = Prepared(folder, out, reports=reports, labeler=labels)
    assert result.rows["50000001"]["labels"] == [int(float(cells.get(name, -2))) for name in CLASSES]
    assert "chexpert" in result.corpus.labeler


@pytest.mark.parametrize(
    "name", ["mimic-cxr-2.0.0-split.csv.gz", "mimic-cxr-2.0.0-metadata.csv.gz", "mimic-cxr-reports.zip"]
)
def test_mimic_truncated_files(tmp_path, out, name):
    folder = tmp_path / "mimic"
    put_archive(folder / "mimic-cxr-reports.zip", put_mimic(folder))
    (folder / name).write_bytes((folder / name).read_bytes()[:-20])
    with pytest.raises(InputError, match=f"{name}.*damaged"):
        prepare(folder, out)


def test_r2gen_mimic_keeps_one_frontal_image_a_study(tmp_path, out):
    entries = []
    for number, frontal in enumerate((False, True)):
        path = f"p10/p10000001/s50000001/{number}.jpg"
        put_image(tmp_path / "r2gen" / "images" / path, frontal=frontal)
        entries.append({"id": f"{number}", "study_id": 50000001, "subject_id": 10000001, "image_path": [path]})
    put(tmp_path / "r2gen" / "annotation.json", json.dumps({"test": [{**e, "report": "No\n edema."} for e in entries]}))
    result = Prepared(tmp_path / "r2gen", out)
    assert image_names(result) == {"50000001": "1"}
    assert result.left_out == [("50000001", "further entry of the same study")]
    assert result.corpus.terms == "PhysioNet credentialed"
    assert result.corpus.is_equalised


def r2gen_iu_annotation():
    def entry(number):
        paths = [f"CXR{number}_IM-0001/{position}.png" for position in (0, 1)]
        return {"id": f"CXR{number}_IM-0001", "report": f"A nodule of {number} mm.", "image_path": paths}

    return json.dumps({"train": [entry(0), entry(1)], "val": [entry(2)], "test": [entry(3)]})


IU_SPLIT = {"0": "train", "1": "train", "2": "validation", "3": "test"}


def test_r2gen_iu(tmp_path, out):
    for number in range(4):
        for position in (0, 1):
            path = tmp_path / "iu_xray" / "images" / f"CXR{number}_IM-0001" / f"{position}.png"
            put_image(path, number, frontal=position == number % 2)
    result = Prepared(put(tmp_path / "iu_xray" / "annotation.json", r2gen_iu_annotation()), out)
    assert image_names(result) == {"0": "0", "1": "1", "2": "0", "3": "1"}
    assert result.column("split") == IU_SPLIT
    assert result.corpus.terms == "CC BY-NC-ND 4.0"


def test_ids_that_only_start_as_ius_do_are_of_unknown_terms(tmp_path, out):
    put_image(tmp_path / "ours" / "images" / "a.png")
    entry = {"id": "CXR0012345", "report": "No edema.", "image_path": ["a.png"]}
    result = Prepared(put(tmp_path / "ours" / "annotation.json", json.dumps({"train": [entry]})), out)
    assert (result.corpus.terms, result.column("split")) == ("unknown", {"CXR0012345": "train"})


@pytest.mark.parametrize(
    "text", ["", '{"train": [{"id": "a"', "[]", '{"train": [1]}', '{"train": [{"id": 1, "report": 2}]}', "[" * 10**5]
)
def test_bad_annotation(tmp_path, out, text):
    with pytest.raises(InputError, match=r"annotation\.json: "):
        prepare(put(tmp_path / "annotation.json", text), out)


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_iu_kaggle(tmp_path, out, suffix):
    folder = tmp_path / "download" / "archive"
    views = [["uid", "filename", "projection"], [9, "9.dcm.png", "Frontal"]]
    for uid in range(5):
        for view in ("Lateral", "Frontal")[: 1 if uid == 1 else 2]:
            views.append([uid, f"{uid}_{view}.dcm.png", view])
            put_image(folder / "images" / "images_normalized" / f"{uid}_{view}.dcm{suffix}", uid)
    put_table(folder / "indiana_projections.csv", views)
    reports = [[uid, "Xray Chest PA and Lateral", f"A nodule of {uid} mm.", "Nodule."] for uid in range(5)]
    put_table(folder / "indiana_reports.csv", [["uid", "image", "findings", "impression"], *reports])
    put(folder / "annotation.json", r2gen_iu_annotation())
    result = Prepared(tmp_path / "download", out)
    assert image_names(result) == {uid: f"{uid}_Frontal.dcm" for uid in "023"}
    assert Path(result.rows["0"]["lateral_path"]).stem == "0_Lateral.dcm"
    assert result.column("split") == {uid: IU_SPLIT[uid] for uid in "023"}
    assert result.left_out == [("1", "no frontal image"), ("4", "not in the given split"), ("9", "missing report")]


@pytest.mark.parametrize("packed", [True, False])
def test_openi(tmp_path, out, packed):
    reports, images = openi_files()
    reports["ecgen-radiology/6.xml"] = openi_xml(6, "Clear.", [])
    reports["ecgen-radiology/7.xml"] = openi_xml(7, "Clear.", ["CXR7_IM-0001-1001"])
    reports["ecgen-radiology/8.xml"] = openi_xml(8, "", [])
    reports["ecgen-radiology/9.xml"] = openi_xml(9, "Clear.", [])[:-9]
    reports["ecgen-radiology/10.xml"] = '<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>'
    folder = tmp_path / "openi"
    if packed:
        put_archive(folder / "NLMCXR_reports.tgz", reports)
        put_archive(folder / "NLMCXR_png.tgz", images)
    else:
        put_all(folder, reports | images)
    result = Prepared(folder, out)
    assert image_names(result) == {str(n): f"CXR{n}_IM-0001-{1 + n % 2}001" for n in range(6)}
    assert [result.rows[name]["lateral_path"][-8:] for name in "01"] == ["2001.png", "1001.png"]
    assert set(result.column("indication").values()) == {"Cough."}
    assert result.rows["3"]["report"] == "A nodule of 3 mm."
    reasons = ["no frontal image", "missing image", "no findings section", "unreadable report", "unreadable report"]
    assert result.left_out == list(zip(map(str, range(6, 11)), reasons, strict=True))


def test_cached_view_scores_follow_the_files(tmp_path, out, monkeypatch):
    monkeypatch.setattr(image_choice, "_CACHE_FROM_IMAGES", 1)
    reports, images = openi_files()
    put_all(tmp_path / "openi", reports | images)
    before = image_names(Prepared(tmp_path / "openi", out))
    with monkeypatch.context() as patch:
        patch.setattr(image_choice, "frontal_score", None)
        assert image_names(Prepared(tmp_path / "openi", out)) == before
    put_image(tmp_path / "openi" / "CXR0_IM-0001-1001.png", frontal=False)
    put_image(tmp_path / "openi" / "CXR0_IM-0001-2001.png")
    assert image_names(Prepared(tmp_path / "openi", out)) == before | {"0": "CXR0_IM-0001-2001"}


def test_real_iu_has_the_papers_split(real_data, out):
    result = Prepared(real_data / "iu-xray", out)
    assert result.summary["splits"] == {"train": 2063, "validation": 294, "test": 590}
    assert len(result.rows) + len(result.left_out) == 3075
    for entry in json.loads((real_data / "iu-xray" / "annotation.json").read_text())["test"]:
        row = result.rows[entry["id"].split("_")[0].removeprefix("CXR")]
        assert (row["split"], row["report"].split()) == ("test", entry["report"].split())


@pytest.mark.slow
def test_real_openi_frontal_images_are_found_by_pixels(real_data, tmp_path, out):
    """Kaggle's table of views is the truth, and is kept from the reader. Run with -s for the figures."""
    with (real_data / "iu-xray" / "indiana_projections.csv").open() as file:
        is_frontal = {
            "CXR" + row["filename"].split(".")[0]: row["projection"] == "Frontal" for row in csv.DictReader(file)
        }
    folder = tmp_path / "openi"
    folder.mkdir()
    (folder / "NLMCXR_reports.tgz").symlink_to(real_data / "openi" / "NLMCXR_reports.tgz")
    for image in (real_data / "iu-xray").rglob("*.jpg"):
        (folder / f"CXR{image.name.split('.')[0]}.jpg").symlink_to(image)
    result = Prepared(folder, out, split_file=real_data / "iu-xray" / "annotation.json")
    truth = Prepared(real_data / "iu-xray", tmp_path / "kaggle")
    chosen = image_names(result)
    for split, rows in truth.corpus.splits.items():
        right = sum(is_frontal.get(chosen.get(study_id), False) for study_id in rows["id"])
        print(f"{split}: a frontal image for {right} of {len(rows)}; {result.summary['splits'][split]} kept")
        assert right >= 0.98 * len(rows)
    taken = [is_frontal[Path(path).stem] for path in result.column("lateral_path").values() if path]
    marked = sum(map(bool, truth.column("lateral_path").values()))
    print(f"{marked} studies have a lateral; {taken.count(False)} got one, and {sum(taken)} a frontal in its place")
    assert taken.count(False) >= 0.9 * marked and sum(taken) <= 0.02 * marked
    assert all(row["report"] == truth.rows[key]["report"] for key, row in result.rows.items() if key in truth.rows)
