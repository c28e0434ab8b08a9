"""Scores that need no text: whether a model ranks a finding's images first, and whether it points into its boxes."""

from collections.abc import Sequence
from typing import NotRequired, TypedDict

import numpy as np
from scipy.stats import rankdata

from cofe.evaluation.resampling import Resampler, interval
from cofe.processing.corpora.annotations import Box
from cofe.processing.corpora.given_labels import ABSENT, PRESENT

# One fixed point hits nearly every box round a heart.
EASY = "Cardiomegaly"
_CENTRES = (np.arange(64) + 0.5) / 64
_SPOTS = np.stack(np.meshgrid(_CENTRES, _CENTRES), axis=-1).reshape(-1, 2)


class FindingAuroc(TypedDict):
    auroc: float
    interval: list[float] | None
    shuffled: float
    n: int  # the studies in which the finding is known to be present or absent
    positives: int


class Auroc(TypedDict):
    mean: float
    interval: list[float] | None
    constant: float
    shuffled: float
    per_finding: dict[str, FindingAuroc]


class Hits(TypedDict):
    rate: float
    interval: list[float] | None
    n: int  # pairs of an image and a finding that is boxed on it
    blind: float
    blind_interval: list[float] | None
    blind_spot: NotRequired[list[float]]
    blind_chosen_on: NotRequired[str]


class Pointing(TypedDict):
    overall: Hits
    without_cardiomegaly: Hits | None
    per_finding: dict[str, Hits]


def auroc_of(
    probabilities: np.ndarray, labels: np.ndarray, findings: dict[str, int], resampler: Resampler
) -> Auroc | None:
    """Both arrays have a row for each study. `findings` go from name to column; one needs both labels to be scored."""
    per_finding: dict[str, FindingAuroc] = {}
    resampled = []
    for name, column in findings.items():
        known = np.flatnonzero(np.isin(labels[:, column], (PRESENT, ABSENT)))
        scores, is_present = probabilities[known, column], labels[known, column] == PRESENT
        if is_present.all() or not is_present.any():
            continue
        once = np.ones((1, len(known)))
        shuffled = np.random.default_rng(resampler.seed).permutation(scores)
        blocks = [_areas(scores, is_present, weights[:, known]) for weights in resampler.times_drawn()]
        resampled.append(np.concatenate([[], *blocks]))
        per_finding[name] = {
            "auroc": _areas(scores, is_present, once).item(),
            "interval": _interval(resampled[-1]),
            "shuffled": _areas(shuffled, is_present, once).item(),
            "n": len(known),
            "positives": int(is_present.sum()),
        }
    if not per_finding:
        return None
    return {
        "mean": float(np.mean([each["auroc"] for each in per_finding.values()])),
        "interval": _interval(_ratio(np.nansum(resampled, axis=0), np.isfinite(resampled).sum(axis=0))),
        "constant": 0.5,
        "shuffled": float(np.mean([each["shuffled"] for each in per_finding.values()])),
        "per_finding": per_finding,
    }


def pointing_of(
    points: np.ndarray,
    boxes: Sequence[Sequence[Box]],
    other_boxes: Sequence[Sequence[Box]],
    findings: dict[str, int],
    resampler: Resampler,
) -> Pointing | None:
    """`points` is [studies, findings, 2]. The blind guess is chosen on `other_boxes`, those of the unscored studies."""
    tallies, per_finding = {}, {}
    for name, column in findings.items():
        own, others = _boxes_of(column, boxes), _boxes_of(column, other_boxes)
        if not any(own):
            continue
        tallies[name], spot = _tally(points[:, column], own, others)
        per_finding[name] = hits = _hits(tallies[name], resampler)
        hits["blind_spot"], hits["blind_chosen_on"] = spot.tolist(), "other splits" if any(others) else "scored split"
    if not tallies:
        return None
    harder = [tally for name, tally in tallies.items() if name != EASY]
    return {
        "overall": _hits(np.sum(list(tallies.values()), axis=0), resampler),
        "without_cardiomegaly": _hits(np.sum(harder, axis=0), resampler) if harder else None,
        "per_finding": per_finding,
    }


def hits_by_study(
    points: np.ndarray, boxes: Sequence[Sequence[Box]], other_boxes: Sequence[Sequence[Box]], findings: Sequence[str]
) -> np.ndarray:
    """[studies, 3]: the tally behind `without_cardiomegaly`, for a paired test between models. See `_hits`."""
    columns = {box.finding for its in boxes for box in its if findings[box.finding] != EASY}
    tallies = [_tally(points[:, at], _boxes_of(at, boxes), _boxes_of(at, other_boxes))[0] for at in columns]
    return sum(tallies, np.zeros((len(boxes), 3)))


def _boxes_of(finding: int, boxes: Sequence[Sequence[Box]]) -> list[list[Box]]:
    return [[box for box in its if box.finding == finding] for its in boxes]


def _tally(points: np.ndarray, own: list[list[Box]], others: list[list[Box]]) -> tuple[np.ndarray, np.ndarray]:
    """One finding's tally, and its blind guess."""
    spot = _commonest_spot(others if any(others) else own)
    rows = [(bool(its), *_inside(np.array([point, spot]), its)) for its, point in zip(own, points, strict=True)]
    return np.array(rows, dtype=float), spot


def _areas(scores: np.ndarray, is_present: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each row of `weights`, how often a study with the finding outranks one without. A tie counts half."""
    order = np.argsort(scores)
    ties = np.unique(rankdata(scores, method="min")).astype(int) - 1  # where each run of equal scores starts
    present, absent = (np.add.reduceat((weights * kind)[:, order], ties, axis=1) for kind in (is_present, ~is_present))
    outranked = absent.cumsum(axis=1) - absent / 2
    return _ratio((present * outranked).sum(axis=1), present.sum(axis=1) * absent.sum(axis=1))


def _hits(tally: np.ndarray, resampler: Resampler) -> Hits:
    """`tally` has, for each study, the findings that are boxed, those that the model hits and those hit blind."""
    count, hits, blind = tally.sum(axis=0).tolist()
    drawn = np.concatenate([np.empty((0, 3)), *(weights @ tally for weights in resampler.times_drawn())])
    return {
        "rate": hits / count,
        "interval": _interval(_ratio(drawn[:, 1], drawn[:, 0])),
        "n": int(count),
        "blind": blind / count,
        "blind_interval": _interval(_ratio(drawn[:, 2], drawn[:, 0])),
    }


def _inside(points: np.ndarray, boxes: Sequence[Box]) -> np.ndarray:
    """For each of `points`, whether any of the boxes holds it."""
    corners = np.array([box[1:] for box in boxes]).reshape(-1, 1, 4)
    return np.asarray(((corners[..., :2] <= points) & (points <= corners[..., 2:])).all(axis=2).any(axis=0))


def _commonest_spot(boxes: Sequence[Sequence[Box]]) -> np.ndarray:
    """The spot that is boxed on most images. Of several, the most central: a box's edge is a poor guess."""
    counts = sum((_inside(_SPOTS, its) for its in boxes if its), np.zeros(len(_SPOTS), int))
    best = _SPOTS[counts == counts.max()]
    return best[np.linalg.norm(best - best.mean(axis=0), axis=1).argmin()]


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return above / np.where(below > 0, below, np.nan)


def _interval(resampled: np.ndarray) -> list[float] | None:
    """A resample that drew no case of a finding says nothing of it."""
    defined = resampled[np.isfinite(resampled)]
    return interval(defined) if len(defined) else None
