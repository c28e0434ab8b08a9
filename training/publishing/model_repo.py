"""Stages a model's or an adapter's repository. The model is saved afresh, so no stray file of a run can go with it."""

import json
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from huggingface_hub import snapshot_download

from cofe.inference import adapters, handler
from cofe.inference.loading import load_model
from cofe.model_cards.model_card import CardFacts, model_card
from cofe.model_cards.pages import render
from cofe.model_cards.wheel import PYTHON_VERSION, write_wheel
from cofe.modeling_cofe import CoFEForConditionalGeneration
from cofe.processing.corpora.entries import PHANTOM_TERMS
from cofe.processing.errors import InputError
from cofe.training.data.studies import Studies
from cofe.training.publishing.clean_load import check_in_clean_process
from cofe.training.publishing.examples import Trial, safe_to_show, try_on_phantoms, write_examples
from cofe.training.publishing.finished_run import public_name
from cofe.training.publishing.upload import hub_errors

_CPU = torch.device("cpu")
_REQUIREMENTS = ("transformers>=5.17,<6", "torch>=2.6", "torchvision", "pillow>=11", "pydicom>=3", "imagecodecs")
_TIMM, _PEFT = "timm>=1.0.15", "peft>=0.18"
# What transformers and timm note of where and how a part was loaded.
_LOCAL_KEYS = {"_name_or_path", "name_or_path", "is_local", "local_files_only", "cache_dir", "file"}


def stage_model(source: Path, folder: Path, facts: CardFacts, training: Studies | None) -> None:
    """`training` is what the examples' reports are checked against."""
    model, processor = load_model(source, _CPU)
    model.drop_training_parts()
    trial = try_on_phantoms(model.float(), processor)
    facts = _with_model(facts, model)
    # A model that is adapted from this one learns its terms from here.
    model.config.corpora = _corpora(facts)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    for name in ("config.json", "processor_config.json", "tokenizer_config.json"):
        _rewrite(folder / name, _without_local_keys)
    if facts.is_adapted and (source / adapters.RECORD).is_file():
        _copy_record(source, folder, facts)
    shutil.copyfile(handler.__file__, folder / "handler.py")
    (folder / "requirements.txt").write_text("".join(f"{line}\n" for line in facts.requirements), encoding="utf-8")
    del model  # the clean process needs the memory
    _write_container(folder, facts)
    _write_card(folder, facts, trial, training)
    check_in_clean_process(folder, trial)


def stage_adapter(
    run: Path, folder: Path, facts: CardFacts, training: Studies | None, token: str | None, is_dry_run: bool
) -> None:
    adapter = _read_adapter(run)
    model, processor = load_model(run / "model", _CPU)
    trial = try_on_phantoms(model.float(), processor)
    facts = _with_model(facts, model)
    del model
    *base, revision = _load_base(adapter, str(facts.base_model), token, is_dry_run)
    facts = replace(facts, requirements=[*facts.requirements, _PEFT], base_revision=revision)

    folder.mkdir()
    for name in adapters.FILES:
        shutil.copyfile(adapter.folder / name, folder / name)
    address = {"base_model_name_or_path": facts.base_model, "revision": revision}
    _rewrite(folder / adapters.CONFIG, lambda config: config | address)
    _copy_record(adapter.folder, folder, facts)
    _write_container(folder, facts)
    _write_card(folder, facts, trial, training)

    with TemporaryDirectory() as copy:
        # Saved again with the installed code, because the clean process runs the code that it finds with the base.
        for part in base:
            part.save_pretrained(copy)
        check_in_clean_process(folder, trial, Path(copy))


def _read_adapter(run: Path) -> adapters.Adapter:
    try:
        adapter = adapters.find_adapter(str(run / "adapter"))
    except ValueError as error:
        raise InputError(f"{run / 'adapter'}: {error}; remove it, and repeat the run's `cofe train` command") from None
    if adapter is None:
        raise InputError(f"{run / 'adapter'}: holds no adapter; remove it, and repeat the run's `cofe train` command")
    return adapter


