"""One update of the weights, with all the micro-batches that lead to it."""

import math
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import torch
from torch import Tensor

from depthscope.watching.sums import Sums
from depthscope.watching.targets import is_comparable

Number: TypeAlias = Tensor | float


@dataclass
class _Losses:
    count: int = 0
    total: Number = 0.0
    last: Number = math.nan

    def add(self, loss: Number) -> None:
        if isinstance(loss, Tensor):
            loss = loss.detach().double().mean()
        self.count, self.total, self.last = self.count + 1, self.total + loss, loss


@dataclass
class Step:
    sums: Sums | None = None  # only a recorded step has them
    index: int = 0
    of_update: Sums = field(default_factory=Sums)  # the one that led to this step
    numbers: dict[str, Number] = field(default_factory=dict)  # those that every step has
    logged: _Losses = field(default_factory=_Losses)
    differentiated: _Losses = field(default_factory=_Losses)
    is_logged: bool = False  # since the last backward pass
    backward_passes: int = 0
    looks_divided: bool = False  # as each micro-batch's loss is, if it is a share of the step's
    divisor: float = 0  # of the last differentiated loss, if that is a plain number
    _copied: list[Any] = field(default_factory=list)

    def add_backward(self, root: "Root") -> None:
        self.backward_passes += 1
        self.is_logged = False
        if root.loss is not None:
            self.looks_divided, self.divisor = root.looks_divided, root.divisor
            self.differentiated.add(root.loss)

    def forget_logged(self) -> None:
        self.logged = _Losses()

    def add_logged(self, loss: Number) -> None:
        self.logged.add(loss)
        self.is_logged = True

    @property
    def awaits_loss(self) -> bool:
        """After its update, whether the next logged loss is still its own."""
        return not self.is_logged and self.logged.count < max(self.backward_passes, 1)

    def begun_anew(self) -> "Step":
        return Step(None if self.sums is None else Sums(), self.index, self.of_update)

    def start_copying(self) -> None:
        """Sends the numbers to the CPU without waiting for them."""
        for name, losses in (("logged", self.logged), ("differentiated", self.differentiated)):
            self.numbers |= {f"{name}_total": losses.total, f"{name}_last": losses.last}
        tensors = {name: value for name, value in self.numbers.items() if isinstance(value, Tensor)}
        self.numbers |= {n: value.to("cpu", non_blocking=True) for n, value in tensors.items()}
        for device in {value.device for value in tensors.values() if not value.is_cpu}:
            module = torch.get_device_module(device)
            self._copied.append(module.current_stream(device).record_event())

    def read(self) -> dict[str, float]:
        for event in self._copied:
            event.synchronize()
        return {name: float(value) for name, value in self.numbers.items()}


class Root:
    """What the loss of a backward pass shows, before the pass frees its graph."""

    def __init__(self, losses: list[Tensor]) -> None:
        is_scalar = len(losses) == 1 and losses[0].numel() == 1
        self.loss = losses[0].detach() if is_scalar else None
        node = losses[0].grad_fn if is_scalar else None
        self.looks_divided = _looks_divided(node, depth=3)
        self.divisor = 0.0
        if node is not None and node.name() == "DivBackward0":
            other = node._saved_other
            self.divisor = float(other) if getattr(other, "is_cpu", True) else 0.0


def _looks_divided(node: Any, depth: int) -> bool:
    name = "" if node is None or depth == 0 else node.name()
    if name.startswith(("Add", "Sum")):
        return all(_looks_divided(edge, depth - 1) for edge, _ in node.next_functions if edge)
    return name.startswith(("Div", "Mul", "Compiled"))


class LossReader:
    """A step's loss, from those that were logged and those that were differentiated."""

    def __init__(self) -> None:
        self._are_shares: bool | None = None  # once a cross-entropy has shown it
        self._most_passes = 0

    def loss(self, step: Step, numbers: dict[str, float]) -> float | None:
        passes, total = step.differentiated.count, numbers["differentiated_total"]
        self._most_passes = max(self._most_passes, passes)
        # A loop often logs the last micro-batch's share, which is not the loss of the step.
        is_same = math.isclose(numbers["logged_last"], numbers["differentiated_last"], rel_tol=1e-6)
        if not passes or (step.logged.count and not is_same):
            return numbers["logged_total"] / step.logged.count if step.logged.count else None
        for are_shares, loss in ((True, total), (False, total / passes)):
            if passes > 1 and is_comparable(loss, numbers.get("cross_entropy", math.nan)):
                self._are_shares = are_shares
        if not (step.looks_divided if self._are_shares is None else self._are_shares):
            return total / passes
        # The last step of an epoch may have fewer micro-batches than it divides by.
        return total * step.divisor / passes if step.divisor == self._most_passes else total
