"""One update of the weights, with all the micro-batches that lead to it."""

import math
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import torch
from torch import Tensor

from depthscope.watching.sums import Sums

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
    are_shares: bool = False  # the differentiated losses have been divided by their number
    is_logged: bool = False  # since the last backward pass
    backward_passes: int = 0
    gradient_holder: Tensor | None = None  # a parameter that the last backward pass reached
    _copied: list[Any] = field(default_factory=list)

    def add_backward(self, loss: Tensor | None) -> None:
        self.backward_passes += 1
        self.is_logged = False
        if loss is not None:
            made_by = loss.grad_fn.name() if loss.grad_fn else ""
            self.are_shares = made_by.startswith(("Div", "Mul", "Compiled"))
            self.differentiated.add(loss)

    def add_logged(self, loss: Number) -> None:
        self.logged.add(loss)
        self.is_logged = True

    @property
    def awaits_loss(self) -> bool:
        """After its update, whether the next logged loss is still its own."""
        return not self.is_logged and self.logged.count < max(self.backward_passes, 1)

    @property
    def was_abandoned(self) -> bool:
        """Its gradient has been cleared without an update, as a loop may do after a bad batch."""
        return self.gradient_holder is not None and self.gradient_holder.grad is None

    def begun_anew(self) -> "Step":
        scale = {name: value for name, value in self.numbers.items() if name == "loss_scale"}
        return Step(None if self.sums is None else Sums(), self.index, self.of_update, scale)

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
        """The numbers, with the step's `loss`."""
        for event in self._copied:
            event.synchronize()
        numbers = {name: float(value) for name, value in self.numbers.items()}
        own = self.differentiated.count
        # A loop often logs the last micro-batch's share, which is not the loss of the step.
        is_same = math.isclose(numbers["logged_last"], numbers["differentiated_last"], rel_tol=1e-6)
        if own and (is_same or not self.logged.count):
            numbers["loss"] = numbers["differentiated_total"] / (1 if self.are_shares else own)
        elif self.logged.count:
            numbers["loss"] = numbers["logged_total"] / self.logged.count
        return numbers
