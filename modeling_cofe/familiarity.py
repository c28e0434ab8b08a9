"""How like the training images an image is: a low-rank Gaussian of pooled features that never train."""

import base64
from dataclasses import dataclass
from typing import Any, Self

import safetensors.torch
import torch
from torch import Tensor
from torch.nn import functional

MIN_IMAGES = 20  # fewer say too little of their kind, and too much of each patient
PASSING_SHARE = 0.98  # of held-out images

_RANK, _IMAGES_AN_AXIS = 16, 10
_ENOUGH_HELD_OUT, _FOLDS = 100, 5
_LEAST_VARIANCE = 1e-8


def pooled(tokens: Tensor) -> Tensor:
    """[batch, width]. A few of a transformer's tokens are far larger than the rest, so each is normalised first."""
    return functional.layer_norm(tokens.float(), tokens.shape[-1:]).mean(dim=1).cpu()


@dataclass(frozen=True)
class Familiarity:
    """Summary statistics alone: it holds nothing of any one image."""

    mean: Tensor  # [width]
    axes: Tensor  # [rank, width], along which the images vary most
    variances: Tensor  # [rank + 1]: along each axis, and then in any other direction
    cut_off: Tensor  # the distance above which an image is unfamiliar

    @classmethod
    def fit(cls, train: Tensor, validation: Tensor) -> Self:
        """From `pooled` features. Too few validation images are joined by training ones, each held out in its turn."""
        fitted = cls._gaussian(train)
        held_out = [fitted.distances(validation)]
        if len(validation) < _ENOUGH_HELD_OUT:
            folds = train.tensor_split(_FOLDS)
            held_out += [
                cls._gaussian(torch.cat(folds[:at] + folds[at + 1 :])).distances(fold) for at, fold in enumerate(folds)
            ]
        return cls(fitted.mean, fitted.axes, fitted.variances, torch.cat(held_out).quantile(PASSING_SHARE))

    def distances(self, features: Tensor) -> Tensor:
        """Mahalanobis's, squared."""
        centred = features - self.mean
        along = centred @ self.axes.T
        beside = (centred - along @ self.axes).square().sum(dim=1, keepdim=True)
        return (torch.cat([along.square(), beside], dim=1) / self.variances).sum(dim=1)

    def is_unfamiliar(self, features: Tensor) -> Tensor:
        return ~(self.distances(features) <= self.cut_off)  # also where damaged weights give NaN

    def to_text(self) -> str:
        """For the config. There it follows a model or an adapter everywhere, and no change of dtype rounds it."""
        tensors = {name: tensor.contiguous() for name, tensor in vars(self).items()}
        return base64.b64encode(safetensors.torch.save(tensors)).decode()

    @classmethod
    def of(cls, config: Any) -> Self | None:
        if (text := getattr(config, "familiarity", None)) is None:
            return None
        try:
            return cls(**safetensors.torch.load(base64.b64decode(text)))
        except (ValueError, TypeError, safetensors.SafetensorError):
            raise ValueError("its `familiarity` is damaged") from None

    @classmethod
    def _gaussian(cls, features: Tensor) -> Self:
        """Probabilistic PCA (Tipping and Bishop, 1999)."""
        (count, width), mean = features.shape, features.mean(dim=0)
        rank = min(_RANK, count // _IMAGES_AN_AXIS, width // 2)
        _, singular_values, axes = torch.linalg.svd((features - mean).double(), full_matrices=False)
        spectrum = singular_values.square() / count
        variances = torch.cat([spectrum[:rank], spectrum[rank:].sum()[None] / (width - rank)])
        return cls(mean, axes[:rank].float(), variances.clamp(min=_LEAST_VARIANCE).float(), torch.tensor(torch.inf))
