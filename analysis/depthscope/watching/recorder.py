"""Follows the course of training: backward passes, updates and logged losses."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.optim import Optimizer

from depthscope.watching.anatomy import Anatomy
from depthscope.watching.bookkeeper import Bookkeeper
from depthscope.watching.forward import Forward
from depthscope.watching.hooks import EVENTS, Guard, measuring, tensors_in
from depthscope.watching.options import Options
from depthscope.watching.passes import Passes
from depthscope.watching.ranks import Ranks
from depthscope.watching.refusals import refuse_unsupported
from depthscope.watching.step import Number, Root, Step
from depthscope.watching.sums import Sums
from depthscope.watching.targets import Sample
from depthscope.watching.weights import Weights, is_sharded

_MOST_ABANDONED = 100  # steps in a row


class _Backward(NamedTuple):
    """A backward pass under way, which may turn out to be another model's."""

    root: Root
    sample: Sample | None
    scale: Tensor | None
    marks: list[tuple[int, int]]  # of the gradients before it
    starts_anew: bool  # the step's gradient has been cleared without an update


class Recorder:
    """A step ends with the optimiser's update, or with a GradScaler's if that has skipped it.

    On a GPU a step is settled one step later, when its numbers have long arrived, so that nothing
    waits for the device. Several ranks do the same, since that is a point which they all pass.
    """

    def __init__(
        self,
        anatomy: Anatomy,
        optimizers: Sequence[Optimizer],
        options: Options,
        ranks: Ranks,
        guard: Guard,
        stop: Callable[[Exception], None],
    ) -> None:
        self.guard, self._stop = guard, stop
        self._model, self._optimizers, self._ranks = anatomy.model, optimizers, ranks
        self._weights = Weights(anatomy, optimizers, ranks.count)
        self.books = Bookkeeper(anatomy, self._weights, optimizers, options, ranks)
        self.passes = Passes(anatomy, self._weights, guard, options.sequence_first)
        self._forward = Forward(anatomy, self.passes, self.books.targets, guard)
        matrices = {part.weight for part in self._weights.parts if part.role}
        self._main_optimizer = max(
            optimizers,
            key=lambda o: sum(p in matrices for g in o.param_groups for p in g["params"]),
        )

        self._step = Step(Sums())
        self._unlogged: Step | None = None  # has had its update, and waits for its loss
        self._unsettled: list[Step] = []
        self._has_started = self._has_seen_activations = self._is_prompt = False
        self._scaling: tuple[list[Tensor], Tensor | None] = [], None  # the plain loss, the scale
        self._backward: _Backward | None = None
        self._marks: list[tuple[int, int]] = []  # of the gradients after the last backward pass
        self._abandoned = 0
        self._logs_late = False  # the loop has logged a loss after its update
        self._updated: set[Optimizer] = set()
        self._early_held_out: float | None = None

        self._handles: list[Any] = []
        for optimizer in optimizers:
            for register, event in (
                (optimizer.register_step_pre_hook, self._before_update),
                (optimizer.register_step_post_hook, self._after_update),
            ):
                self._handles.append(register(torch.compiler.disable(partial(guard, event))))
        self._forward.attach()
        EVENTS.add(self)

    def detach(self) -> None:
        EVENTS.remove(self)
        while self._handles:
            self._handles.pop().remove()
        self._forward.detach()
        self._weights.forget()

    def _start(self) -> None:
        """By now the model has been wrapped and moved, and any checkpoint has been loaded."""
        if self._has_started:
            return
        self._has_started = True
        refuse_unsupported(self._model, self._optimizers)
        is_on_cpu = all(parameter.is_cpu for parameter in self._weights.parameters)
        self._is_prompt = is_on_cpu and self._ranks.count == 1
        self._step.index = self.books.start(self._stop)
        if self._early_held_out is not None:
            self.add_held_out(self._early_held_out)

    def after_scaling(self, scaler: Any, loss: object) -> None:
        self._scaling = tensors_in(loss), scaler._scale.clone()

    def before_backward(self, loss: object) -> None:
        (losses, scale), self._scaling = self._scaling, ([], None)
        losses, marks = losses or tensors_in(loss), self._weights.gradient_marks()
        # A loop may clip between micro-batches, so a changed gradient need not be a cleared one.
        is_changed = self._step.backward_passes > 0 and marks != self._marks
        with measuring():
            starts_anew = is_changed and not self._weights.has_gradient()
        sample = self.books.targets.sample(losses)
        self._backward = _Backward(Root(losses), sample, scale, marks, starts_anew)

    def after_backward(self) -> None:
        backward, self._backward = self._backward, None
        marks = self._weights.gradient_marks()
        # FSDP may hold a micro-batch's gradient back until the last one.
        if backward is None or (
            marks == backward.marks and not is_sharded(self._weights.parameters[0])
        ):
            return
        self._marks = marks
        if self._updated:  # One of several optimisers has sat this step out.
            self._end_step()
        self._finish_unlogged()
        if backward.starts_anew:
            self._step, self._abandoned = self._step.begun_anew(), self._abandoned + 1
            if self._abandoned == _MOST_ABANDONED:
                raise RuntimeError(
                    f"the optimizer has made none of the last {self._abandoned} updates"
                )
        if self._logs_late and not self._step.backward_passes:  # Those were of skipped batches.
            self._step.forget_logged()
        self._step.add_backward(backward.root)
        self.books.targets.count(backward.sample)
        if backward.scale is not None:
            self._step.numbers["loss_scale"] = backward.scale
        self._measure_gradients()

    def _measure_gradients(self) -> None:
        self._start()
        step = self._step
        with measuring():
            if (squares := self._weights.gradient_squares()) is not None:
                step.numbers["gradient_squares"] = squares
            if step.sums is not None:
                self._weights.set_gradients(step.sums)
                if step.backward_passes <= 1:
                    self._weights.set_values(step.sums)
        if step.sums is not None:
            self._has_seen_activations |= self._forward.collect(step.sums)

    def _before_update(self, *_: object) -> None:
        self._start()
        if not self._updated and self.books.cadence.is_due(self._step.index + 1):
            with measuring():
                self._weights.remember()

    def _after_update(self, optimizer: Optimizer, *_: object) -> None:
        self._updated.add(optimizer)
        if len(self._updated) == len(self._optimizers):
            self._end_step()

    def before_scale_update(self) -> None:
        if self._step.backward_passes and "loss_scale" in self._step.numbers:
            self._end_step()

    def _rate(self) -> Number:
        """The highest of the optimiser that has most of the blocks' matrices."""
        rates = [group.get("lr") or 0.0 for group in self._main_optimizer.param_groups]
        on_device = [rate for rate in rates if isinstance(rate, Tensor)]
        return torch.stack(on_device).max() if on_device else float(max(rates))

    def _end_step(self) -> None:
        if not self._step.backward_passes:  # The loop has called torch.autograd.grad.
            self._measure_gradients()
        self._finish_unlogged()
        step = self._step
        step.numbers["step_lr"] = self._rate()
        with measuring():
            step.numbers["weights_checksum"] = self._weights.checksum()
        self._abandoned = 0
        if (cross_entropy := self.books.targets.first_cross_entropy()) is not None:
            step.numbers["cross_entropy"] = cross_entropy
        self._updated.clear()
        self._forward.detach()
        if "gradient_squares" in step.numbers and not self._has_seen_activations:
            self._forward.go_blind(
                "no block was seen to take a stream of the shape [..., width]. Check blocks=, and "
                "if you compile a function around the model, compile the model instead "
                "(torch.compile(model))."
            )
        self._step = Step(index=step.index + 1)
        self._settle()
        self._unlogged = step
        self._begin_recording_if_due()
        if not step.awaits_loss:
            self._finish_unlogged(may_record_next=True)

    def _begin_recording_if_due(self) -> None:
        if self._step.sums is None and self.books.cadence.is_due(self._step.index):
            self._step.sums = Sums()
            with measuring():
                self._weights.set_update(self._step.of_update)
            self._forward.attach()

    def _finish_unlogged(self, may_record_next: bool = False) -> None:
        step, self._unlogged = self._unlogged, None
        if step is None:
            return
        step.start_copying()
        self._unsettled.append(step)
        if self._is_prompt:
            self._settle(self._step.index + (not may_record_next))
            if may_record_next:
                self._begin_recording_if_due()

    def _settle(self, upcoming: int | None = None) -> None:
        while self._unsettled:
            step = self._unsettled.pop(0)
            self.books.settle(step, upcoming or self._step.index, self.passes.facts)

    def add_loss(self, loss: Number | None) -> None:
        if loss is not None:
            self._logs_late |= self._unlogged is not None
            (self._unlogged or self._step).add_logged(loss)
        self._finish_unlogged(may_record_next=True)

    def add_held_out(self, loss: float) -> None:
        self._early_held_out = loss
        if self.books.history is not None:
            self.books.history.add_held_out(self._step.index, loss)

    def finish(self) -> None:
        """A last step may have a loss and no update, as when the loop has stopped at a NaN."""
        self._finish_unlogged()
        step = self._step
        if step.backward_passes or (step.logged.count and self._ranks.count == 1):
            self._start()
            if step.sums is not None and not step.backward_passes:
                self.passes.count_all()
                self.passes.collect(step.sums)
            step.start_copying()
            self._unsettled.append(step)
        self._settle()
