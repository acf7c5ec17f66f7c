"""The statistics of activations and of their gradients, as docs/reference/statistics.md has them.

Each `add_` function reduces a tensor on its device, and `finish` makes statistics of the totals.
"""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from depthscope.watching.sums import WHOLE_MODEL, Sums, Totals, norm, vector, widened


class Tokens:
    """The layout of one stack's activations in one pass, and which of the tokens are real."""

    def __init__(self, stream: Tensor, sequence_first: bool, real: Tensor | None) -> None:
        self._is_swapped = sequence_first and stream.dim() == 3
        shape = stream.shape[:-1] if stream.dim() > 2 else (1, stream.numel() // stream.shape[-1])
        self.batch: int = shape[1 if self._is_swapped else 0]
        self.length: int = math.prod(shape) // self.batch
        fits = real is not None and real.shape == (self.batch, self.length)
        self.real = real.to(stream.device) if real is not None and fits else None

    def arranged(self, values: Tensor) -> tuple[Tensor, Tensor | None]:
        """The values as [batch, tokens, features] with 0 at any padding, and the real tokens."""
        values = widened(values.detach())
        if self._is_swapped and values.numel() == self.batch * self.length * values.shape[-1]:
            values = values.reshape(self.length, self.batch, -1).transpose(0, 1)
        rows = values.numel() // values.shape[-1]
        values = values.reshape(self.batch if rows % self.batch == 0 else 1, -1, values.shape[-1])
        if self.real is None or values.shape[1] % self.length or len(values) != self.batch:
            return values, None
        # Several streams have several vectors for each token.
        real = self.real.repeat_interleave(values.shape[1] // self.length, 1).to(values.device)
        return values.where(real[..., None], 0), real


def _count(x: Tensor, real: Tensor | None) -> Tensor | int:
    return x.shape[0] * x.shape[1] if real is None else real.sum()


def _lengths(x: Tensor) -> Tensor:
    return torch.linalg.vector_norm(x, dim=-1, keepdim=True)


def _over(x: Tensor, lengths: Tensor) -> Tensor:
    """A vector of zeros stays one."""
    return x / lengths.clamp(min=torch.finfo(x.dtype).tiny)


def directions(x: Tensor) -> Tensor:
    return _over(x, _lengths(x))


def _cosines(units: Tensor, real: Tensor | None) -> Tensor:
    """Over all pairs within a sequence, cosines add up to |Σu|² − Σ|u|². Also gives the pairs."""
    batch, length = units.shape[:2]
    pairs = (
        batch * length * (length - 1) if real is None else (real.sum(1) ** 2 - real.sum(1)).sum()
    )
    return vector(norm(units.sum(1)) ** 2 - norm(units) ** 2, pairs)


def add_moments(sums: Sums, name: str, layer: int, x: Tensor, real: Tensor | None) -> None:
    sums.add(name, layer, vector(_count(x, real) * x.shape[-1], x.sum(), norm(x) ** 2))


def add_norm_input(sums: Sums, layer: int, x: Tensor, real: Tensor | None) -> None:
    sums.add("norm_input", layer, vector(_lengths(x).sum(), _count(x, real)))


def add_output(
    sums: Sums, layer: int, x: Tensor, real: Tensor | None, before: Tensor | None
) -> Tensor:
    """`before` has the directions of the sublayer's input. Returns those of its output."""
    first, rest, later = x[:, 0], x[:, 1:], None
    if real is not None:
        later = real & (real.cumsum(1) > 1)
        first = x.gather(1, real.int().argmax(1)[:, None, None].expand(-1, 1, x.shape[-1]))[:, 0]
        rest = x * later[..., None]
    # Centring keeps the digits of a small variance, and float64 those of the sums made from it.
    count = _count(rest, later)
    centre = rest.sum((0, 1)) / (count + (count == 0))
    centred = rest - centre if later is None else (rest - centre).mul_(later[..., None])
    spread = centred.square_().sum((0, 1))
    centre, first = centre.double(), first.double()
    moments = [count * centre, spread + count * centre**2, first.sum(0), first.square().sum(0)]
    counts = [torch.zeros_like(centre) + number for number in (count, _count(x, real))]
    sums.add("features", layer, torch.stack(moments + counts))
    sums.peak("largest", layer, x.abs().amax((0, 1)))

    scaled = _over(rest, torch.square(rest, out=centred).sum(1, keepdim=True).sqrt_())
    sums.add("robust_cosines", layer, _cosines(directions(scaled), later))
    units = directions(x)
    sums.add("cosines", layer, _cosines(units, real))
    if before is not None and before.shape == units.shape:
        # The chord keeps the digits of a small angle, which its cosine would lose.
        halves = _lengths(units - before.to(units.device)).div_(2).clamp_(max=1).asin_()
        sums.add("angles", layer, vector(2 * halves.sum(), _count(x, real)))
    return units


def add_head_input(sums: Sums, x: Tensor, real: Tensor | None) -> None:
    """A dead network's similarity is within 1e-6 of 1, so this one is taken in float64."""
    add_moments(sums, "head_input", WHOLE_MODEL, x, real)
    units = directions(x.double())
    counts = vector(norm(units) ** 2, _count(x, real))
    sums.add("head_directions", WHOLE_MODEL, torch.cat([counts, units.sum((0, 1))]))


def add_logits(sums: Sums, largest: Tensor, real: Tensor | None) -> None:
    """`largest` has each token's largest logit."""
    known = largest if real is None else largest.where(real[..., None], -math.inf)
    sums.peak("output_max_logit", WHOLE_MODEL, known.max())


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
            later_total, later_power, first_total, first_power, later, count = values
            total, power = later_total + first_total, later_power + first_power
            yield "stream_mean", layer, total.sum() / count.sum()
            yield "stream_variance", layer, _variance(count.sum(), total.sum(), power.sum())
            yield "stream_kurtosis", layer, len(power) * ((power / power.sum()) ** 2).sum()
            variances = later_power / later - (later_total / later) ** 2
            yield "robust_variance", layer, float(np.median(np.maximum(variances, 0)))
        elif name == "largest":
            yield "stream_max_abs", layer, values.max()
            yield "stream_max_feature", layer, float(values.argmax())
        elif name == "head_directions":
            cosines = (values[2:] ** 2).sum() - values[0]
            yield "head_input_similarity", layer, cosines / (values[1] * (values[1] - 1))
