"""The statistics of parameters, of their gradients and of their updates."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from depthscope.watching.anatomy import Anatomy, is_norm
from depthscope.watching.matrices import USUAL, Matrix, matrices_of, router_of
from depthscope.watching.sums import WHOLE_MODEL, Sums, Totals, rows_of, squares_of_each, stacked

# An update is measured against a copy of the weights. Beyond this many, it has every kth row.
MOST_COPIED = 2**28

OUTSIDE = ("embedding", "final_norm", "head")
_HEAD = re.compile(r"head|embed_out|unembed|classifier|^output$")
_EMBEDDING = re.compile(r"emb|wte|wpe|(^|[._])pos|_token")

Place = int | str  # a layer, or one of OUTSIDE
Value = tuple[str, int, str, float]  # a statistic, its layer, its matrix or "", and its value


def is_sharded(tensor: Tensor) -> bool:
    return hasattr(tensor, "device_mesh")


def _local(tensor: Tensor) -> Tensor:
    tensor = tensor.to_local() if is_sharded(tensor) else tensor
    return tensor.coalesce().values() if tensor.is_sparse else tensor


def _own_part(matrix: Matrix, tensor: Tensor) -> Tensor:
    """This rank's entries of the matrix, in the weight or in its gradient. FSDP shards axis 0."""
    local = _local(tensor)
    if matrix.stop is None:
        return local
    offset = 0
    if is_sharded(tensor) and matrix.axis == 0:
        mesh = tensor.device_mesh
        offset = math.ceil(len(tensor) / mesh.shape[-1]) * mesh.get_coordinate()[-1]
    shifts = range(-offset, len(tensor) - offset, matrix.period) if matrix.period else [-offset]
    ranges = [slice(max(matrix.start + shift, 0), max(matrix.stop + shift, 0)) for shift in shifts]
    parts = [local[(*[slice(None)] * matrix.axis, part)] for part in ranges]
    return torch.cat(parts) if matrix.period else parts[0]


