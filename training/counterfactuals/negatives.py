"""Negative sampling (section 3.4): the data bank D, and its most similar report that has a different label."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from cofe.evaluation.ngrams import count_ngrams
from cofe.evaluation.protocols import tokenize
from cofe.evaluation.text_metrics import pairwise_bleu
from cofe.training.data.studies import Studies

SHAM_CANDIDATES = 8
_QUERIES_A_CHUNK = 1024
_TIE = 1e-9  # relative; scores that are equal on paper may differ by rounding


@dataclass(frozen=True)
class Bank:
    """Training studies, in the order of their split, each held under one of its labels."""

    studies: np.ndarray
    labels: np.ndarray


def build_bank(labels: np.ndarray, size: int, seed: int) -> Bank:
    """As balanced as `labels` [studies, classes] allow, with no study twice.

    Classes take turns, rarest first. One that runs out leaves its places to the others.
    """
    rng = np.random.default_rng(seed)
    rarest_first = np.argsort(labels.sum(axis=0), kind="stable").tolist()
    waiting = {label: iter(rng.permutation(np.flatnonzero(labels[:, label])).tolist()) for label in rarest_first}
    chosen: dict[int, int] = {}
    while waiting and len(chosen) < size:
        for label, candidates in list(waiting.items()):
            study = next((candidate for candidate in candidates if candidate not in chosen), None)
            if study is None:
                del waiting[label]
            elif len(chosen) < size:
                chosen[study] = label
    studies = sorted(chosen)
    return Bank(np.array(studies, dtype=int), np.array([chosen[study] for study in studies], dtype=int))


@dataclass(frozen=True)
class Query:
    report: str
    label: int
    patient: str
    seed: tuple[int, ...] | None = None  # given, the negative is drawn at random


@dataclass(frozen=True)
class Donors:
    """Studies of the training split. `shams` have the query's own label, the most promising first."""

    negative: int
    negative_label: int
    bleu: float | None
    shams: list[int]


def choose_donors(queries: Sequence[Query], train: Studies, bank: Bank) -> Iterator[Donors | None]:
    """For each query, d- = argmax BLEU(T, T_i) over the entries that lack its label; None if there are none.

    BLEU-4 takes the query's report as the reference. A tie goes to the entry that is first in the training split. The
    query's own patient is never chosen.
    """
    candidates = tokenize([train.reports[study] for study in bank.studies])
    has_label = train.labels[bank.studies].T
    patient_numbers = {train.patients[study]: entry for entry, study in enumerate(bank.studies)}
    patients = np.array([patient_numbers[train.patients[study]] for study in bank.studies])
    for start in range(0, len(queries), _QUERIES_A_CHUNK):
        chunk = queries[start : start + _QUERIES_A_CHUNK]
        bleu = pairwise_bleu(*count_ngrams(candidates, tokenize([query.report for query in chunk])))[..., -1]
        for query, scores in zip(chunk, np.ascontiguousarray(bleu.T), strict=True):
            is_other_patient = patients != patient_numbers.get(query.patient, -1)
            negatives = np.flatnonzero(is_other_patient & ~has_label[query.label])
            if not len(negatives):
                yield None
                continue
            if query.seed is None:
                entry = negatives[np.argmax(scores[negatives] >= scores[negatives].max() * (1 - _TIE))]
            else:
                entry = np.random.default_rng(query.seed).choice(negatives)
            alike = np.flatnonzero(is_other_patient & has_label[query.label])
            shams = bank.studies[alike[np.argsort(-scores[alike], kind="stable")[:SHAM_CANDIDATES]]]
            yield Donors(int(bank.studies[entry]), int(bank.labels[entry]), float(scores[entry]), shams.tolist())
