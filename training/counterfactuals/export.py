"""Mines a corpus with a trained model, and writes the counterfactual splits. After an interruption it carries on."""

import logging
from collections.abc import Sequence
from pathlib import Path

from cofe.inference.cofe_model import CoFEReportModel
from cofe.inference.processes import on_main_process
from cofe.processing.corpora.entries import SPLITS
from cofe.processing.corpora.storage import Corpus
from cofe.processing.files.outputs import remove, staged
from cofe.training.counterfactuals.augmented_splits import augment_splits
from cofe.training.counterfactuals.miner import Miner
from cofe.training.counterfactuals.mining import mine_split
from cofe.training.counterfactuals.planted import plant_split
from cofe.training.counterfactuals.rows import describe, summarize
from cofe.training.counterfactuals.splits import MinedSplits, write_splits
from cofe.training.counterfactuals.twins import Split, TwinMaker, TwinRow
from cofe.training.data.images import ImageFiles
from cofe.training.data.studies import studies_by_split
from cofe.training.recipes.settings import MiningSettings
from cofe.training.runs.fingerprints import fingerprint, weights_fingerprint
from cofe.training.runs.folder import RunFolder, StageRecord

logger = logging.getLogger(__name__)

_MOVED_SHARE = 0.25  # of the planted lesions


def export_splits(
    loaded: CoFEReportModel,
    corpus: Corpus,
    splits: Sequence[str],
    settings: MiningSettings,
    seed: int,
    out: Path,
    ids_only: bool,
) -> MinedSplits:
    model, image_processor, studies = loaded.model, loaded.processor.image_processor, studies_by_split(corpus)
    images = {name: ImageFiles(split.image_paths, image_processor) for name, split in studies.items()}
    miner = Miner(model, studies["train"], images["train"], settings)
    recorded = settings.model_dump() | {"seed": seed}
    inputs = fingerprint(
        recorded,
        weights_fingerprint(model.image_stem, model.discriminator),
        [(split.images_fingerprint, split.text_fingerprint) for split in studies.values()],
    )

    def twins_of(split: str) -> list[TwinRow]:
        maker = TwinMaker(Split(studies[split], images[split]), Split(studies["train"], images["train"]), miner.grid)
        count = min(len(studies[split]), settings.max_searches or len(studies[split]))
        counts = count, round(_MOVED_SHARE * count)
        its_seed = len(SPLITS) * seed + SPLITS.index(split)  # or the held-out lesions would be the training split's
        lesions = plant_split(maker.own, loaded.vocabulary.findings, *counts, miner.grid, its_seed, loaded.workers)
        return maker.shareable([each.row for each in lesions], rows[split])

    def write() -> MinedSplits:
        to_augment = {split: studies[split] for split in splits}
        augmented = augment_splits(model, images["train"], studies["train"], to_augment, seed)
        described = (image_processor.size, corpus.name, corpus.terms, recorded)
        mined = MinedSplits(rows, miner.grid, *described, augmented, {split: twins_of(split) for split in splits})
        with staged(out) as draft:
            write_splits(draft, mined, None if ids_only else studies)
        return mined

    progress = RunFolder(out.with_name(f"{out.name}.unfinished"))
    with progress.claimed():
        progress.begin(StageRecord("mining", inputs, outputs=(), scratch=SPLITS))
        rows = {}
        for split in splits:
            rows[split] = mine_split(miner, studies[split], images[split], seed, progress / split, loaded.workers)
            logger.info("%s: %s", split, describe(summarize(rows[split])))
        mined = on_main_process(write)
    on_main_process(lambda: remove(progress.path))
    return mined
