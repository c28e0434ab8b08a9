"""Checks what a push is asked to do, and stages its repositories."""

import logging
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from huggingface_hub import CommitInfo

from cofe.model_cards.model_card import CardFacts
from cofe.model_cards.physionet import is_mimic
from cofe.model_cards.space import write_space
from cofe.processing.errors import InputError
from cofe.training.data.studies import Studies
from cofe.training.publishing.dataset_repo import stage_dataset
from cofe.training.publishing.finished_run import FinishedRun, learned_from_mimic
from cofe.training.publishing.leaks import refuse_leaks
from cofe.training.publishing.model_repo import stage_adapter, stage_model
from cofe.training.publishing.physionet import state_rule, write_readme
from cofe.training.publishing.upload import Repository, Uploader, write_manifest

logger = logging.getLogger(__name__)


def push_model_folder(
    source: Path, repo_id: str, *, public: bool, token: str | None, message: str | None, training: Studies | None
) -> CommitInfo:
    """Publish a model that has no run, and so no results and a corpus of unknown terms."""
    repository, uploader = Repository("model", repo_id), Uploader(token, public)
    facts = CardFacts(repo_id, is_from_mimic=learned_from_mimic(source))
    if facts.is_from_mimic:
        state_rule(repo_id, ask=False)
    uploader.check(repository)
    with TemporaryDirectory() as temporary:
        folder = Path(temporary, "model")
        stage_model(source, folder, facts, training)
        refuse_leaks(folder, [source])
        write_manifest(folder)
        uploader.create(repository)
        return uploader.upload(repository, folder, message)


def check_request(run: FinishedRun, facts: CardFacts, public: bool, upload_patient_data: bool) -> None:
    if facts.is_for_physionet and not facts.is_from_mimic:
        raise InputError(f"{run.folder}: is not known to derive from MIMIC; for a folder, use --dry-run DIR")
    if upload_patient_data and public and is_mimic(run.provenance.corpus, facts.terms):
        raise InputError(
            f"{run.folder}: MIMIC-CXR's images and reports must never be public; "
            "leave out --upload-patient-data or --public"
        )
    if upload_patient_data and facts.counterfactuals is None:
        raise InputError(f"{run.folder}: no counterfactual splits are to go up; leave out --upload-patient-data")
    if facts.is_adapter and not (facts.is_adapted and (run.folder / "adapter").is_dir()):
        raise InputError(f"{run.folder}: holds no adapter; leave out --adapter")
    if facts.is_adapter and facts.base_model is None:
        raise InputError(f"{run.folder}: its base model is a local folder; publish that, and name it with --base-model")
    if facts.base_model == facts.repo_id:
        raise InputError(f"{facts.repo_id}: is this run's base model, which it would replace; choose another name")
    if upload_patient_data and not run.is_drawn:
        logger.warning("The splits will hold patients' images and reports; the corpus's terms are %s", facts.terms)
    if public and not run.is_drawn:
        logger.warning("The weights will be public, and derive from a corpus whose terms are %s", facts.terms)
    if public and facts.is_adapted:
        logger.warning("The terms of the base model's corpora apply to these public weights too")


def stage_run(
    run: FinishedRun,
    folder: Path,
    facts: CardFacts,
    upload_patient_data: bool,
    data: str | Path | None,
    token: str | None,
    is_dry_run: bool,
) -> None:
    with ExitStack() as stack:
        try:
            studies = stack.enter_context(run.studies(data))
        except InputError as error:
            if upload_patient_data or data is not None:
                raise
            logger.warning("Going on without the corpus: %s", error)
            studies = None
        if facts.counterfactuals:
            with_content = upload_patient_data or run.is_drawn
            stage_dataset(run.folder / "counterfactuals", folder / "dataset", facts, studies, with_content)
    training = studies["train"] if studies else None
    if facts.space:
        write_space(folder / "space", facts.repo_id, has_own_code=(run.folder / "model/own_code").is_dir())
    if facts.is_adapter:
        stage_adapter(run.folder, folder / "model", facts, training, token, is_dry_run)
    else:
        stage_model(run.folder / "model", folder / "model", facts, training)
    refuse_leaks(folder, run.local_paths())
    if facts.is_for_physionet:
        write_readme(folder, facts)
    else:
        for repository in folder.iterdir():
            write_manifest(repository)
