"""Stages the counterfactual splits. They are written afresh, so they hold images and reports only where asked to."""

import logging
import secrets
from dataclasses import replace
from pathlib import Path

from cofe.model_cards.model_card import CardFacts
from cofe.processing.corpora.entries import UNKNOWN_TERMS
from cofe.processing.corpora.public_ids import keyed_id
from cofe.training.counterfactuals.splits import MinedSplits, check_against, read_splits, write_splits
from cofe.training.data.studies import Studies

logger = logging.getLogger(__name__)


def stage_dataset(
    source: Path, folder: Path, facts: CardFacts, studies: dict[str, Studies] | None, with_content: bool
) -> None:
    """`with_content`, the images and reports of `studies` go in too."""
    mined, content = read_splits(source), studies if with_content else None
    if content is not None:
        check_against(mined, source, content)
    if facts.terms == UNKNOWN_TERMS:
        # The corpus's own order may be that of its accession numbers.
        mined = _with_public_ids(mined, studies or {}).sorted_by(lambda _, study: study)
    mined = replace(mined, corpus=facts.corpus, terms=facts.terms)
    write_splits(folder, mined, content)
    logger.info("The splits hold %s", "ids, labels and patches alone" if content is None else "images and reports")


def _with_public_ids(mined: MinedSplits, studies: dict[str, Studies]) -> MinedSplits:
    forgotten_key = secrets.token_bytes(32)
    without_image: set[str] = set()

    def public(split: str, study: str) -> str:
        if split in studies and (name := studies[split].position.public_id(study)):
            return name
        if (random_name := keyed_id(study, forgotten_key)) != study:  # else it is a published one already
            without_image.add(study)
        return random_name

    rows = {
        split: [
            replace(
                row,
                id=public(split, row.id),
                negative_id=row.negative_id and public("train", row.negative_id),
                sham_id=row.sham_id and public("train", row.sham_id),
            )
            for row in rows
        ]
        for split, rows in mined.rows.items()
    }
    augmented = mined.augmented and mined.augmented.changed(
        lambda split, rows: [row | {"id": public(split, row["id"])} for row in rows]
    )
    twins = {
        split: [
            replace(
                row,
                id=public(split, row.id),
                donor_id=row.donor_id and public("train", row.donor_id),
                sham_id=row.sham_id and public("train", row.sham_id),
            )
            for row in rows
        ]
        for split, rows in mined.twins.items()
    }
    if without_image:
        logger.warning(
            "%d studies' images were not found, so their ids are random and nobody can rebuild these splits; "
            "name the corpus with --data, or add --no-counterfactuals",
            len(without_image),
        )
    return replace(mined, rows=rows, augmented=augmented, twins=twins)
