import json
from collections import Counter

import numpy as np
import pytest

from cofe.evaluation.baselines import reports_for_constants, score_with_baselines, shuffle_among_images
from cofe.evaluation.comparison import compare_systems
from cofe.evaluation.constant_report import best_constant_reports
from cofe.evaluation.scorer import Scorer
from cofe.evaluation.scoring import score_reports
from cofe.model_cards import pages, scores_page, terminal
from cofe.model_cards.model_card import CardFacts, model_card
from cofe.model_cards.terminal import format_table
from cofe.processing.errors import InputError

HEART = ["The heart is normal in size.", "The heart is enlarged."]
LUNGS = ["The lungs are clear.", "There is a small left pleural effusion.", "Right basilar atelectasis is present."]
REST = ["", "No pneumothorax."]


def reports(seed, count):
    generator = np.random.default_rng(seed)
    return [" ".join(generator.choice(part) for part in (HEART, LUNGS, REST)).strip() for _ in range(count)]


TRAIN, VALIDATION, TEST = reports(0, 60), reports(1, 200), reports(2, 60)


def evaluate(predictions, references=TEST, **options):
    defaults = {"train_reports": TRAIN, "validation_reports": VALIDATION, "retrieved_reports": TRAIN, "meteor": False}
    return score_with_baselines(predictions, references, **defaults | options)


def compared(predictions):
    outputs = {"ours": predictions, "theirs": TEST}
    return compare_systems(outputs, TEST, train_reports=TRAIN, validation_reports=VALIDATION, meteor=False)


def render(metrics):
    return pages.render("scores.html.jinja", metrics=json.loads(json.dumps(metrics, allow_nan=False)))


@pytest.mark.parametrize("options", [{}, {"cut_references": 8, "protocol": "words"}])
def test_constant_search_finds_what_scoring_every_candidate_finds(options):
    options = options | {"meteor": False, "resamples": 0}
    chosen = best_constant_reports(TRAIN, VALIDATION, Scorer(TEST, **options))
    scores = {report: score_reports([report] * len(VALIDATION), VALIDATION, **options) for report in set(TRAIN)}
    assert len(chosen) == 11
    for metric, report in chosen.items():
        assert scores[report][metric] == pytest.approx(max(score[metric] for score in scores.values())), metric


def test_constant_is_chosen_without_the_references():
    other = ["There is a rib fracture."] * len(TEST)
    first, second = (evaluate(TEST, references)["baselines"]["constant"] for references in (TEST, other))
    assert first["per_metric"]["reports"] == second["per_metric"]["reports"]
    assert first["report"] in TRAIN


def test_every_column_is_scored_as_a_model_would_be():
    predictions = reports(3, 60)
    metrics = evaluate(predictions)
    constant, shuffled, retrieval = metrics["baselines"].values()
    for system, written in [
        (metrics, predictions),
        (constant, [constant["report"]] * 60),
        (shuffled, shuffle_among_images(predictions, 0)),
        (retrieval, TRAIN),
    ]:
        alone = score_reports(written, TEST, meteor=False)
        for key in ("n", "distinct_reports", "bleu_4", "cider", "meteor", "ce_findings_f1", "intervals", "clinical"):
            assert system[key] == alone[key]
    best_for_cider = [constant["per_metric"]["reports"]["cider"]] * 60
    assert constant["per_metric"]["cider"] == score_reports(best_for_cider, TEST, meteor=False)["cider"]


@pytest.mark.parametrize("count", [2, 3, 50])
def test_shuffle_keeps_the_reports_and_moves_every_one(count):
    written = [str(number) for number in range(count)]
    shuffled = shuffle_among_images(written, 0)
    assert Counter(shuffled) == Counter(written)
    assert all(before != after for before, after in zip(written, shuffled, strict=True))


def test_a_perfect_model_beats_every_baseline():
    metrics = evaluate(TEST)
    assert metrics["verdict"]["beats_image_blind"]
    assert "does not beat" not in format_table(metrics) + render(metrics)
    assert 'class="warning"' not in render(metrics)


@pytest.mark.parametrize(
    "predictions", [reports(3, 60), TRAIN[:1] * 60, [""] * 60], ids=["random", "constant", "empty"]
)
def test_an_image_blind_model_is_called_out(predictions):
    metrics = evaluate(predictions)
    sentence = "The model does not beat the image-blind baselines on any metric."
    assert not metrics["verdict"]["beats_image_blind"]
    assert sentence in format_table(metrics)
    assert f'<p class="warning">{sentence}' in render(metrics)
    assert ("same report for all 60" in format_table(metrics)) == (len(set(predictions)) == 1)


def test_right_findings_in_other_words_win_the_clinical_scores_only():
    wording = {
        HEART[0]: "",
        HEART[1]: "Cardiomegaly.",
        LUNGS[0]: "Ok.",
        LUNGS[1]: "Effusion.",
        LUNGS[2]: "Atelectasis.",
    }
    verdict = evaluate([" ".join(new for old, new in wording.items() if old in report) for report in TEST])["verdict"]
    assert verdict["not_beaten"]["constant"] == ["bleu_4", "rouge_l", "cider"]
    assert "per-example F1 and findings F1 only" in verdict["sentences"][0]


