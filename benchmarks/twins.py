"""Do planted and moved twins improve what a model says of real findings?

    python benchmarks/twins.py IU_XRAY NIH --out DIR [--split validation]

Trains iu-cpu's discriminator with and without them, on IU X-Ray alone, and scores its pointing on NIH images. In that
recipe the discriminator decides a report's findings and sides. So each report is put together here as the decoder
learns to write it, which spares a decoder's training for every run.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from cofe.evaluation.variants import VariantScores
from cofe.model_cards.ablation_table import ablation_table, write_ablation
from cofe.observations import diagnose
from cofe.processing.files.tables import write_csv
from cofe.training.ablations.pointing import boxed_images
from cofe.training.ablations.running import SharingFolder
from cofe.training.data.located import LocatedReports, normal_report
from cofe.training.data.state_cache import CachedStates, cache_states
from cofe.training.pipeline import Pipeline
from cofe.training.recipes.files import load_recipe
from cofe.training.runs.context import opened_run
from cofe.training.runs.corpus import load_extra_data
from cofe.training.runs.folder import RunFolder
from cofe.training.stages.discriminator import DiscriminatorTraining

# Each row takes the same number of steps.
ROWS = {
    "no twins": {"planted_lesions": 0, "moved_lesions": 0, "discriminator_epochs": 10},
    "plant": {"planted_lesions": 2063, "moved_lesions": 0, "discriminator_epochs": 5},
    "plant and move": {"planted_lesions": 1563, "moved_lesions": 500, "discriminator_epochs": 5},
}
AGAINST = {"no twins": None, "plant": "no twins", "plant and move": "plant"}
# No run sees an NIH image, so NIH's largest split can be the test.
BOXED = {"validation": "test", "test": "train"}


def tokens(path, images, classifier, recipe):
    """The encoder is frozen, so all runs share its output."""
    if not path.exists():
        layers = [classifier.image_stem] * (images.key == "pixel_values") + [classifier.discriminator.encoder]
        cache_states(torch.nn.Sequential(*layers), images, path, recipe)
    return CachedStates(path, "image_tokens")


class SharingTokens(DiscriminatorTraining):
    def _as_tokens(self, name, source, classifier):
        path = self.folder.path.parents[1] / f"{name}-{self.planting.digest if name == 'planted' else ''}.npy"
        return replace(source, images=tokens(path, source.images, classifier, self.recipe))


@torch.no_grad()
def diagnoses(classifier, images):
    classifier.discriminator.encoder, classifier.config.targets = torch.nn.Identity(), "located"
    batches = np.array_split(range(len(images)), len(images) // 32 + 1)
    return [
        diagnose(classifier.discriminator.eval(), torch.stack([images[at] for at in batch]), classifier.config)
        for batch in batches
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("boxes")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--split", choices=BOXED, default="test")
    parser.add_argument("--seeds", type=int, default=5)
    given = parser.parse_args()
    out, split, scores, reports = given.out, given.split, None, None
    for seed in range(given.seeds):
        for name, settings in ROWS.items():
            chosen = {"data": given.data, "seed": seed, "sham_share": 0, "twins": ()}
            recipe = load_recipe("iu-cpu", settings | chosen)
            with opened_run(recipe, SharingFolder(out / "runs" / f"{name}-{seed}")) as context:
                usual = Pipeline(context).mining.discriminator
                stage, vocabulary = SharingTokens(context, usual.cache, usual.planting), context.vocabulary
                if scores is None:
                    nih = load_extra_data(
                        recipe.model_copy(update={"extra_data": [given.boxes]}), RunFolder(out), vocabulary
                    )
                    scores = VariantScores("rules", (), vocabulary, boxed_images(nih, BOXED[split], vocabulary))
                    train, nothing = context.studies["train"], np.zeros(0)
                    reports = LocatedReports(
                        vocabulary, normal_report(train.reports, train.patients, vocabulary), nothing, nothing
                    )
                    sources = {"iu": context.files[split], "nih": context.image_files(scores.boxed.paths)}
                    new = stage.new_classifier
                    images = {
                        each: tokens(out / f"{each}-{split}.npy", its, new, recipe) for each, its in sources.items()
                    }
                classifier, studies = stage.classifier(), context.studies[split]
            written = [
                reports.report(row.numpy()) for each in diagnoses(classifier, images["iu"]) for row in each.slots
            ]
            points = torch.cat([each.places.points for each in diagnoses(classifier, images["nih"])])
            columns = {"patient_id": studies.patients, "reference": studies.reports, "prediction": written}
            (predictions := out / "predictions.csv").unlink(missing_ok=True)
            write_csv(
                predictions,
                list(columns),
                [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)],
            )
            scores.add(
                name, seed, predictions, dict(zip(vocabulary.findings, points.transpose(0, 1).tolist(), strict=True))
            )
        rows = [{"name": name, "against": other} | scores.summarize(name, other) for name, other in AGAINST.items()]
        rows.append({"name": "plant and move", "against": "no twins"} | scores.summarize("plant and move", "no twins"))
        results = {"split": split, "n": scores.studies, "boxed_n": len(scores.boxed.paths), "image_blind": scores.blind}
        results |= {"seeds": list(range(seed + 1)), "pair": None, "pairs": [], "rows": rows}
        write_ablation(out, results)
    print(ablation_table(results))


if __name__ == "__main__":
    main()
