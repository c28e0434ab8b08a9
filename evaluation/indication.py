"""What an indication alone says of a study's findings. It can give the answer away, so it is a baseline too."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, logit

from cofe.processing.corpora.storage import Corpus
from cofe.processing.reports.tokenizer import MIN_PATIENTS_PER_WORD
from cofe.processing.study import Study, studies_of
from cofe.processing.study_inputs import indication_ids, words_of
from cofe.processing.vocabulary import NO_FINDING, Status

_MOST_WORDS = 4000
_PRIOR = 1.0  # pulls each word's weight toward zero; 0.5 to 1.5 do as well on IU X-Ray's validation split


@dataclass(frozen=True)
class WordModel:
    """A logistic regression for each class. `weights` [1 + words, classes] start with the biases."""

    words: list[str]
    weights: np.ndarray

    def logits(self, studies: Sequence[Study]) -> np.ndarray:
        return _bags(studies, self.words) @ self.weights


def shared_words(studies: Sequence[Study]) -> list[str]:
    """They are published with a model, and a word that few patients' indications have may be someone's name."""
    by_patient: dict[str, set[str]] = defaultdict(set)
    for study in studies:
        by_patient[study.patient or study.id] |= words_of(study.indication)
    counts = Counter(word for words in by_patient.values() for word in sorted(words))
    return sorted(word for word, count in counts.most_common(_MOST_WORDS) if count >= MIN_PATIENTS_PER_WORD)


def fit_words(studies: Sequence[Study], labels: np.ndarray) -> WordModel:
    """`labels` [studies, classes] are 1, 0, or negative where unknown."""
    words, start = shared_words(studies), prevalence_logits(labels)
    bags = _bags(studies, words)

    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        change = flat.reshape(-1, len(start))
        logits = bags @ change + start
        loss = ((np.logaddexp(0, logits) - labels * logits) * (labels >= 0)).sum() + _PRIOR / 2 * flat @ flat
        return loss, (bags.T @ ((expit(logits) - labels) * (labels >= 0)) + _PRIOR * change).ravel()

    found = minimize(loss_and_gradient, np.zeros(bags.shape[1] * len(start)), jac=True, method="L-BFGS-B", tol=1e-6)
    weights = found.x.reshape(-1, len(start))
    weights[0] += start
    return WordModel(words, weights)


def prevalence_logits(labels: np.ndarray) -> np.ndarray:
    return logit(((labels == 1).sum(axis=0) + 0.5) / ((labels >= 0).sum(axis=0) + 1))


def reports_from_indications(corpus: Corpus, split: str) -> list[str] | None:
    """For each study, the commonest training report with the findings that its indication makes likely.

    None where the training split has no indications to learn from, or `split` has none.
    """
    rows = corpus.splits["train"][:]
    train, studies = studies_of(rows), studies_of(corpus.studies(split))
    if not (any(study.indication for study in studies) and shared_words(train)):
        return None
    labels = (np.array(rows["labels"])[:, :NO_FINDING] == Status.POSITIVE).astype(int)
    chances = expit(fit_words(train, labels).logits(studies))
    # Naming a finding raises F1 when its chance is above half of the best F1 that the chances themselves expect.
    ranked = np.sort(chances.ravel())[::-1]
    threshold = (ranked.cumsum() / (np.arange(1, len(ranked) + 1) + ranked.sum())).max()
    reports: dict[tuple[int, ...], Counter[str]] = defaultdict(Counter)
    for study, findings in zip(train, labels.tolist(), strict=True):
        reports[tuple(findings)][study.report] += 1
    commonest = [counts.most_common(1)[0][0] for counts in reports.values()]
    return [commonest[best] for best in ((chances - threshold) @ np.array(list(reports)).T).argmax(axis=1)]


def _bags(studies: Sequence[Study], words: Sequence[str]) -> sparse.csr_array:
    """[studies, 1 + words]: a 1, then the words as the model's `IndicationReader` weighs them."""
    ids = indication_ids([study.indication for study in studies], words)
    rows, places = np.nonzero(ids)
    values = (ids > 0).sum(axis=1)[rows] ** -0.5
    bags = sparse.csr_array((values, (rows, ids[rows, places] - 1)), shape=(len(ids), len(words)))
    return sparse.hstack([np.ones((len(ids), 1)), bags], format="csr")
