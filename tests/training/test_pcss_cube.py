"""P-CSS and Cube on plain tensors and strings."""

import json
from collections import Counter
from itertools import permutations

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader

from cofe import PCSS, Cube, InputError, learn_prototypes
from cofe.image_encoder import visual_tokens
from cofe.processing.vocabulary import CHEXPERT
from cofe.training.counterfactuals.cube import shuffle_sentences
from cofe.training.counterfactuals.pcss import intervene, intervene_apart, label_sentences, mask_positions
from cofe.training.counterfactuals.prototype_files import Prototypes, read_prototypes, write_prototypes
from cofe.training.counterfactuals.prototypes import prototype_matrix
from cofe.training.data.augmented import AugmentedStudies, kept_patches
from cofe.training.data.batches import SeededSamples

HEART, EDEMA, AIR, FLUID = map(CHEXPERT.findings.index, ("Cardiomegaly", "Edema", "Pneumothorax", "Pleural Effusion"))
# On a 3 x 3 grid. Edema has no positions.
PLACES = {HEART: [4, 7], AIR: [0, 2], FLUID: [6, 7, 8]}
PROTOTYPES = torch.tensor([[place in PLACES.get(label, []) for place in range(9)] for label in range(13)])
DESCRIBES = {
    "The heart is enlarged.": {HEART},
    "No pneumothorax or pleural effusion.": {AIR, FLUID},
    "Possible small left effusion.": {FLUID},
    "There is a 1.5 cm pneumothorax.": {AIR},
    "Mild edema.": {EDEMA},
    "Told Dr. Lee.": set(),
}
SENTENCES = list(DESCRIBES)
COUPLED = "The heart is enlarged. There is a pleural effusion. Told Dr. Lee."


def rng(seed=0):
    return np.random.default_rng(seed)


def labelled(report):
    return label_sentences([report])[report]


def places(positions):
    return positions.nonzero()[:, 0].tolist()


@pytest.mark.parametrize(
    ("chosen", "kept", "masked"),
    [
        (HEART, [1, 2, 5], [4, 7]),
        # The effusion shares a sentence, so it is masked too; its other sentence stays.
        (AIR, [0, 2, 5], [0, 2, 6, 7, 8]),
        (FLUID, [0, 5], [0, 2, 6, 7, 8]),
    ],
)
def test_algorithm_1_on_a_worked_example(chosen, kept, masked):
    report = " ".join(SENTENCES[index] for index in (0, 1, 2, 5))
    result = intervene(labelled(report), PROTOTYPES, chosen)
    assert result.report == " ".join(SENTENCES[index] for index in kept)
    assert places(result.positions) == masked


def test_a_class_that_is_not_described_is_masked_and_the_report_stays():
    result = intervene(labelled(COUPLED), PROTOTYPES, AIR)
    assert (result.report, places(result.positions)) == (COUPLED, [0, 2])


@given(st.lists(st.sampled_from(SENTENCES), max_size=6), st.integers(0, 2), st.integers(0, 1000))
def test_only_the_intended_sentences_and_positions_go(sentences, class_tokens, seed):
    report, features = " ".join(sentences), torch.arange(1.0, 2 * (9 + class_tokens) + 1).view(-1, 2)
    pcss, original = PCSS(PROTOTYPES, [report], share=1), features.clone()
    drawn = pcss.draw(report, rng(seed))
    masked, shortened = pcss(features, report, rng(seed))
    assert features.equal(original)
    if not sentences:
        assert (drawn, shortened) == (None, "")
        return
    dropped = [text for text in sentences if drawn.chosen in DESCRIBES[text]]
    hidden = {drawn.chosen}.union(*(DESCRIBES[text] for text in dropped))
    original[[class_tokens + place for label in hidden for place in PLACES.get(label, [])]] = 0
    assert drawn.chosen in PLACES
    assert shortened
    assert shortened == " ".join(text for text in sentences if text not in dropped)
    assert masked.equal(original)


