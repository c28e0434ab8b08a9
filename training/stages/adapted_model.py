"""Writes an adaptation's two results: the adapter to publish, and the base model with it merged in."""

import logging
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cofe.inference import adapters
from cofe.inference.loading import open_cofe
from cofe.processing.files.formats import read_record
from cofe.processing.files.outputs import write_json
from cofe.training.models.adapted import AdaptedHost
from cofe.training.models.assembly import generation_config
from cofe.training.runs.stage import Stage
from cofe.training.stages.final_model import FinalModel

logger = logging.getLogger(__name__)


@dataclass(eq=False)
class FinalAdapter(FinalModel):
    host: AdaptedHost
    name = "adapter"
    outputs = ("adapter",)

    def run(self) -> None:
        weights, corpus = self.final_weights(), self.context.corpus
        familiarity = self.familiarity(open_cofe((self.host.base_model(), self.host.processor)))

        def write(draft: Path) -> None:
            for name in (adapters.CONFIG, adapters.WEIGHTS):
                shutil.copyfile(weights / name, draft / name)
            generation_config(self.recipe, self.host.processor.tokenizer).save_pretrained(draft)
            record = read_record(weights / adapters.RECORD, adapters.FORMAT_VERSION)
            corpora = [*self.host.corpora, {"name": corpus.name, "terms": corpus.terms}]
            record |= {"corpora": corpora, "familiarity": familiarity, "beat_no_baseline": False}
            write_json(draft / adapters.RECORD, record)

        self.save(write)


@dataclass(eq=False)
class MergedModel(Stage):
    adapter: FinalAdapter
    name = "model"
    outputs = ("model",)

    def reads(self) -> tuple[object, ...]:
        return self.adapter.reads()

    def result(self) -> Path:
        self.adapter.result()  # it is a result of the run too, even where this one is finished
        return super().result()

    def run(self) -> None:
        adapter = self.adapter.result()

        def write(draft: Path) -> None:
            open_cofe(adapter).save(draft)
            shutil.copyfile(adapter / adapters.RECORD, draft / adapters.RECORD)

        self.save(write)


def log_adaptation(record: dict[str, Any]) -> None:
    before, after = record["validation_loss_before"], record["validation_loss_after"]
    share = 100 * record["trained_weights"] / record["base_weights"]
    logger.info("Validation loss: %.3f before, %.3f after training %.1f%% of the weights", before, after, share)
    if after >= before:
        logger.warning("No epoch beat the base model; keep using that, or lower learning_rate")
    logger.info("Its terms: %s", "; ".join(f"{each['terms']} ({each['name']})" for each in record["corpora"]))
