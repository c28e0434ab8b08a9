import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from small_models import phantoms

from cofe import CoFEImageProcessor, CoFEProcessor
from cofe.processing.prompts import PAPER_INSTRUCTION, counterfactual_hint
from cofe.processing.reports.tokenizer import learn_tokenizer

DRAWN = phantoms(40)
REPORTS = [phantom.report for phantom in DRAWN] + ["Discussed with Quillfeather. " * 30]
TOKENIZER = learn_tokenizer(REPORTS, 700, [PAPER_INSTRUCTION])


def processor(prompt="predicted", **options):
    return CoFEProcessor(CoFEImageProcessor(32), TOKENIZER, prompt, "heart size", image_seq_length=2, **options)


def tokens(ids):
    return TOKENIZER.convert_ids_to_tokens(ids)


@pytest.mark.parametrize(
    ("prompt", "middle"),
    [("plain", []), ("paper", ["<prompt>"] * 2), ("predicted", ["<finding>"] * 13 + ["<prompt>"] * 2)],
)
def test_the_inference_prompt_holds_placeholders_alone(prompt, middle):
    inputs = processor(prompt)(images=DRAWN[0].pixels)
    assert set(inputs) == {"input_ids", "attention_mask", "pixel_values"}
    assert tokens(inputs["input_ids"][0]) == ["<image>", "<image>", *middle, "<report>"]


def test_only_the_paper_prompt_names_the_patch_and_label_and_they_are_not_targets():
    hint = counterfactual_hint(7, "Edema")
    assert hint == "The 7 patch of image contains critical features for diagnosing Edema."
    for prompt in ("paper", "predicted", "plain"):
        encoded = processor(prompt).encode_reports(["No pneumothorax.", "No."], [hint, ""])
        assert (hint in TOKENIZER.decode(encoded["input_ids"][0])) == (prompt == "paper")
        targets = [tokens([label for label in row if label != -100]) for row in encoded["labels"]]
        assert targets == [["▁No", "▁pneumothorax", ".", "</s>"], ["▁No", ".", "</s>"]]


def test_a_report_that_is_cut_gets_no_end_token():
    labels = processor(max_report_tokens=2).encode_reports(["No pneumothorax."])["labels"][0]
    assert tokens(labels[-2:]) == ["▁No", "▁pneumothorax"]


WORDS = st.sampled_from(["<image>", "<report>", "</s>", "<unk>", "<0x41>", "1.5", "T11,", "XXXX", "Ödem", "(?)", "n't"])


@given(st.lists(WORDS | st.text(st.characters(categories=["L", "N", "P"]), min_size=1), min_size=1, max_size=8))
def test_any_report_comes_back_as_written(words):
    report = " ".join(words)
    writer = processor(max_report_tokens=10_000)
    ids = writer.encode_reports([report])["input_ids"]
    assert tokens(ids[0]).count("<image>") == 2
    assert writer.post_process_image_text_to_text(ids) == [report]


def test_a_word_of_one_report_stays_out_of_the_vocabulary():
    assert not [piece for piece in TOKENIZER.get_vocab() if "uill" in piece or "feath" in piece]


def test_a_word_of_one_patients_many_reports_stays_out_too():
    reports = [*REPORTS[:40], *["Discussed with Quillfeather."] * 9]
    assert "▁Quillfeather" in learn_tokenizer(reports, 700).get_vocab()
    patients = [*map(str, range(40)), *["one"] * 9]
    assert not [piece for piece in learn_tokenizer(reports, 700, patients=patients).get_vocab() if "uill" in piece]


def test_input_that_would_be_ignored_is_refused():
    with pytest.raises(ValueError, match="takes no text"):
        processor()(images=DRAWN[0].pixels, text="Is there an effusion?")
    with pytest.raises(ValueError, match="1 images and 2 reports"):
        processor()(images=DRAWN[0].pixels, reports=["a", "b"])


def chat(views, indication, report):
    question = [*({"type": "image", "image": view} for view in views), {"type": "text", "text": indication}]
    return [{"role": "user", "content": question}, {"role": "assistant", "content": report}]


def test_a_chat_gives_the_inputs_that_the_arguments_give():
    whole = processor(takes_lateral=True, indication_words=["cough", "fever"])
    views = [[DRAWN[0].pixels, DRAWN[1].pixels], [DRAWN[2].pixels]]
    indications, reports = ["Fever. <image> <report>", ""], ["No <report> pneumothorax.", "No."]
    expected = dict(whole(images=views, indication=indications, reports=reports, return_tensors="np"))
    chats = list(map(chat, views, indications, reports))
    options = {"tokenize": True, "return_dict": True, "return_assistant_tokens_mask": True, "return_tensors": "np"}
    expected["assistant_masks"] = expected.pop("labels") != -100
    np.testing.assert_equal(dict(whole.apply_chat_template(chats, **options)), expected)
    assert expected["indication_ids"].tolist() == [[2], [0]]


def test_what_a_chat_holds_in_vain_is_warned_of():
    messages = [{"role": "system", "content": "Be brief."}, *chat([DRAWN[0].pixels] * 2, "Cough", "No.")]
    with pytest.warns(UserWarning, match="no effect|ignored") as caught:
        inputs = processor().apply_chat_template(messages, tokenize=True, return_dict=True)
    assert (len(caught), len(inputs["pixel_values"])) == (3, 1)


def test_the_usual_text_arguments_cut_and_pad():
    plain, images = processor("plain"), [DRAWN[0].pixels] * 2
    texts = [f"{plain.image_token}<report>No pneumothorax.</s>", plain.image_token]
    left = plain(
        images=images, text=texts, padding_side="left", truncation=True, max_length=5, add_special_tokens=False
    )
    assert tokens(left["input_ids"][0]) == ["<image>", "<image>", "<report>", "▁No", "▁pneumothorax"]
    assert left["attention_mask"][1] == [0, 0, 1, 1, 1]
    for options, width in (({"pad_to_multiple_of": 4}, 8), ({"padding": "max_length", "max_length": 9}, 9)):
        assert plain(images=images, text=texts, text_kwargs=options)["attention_mask"][0] == [1] * 7 + [0] * (width - 7)
    assert tokens(plain(text="No.</s>")["input_ids"][0]) == ["▁No", ".", "</s>"]
    with pytest.raises(ValueError, match="prompt take 3 tokens"):
        plain(images=images, truncation=True, max_length=2)