def test_the_swap_form_parts_two_findings():
    features, donors = torch.ones(9, 1), [torch.full((9, 1), 5.0)]
    pcss = PCSS(PROTOTYPES, [COUPLED, SENTENCES[0] + " No effusion."], share=1, donors=donors)
    outcomes = {
        (report, *places(image[:, 0] == 5)) for image, report in (pcss(features, COUPLED, rng(s)) for s in range(9))
    }
    # Position 7 is in both prototypes, so it stays for the finding that does.
    assert outcomes == {
        ("There is a pleural effusion. Told Dr. Lee.", 4),
        ("The heart is enlarged. Told Dr. Lee.", 6, 8),
    }
    assert pcss.draw(SENTENCES[0] + " No effusion.", rng()) is None
    covered = PROTOTYPES.clone()
    covered[FLUID, 4] = True
    assert intervene_apart(labelled(COUPLED), covered, HEART) is None


@pytest.mark.parametrize(
    ("part", "filling", "hidden"),
    [("donor", 0, {(4,), (6, 8)}), ("affirmed", 5, {(4,), (6, 8), (0, 2)}), ("sparing", 5, {(4, 7), (6, 7, 8)})],
)
def test_each_part_of_the_swap_form_can_be_taken_away_alone(part, filling, hidden):
    pcss = PCSS(PROTOTYPES, [COUPLED], share=1, donors=[torch.full((9, 1), 5.0)])
    pcss.swap_parts.remove(part)
    images = [pcss(torch.ones(9, 1), COUPLED, rng(seed))[0][:, 0] for seed in range(20)]
    assert {tuple(places(image == filling)) for image in images} == hidden


def test_cube_reaches_every_order_and_splits_nowhere_else():
    sentences = ["1. A 1.5 cm nodule.", "2. Told Dr. Lee at 3 p.m. by phone.", "3. No effusion."]
    shuffled = Counter(shuffle_sentences(" ".join(sentences), rng(seed)) for seed in range(300))
    assert set(shuffled) == {" ".join(order) for order in permutations(sentences)}
    assert min(shuffled.values()) > 30


def test_cube_closes_a_sentence_that_would_run_into_the_next():
    shuffled = {shuffle_sentences("Mild edema. No effusion", rng(seed)) for seed in range(9)}
    assert shuffled == {"Mild edema. No effusion", "No effusion. Mild edema."}


@given(st.lists(st.sampled_from(["1.", "Dr.", "No", "1.5", "cm.", "?", " ", "\n", ":"]) | st.text(max_size=3)))
def test_cube_loses_no_word(pieces):
    def words(text):
        return sorted(word.rstrip(".") for word in text.split())

    assert words(shuffle_sentences("".join(pieces), rng())) == words("".join(pieces))


def test_each_changes_its_share():
    report, generator = " ".join(SENTENCES), rng()
    pcss = PCSS(PROTOTYPES, [report])
    assert np.mean([pcss.draw(report, generator) is not None for _ in range(2000)]) == pytest.approx(0.25, abs=0.03)
    assert np.mean([Cube()(report, generator) != report for _ in range(2000)]) == pytest.approx(0.25, abs=0.03)


def test_a_seed_gives_the_same_samples_with_any_number_of_workers():
    report = " ".join(SENTENCES)
    studies = AugmentedStudies([{"report": report}] * 12, PCSS(PROTOTYPES, [report], 0.5), Cube(0.5))

    def read(workers, seed=0, epoch=0):
        keys = [(epoch, index) for index in range(12)]
        loader = DataLoader(SeededSamples(studies, seed), batch_size=None, sampler=keys, num_workers=workers)
        return [(sample["report"], places(sample.get("kept_patches", torch.ones(9)))) for sample in loader]

    assert read(0) == read(1) == read(2)
    assert read(0, epoch=1) != read(0) != read(0, seed=1)


