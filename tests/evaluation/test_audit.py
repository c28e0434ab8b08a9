"""The audit, against worked examples, scipy's intervals and planted bias."""

import json
import logging

import numpy as np
import pytest
from corpus_files import put_image
from scipy.stats import binomtest

import cofe
from cofe.cli.main import main
from cofe.evaluation.audit_counts import Difference, Share, share_of
from cofe.evaluation.audit_tables import Readings, compare, describe, read_findings
from cofe.evaluation.resampling import number_patients
from cofe.model_cards.plain_words import named
from cofe.processing.files.tables import write_csv
from cofe.processing.reports.rule_labeler import RuleLabeler
from cofe.processing.vocabulary import CHEXPERT

FINDINGS = CHEXPERT.findings
A, B = "Pneumothorax", "Pleural Effusion"
SENTENCES = {(A, True): "Small pneumothorax.", (A, False): "No pneumothorax."}
SENTENCES |= {(B, True): "Left pleural effusion.", (B, False): "No pleural effusion."}


def pair(pairs, a=A, b=B):
    (found,) = (entry for entry in pairs if (entry["a"], entry["b"]) == (a, b))
    return found


def counts(share):
    return share["count"], share["of"]


def read(reports, uncertain="negative"):
    return describe(read_findings(reports, np.arange(len(reports)), RuleLabeler(), uncertain))


def stating(present):
    return Readings(present, ~present, np.full(present.shape, -1), np.arange(len(present)))


def write_rows(path, rows):
    write_csv(path, list(rows[0]), rows, replace=True)


def report(has_a, has_b):
    return f"{SENTENCES[A, has_a]} {SENTENCES[B, has_b]}"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """A and B always go together in training. In test they are independent, with 15 studies of each kind."""
    folder = tmp_path_factory.mktemp("audit")
    cases = [("train", both, both) for both in (True, False)] * 12 + [("validation", False, False)]
    cases += [("test", has_a, has_b) for has_a in (True, False) for has_b in (True, False)] * 15
    rows = []
    for number, (split, *findings) in enumerate(cases):
        put_image(folder / f"{number}.png", number)
        rows.append({"id": f"s{number}", "image": f"{number}.png", "report": report(*findings), "split": split})
    write_rows(folder / "<b>ward.csv", rows)
    cofe.prepare(folder / "<b>ward.csv", folder / "data")
    return folder / "data"


def write_predictions(path, data, write):
    """In reverse order, so that only their ids can pair them."""
    studies = cofe.load_prepared(data).splits["test"].to_list()[::-1]
    write_rows(path, [{"id": study["id"], "prediction": write(study["report"])} for study in studies])
    return path


def test_table_1_counts_denials_apart_from_silence():
    reports = [report(True, True)] * 3 + [report(True, False)] * 2 + ["Small pneumothorax."]
    reports += [report(False, True)] + [report(False, False)] * 4 + ["Left pleural effusion.", "Possible pneumothorax."]

    found = pair(read(reports)["pairs"])

    assert counts(found["present_given_present"]) == (3, 6)
    assert counts(found["denied_given_present"]) == (2, 6)
    assert counts(found["present_given_denied"]) == (1, 5)
    assert counts(found["denied_given_denied"]) == (4, 5)
    assert counts(found["present_given_absent"]) == (2, 7)
    assert found["coupling"]["value"] == pytest.approx(3 / 6 - 2 / 7)
    assert counts(pair(read(reports, "positive")["pairs"])["present_given_present"]) == (3, 7)


def test_order_goes_by_the_first_sentence_that_describes_each_finding():
    a_first = ["No pneumothorax. A 1.5 cm nodule. Left pleural effusion. No pneumothorax is seen."] * 9
    b_first = ["Possible pleural effusion. Small pneumothorax."] * 3
    described = read([*a_first, *b_first, "No pneumothorax or pleural effusion.", "No pneumothorax.", ""])

    assert counts(pair(described["pairs"])["a_first"]) == (9, 12)
    assert counts(pair(described["pairs"], B, A)["a_first"]) == (3, 12)
    assert pair(described["pairs"])["same_sentence"] == 1
    assert described["usual_order_share"] == 0.75  # the nodule's pairs have too few reports


@pytest.mark.parametrize(("count", "size"), [(0, 7), (1, 10), (13, 45), (20, 20)])
def test_intervals_are_exact_and_a_patient_counts_once(count, size):
    hits, expected = np.arange(size) < count, binomtest(count, size).proportion_ci()
    for copies in (1, 4):
        patients = number_patients([f"p{number}" for number in range(size)] * copies)
        share = share_of(np.tile(hits, copies), np.ones(size * copies, dtype=bool), patients)
        assert share.bounds() == pytest.approx(expected)


def test_the_interval_of_a_difference_covers_the_truth():
    def covers(first, second):
        low, high = Difference((Share(first, 12, 12),), (Share(second, 200, 200),)).bounds()
        return low <= 0.4 - 0.1 <= high

    draws = np.random.default_rng(0).binomial([12, 200], [0.4, 0.1], (1000, 2))
    assert 0.95 <= np.mean([covers(*draw) for draw in draws]) < 0.995


def test_a_model_with_random_errors_is_not_accused():
    rng = np.random.default_rng(0)
    for _ in range(5):
        truth = rng.random((600, 13)) < np.linspace(0.01, 0.3, 13)
        predicted = truth ^ (rng.random(truth.shape) < 0.05)

        found = compare(stating(predicted), stating(truth))

        assert not any(entry["over_coupled"] or entry["excess_false_reports"]["clear"] for entry in found)
        a, b = FINDINGS.index(A), FINDINGS.index(B)
        literal = [said[b] for said, true in zip(predicted, truth, strict=True) if true[a] and not true[b]]
        assert counts(pair(found)["false_reports"]) == (sum(literal), len(literal))