class Weights:
    """Every parameter is one part, except that a fused matrix is several.

    Sums are weighted so that those of all ranks add up to the model's, be it copied or sharded.
    """

    def __init__(self, anatomy: Anatomy, optimizers: Sequence[Optimizer], ranks: int) -> None:
        self._optimizers, self._groups = optimizers, 0
        self._all = list(anatomy.model.parameters())
        self._trained: list[nn.Parameter] = []
        # The forward pass shows where the modules outside the branches belong, and corrects this.
        self.places: dict[nn.Module, Place] = {}
        self.parts: list[Matrix] = []
        for unit in anatomy.units:
            self.places |= dict.fromkeys(unit.module.modules(), unit.first_layer)
            for kind, branch in unit.branches:
                self.places |= dict.fromkeys(branch.modules(), unit.layers[kind])
            self.parts += [matrix for kind in unit.layers for matrix in matrices_of(unit, kind)]
        routers = {unit: router_of(unit) for unit in anatomy.units}
        self.routers = {u.layers["ffn"]: r for u, r in routers.items() if r is not None}
        roles = sorted({part.role for part in self.parts} - set(USUAL))
        self.matrix_names = [*USUAL, *roles]

        self.unplaced: list[nn.Module] = []
        for module, name in anatomy.outside().items():
            is_embedding = isinstance(module, nn.Embedding) or _EMBEDDING.search(name)
            self.places[module] = "head" if _HEAD.search(name) else "embedding"
            if name.rpartition(".")[2] == "final":  # A printed scheme's last rule has this name.
                self.places[module] = "final_norm"
            if self.places[module] == "head" or not is_embedding:
                self.unplaced += [module] * (is_norm(module) or _owns_matrix(module))
        # A tied weight counts where it is used first, which is never the head.
        taken = {part.weight for part in self.parts}
        for module in sorted(self.places, key=lambda module: self.places[module] == "head"):
            own = [p for p in module.parameters(recurse=False) if p not in taken]
            self.parts += [Matrix("", parameter, module) for parameter in own]
            taken.update(own)

        first = self._all[0]
        self._share: float = (first.device_mesh.shape[-1] if is_sharded(first) else 1) / ranks
        self._before: dict[int, Tensor] = {}
        self._stride = 1
        self._witness: nn.Parameter | None = None

    @property
    def parameters(self) -> list[nn.Parameter]:
        """Those of the optimisers. Nothing clears the gradients of the others, so they pile up."""
        groups = [group for optimizer in self._optimizers for group in optimizer.param_groups]
        if len(groups) != self._groups:
            listed = {parameter for group in groups for parameter in group["params"]}
            self._groups, self._trained = len(groups), [p for p in self._all if p in listed]
        return self._trained

    def gradient_marks(self) -> list[tuple[int, int]]:
        """They change whenever a gradient does."""
        return [(id(p.grad), p.grad._version) for p in self.parameters if p.grad is not None]

    def has_gradient(self) -> bool:
        """This waits for the device, unless the gradients are None."""
        gradients = [_local(p.grad) for p in self.parameters if p.grad is not None]
        return bool(gradients) and bool(squares_of_each(gradients).sum() != 0)

    def checksum(self) -> Tensor:
        """It tells the weights of one step from those of other steps and of other runs."""
        if self._witness is None:
            trained = [p for p in self.parameters if p.requires_grad] or self.parameters
            matrices = {part.weight for part in self.parts if part.role}
            self._witness = next((p for p in reversed(trained) if p in matrices), trained[-1])
        return _local(self._witness).detach().flatten()[:1024].abs().sum(dtype=torch.float64)

    def gradient_squares(self) -> Tensor | None:
        gradients = [_local(p.grad) for p in self.parameters if p.grad is not None]
        return squares_of_each(gradients).sum() * self._share if gradients else None

    def _set(self, sums: Sums, name: str, parts: dict[int, Tensor], *columns: Tensor) -> None:
        """Each column has a value for each of `parts`, which are by their index."""
        counts = torch.tensor([part.numel() for part in parts.values()], device="cpu").double()
        sums.replace(f"{name}_counts", WHOLE_MODEL, counts * self._share)
        sums.label(f"{name}_indices", WHOLE_MODEL, torch.tensor(list(parts), device="cpu"))
        sums.replace(name, WHOLE_MODEL, torch.stack(columns, 1) * self._share)

    def set_gradients(self, sums: Sums) -> None:
        trained = {parameter for parameter in self.parameters if parameter.grad is not None}
        reached = ((i, part) for i, part in enumerate(self.parts) if part.weight in trained)
        if gradients := {index: _own_part(part, part.weight.grad) for index, part in reached}:
            self._set(sums, "weight_gradients", gradients, squares_of_each([*gradients.values()]))

    def set_values(self, sums: Sums) -> None:
        matrices = {
            i: _own_part(part, part.weight) for i, part in enumerate(self.parts) if part.role
        }
        if values := list(matrices.values()):
            totals = [m.sum(dtype=torch.promote_types(m.dtype, torch.float32)) for m in values]
            self._set(sums, "weight_values", matrices, stacked(totals), squares_of_each(values))

    def _sample(self, part: Matrix) -> Tensor:
        return rows_of(_own_part(part, part.weight))[:: self._stride]

    def remember(self) -> None:
        """Copies the trained weights, before an update that is to be measured."""
        size = sum(_local(p).numel() for p in self.parameters if p.requires_grad)
        self._stride = max(math.ceil(size / MOST_COPIED), 1)
        self._before = {
            index: self._sample(part).clone()
            for index, part in enumerate(self.parts)
            if part.weight.requires_grad and (part.role or self.places[part.owner] in OUTSIDE)
        }

    def set_update(self, sums: Sums) -> None:
        before, self._before = self._before, {}
        if not (copies := list(before.values())):
            return
        sizes = squares_of_each(copies)
        torch._foreach_sub_(copies, [self._sample(self.parts[index]) for index in before])
        unchanged = torch.full_like(sizes, math.nan)
        if any(change.element_size() == 2 for change in copies):
            unchanged = stacked([(change == 0).sum() for change in copies])
        self._set(sums, "weight_updates", before, sizes, squares_of_each(copies), unchanged)

    def forget(self) -> None:
        self._before = {}

    def finish(self, totals: Totals, gradient_scale: float) -> Iterator[Value]:
        for name, layer, matrix, (_, total) in self._grouped(totals, "weight_gradients", False):
            name = "matrix" if matrix else name or "param"
            yield f"{name}_grad_norm", layer, matrix, np.sqrt(total) / gradient_scale
        for _, layer, matrix, (count, total, power) in self._grouped(totals, "weight_values", True):
            if matrix:
                yield "matrix_std", layer, matrix, np.sqrt(power / count - (total / count) ** 2)
        for name, layer, matrix, values in self._grouped(totals, "weight_updates", True):
            count, size, change, unchanged = values
            prefix = "matrix_" if matrix else f"{name}_" if name else ""
            yield f"{prefix}update_ratio", layer, matrix, np.sqrt(change / size)
            if not prefix and not math.isnan(unchanged):
                yield "weights_unchanged", layer, "", unchanged / count

    def _grouped(
        self, totals: Totals, key: str, only_matrices: bool
    ) -> Iterator[tuple[str, int, str, np.ndarray]]:
        """The totals of each of OUTSIDE by its name, of each layer, and of each matrix."""
        groups: dict[tuple[str, int, str], list[np.ndarray]] = defaultdict(list)
        suffixes = ("_indices", "_counts", "")
        table = (totals.get((key + suffix, WHOLE_MODEL), ()) for suffix in suffixes)
        for index, count, values in zip(*table, strict=True):
            part, row = self.parts[int(index)], np.array([count, *values])
            place = self.places[part.owner]
            if isinstance(place, str):
                groups[place, WHOLE_MODEL, ""].append(row)
            elif part.role or not only_matrices:
                for matrix in {"", part.role}:
                    groups["", place, matrix].append(row)
        return ((*group, np.sum(rows, axis=0)) for group, rows in groups.items())


def _owns_matrix(module: nn.Module) -> bool:
    return any(p.dim() == 2 for p in module.parameters(recurse=False))
