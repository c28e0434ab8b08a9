"""Reads a run for publishing, and parts what a card may say of it from what must stay on this machine."""

import json
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, get_origin

from cofe.evaluation.scoring import FORMAT_VERSION as METRICS_VERSION
from cofe.model_cards.model_card import PRIVATE_CORPUS, CardFacts
from cofe.model_cards.physionet import is_mimic
from cofe.processing.corpora.entries import PHANTOM_TERMS, UNKNOWN_TERMS
from cofe.processing.corpora.prepared import opened_corpus
from cofe.processing.corpora.storage import is_prepared
from cofe.processing.errors import InputError
from cofe.processing.files.formats import read_record
from cofe.training.data.studies import Studies, studies_by_split
from cofe.training.recipes.checks import idle_settings
from cofe.training.recipes.files import read_settings, validated
from cofe.training.recipes.recipe import Recipe
from cofe.training.runs.folder import FORMAT_VERSION as RUN_VERSION
from cofe.training.runs.folder import RECORD
from cofe.training.runs.provenance import read_provenance

logger = logging.getLogger(__name__)

LOCAL = "(local)"
_PATH = re.compile(r"[/~]|\.\.?/|[A-Za-z]:[/\\]|\\\\|file:")


def public_name(corpus: str, terms: str) -> str:
    """A user's own corpus is named after its file or folder. One from the Hub has a slash in its name."""
    return PRIVATE_CORPUS if terms == UNKNOWN_TERMS and "/" not in corpus else corpus


def learned_from_mimic(model: Path) -> bool:
    """A model's config lists every corpus in its weights, its base model's and its extra data included."""
    try:
        corpora = json.loads((model / "config.json").read_bytes()).get("corpora") or []
        return any(is_mimic(corpus["name"], corpus["terms"]) for corpus in corpora)
    except (OSError, ValueError, TypeError, KeyError, AttributeError):
        raise InputError(f"{model / 'config.json'}: is missing or damaged; copy the run again") from None


class FinishedRun:
    def __init__(self, folder: Path) -> None:
        if not (folder / RECORD).is_file() or not (folder / "recipe.yaml").is_file():
            raise InputError(f"{folder}: is not a cofe run; name the folder that `cofe train --out` wrote")
        self.folder = folder
        stages = read_record(folder / RECORD, RUN_VERSION).get("stages", {})
        self.recipe = validated(Recipe, read_settings(folder / "recipe.yaml"), lambda _: f"{folder}/recipe.yaml: ")
        if self.recipe.host != "cofe":
            trained = "R2Gen" if self.recipe.host == "r2gen" else "the Vanilla Transformer"
            raise InputError(
                f"{folder}: trained {trained}, which serves for comparison and cannot be published; "
                "name a run with host: cofe"
            )
        if not (stages.get("model", {}).get("finished") and (folder / "model").is_dir()):
            raise InputError(f"{folder}: has no finished model; repeat its `cofe train` command to carry on")
        if stages["model"].get("started"):
            logger.warning("%s: a later attempt did not finish; publishing the last model", folder)
        self.provenance = read_provenance(folder)
        # Another attempt may have mined another corpus, under other terms.
        is_own = stages.get("counterfactuals", {}).get("finished") == self.provenance.counterfactuals
        self.has_splits = is_own and (folder / "counterfactuals").is_dir()
        if self.provenance.counterfactuals and not self.has_splits:
            logger.warning("%s: its model's splits are gone; repeat its `cofe train` command to publish them", folder)
        self.is_drawn = self.provenance.terms == PHANTOM_TERMS

    def facts(self, repo_id: str, base: str | None) -> CardFacts:
        """`base` is the Hub id of a base model that the run took from a folder."""
        recipe, provenance = self.recipe, self.provenance
        settings = {
            name: value if get_origin(Recipe.model_fields[name].annotation) is Literal else self._without_paths(value)
            for name, value in recipe.model_dump(mode="json", exclude=idle_settings(recipe)).items()
        }
        if base is not None:
            if settings.get("base_model") != LOCAL:
                raise InputError(f"{self.folder}: did not take a base model from a folder; leave out --base-model")
            settings["base_model"] = base
        parts = ["image_encoder", "decoder", *["text_encoder"] * recipe.uses_text_encoder]
        has_metrics = (self.folder / "metrics.json").is_file()
        if not has_metrics:
            logger.warning("%s: has no metrics.json, so the card will hold no results", self.folder)
        return CardFacts(
            repo_id,
            corpus=public_name(provenance.corpus, provenance.terms),
            terms=provenance.terms,
            studies=provenance.studies,
            is_from_mimic=is_mimic(provenance.corpus, provenance.terms) or learned_from_mimic(self.folder / "model"),
            labeler=provenance.labeler,
            metrics=read_record(self.folder / "metrics.json", METRICS_VERSION) if has_metrics else None,
            recipe=settings,
            pretrained_parts=[settings[part] for part in parts if settings.get(part) not in (None, LOCAL)],
            is_adapted=recipe.base_model is not None,
            base_model=None if settings.get("base_model") == LOCAL else settings.get("base_model"),
        )

    def local_paths(self) -> list[Path]:
        return [self.folder, *(Path(path) for path in self.provenance.local_paths if Path(path).is_absolute())]

    @contextmanager
    def studies(self, data: str | Path | None) -> Iterator[dict[str, Studies]]:
        """The corpus that the run trained on: `data`, or else where the run left it."""
        if data is None or self.is_drawn:
            was_prepared = self.recipe.data is not None and is_prepared(self.recipe.data)
            data = Path(str(self.recipe.data)) if was_prepared else self.folder / "data"
            if not is_prepared(data):
                raise InputError(f"{self.recipe.data or data}: the run's corpus is not there; name it with --data")
        with opened_corpus(data) as corpus:
            sizes = {name: len(split) for name, split in corpus.splits.items()}
            if sizes != self.provenance.studies or not (self.is_drawn or corpus.terms == self.provenance.terms):
                raise InputError(f"{data}: is not the corpus that the run trained on; name that with --data")
            yield studies_by_split(corpus)

    def _without_paths(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: self._without_paths(part) for name, part in value.items()}
        if isinstance(value, list):
            return [self._without_paths(part) for part in value]
        is_path = isinstance(value, str) and (value in self.provenance.local_paths or _PATH.match(value))
        return LOCAL if is_path else value