def test_a_hidden_class_leaves_the_prompt_and_pixels_can_be_swapped():
    findings = torch.isin(torch.arange(13), torch.tensor([HEART, FLUID]))
    example = {"pixel_values": torch.ones(3, 6, 6), "report": COUPLED, "findings": findings, "hint": "Cardiomegaly"}
    studies = AugmentedStudies([example], PCSS(PROTOTYPES, [COUPLED], 1, donors=[torch.zeros(3, 6, 6)]), None)
    seen = {
        (*places(sample["findings"]), sample["hint"], *places(sample["pixel_values"][0, ::2, ::2].flatten() == 0))
        for sample in (SeededSamples(studies, 0)[epoch, 0] for epoch in range(9))
    }
    assert seen == {(FLUID, "", 4), (HEART, "Cardiomegaly", 6, 8)}
    assert places(findings) == [HEART, FLUID]


def test_cofes_decoder_sees_nothing_of_a_masked_patch_but_keeps_its_class_token():
    kept = kept_patches([{"kept_patches": ~PROTOTYPES[AIR]}, {}])["kept_patches"]
    assert visual_tokens(torch.ones(2, 10, 1), 3, None, kept)[..., 0].tolist() == [[1, 0, 1, 0] + [1] * 6, [1] * 10]
    assert visual_tokens(torch.ones(2, 9, 1), 3, None, kept)[:, 0, 0].tolist() == pytest.approx([7 / 9, 1])


def test_prototypes_find_where_a_class_was_planted():
    generator = torch.Generator().manual_seed(0)
    features, labels = torch.randn(300, 9, 16, generator=generator), torch.zeros(300, 13, dtype=torch.bool)
    for label, positions in PLACES.items():
        labels[:, label] = torch.rand(300, generator=generator) < 0.3
        features[:, positions, label] += 2 * labels[:, label, None]
    labels[:4, EDEMA] = True  # too few to learn from
    with torch.no_grad():
        assert learn_prototypes(features, labels).equal(PROTOTYPES)


def test_the_threshold_is_the_papers_on_49_positions_and_means_the_same_on_196():
    weights = torch.nn.functional.normalize(torch.rand(13, 49, generator=torch.Generator().manual_seed(0)), dim=1)
    assert prototype_matrix(weights).equal(weights > 0.14)
    assert prototype_matrix(weights.repeat_interleave(4, dim=1)).equal((weights > 0.14).repeat_interleave(4, dim=1))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Cube(25), "from 0 to 1"),
        (lambda: PCSS(PROTOTYPES.float(), []), "boolean"),
        (lambda: PCSS(PROTOTYPES, [], donors=[]), "no normal study"),
        (lambda: PCSS(PROTOTYPES, []).draw("New.", rng()), "not made with this report"),
        (lambda: mask_positions(torch.ones(2, 9, 4), PROTOTYPES[AIR]), "one study's"),
        (lambda: mask_positions(torch.ones(64, 9), PROTOTYPES[AIR]), r"as \[9, width"),
        (lambda: mask_positions(torch.ones(18, 4), PROTOTYPES[AIR]), "laid out as"),
        (lambda: learn_prototypes(torch.ones(5, 4, 3, 3), torch.ones(5, 13)), r"\[studies, positions, width\]"),
        (lambda: learn_prototypes(torch.full((5, 9, 3), torch.inf), torch.ones(5, 13)), "not finite"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format_version": 2}, "upgrade"), ({"grid": [2, 2]}, "damaged"), ({"classes": 3}, "damaged")],
)
def test_the_matrix_reads_back_unless_it_is_damaged_or_newer(change, message, tmp_path):
    write_prototypes(tmp_path, Prototypes(PROTOTYPES / 2, PROTOTYPES, 0.14))
    assert read_prototypes(tmp_path).matrix.equal(PROTOTYPES)
    file = tmp_path / "prototypes.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(InputError, match=message):
        read_prototypes(tmp_path)
