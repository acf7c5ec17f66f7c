"""The statistics of activations and of their gradients, as docs/reference/statistics.md has them.

Each `add_` function reduces a tensor on its device, and `finish` makes statistics of the totals.
"""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from depthscope.watching.sums import WHOLE_MODEL, Sums, Totals, squares, vector, widened


class Tokens:
    """The layout of one stack's activations in one pass, and which of the tokens are real."""

    def __init__(self, stream: Tensor, sequence_first: bool, real: Tensor | None) -> None:
        self._is_swapped = sequence_first and stream.dim() == 3
        shape = stream.shape[:-1] if stream.dim() > 2 else (1, stream.numel() // stream.shape[-1])
        self.batch: int = shape[1 if self._is_swapped else 0]
        self.length: int = math.prod(shape) // self.batch
        fits = real is not None and real.shape == (self.batch, self.length)
        self.real = real.to(stream.device) if real is not None and fits else None

    def arranged(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """The values as [batch, tokens, features] with 0 at padding, and the real tokens."""
        values = widened(values.detach())
        if self._is_swapped and values.numel() == self.batch * self.length * values.shape[-1]:
            values = values.reshape(self.length, self.batch, -1).transpose(0, 1)
        rows = values.numel() // values.shape[-1]
        values = values.reshape(self.batch if rows % self.batch == 0 else 1, -1, values.shape[-1])
        if self.real is None or values.shape[1] % self.length or len(values) != self.batch:
            return values, values.new_ones(values.shape[:2], dtype=torch.bool)
        # Several streams have several vectors for each token.
        real = self.real.repeat_interleave(values.shape[1] // self.length, 1).to(values.device)
        return values.where(real[..., None], 0), real


def _inverse(values: Tensor) -> Tensor:
    return values.reciprocal().where(values != 0, 0)


def directions(x: Tensor) -> Tensor:
    return x * _inverse(torch.linalg.vector_norm(x, dim=-1, keepdim=True))


def _cosines(units: Tensor, real: Tensor) -> Tensor:
    """Over all pairs within a sequence, cosines add up to |Σu|² − Σ|u|². Also gives the pairs."""
    counts = real.sum(1).double()
    return vector(squares(units.sum(1)) - squares(units), (counts * (counts - 1)).sum())


def _feature_moments(x: Tensor, real: Tensor) -> Tensor:
    """The count, Σx and Σx² of each feature. Centring first keeps the digits of a small variance."""
    count = real.sum().double()
    centre = x.sum((0, 1)) / count.clamp(min=1).to(x.dtype)
    centred = (x - centre).mul_(real[..., None])
    rest, centre = centred.sum(1).double().sum(0), centre.double()
    square_sums = centred.square_().sum(1).double().sum(0) + centre * (2 * rest + count * centre)
    return torch.stack([count.expand_as(centre), count * centre + rest, square_sums])


def add_moments(sums: Sums, name: str, layer: int, x: Tensor, real: Tensor) -> None:
    sums.add(name, layer, vector(real.sum() * x.shape[-1], x.sum(-1).double().sum(), squares(x)))


def add_norm_input(sums: Sums, layer: int, x: Tensor, real: Tensor) -> None:
    lengths = torch.linalg.vector_norm(x, dim=-1)
    sums.add("norm_input", layer, vector(lengths.double().sum(), real.sum()))


def add_output(sums: Sums, layer: int, x: Tensor, real: Tensor, before: Tensor | None) -> Tensor:
    """`before` has the directions of the sublayer's input. Returns those of its output."""
    later = real & (real.cumsum(1) > 1)
    first = real & ~later
    y = x * later[..., None]
    later_moments = _feature_moments(y, later)
    first_tokens = x.gather(1, first.int().argmax(1)[:, None, None].expand(-1, 1, x.shape[-1]))
    sums.add("later_features", layer, later_moments)
    sums.add("features", layer, later_moments + _feature_moments(first_tokens, first.any(1, True)))
    sums.peak("largest", layer, torch.maximum(x.amax((0, 1)), -x.amin((0, 1))))

    y *= _inverse(y.square().sum(1, keepdim=True).sqrt())
    sums.add("robust_cosines", layer, _cosines(directions(y), later))
    units = directions(x)
    sums.add("cosines", layer, _cosines(units, real))
    if before is not None and before.shape == units.shape:
        # The chord keeps the digits of a small angle, which its cosine would lose.
        chords = torch.linalg.vector_norm(units - before.to(units.device), dim=-1).double()
        sums.add("angles", layer, vector(2 * (chords / 2).clamp(max=1).asin().sum(), real.sum()))
    return units


def add_head_input(sums: Sums, x: Tensor, real: Tensor) -> None:
    """A dead network's similarity is within 1e-6 of 1, so this one is taken in float64."""
    add_moments(sums, "head_input", WHOLE_MODEL, x, real)
    units = directions(x.double())
    counts = vector(squares(units), real.sum())
    sums.add("head_directions", WHOLE_MODEL, torch.cat([counts, units.sum((0, 1))]))


def _variance(count: float, total: float, square_sum: float) -> float:
    return float(np.maximum(square_sum / count - (total / count) ** 2, 0))


_RATIOS = {
    "cosines": "token_similarity",
    "robust_cosines": "robust_token_similarity",
    "norm_input": "norm_input_norm",
    "entropy": "attention_entropy",
    "sink": "attention_sink",
}


def finish(totals: Totals, gradient_scale: float) -> Iterator[tuple[str, int, float]]:
    """Each statistic's name, layer and value. The gradients were too large by `gradient_scale`."""
    for (name, layer), values in totals.items():
        if name in _RATIOS:
            yield _RATIOS[name], layer, values[0] / values[1]
        elif name in ("attention_max_logit", "output_max_logit"):
            yield name, layer, float(values)
        elif name in ("branch", "embedding", "head_input"):
            yield f"{name}_variance", layer, _variance(*values)
        elif name == "angles":
            yield "angular_distance", layer, values[0] / values[1] / math.pi
        elif name == "gradient":
            yield "stream_grad_norm", layer, np.sqrt(values[2]) / gradient_scale
            yield "stream_grad_variance", layer, _variance(*values) / gradient_scale**2
        elif name == "features":
            yield "stream_mean", layer, values[1].sum() / values[0].sum()
            yield "stream_variance", layer, _variance(*values.sum(1))
            shares = values[2] / values[2].sum()
            yield "stream_kurtosis", layer, len(shares) * (shares**2).sum()
        elif name == "later_features":
            variances = values[2] / values[0] - (values[1] / values[0]) ** 2
            yield "robust_variance", layer, float(np.median(np.maximum(variances, 0)))
        elif name == "largest":
            yield "stream_max_abs", layer, values.max()
            yield "stream_max_feature", layer, float(values.argmax())
        elif name == "head_directions":
            cosines = (values[2:] ** 2).sum() - values[0]
            yield "head_input_similarity", layer, cosines / (values[1] * (values[1] - 1))