def test_a_lead_within_chance_is_not_a_win():
    metrics = evaluate(TEST[:1] + TRAIN[1:])
    assert metrics["rouge_l"] > metrics["baselines"]["retrieval"]["rouge_l"]
    assert "rouge_l" in metrics["verdict"]["not_beaten"]["retrieval"]


def test_one_reference_and_no_validation_split():
    metrics = evaluate(TEST[:1], TEST[:1], validation_reports=[], retrieved_reports=None)
    assert list(metrics["baselines"]) == ["constant", "shuffled_images"]
    assert "fewer than 30 reports" in render(metrics)


def test_many_reports_of_few_patients_get_a_caution():
    assert "fewer than 30 patients" in evaluate(TEST, patient_ids=["a", "b"] * 30)["verdict"]["sentences"][-1]


def test_no_training_reports():
    with pytest.raises(InputError, match="no training reports"):
        evaluate(TEST, train_reports=[" "])


def test_table_and_page_show_the_figures():
    metrics = compared(reports(3, 60))
    constant = metrics["baselines"]["constant"]
    for shown in (format_table(metrics), render(metrics)):
        for figure in (metrics["cider"], constant["bleu_4"], constant["per_metric"]["ce_findings_f1"]):
            assert f"{figure:.3f}" in shown
        assert f"{metrics['intervals']['cider'][1]:.3f}]" in shown
        assert f"{metrics['comparison']['differences']['rouge_l']['difference']:+.3f}" in shown
        assert "Protocol: r2gen" in shown and "Pleural Effusion" in shown


def test_page_without_baselines_or_intervals_escapes_names():
    page = render(score_reports(TEST, TEST, meteor=False, resamples=0) | {"labeler": "<script>.yaml"})
    assert "&lt;script&gt;" in page and "<script>" not in page and "Verdict" not in page


def test_the_table_fits_a_terminal():
    table = format_table(evaluate(TEST, retrieved_reports=TEST)) + "\n" + format_table(compared(TEST))
    assert max(map(len, table.splitlines())) <= 120
    assert all(name in table for name in ("constant per metric", "shuffled images", "retrieval"))


def test_a_class_without_cases_has_no_score_of_zero():
    metrics = score_reports(["Edema.", "No edema."], ["Cardiomegaly.", "No edema."], meteor=False, resamples=0)
    rows = {name: cells for name, *cells in terminal.per_class(metrics)}
    assert rows["Fracture"] == ["0", "0", "-", "-", "-", "1.000"]
    assert rows["Edema"] == ["0", "1", "0.000", "-", "0.000", "0.500"]
    assert rows["Cardiomegaly"] == ["1", "0", "-", "0.000", "0.000", "0.500"]


def test_the_page_opens_with_counts_that_a_reader_could_make():
    truth = ["There is a left pleural effusion.", "The heart is enlarged.", "The lungs are clear."] * 20
    written = ["There is a right pleural effusion.", "The lungs are clear.", "There is a pneumothorax."] * 20
    metrics = evaluate(written, truth, resamples=100)
    told = " ".join(scores_page.answer(metrics)[1])
    assert "found 20 of the 40 findings in the true reports, and invented 20" in told and "true side for 0" in told
    assert scores_page.by_finding(metrics)[1:] == [
        ["Cardiomegaly", "20", "0", "20", "0"],
        ["Pneumothorax", "0", "-", "-", "20"],
        ["Pleural Effusion", "20", "20", "0", "0"],
    ]
    assert not scores_page.answer(evaluate(TRAIN[:1] * 60, resamples=100))[0]


def test_the_card_says_beside_its_code_which_probabilities_mean_nothing():
    for untrained in ((), ("Edema", "Fracture")):
        use = model_card(CardFacts("org/name", untrained_findings=untrained)).text.partition("## Results")[0]
        assert ("unknown, not ruled out, whatever their number: Edema, Fracture.\n\n" in use) == bool(untrained)


def test_no_constant_is_chosen_on_the_split_that_is_scored():
    splits = {"train": {"report": ["a"]}, "validation": {"report": ["b"]}}
    assert reports_for_constants(splits, "test") == {"train_reports": ["a"], "validation_reports": ["b"]}
    assert reports_for_constants(splits, "validation") == {"train_reports": ["a"], "validation_reports": []}


def test_warnings_stand_beside_the_scores_and_stored_scores_may_lack_them():
    metrics = evaluate(TEST, resamples=0, warnings=["It <b>leaks</b>."] * 2) | {"split": "test"}

    def shown():
        return format_table(metrics), render(metrics), model_card(CardFacts("org/name", metrics=metrics)).text

    assert metrics["warnings"] == ["It <b>leaks</b>."]
    table, page, card = shown()
    assert "Warning: It <b>leaks</b>." in table
    assert all("It &lt;b&gt;leaks&lt;/b&gt;." in text for text in (page, card))
    del metrics["warnings"]
    assert not any("Warning" in text for text in shown())
