"""What the lateral view and the indication add.

python benchmarks/whole_study.py phantoms RUN    # of `cofe demo --use-lateral true --use-indication true`
python benchmarks/whole_study.py paired RUN --data DATA --work FOLDER [--split test]

`paired` takes the discriminator of any run on DATA, trains the readers for it with each seed, and scores the findings
that would fill the report's slots. FOLDER keeps the encoded images for the next call.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from safetensors.torch import load_model
from scipy.stats import rankdata

import cofe
from cofe.api.generate import open_model
from cofe.evaluation.indication import fit_words, prevalence_logits
from cofe.evaluation.resampling import Resampler, interval
from cofe.fusion import fused
from cofe.inference.generating import predict
from cofe.processing.corpora.annotations import annotations_of
from cofe.processing.corpora.phantoms import HIDDEN_NODULE
from cofe.processing.reports.reading import read_findings
from cofe.processing.study import studies_of
from cofe.processing.study_inputs import indication_ids
from cofe.processing.vocabulary import CHEXPERT, Status
from cofe.training.data.images import ImageFiles
from cofe.training.data.state_cache import CachedStates, cache_states
from cofe.training.data.supervision import Supervised, with_no_finding
from cofe.training.models.blend import fit_blend
from cofe.training.models.cofe_host import CoFEHost
from cofe.training.models.readers import LateralEncoder, train_lateral_reader
from cofe.training.recipes.files import load_recipe
from cofe.training.stages.discriminator import best_threshold

VARIANTS = {"frontal": (0, 0), "+ lateral": (1, 0), "+ indication": (0, 1), "+ both": (1, 1)}
LEAST_CASES = 5  # for a finding to count in the mean AUROC


def phantoms(args):
    """How often the written report has a nodule, with the lateral and without."""
    model, studies = open_model(args.run), studies_of(cofe.load_prepared(args.run / "data").studies(args.split))

    def has_nodule(reports):
        return read_findings(reports, CHEXPERT).statuses[:, CHEXPERT.findings.index("Lung Lesion")] == Status.POSITIVE

    is_hidden = np.array([HIDDEN_NODULE in study.report for study in studies])
    has_any = has_nodule([study.report for study in studies])
    groups = {"behind the heart": is_hidden, "on both views": has_any & ~is_hidden, "no nodule": ~has_any}
    for name, views in (("both views", 2), ("frontal alone", 1)):
        predictions = predict(model, [replace(study, views=study.views[:views]) for study in studies])
        said = has_nodule([each.report for each in predictions])
        print(name, *(f"{group}: {said[rows].sum()} of {rows.sum()}" for group, rows in groups.items()), sep="; ")


def paired(args):
    recipe, corpus = load_recipe(args.run / "recipe.yaml"), cofe.load_prepared(args.data)
    host = CoFEHost(recipe)
    classifier = host.new_classifier()
    load_model(classifier, args.run / "discriminator/model.safetensors")
    splits = dict.fromkeys(("train", "validation", args.split))
    studies = {split: studies_of(corpus.studies(split)) for split in splits}
    labels = {split: with_no_finding(annotations_of(corpus, split, host.vocabulary).labels) for split in splits}
    has_lateral = {split: np.array([study.has_lateral for study in studies[split]]) for split in splits}

    def encoded(layers, split, view):
        if not (path := args.work / f"{split}-{view}.npy").exists():
            files = [str(study.views[view]) for study in studies[split] if len(study.views) > view]
            cache_states(classifier.image_stem, ImageFiles(files, host.image_processor()), args.work / "s.npy", recipe)
            cache_states(layers, CachedStates(args.work / "s.npy"), path, recipe)
        return CachedStates(path, "image_tokens")

    judged = list(splits)[1:]
    laterals = {
        split: Supervised(encoded(LateralEncoder(classifier), split, 1), labels[split][has_lateral[split]])
        for split in splits
    }
    frontal = {split: np.stack(list(encoded(_Logits(classifier), split, 0)))[:, 0] for split in judged}
    words, usual = fit_words(studies["train"], labels["train"]), prevalence_logits(labels["train"])
    by_words = {split: words.logits(studies[split]) for split in judged}
    is_read = {
        split: indication_ids([study.indication for study in studies[split]], words.words).any(axis=1, keepdims=True)
        for split in judged
    }

    split, margins = args.split, {name: [] for name in VARIANTS}
    for seed in range(args.seeds):
        with TemporaryDirectory() as checkpoints:
            parts = laterals["train"], laterals["validation"], recipe.model_copy(update={"seed": seed})
            reader, logits, _ = train_lateral_reader(classifier.config, *parts, Path(checkpoints))
        others = np.full_like(by_words["validation"], np.nan), by_words["validation"].copy()
        others[0][has_lateral["validation"]], others[1][~is_read["validation"][:, 0]] = logits, np.nan
        blend = fit_blend(usual, labels["validation"], frontal["validation"], others)
        print(f"seed {seed}:", *(f"{name} {value:.2f}" for name, value in list(vars(blend).items())[1:]))
        blend.fold_into(reader)
        of_lateral, of_words = torch.zeros(2, len(studies[split]), 2, len(usual))
        with torch.no_grad():
            rows = torch.from_numpy(has_lateral[split])
            of_lateral[rows, 0] = reader.frontal_weight
            of_lateral[rows, 1] = reader(torch.stack(list(laterals[split].images)))
        term = replace(words, weights=blend.word_weights(words).numpy()).logits(studies[split])
        of_words[:, 1] = torch.from_numpy(term * is_read[split])
        for name, (lateral, indication) in VARIANTS.items():
            evidence, discriminator = lateral * of_lateral + indication * of_words, classifier.discriminator
            logits = fused(torch.from_numpy(frontal[split]), evidence, discriminator.kinds)
            margins[name].append(discriminator.margins(logits)[:, :-1].numpy())
    blind = {"indication alone": by_words, "commonest findings": {name: 0 * by_words[name] + usual for name in judged}}
    for name, logits in blind.items():
        margins[name] = [logits[split][:, :-1] - best_threshold(logits["validation"], labels["validation"])[0]]
    _print_scores(margins, labels[split][:, :-1], [study.patient for study in studies[split]])


class _Logits(torch.nn.Module):
    def __init__(self, classifier):
        super().__init__()
        self.discriminator = classifier.discriminator

    def forward(self, states):
        return self.discriminator(states)[:, None]


def _print_scores(margins, labels, patients):
    """Each figure is a mean over seeds. Its interval is from resampling patients, and its spread is over seeds."""
    common = np.flatnonzero((labels == 1).sum(axis=0) >= LEAST_CASES)

    def scores(margin, rows):
        said, true = margin[rows] > 0, labels[rows] == 1
        f1 = [2 * (said & true)[:, :end].sum() / (said[:, :end].sum() + true[:, :end].sum()) for end in (13, None)]
        cases, ranks = true[:, common].sum(axis=0), rankdata(margin[rows][:, common], axis=0)
        wins = (ranks * true[:, common]).sum(axis=0) - cases * (cases + 1) / 2
        return [*f1, np.mean((wins / np.maximum(cases * (len(rows) - cases), 1))[cases > 0])]

    everyone = np.arange(len(labels))
    blocks = Resampler(len(labels), 500, 0, patients).times_drawn()
    draws = [everyone, *(np.repeat(everyone, times.astype(int)) for block in blocks for times in block)]
    figures = {
        name: np.array([[scores(one, rows) for one in each] for rows in draws]) for name, each in margins.items()
    }
    print(f"{len(labels)} studies | findings F1 | extended findings F1 | mean AUROC of {len(common)} findings")
    for name, each in figures.items():
        gains, cells = (each - figures["frontal"][:, :1]).mean(axis=1), []
        for column in range(3):
            low, high = interval(gains[1:, column])
            mean, spread = each[0, :, column].mean(), each[0, :, column].std()
            cells.append(f"{mean:.3f} ± {spread:.3f}, {gains[0, column]:+.3f} [{low:+.3f}, {high:+.3f}]")
        print(name, *cells, sep=" | ")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=("phantoms", "paired"))
    parser.add_argument("run", type=Path)
    parser.add_argument("--data", type=Path, help="prepared data")
    parser.add_argument("--work", type=Path, default=Path("runs/whole-study"))
    parser.add_argument("--split", choices=("validation", "test"), default="validation")
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    {"phantoms": phantoms, "paired": paired}[arguments.what](arguments)
