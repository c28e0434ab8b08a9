"""Finds and checks the counterfactuals of a batch of studies."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from cofe.processing.vocabulary import NO_FINDING
from cofe.search import (
    Flip,
    Goal,
    Search,
    first_flip,
    patch_limit,
    rank_patches,
    ranked_search,
    raster_search,
    run_searches,
    single_search,
)
from cofe.training.counterfactuals import rows
from cofe.training.counterfactuals.negatives import Donors
from cofe.training.counterfactuals.rows import Counterfactual
from cofe.training.data.images import ImageFiles, Images
from cofe.training.data.studies import Studies
from cofe.training.recipes.settings import MiningSettings

# Bisection stops within this share of the shortest flipping run, which saves about a quarter of the passes.
SLACK = 0.125
_DONORS_KEPT = 512
_PIXELS_AT_ONCE = 16 * 224**2  # of each search's candidates on a GPU


@dataclass(frozen=True)
class Seen:
    """An image with what the stem and the discriminator make of it."""

    pixels: Tensor
    states: Tensor
    margins: Tensor


@dataclass(frozen=True)
class Case:
    """A study whose `label` the discriminator sees, and the training study that gives the patches."""

    image: Seen
    label: int
    donor: int


class Miner:
    def __init__(
        self,
        model: Any,
        train: Studies,
        train_images: ImageFiles,
        settings: MiningSettings,
        train_states: Images | None = None,
    ) -> None:
        """`model` is CoFE, or its classifier alone. With the stem's `train_states`, it mines that split alone."""
        self.train_images, self.train_states = train_images, train_states
        self.stem = model.image_stem.eval()
        self.discriminator = model.discriminator.eval().requires_grad_(False)
        self.grid = model.config.patch_grid
        self.train = train
        self.settings = settings
        self.max_patches = patch_limit(settings.max_patch_share, self.grid)
        # A CPU waits for nothing, and another batch would round otherwise and so change its stored results.
        is_on_cpu = self.discriminator.thresholds.is_cpu
        self.at_once = 1 if is_on_cpu else max(_PIXELS_AT_ONCE // model.config.image_size**2, 1)
        self.donor = lru_cache(_DONORS_KEPT)(self.see_study)

    @torch.no_grad()
    def see(self, images: Sequence[Tensor], cached: Sequence[Tensor] = ()) -> list[Seen]:
        pixels = torch.stack(list(images)).to(self.discriminator.thresholds.device)
        states = torch.stack(list(cached)).to(pixels.device) if cached else self.stem(pixels)
        margins = self._margins(states).cpu()
        return [Seen(*parts) for parts in zip(pixels, states, margins, strict=True)]

    def see_study(self, study: int) -> Seen:
        return self.see([self.train_images[study]], [self.train_states[study]] if self.train_states else [])[0]

    def diagnose(self, pixels: Tensor) -> Tensor:
        return self._margins(self.stem(pixels))

    def _margins(self, states: Tensor) -> Tensor:
        """For the corpus's classes, which a larger vocabulary starts with."""
        findings = self.discriminator.diagnose(states)[:, : len(self.train.vocabulary.findings)]
        return torch.cat([findings, -findings.amax(dim=1, keepdim=True)], dim=1)

    def mine(
        self, ids: Sequence[str], labels: Sequence[int], images: Sequence[Tensor], donors: Sequence[Donors | None]
    ) -> list[Counterfactual]:
        found, cases, shams = [], {}, {}
        seen = self.see(images, [self.train_states[self.train.position[id]] for id in ids] if self.train_states else [])
        for index, (study, label, image, chosen) in enumerate(zip(ids, labels, seen, donors, strict=True)):
            if chosen is None:
                found.append(Counterfactual(study, label, rows.NO_NEGATIVE))
                continue
            negative = (self.train.ids[chosen.negative], chosen.negative_label, chosen.bleu)
            found.append(Counterfactual(study, label, rows.MISDIAGNOSED, *negative))
            if image.margins[label] > 0:
                cases[index], shams[index] = Case(image, label, chosen.negative), chosen.shams

        controls = {}
        for (index, case), flip in zip(cases.items(), self.search(list(cases.values())), strict=True):
            found[index] = replace(found[index], outcome=self.outcome(case, flip))
            if flip is not None and found[index].flipped:
                found[index] = replace(
                    found[index], patches=flip.patches, counterfactual_label=int(flip.margins.argmax())
                )
                if (sham := self.sham_donor(case.label, shams[index])) is not None:
                    controls[index] = replace(case, donor=sham)

        checks = [first_flip([found[index].patches], Goal(case.label)) for index, case in controls.items()]
        for (index, case), flip in zip(controls.items(), self.run(checks, list(controls.values())), strict=True):
            found[index] = replace(found[index], sham_id=self.train.ids[case.donor], sham_flipped=flip is not None)
        return found

    def search(self, cases: Sequence[Case]) -> list[Flip | None]:
        goals = [Goal(case.label, self.settings.flip_margin) for case in cases]
        if self.settings.search == "raster":
            searches = [raster_search(goal, self.max_patches, self.at_once) for goal in goals]
        elif self.settings.search == "single":
            searches = [single_search(goal, self.grid, self.at_once) for goal in goals]
        else:
            ranked = zip(goals, self.rank(cases), strict=True)
            searches = [ranked_search(goal, order, self.max_patches, SLACK) for goal, order in ranked]
        return self.run(searches, cases)

    def rank(self, cases: Sequence[Case]) -> list[list[int]]:
        if not cases:
            return []
        states = torch.stack([case.image.states for case in cases])
        donor_states = torch.stack([self.donor(case.donor).states for case in cases])
        labels = [case.label if case.label < len(self.train.vocabulary.findings) else NO_FINDING for case in cases]
        return rank_patches(self.discriminator, states, donor_states, labels, self.grid)

    def run(self, searches: Sequence[Search], cases: Sequence[Case]) -> list[Flip | None]:
        donors = [self.donor(case.donor).pixels for case in cases]
        return run_searches(self.diagnose, searches, [case.image.pixels for case in cases], donors, self.grid)

    def outcome(self, case: Case, flip: Flip | None) -> str:
        """A flip counts when it moves toward the donor: any finding that appears must be one of the donor's."""
        if flip is None:
            return rows.NO_FLIP
        appeared = ((flip.margins > 0) & (case.image.margins <= 0)).numpy()
        is_stray = (appeared & ~self.train.labels[case.donor])[:NO_FINDING].any()
        return rows.WRONG_DIRECTION if is_stray else rows.FLIPPED

    def sham_donor(self, label: int, candidates: Sequence[int]) -> int | None:
        """The first in which the discriminator sees the label too. Any other would be a second negative."""
        return next((study for study in candidates if self.donor(study).margins[label] > 0), None)