def _load_base(adapter: adapters.Adapter, base_id: str, token: str | None, is_dry_run: bool) -> tuple[Any, Any, Any]:
    """The model, processor and commit that the adapter's users will get. For a dry run it may not be on the Hub yet."""
    source, revision = adapter.base_model, None
    if not (is_dry_run and Path(source).is_absolute()):
        with hub_errors(base_id):
            source = snapshot_download(base_id, revision=adapter.base_revision, token=token, ignore_patterns="*.py")
        revision = Path(source).name  # a snapshot's folder is named after its commit
    if Path(source, adapters.CONFIG).is_file():
        raise InputError(f"{base_id}: is itself an adapter, which peft cannot build on; leave out --adapter")
    base, processor = load_model(Path(source), _CPU)
    if adapters.base_fingerprint(base) != adapter.record["base_fingerprint"]:
        raise InputError(
            f"{base_id}: is not the model that the adapter was trained on; name that one with --base-model"
        )
    return base, processor, revision


def _with_model(facts: CardFacts, model: CoFEForConditionalGeneration) -> CardFacts:
    config = model.config
    corpora = [(public_name(each["name"], each["terms"]), each["terms"]) for each in config.corpora]
    uses_timm = config.vision_config.model_type == "timm_wrapper"
    return replace(
        facts,
        # A run puts its own corpus last.
        earlier_corpora=corpora[:-1] if facts.recipe else corpora,
        parameters=model.num_parameters(),
        image_size=config.image_size,
        takes_lateral=config.takes_lateral,
        takes_indication=bool(config.indication_vocab_size),
        targets=config.targets,
        findings=[name for name in config.class_names[:-1] if name not in config.untrained_findings],
        untrained_findings=config.untrained_findings,
        requirements=[*_REQUIREMENTS, *[_TIMM] * uses_timm],
    )


def _corpora(facts: CardFacts) -> list[dict[str, str]]:
    return [{"name": name, "terms": terms} for name, terms in [*facts.earlier_corpora, (facts.corpus, facts.terms)]]


def _copy_record(source: Path, folder: Path, facts: CardFacts) -> None:
    shutil.copyfile(source / adapters.RECORD, folder / adapters.RECORD)
    public = {"base_model": facts.base_model, "corpora": _corpora(facts)}
    _rewrite(folder / adapters.RECORD, lambda record: record | public)


def _write_container(folder: Path, facts: CardFacts) -> None:
    """cofe goes along as a wheel, so that the image runs the very code that published the model."""
    wheel = write_wheel(folder, with_recipes=False)  # a clone's owner may have edited them to name their data
    values = {"wheel": wheel.name, "python": PYTHON_VERSION, "is_adapter": facts.is_adapter}
    values["has_own_code"] = (folder / "own_code").is_dir()
    (folder / "Dockerfile").write_text(render("Dockerfile.jinja", **values) + "\n", encoding="utf-8", newline="")


def _write_card(folder: Path, facts: CardFacts, trial: Trial, training: Studies | None) -> None:
    is_drawn = all(corpus["terms"] == PHANTOM_TERMS for corpus in _corpora(facts))
    is_safe = [True] * len(trial.reports) if is_drawn else safe_to_show(trial.reports, training, trial.vocabulary)
    facts = replace(facts, examples=write_examples(folder, trial, is_safe))
    card = model_card(facts)
    text = card.text.lstrip() if facts.is_for_physionet else str(card)  # the metadata is for the Hub alone
    (folder / "README.md").write_text(text, encoding="utf-8", newline="")


def _rewrite(path: Path, change: Callable[[Any], Any]) -> None:
    path.write_text(json.dumps(change(json.loads(path.read_bytes())), indent=2) + "\n", encoding="utf-8")


def _without_local_keys(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {key: _without_local_keys(part) for key, part in value.items() if key not in _LOCAL_KEYS}
