"""The lateral view and the indication, in the processor and the model."""

import pytest
import torch
from small_models import build, phantoms

from cofe import CoFEForConditionalGeneration
from cofe.inference.cofe_model import CoFEReportModel
from cofe.processing.radiographs import read_radiograph
from cofe.processing.study import Study

A, B, C = (read_radiograph(phantom.pixels) for phantom in phantoms(3))


@pytest.fixture(scope="module")
def whole():
    """Untrained, with readers that are loud enough to change its findings."""
    frontal, processor, _ = build(discriminator_pooling="map")
    frontal.config.update({"takes_lateral": True, "indication_vocab_size": 2})
    model = CoFEForConditionalGeneration(frontal.config).eval()
    for weights in (*model.lateral_reader.parameters(), *model.indication_reader.parameters()):
        torch.nn.init.normal_(weights)
    processor.takes_lateral, processor.indication_words = True, ["cough", "fever"]
    return model, processor


def test_a_flat_list_is_several_studies_and_an_inner_list_is_one(whole):
    _, processor = whole
    assert len(processor(images=[A, B])["input_ids"]) == 2
    inputs = processor(images=[[A, B], [C], A], indication=["Fever, 3 days; cough", None, "fall"], return_tensors="pt")
    alone = processor(images=[A, C, A, B], return_tensors="pt")["pixel_values"]
    assert torch.equal(inputs["pixel_values"], alone[:3])
    assert torch.equal(inputs["lateral_pixel_values"], torch.stack([alone[3], 0 * alone[3], 0 * alone[3]]))
    assert inputs["indication_ids"].tolist() == [[1, 2], [0, 0], [0, 0]]
    with pytest.raises(ValueError, match="3 views"):
        processor(images=[[A, B, C]])
    with pytest.raises(ValueError, match="2 studies and 1 indications"):
        processor(images=[A, B], indication="cough")


def test_a_model_that_takes_neither_flattens_lists_as_ever_and_says_what_it_ignored():
    model, processor, _ = build()
    with pytest.warns(UserWarning, match="takes no indication"):
        inputs = processor(images=[[A, B]], indication=["cough", "fever"])
    assert (len(inputs["pixel_values"]), len(inputs)) == (2, 3)
    assert len(CoFEReportModel(model, processor).ignored(Study((A, B), indication="cough"))) == 2


def test_each_input_changes_its_own_study_alone_and_a_missing_one_changes_nothing(whole):
    model, processor = whole
    inputs = processor(images=[[A], [A, B], [A], [A]], indication=["", "", "cough", "fall"], return_tensors="pt")
    chances = model.predict_findings(inputs["pixel_values"], inputs["lateral_pixel_values"], inputs["indication_ids"])
    frontal = model.predict_findings(inputs["pixel_values"])
    assert [torch.equal(*pair) for pair in zip(chances, frontal, strict=True)] == [True, False, False, True]
    logits = model(**inputs).logits[:, -1]
    assert [torch.allclose(row, logits[0], atol=1e-6) for row in logits] == [True, False, False, True]

    studies = [Study((A,)), Study((A, B)), Study((A,), indication="cough"), Study((A,), indication="fall")]
    loaded, options = CoFEReportModel(model, processor), {"max_new_tokens": 4, "num_beams": 2}
    predictions = loaded.generate(studies, **options)
    reports = processor.post_process_image_text_to_text(model.generate(**inputs, **options))
    assert [each.report for each in predictions] == reports
    assert torch.allclose(torch.stack([torch.from_numpy(each.probabilities) for each in predictions]), chances)
    assert [len(loaded.ignored(study)) for study in studies] == [0, 0, 0, 1]
