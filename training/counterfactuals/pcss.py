"""P-CSS (Song et al. 2024, section 4.2): hide a class from both the features and the report.

It works on plain tensors and strings, and knows nothing of any model. Classes are indices into its vocabulary.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cofe.processing.errors import InputError
from cofe.processing.reports.interface import Labeler
from cofe.processing.reports.labelers import load_labeler
from cofe.processing.reports.sentences import split_sentences
from cofe.processing.study import Study
from cofe.processing.twins.twin import Twin
from cofe.processing.vocabulary import CHEXPERT, NO_FINDING, Status
from cofe.training.counterfactuals.cube import check_share, join_sentences

_MAX_EXTRA_TOKENS = 8  # class and register tokens


@dataclass(frozen=True)
class Sentence:
    text: str
    described: frozenset[int] = frozenset()  # affirmed, doubted or denied
    affirmed: frozenset[int] = frozenset()


@dataclass(frozen=True)
class Intervention:
    chosen: int
    classes: list[int]  # the chosen one, and the others that its sentences describe
    positions: Tensor  # [positions], true where the features are masked
    kept: list[int]  # indices of the sentences that stay
    report: str
    donor: int | None = None  # whose features fill the positions; without one, zeros do


def label_sentences(reports: Iterable[str], labeler: Labeler | str | Path = "rules") -> dict[str, list[Sentence]]:
    """Eq. 8, for each report. No Finding is left out: a labeler gives it to any sentence that affirms nothing."""
    labeler = load_labeler(labeler)
    if not labeler.reads_text:
        raise InputError(f"{labeler.name}: a label file cannot label sentences; choose 'rules' or 'chexbert'")
    split = {report: split_sentences(report) for report in reports}
    texts = list(dict.fromkeys(text for sentences in split.values() for text in sentences))
    labelled = {
        text: Sentence(text, _classes(row != Status.UNMENTIONED), _classes(row == Status.POSITIVE))
        for text, row in zip(texts, labeler.label(texts)[:, :NO_FINDING], strict=True)
    }
    return {report: [labelled[text] for text in sentences] for report, sentences in split.items()}


def intervene(sentences: Sequence[Sentence], prototypes: Tensor, chosen: int) -> Intervention:
    """Algorithm 1 for the class j = `chosen`. prototypes: [classes, positions], boolean.

    Every sentence that describes j is dropped. The other classes of those sentences are masked too, but lose no
    further sentence.
    """
    kept = [index for index, sentence in enumerate(sentences) if chosen not in sentence.described]
    classes = sorted({chosen}.union(*(each.described for each in sentences if chosen in each.described)))
    report = join_sentences([sentence.text for sentence in sentences], kept)
    return Intervention(chosen, classes, prototypes[classes].any(dim=0), kept, report)


def mask_positions(features: Tensor, positions: Tensor, donor: Tensor | None = None) -> Tensor:
    """Eq. 9: a copy of `features` [tokens, width] that is zero, or the `donor`'s, where `positions` is true.

    The grid is the last len(positions) tokens. Any before it, such as a class token, are left as they are.
    """
    # Many more rows are channels, from a map that was not transposed, or a second view that the prototypes lack.
    if features.ndim != 2 or not 0 <= len(features) - len(positions) <= _MAX_EXTRA_TOKENS:
        raise InputError(
            f"features have shape {list(features.shape)}; give one study's, as [{len(positions)}, width], "
            "laid out as for the prototypes"
        )
    masked = torch.cat([positions.new_zeros(len(features) - len(positions)), positions]).to(features.device)
    return torch.where(masked[:, None], 0 if donor is None else donor, features)


def intervene_apart(sentences: Sequence[Sentence], prototypes: Tensor, chosen: int) -> Intervention | None:
    """Algorithm 1, sparing the positions of the findings that the report still affirms.

    None if they cover most of the chosen class's prototype, since its evidence would stay.
    """
    whole = intervene(sentences, prototypes, chosen)
    remaining = sorted(affirmed_in(sentences[index] for index in whole.kept))
    positions = whole.positions & ~prototypes[remaining].any(dim=0)
    is_hidden = 2 * int((positions & prototypes[chosen]).sum()) >= int(prototypes[chosen].sum())
    return replace(whole, positions=positions) if is_hidden else None


class PCSS:
    """`pcss(features, report, rng)` hides a finding in the features and the report, in up to a `share` of calls.

    Args:
        prototypes: [13, positions], from `learn_prototypes`.
        reports: Every report that it will be called with. Their sentences are labelled now, once.
        labeler: Labels the sentences; as for `load_labeler`.
        donors: The features of normal studies. With them it takes the swap form in place of the paper's: from a study
            with several findings it hides one, under a donor's features and not under zeros.
    """

    vocabulary = CHEXPERT

    def __init__(
        self,
        prototypes: Tensor,
        reports: Iterable[str],
        share: float = 0.25,
        labeler: Labeler | str | Path = "rules",
        donors: Any = None,
    ) -> None:
        check_share(share)
        findings = len(self.vocabulary.findings)
        if prototypes.dtype != torch.bool or prototypes.shape[:-1] != (findings,):
            raise InputError(f"prototypes must be a boolean [{findings}, positions]; use learn_prototypes")
        if donors is not None and not len(donors):
            raise InputError("there is no normal study to swap in; add some, or use the paper's form of P-CSS")
        self.prototypes = prototypes.cpu()
        self.share = share
        self.donors = donors
        self.swap_parts = set() if donors is None else {"donor", "affirmed", "sparing"}  # an ablation takes some away
        self.sentences = label_sentences(reports, labeler)
        self._placed = _classes(self.prototypes.any(dim=1).numpy())

    def __call__(self, features: Tensor, report: str, rng: np.random.Generator) -> tuple[Tensor, str]:
        drawn = self.draw(report, rng)
        if drawn is None:
            return features, report
        donor = None if drawn.donor is None else self.donors[drawn.donor].to(features)
        return mask_positions(features, drawn.positions, donor), drawn.report

    def twin(self, study: Study, rng: np.random.Generator) -> Twin:
        """A hidden class is lost, unless a sentence that stays still affirms it."""
        if (drawn := self.draw(study.report, rng)) is None:
            return Twin(study)
        names, sentences = self.vocabulary.findings, self.sentences[study.report]
        lost = [names[each] for each in set(drawn.classes) - affirmed_in(sentences[index] for index in drawn.kept)]
        patches, study = drawn.positions.nonzero()[:, 0].tolist(), replace(study, report=drawn.report)
        return Twin(study, names[drawn.chosen], patches=patches, donor=drawn.donor, lost=lost)

    def draw(self, report: str, rng: np.random.Generator) -> Intervention | None:
        """None for a sample that stays as it is.

        A class is never drawn if it has no positions, since its sentence would go while its evidence stayed, or if
        it would leave the report empty.
        """
        if report not in self.sentences:
            raise InputError("PCSS was not made with this report; give it every training report, exactly as used")
        if rng.random() >= self.share or not (sentences := self.sentences[report]):
            return None
        candidates = self._placed - frozenset.intersection(*(sentence.described for sentence in sentences))
        if parts_findings := "affirmed" in self.swap_parts:
            affirmed = affirmed_in(sentences)
            candidates &= affirmed if len(affirmed) > 1 else frozenset()
        if not candidates:
            return None
        hide = intervene_apart if "sparing" in self.swap_parts else intervene
        drawn = hide(sentences, self.prototypes, _one_of(candidates, rng))
        if drawn is None or (parts_findings and not affirmed_in(sentences[index] for index in drawn.kept)):
            return None
        return replace(drawn, donor=int(rng.integers(len(self.donors)))) if "donor" in self.swap_parts else drawn


def _one_of(classes: frozenset[int], rng: np.random.Generator) -> int:
    return sorted(classes)[rng.integers(len(classes))]


def affirmed_in(sentences: Iterable[Sentence]) -> frozenset[int]:
    return frozenset().union(*(sentence.affirmed for sentence in sentences))


def _classes(flags: np.ndarray) -> frozenset[int]:
    return frozenset(np.flatnonzero(flags).tolist())
