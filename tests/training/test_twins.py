"""Twins in a run: what the discriminator and the decoder are given."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from small_models import QUICK_RUN

import cofe
from cofe.inference.loading import load_model
from cofe.observations import place_of
from cofe.processing.reports.reading import read_findings
from cofe.processing.vocabulary import CHEXPERT, SIDES
from cofe.training.counterfactuals.rows import Counterfactual
from cofe.training.counterfactuals.splits import read_splits
from cofe.training.counterfactuals.twins import Split
from cofe.training.data.batches import SeededSamples
from cofe.training.pipeline import Pipeline
from cofe.training.recipes.files import load_recipe
from cofe.training.runs.context import opened_run
from cofe.training.runs.folder import RunFolder
from cofe.training.stages.mining import Mining

WITH_TWINS = QUICK_RUN | {"image_size": 96, "discriminator_pooling": "map", "phantoms": 24, "max_searches": 4}
WITH_TWINS |= {"planted_lesions": 18, "moved_lesions": 6, "twins": ["plant", "move", "remove"]}
PIXELS = {"frozen_image_layers": 0}


@pytest.fixture(scope="module")
def pipeline(tmp_path_factory):
    with opened_run(
        load_recipe("demo", WITH_TWINS | PIXELS), RunFolder(tmp_path_factory.mktemp("twins") / "run")
    ) as run:
        yield Pipeline(run)


def test_a_planted_lesion_is_new_to_its_study_and_lies_where_its_region_says(pipeline):
    planting, train = pipeline.mining.discriminator.planting, pipeline.context.studies["train"]
    examples, plants = planting.examples(12), [row for row in planting.rows if row.kind == "plant"]
    assert (len(plants), len(examples)) == (18, 24) and len({row.id for row in plants}) >= 15
    assert ((examples.labels == 1).sum(axis=1) == 1).all() and not (examples.labels == 0).any()
    for index, row in enumerate(planting.rows):
        study, finding = train.position[row.id], CHEXPERT.findings.index(row.finding)
        change = examples[index]["pixel_values"] - pipeline.context.files["train"][study]
        change = change[0].abs().view(12, 8, 12, 8).amax(dim=(1, 3)).flatten()
        region = examples[index]["regions"][finding]
        assert not train.labels[study, finding] and region[change.argmax()] > 0 and (change[region > 0] > 0).all()


def test_whichever_of_a_pair_is_shown_has_its_own_report_and_the_other_as_its_negative(pipeline, monkeypatch):
    train, files = pipeline.context.studies["train"], pipeline.context.files["train"]
    planting, stage = pipeline.mining.discriminator.planting, pipeline.trained
    ill, finding = np.argwhere(train.labels[:, :-1])[0].tolist()
    donor = int(train.labels[:, -1].argmax())
    flip = Counterfactual(
        train.ids[ill], finding, "flipped", train.ids[donor], 13, 0, [50, 51], 13, train.ids[0], False
    )
    monkeypatch.setattr(Mining, "flips", lambda self: [flip])
    samples = SeededSamples(stage._with_counterfactuals(pipeline.mining.discriminator.new_classifier), seed=0)
    assert len(samples) == len(train)

    drawn, shown = [planting.images[index] for index in range(len(planting.rows))], set()
    for epoch, study in [*np.ndindex(8, len(train)), *((epoch, ill) for epoch in range(8, 40))]:
        example = samples[epoch, study]
        image, slots = example["pixel_values"], example["findings"]
        if image.equal(files[study]):
            assert example["report"] == train.reports[study]
            continue
        said = read_findings([example["report"], example["target"]], CHEXPERT)
        assert ((said.statuses == 1) == (slots > 0).numpy()).all()
        row = next((row for row, pixels in zip(planting.rows, drawn, strict=True) if pixels.equal(image)), None)
        shown.add(row.kind if row else "remove")
        if row is None:
            assert study == ill and slots[finding] == 0 and example["counterfactual"].equal(files[study])
            continue
        column = CHEXPERT.findings.index(row.finding)
        assert row.id == train.ids[study]
        assert [place_of(int(slots[column]))[0], *(SIDES[code] for code in said.sides[:, column])] == [row.side] * 3
        partners = [
            its for other, its in zip(planting.rows, drawn, strict=True) if other.seed == row.seed and other != row
        ]
        assert any(example["counterfactual"].equal(each) for each in partners + [files[study]] * (row.kind == "plant"))
    assert shown == {"plant", "move", "remove"}


def test_twins_change_what_is_learned_and_are_shared_with_the_run(tmp_path):
    def weights(**settings):
        cofe.demo(tmp_path / "run", **WITH_TWINS | settings)
        return torch.cat([each.flatten() for each in load_model(tmp_path / "run")[0].language_model.parameters()])

    assert not weights().equal(weights(twins=[]))
    assert {row.kind for row in read_splits(tmp_path / "run/counterfactuals").twins["train"]} >= {"plant", "move"}


def test_a_donor_lends_only_sentences_that_several_patients_share():
    own = "Heart size is normal after a sternotomy by Dr. Smith."
    reports = [f"{own} No effusion.", *["No effusion."] * 9]
    studies = SimpleNamespace(reports=reports, patients=list("abcdefghij"), position={"donor": 0})
    assert Split(studies, None).lent("donor") == "No effusion."


def test_twins_that_nothing_would_draw_are_refused():
    with pytest.raises(cofe.InputError, match="none is drawn; raise planted_lesions and moved_lesions"):
        load_recipe("demo", {"twins": "move", "planted_lesions": 2})
