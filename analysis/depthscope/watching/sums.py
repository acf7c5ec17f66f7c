"""Partial results that stay on the device, and that merge over micro-batches and ranks."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from depthscope.watching.ranks import Ranks

Key = tuple[str, int]  # a name and a layer
Totals = dict[Key, NDArray[np.float64]]

WHOLE_MODEL = -1  # in place of a layer
MOST_FUSED = 2**16  # entries of a tensor on a CPU, whose fused norm then has six digits


def widened(tensor: Tensor) -> Tensor:
    return tensor if tensor.dtype == torch.float64 else tensor.float()


def rows_of(tensor: Tensor) -> Tensor:
    return tensor.flatten(0, -2) if tensor.dim() > 1 else tensor.reshape(1, -1)


def vector(*values: Tensor | float) -> Tensor:
    """Joins scalars in float64. A number is filled in on the device, so that nothing waits."""
    device = next(value.device for value in values if isinstance(value, Tensor))
    fill = partial(torch.full, (), dtype=torch.float64, device=device)
    return torch.stack([v.double() if isinstance(v, Tensor) else fill(v) for v in values])


def norm(tensor: Tensor) -> Tensor:
    """In float64. A float32 sum of a large matrix has three digits on a CPU, so rows go first."""
    dtype = torch.promote_types(tensor.dtype, torch.float32)
    rows = torch.linalg.vector_norm(rows_of(tensor), dim=1, dtype=dtype)
    return torch.linalg.vector_norm(rows, dtype=torch.float64)


def squares_of_each(tensors: Sequence[Tensor]) -> Tensor:
    """The fused norm takes a few kernels for all tensors, and on a GPU it sums in a tree."""
    norms: dict[int, Tensor] = {}
    alike: dict[tuple[torch.device, torch.dtype], list[int]] = defaultdict(list)
    for index, tensor in enumerate(tensors):
        if tensor.is_cpu and tensor.numel() > MOST_FUSED:
            norms[index] = norm(tensor)
        else:
            alike[tensor.device, tensor.dtype].append(index)
    for (_, dtype), indices in alike.items():
        wide = torch.promote_types(dtype, torch.float32)
        fused = torch._foreach_norm([tensors[index] for index in indices], 2, dtype=wide)
        norms.update(zip(indices, fused, strict=True))
    return stacked([norms[index] for index in range(len(tensors))]).square()


def stacked(scalars: list[Tensor]) -> Tensor:
    """A model may be spread over several devices."""
    if len({scalar.device for scalar in scalars}) > 1:
        scalars = [scalar.to(scalars[0].device) for scalar in scalars]
    return torch.stack(scalars).double()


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

    def label(self, name: str, layer: int, values: Tensor) -> None:
        """Replaces values that all ranks have alike."""
        self._peaks[name, layer] = values.double()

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
        device = next((tensor.device for tensor in tensors if not tensor.is_cpu), "cpu")
        parts = [tensor.flatten().to(device) for tensor in tensors]
        flat = (
            torch.cat(parts).cpu() if parts else torch.zeros(0, dtype=torch.float64, device="cpu")
        )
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
