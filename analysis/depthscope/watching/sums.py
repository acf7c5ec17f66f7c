"""Partial results that stay on the device, and that merge over micro-batches and ranks."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from depthscope.watching.ranks import Ranks

Key = tuple[str, int]  # a name and a layer
Totals = dict[Key, NDArray[np.float64]]

WHOLE_MODEL = -1  # in place of a layer


def widened(tensor: Tensor) -> Tensor:
    return tensor if tensor.dtype == torch.float64 else tensor.float()


def rows_of(tensor: Tensor) -> Tensor:
    return tensor.flatten(0, -2) if tensor.dim() > 1 else tensor.reshape(1, -1)


def vector(*values: Tensor | float) -> Tensor:
    """Joins scalars in float64. A number is filled in on the device, so that nothing waits."""
    like = next(value for value in values if isinstance(value, Tensor))
    return torch.stack(
        [
            value.double() if isinstance(value, Tensor) else like.double().new_full((), value)
            for value in values
        ]
    )


def _row_norms(tensor: Tensor) -> Tensor:
    """A float32 sum over a whole large matrix on a CPU has only three digits, so rows come first."""
    dtype = torch.promote_types(tensor.dtype, torch.float32)
    return torch.linalg.vector_norm(rows_of(tensor), dim=1, dtype=dtype)


def squares(tensor: Tensor) -> Tensor:
    return _row_norms(tensor).double().square().sum()


def fused_norms(tensors: Sequence[Tensor]) -> Tensor:
    """On a GPU this takes a few kernels for all tensors together, and they sum in a tree."""
    is_double = any(tensor.dtype == torch.float64 for tensor in tensors)
    norms = torch._foreach_norm(tensors, 2, dtype=torch.float64 if is_double else torch.float32)
    return torch.stack([norm.to(tensors[0].device) for norm in norms])


def total_squares(tensors: Sequence[Tensor]) -> Tensor:
    is_on_cpu = all(tensor.is_cpu for tensor in tensors)
    norms = torch.cat(list(map(_row_norms, tensors))) if is_on_cpu else fused_norms(tensors)
    return norms.double().square().sum()


class Sums:
    """Under each key is a float64 tensor, of totals or of largest values."""

    def __init__(self) -> None:
        self._totals: dict[Key, Tensor] = {}
        self._peaks: dict[Key, Tensor] = {}

    def add(self, name: str, layer: int, values: Tensor) -> None:
        before = self._totals.get((name, layer))
        self._totals[name, layer] = values.double() if before is None else before + values

    def peak(self, name: str, layer: int, values: Tensor) -> None:
        self._peaks[name, layer] = torch.maximum(
            values.double(), self._peaks.get((name, layer), values)
        )

    def replace(self, name: str, layer: int, values: Tensor) -> None:
        self._totals[name, layer] = values.double()

    def merge(self, other: "Sums", layer: int | None = None) -> None:
        """With `layer`, the other's totals go there, wherever they were."""
        for (name, own_layer), values in other._totals.items():
            self.add(name, own_layer if layer is None else layer, values)
        for key, values in other._peaks.items():
            self.peak(*key, values)

    def fetch(self, ranks: Ranks) -> Totals:
        """Copies everything from the device at once, and merges it with the other ranks'."""
        totals, peaks = sorted(self._totals), sorted(self._peaks)
        # A NaN becomes infinite, since a maximum over ranks could drop it.
        tensors = [self._totals[key] for key in totals]
        tensors += [self._peaks[key].nan_to_num(np.inf, np.inf, -np.inf) for key in peaks]
        sizes = [tensor.numel() for tensor in tensors]
        parts = [tensor.flatten().to(tensors[0].device) for tensor in tensors]
        flat = torch.cat(parts).cpu() if parts else torch.zeros(0, dtype=torch.float64)
        split = sum(sizes[: len(totals)])
        if ranks.agree((totals, peaks, sizes)):
            ranks.add_up(flat[:split])
            ranks.take_largest(flat[split:])
        else:  # They have dropped different blocks, so this rank stands for all.
            flat[:split] *= ranks.count
        return {
            key: part.reshape(tensor.shape).numpy()
            for key, tensor, part in zip(totals + peaks, tensors, flat.split(sizes), strict=True)
        }
