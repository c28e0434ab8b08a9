"""Scores the final model, and draws the run's page."""

import json
import shutil
from dataclasses import dataclass
from functools import cached_property, partial
from importlib.util import find_spec
from typing import Any

from cofe.evaluation.base_comparison import beside_base
from cofe.evaluation.baselines import score_with_baselines
from cofe.evaluation.model_evaluation import MAX_RETRIEVAL_STUDIES, predict_and_score, write_results
from cofe.evaluation.scoring import FORMAT_VERSION
from cofe.evaluation.verdict import beats_none
from cofe.inference import adapters
from cofe.inference.cofe_model import CoFEReportModel
from cofe.inference.generating import predict
from cofe.inference.processes import on_main_process
from cofe.inference.report_model import Prediction, ReportModel
from cofe.processing.files.formats import read_record
from cofe.processing.files.outputs import write_json
from cofe.processing.study import studies_of
from cofe.training.runs.costs import Cost, timed_once
from cofe.training.runs.fingerprints import file_stamps, fingerprint
from cofe.training.runs.folder import StageRecord
from cofe.training.runs.page import write_run_page
from cofe.training.runs.prices import Prices
from cofe.training.runs.seen import overlaps, seen_in_training
from cofe.training.runs.stage import Stage
from cofe.training.stages.cache import Cache

_SCORED_TO_TIME = 200  # reports
_PAGE_SECONDS, _METEOR_SECONDS = 3, 12  # not timed: most of METEOR's is Java loading its tables


@dataclass(eq=False)
class Evaluation(Stage):
    model: Stage
    cache: dict[str, Cache]
    name = "evaluation"
    outputs = ("predictions.csv", "metrics.json", "report.html")

    def reads(self) -> tuple[object, ...]:
        split = self.recipe.evaluation_split
        images, text = self.studies[split].images_fingerprint, self.studies[split].text_fingerprint
        rest, recipe = [], self.recipe
        if recipe.use_lateral or recipe.use_indication or recipe.base_model:
            studies = studies_of(self.context.corpus.studies(split))
            read = [(each.indication, file_stamps(*map(str, each.views[1:]))) for each in studies]
            rest = [fingerprint(read)] if any(map(any, read)) else []
        return self.model.digest, split, images, text, self._has_meteor, file_stamps(self.recipe.labeler), *rest

    def run(self) -> None:
        context, split, folder = self.context, self.recipe.evaluation_split, self.model.result()
        model, base = context.host.load(folder), self.recipe.base_model
        model.workers = self.recipe.loader_workers
        seen = [] if base is None else on_main_process(lambda: seen_in_training(base, context.corpus, split))
        seen += on_main_process(
            lambda: overlaps(context.corpus, split, [each.splits["train"] for each in context.extra_corpora], "trained")
        )
        train, embed_rows = self.cache["train"], None
        if isinstance(model, CoFEReportModel):
            model.model.config.beat_no_baseline = False  # an earlier evaluation's verdict
            if train.is_wanted:
                embed_rows = partial(train.map, model.embed_images, "Encoding for retrieval")
        scoring = {"labeler": context.labeler, "meteor": self.recipe.meteor, "warnings": seen}
        predictions, metrics = predict_and_score(model, context.corpus, split, embed_rows, **scoring)
        if base is not None:
            metrics["base_model"] = self._beside_base(predictions)

        def write() -> None:
            if isinstance(model, CoFEReportModel):
                self._tell_model(beats_none(metrics))
            if base is not None:
                metrics["adaptation"] = read_record(folder / adapters.RECORD, adapters.FORMAT_VERSION)
                metrics["adaptation"].pop("familiarity", None)
            write_results(self.folder.path, context.corpus, split, predictions, metrics)
            write_run_page(context, model, predictions, metrics)

        self.folder.replacing(self.record)
        on_main_process(write)

    def _beside_base(self, predictions: list[Prediction]) -> dict[str, Any]:
        context, scored = self.context, self.studies[self.recipe.evaluation_split]
        base = context.host.new(self.studies["train"])
        base.workers = self.recipe.loader_workers
        before = predict(base, studies_of(context.corpus.studies(self.recipe.evaluation_split)))
        adapted, unadapted = ([each.report for each in written] for written in (predictions, before))
        options = {"ids": scored.ids, "patient_ids": scored.patients, "labeler": context.labeler}
        return on_main_process(lambda: beside_base(adapted, unadapted, scored.reports, **options))

    def needs(self) -> list[Stage]:
        retrieves_from_cache = self.recipe.host == "cofe" and self.cache["train"].is_wanted
        return [self.model, *[self.cache["train"]] * retrieves_from_cache]

    def cost(self, prices: Prices) -> Cost:
        scored, train = len(self.studies[self.recipe.evaluation_split]), self.studies["train"].reports
        writing = prices.writing(ReportModel.batch_size, self.recipe.num_beams) + prices.is_cached * prices.frozen_pass
        if self.recipe.base_model is not None:  # which writes its reports too
            writing = 2 * writing + prices.first_reading
        retrieved = min(len(train), MAX_RETRIEVAL_STUDIES) if self.recipe.host == "cofe" else 0
        few = train[: min(scored, _SCORED_TO_TIME)]
        options: dict[str, Any] = {"train_reports": few, "validation_reports": few, "labeler": self.context.labeler}
        scoring = timed_once(lambda: score_with_baselines(few[::-1], few, meteor=False, **options))
        images = (scored + retrieved * (not prices.is_cached)) * prices.first_reading + retrieved * prices.encoding
        images += self.recipe.use_lateral * scored * prices.whole_pass
        fixed = _PAGE_SECONDS + self._has_meteor * _METEOR_SECONDS
        return Cost((images + scored * writing + scored / len(few) * scoring).seconds + fixed)

    @property
    def _has_meteor(self) -> bool:
        return bool(self.recipe.meteor and shutil.which("java") and find_spec("pycocoevalcap"))

    def _tell_model(self, beat_no_baseline: bool) -> None:
        """So that the verdict goes wherever the model or its adapter does."""
        for name in ("model/config.json", f"model/{adapters.RECORD}", f"adapter/{adapters.RECORD}"):
            if (file := self.folder / name).is_file():
                record = json.loads(file.read_bytes())
                if record.get("beat_no_baseline", False) != beat_no_baseline:
                    write_json(file, record | {"beat_no_baseline": beat_no_baseline})

    def metrics(self) -> dict[str, Any]:
        self.result()
        return on_main_process(lambda: read_record(self.folder / "metrics.json", FORMAT_VERSION))


@dataclass(eq=False)
class Predictions(Stage):
    """In place of the evaluation, in an ablation: its baselines and page would be the same work in every run."""

    evaluation: Evaluation
    name = Evaluation.name
    outputs = ("predictions.csv",)

    def reads(self) -> tuple[object, ...]:
        return (self.evaluation.record.fingerprint,)

    def needs(self) -> list[Stage]:
        return [self.evaluation.model]

    @cached_property
    def record(self) -> StageRecord:
        return StageRecord(self.name, self.digest, self.outputs)

    def run(self) -> None:
        split, model = self.recipe.evaluation_split, self.context.host.load(self.evaluation.model.result())
        if model.takes_lateral or model.takes_indication:
            predictions = predict(model, studies_of(self.context.corpus.studies(split)))
        else:
            written = self.evaluation.cache[split].map(model.write, "Generating")
            predictions = [prediction for batch in written for prediction in batch]
        self.folder.replacing(self.record)
        on_main_process(lambda: write_results(self.folder.path, self.context.corpus, split, predictions))