def test_a_corpus_alone_is_audited_on_the_split_asked_for(data):
    trained_on, held_out = cofe.audit(data), cofe.audit(data, split="test")

    assert "model" not in trained_on
    assert [pair(audit["corpus"]["pairs"])["coupling"]["value"] for audit in (trained_on, held_out)] == [1, 0]
    assert [pair(audit["corpus"]["pairs"])["coupling"]["clear"] for audit in (trained_on, held_out)] == [True, False]


def test_a_model_that_copies_one_finding_from_another_is_caught(data, tmp_path, capsys):
    file = write_predictions(tmp_path / "p.csv", data, lambda truth: report(*["Small" in truth] * 2))
    words = ["audit", "--data", str(data), "--predictions", str(file)]

    assert main([*words, "--json", "--out", str(tmp_path / "audit.html")]) == 0

    comparison = json.loads(capsys.readouterr().out)["comparison"]
    assert {(entry["a"], entry["b"]) for entry in comparison if entry["over_coupled"]} == {(A, B), (B, A)}
    assert [(entry["a"], entry["b"]) for entry in comparison if entry["excess_false_reports"]["clear"]] == [(A, B)]
    assert counts(pair(comparison)["false_reports"]) == (15, 15)
    page = (tmp_path / "audit.html").read_text()
    assert f"Row {A}, column {B}: 15 of 15, 100% (78 to 100)." in page and "p.csv" in page
    assert "&lt;b&gt;ward" in page and "<b>" not in page
    assert main(words) == 0
    summary = " ".join(capsys.readouterr().out.split())
    assert "more often than the true reports do: 1 of the 1 pairs tested" in summary
    invented = f"It invents {named(B)} in 15 of 15 images with {named(A)}, and in 0 of 15 without."
    assert invented in summary and invented in page


def test_a_model_that_always_reports_a_finding_couples_nothing(data, tmp_path):
    file = write_predictions(tmp_path / "p.csv", data, lambda truth: report("Small" in truth, True))

    found = pair(cofe.audit(data, predictions=file)["comparison"])

    assert counts(found["false_reports"]) == (15, 15)
    assert not found["over_coupled"] and not found["excess_false_reports"]["clear"]


def test_predictions_for_another_corpus_with_the_same_ids_get_a_warning(data, tmp_path, caplog):
    studies = cofe.load_prepared(data).splits["test"].to_list()
    for reference, is_warned_of in ((None, False), ("Clear lungs.", True)):
        rows = [{"id": row["id"], "prediction": "Normal.", "reference": reference or row["report"]} for row in studies]
        write_rows(tmp_path / "predictions.csv", rows)
        with caplog.at_level(logging.WARNING, "cofe"):
            cofe.audit(data, predictions=tmp_path)
        assert ("check --data" in caplog.text) == is_warned_of


def test_a_model_is_evaluated_and_audited_on_another_corpus(phantom_run, data, tmp_path):
    metrics = cofe.evaluate_model(phantom_run, data, out=tmp_path / "scores", meteor=False, resamples=0)

    generated = cofe.audit(data.with_name("<b>ward.csv"), model=phantom_run)

    assert metrics["n"] == generated["model"]["n"] == 60
    assert generated == cofe.audit(data, predictions=tmp_path / "scores")
    said = {name: row["predicted"] for name, row in metrics["clinical"]["uncertain_negative"]["per_class"].items()}
    assert all(said[name] == row["present"] for name, row in generated["model"]["findings"].items())


def test_a_corpus_that_is_all_test_data_is_audited_without_a_training_split(data, tmp_path):
    rows = [
        {"id": study["id"], "image": study["image_path"], "report": study["report"], "split": "test"}
        for study in cofe.load_prepared(data).splits["test"]
    ]
    write_rows(tmp_path / "external.csv", rows)
    cofe.prepare(tmp_path / "external.csv", tmp_path / "data")
    file = write_predictions(tmp_path / "p.csv", data, str)

    audit = cofe.audit(tmp_path / "data", predictions=file, out=tmp_path / "audit.html")

    assert "corpus" not in audit and audit["model"] == audit["references"]
    assert "together in the true test reports: 0 of the 1" in (tmp_path / "audit.html").read_text()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run --predictions p.csv", "not both"),
        ("--id-column uid", "go with --predictions"),
        ("--predictions gone.csv", "gone.csv: no such file"),
        ("--predictions p.csv --split train", "no prediction for the ids"),
        ("--out p.csv", "already exists"),
    ],
)
def test_bad_input_gets_one_line(words, message, data, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_predictions(tmp_path / "p.csv", data, str)

    assert main(["audit", "--data", str(data), *words.split()]) == 1

    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_a_vocabulary_is_audited_but_for_pairs_that_share_their_words(data, tmp_path):
    file = write_predictions(
        tmp_path / "p.csv", data, lambda truth: "Scarring. Scoliosis." if "Small" in truth else "Clear."
    )

    model = cofe.audit(data, predictions=file, vocabulary="extended", out=tmp_path / "page.html")["model"]

    assert model["findings"]["Scoliosis"] == {"present": 30, "denied": 0, "described": 30}
    assert pair(model["pairs"], "Scarring", "Scoliosis")["coupling"]["clear"]
    assert not pair(model["pairs"], "Scarring", "Lung Opacity")["coupling"]["tested"]
    assert "Row Scarring, column Scoliosis" in (tmp_path / "page.html").read_text()
