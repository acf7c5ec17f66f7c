"""Hooks a model for a recorded step, and tells its forward passes and their blocks apart."""

import re
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from depthscope.watching import streams
from depthscope.watching.anatomy import Anatomy, Unit, is_norm
from depthscope.watching.attention import AttentionMode
from depthscope.watching.hooks import Guard, Hook, is_in_backward, measuring, tensors_in
from depthscope.watching.matrices import output_module
from depthscope.watching.padding import real_tokens
from depthscope.watching.routing import RouterMode
from depthscope.watching.streams import Tokens
from depthscope.watching.sums import WHOLE_MODEL, Sums
from depthscope.watching.visit import Pass, Visit
from depthscope.watching.weights import Weights

_MOST_OPEN_PASSES = 16  # that wait for a backward pass
_INNER_NORM = re.compile(r"(^|\.)(q|k|v|kv|inner|ffn_layer)_?\w*(norm|ln)\w*$")

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


class Passes:
    """Its hooks are on the model only between `attach` and `detach`."""

    def __init__(
        self, anatomy: Anatomy, weights: Weights, guard: Guard, sequence_first: bool | None
    ) -> None:
        self._anatomy, self._places, self._guard = anatomy, weights.places, guard
        self._unplaced, self._routers = weights.unplaced, weights.routers
        parts = anatomy.units[0].module.modules()
        stated = [not part.batch_first for part in parts if isinstance(part, nn.MultiheadAttention)]
        self._sequence_first = any(stated) if sequence_first is None else sequence_first
        self._outputs = {
            unit: [(output_module(unit, kind), layer) for kind, layer in unit.layers.items()]
            for unit in anatomy.units
            if anatomy.layers[unit.first_layer].kind != "block"
        }
        self._handles: list[Any] = []
        self._open: deque[Pass] = deque(maxlen=_MOST_OPEN_PASSES)
        self._pass: Pass | None = None
        self._visit: Visit | None = None
        self._modes: list[tuple[nn.Module, TorchFunctionMode]] = []
        self._masks: list[Tensor | None] = []
        self._outer_calls = 0
        self._widths = {
            unit: {size for p in unit.module.parameters() for size in p.shape}
            for unit in anatomy.units
        }
        self.stated_mask: Tensor | None = None
        self.facts: dict[str, str | int | float] = {}  # options of the run that only a pass shows
        self.streams: list[Tensor] | None = None  # a list collects those that get a gradient

    def attach(self) -> None:
        for module in self._anatomy.ancestors():
            self._hook(module, partial(self._push_mask, module), lambda *_: self._masks.pop())
        for unit in self._anatomy.units:
            self._attach_to(unit)
        for module in self._unplaced:
            self._hook(module, after=partial(self._after_outside, module))

    def _attach_to(self, unit: Unit) -> None:
        self._hook(unit.module, partial(self._enter, unit), partial(self._leave, unit))
        in_branches = {part for _, branch in unit.branches for part in branch.modules()}
        for name, part in unit.module.named_modules():
            is_in_branch = part in in_branches
            if is_norm(part) and not _INNER_NORM.search(name):
                self._hook(part, partial(self._enter_norm, unit, part, is_in_branch))
            elif name and not is_in_branch and any(True for _ in part.parameters(recurse=False)):
                self._hook(part, partial(self._place, part))
        for kind, branch in unit.branches:
            enter = partial(self._enter_branch, unit, kind, branch)
            self._hook(branch, enter, partial(self._end_mode, branch))
        for module, layer in self._outputs.get(unit, ()):
            if module is not None:
                self._hook(module, after=partial(self._after_branch, layer))

    def _hook(
        self,
        module: nn.Module,
        before: Callable[..., object] | None = None,
        after: Callable[..., object] | None = None,
    ) -> None:
        """`before` gets the arguments and keywords. `after` also gets the result, or None."""

        def hook(function: Callable[..., object]) -> Hook:
            def call(is_under_compile: bool, *arguments: Any) -> None:
                if not is_under_compile and self._handles:
                    function(*arguments)

            return Hook(module, self._guard, call)

        if before is not None:
            self._handles.append(module.register_forward_pre_hook(hook(before), with_kwargs=True))
        if after is not None:
            self._handles.append(
                module.register_forward_hook(hook(after), with_kwargs=True, always_call=True)
            )

    def detach(self) -> None:
        while self._handles:
            self._handles.pop().remove()
        while self._modes:
            self._modes.pop()[1].__exit__(None, None, None)
        self._open.clear()
        self._masks.clear()
        self._pass = self._visit = None

    def collect(self, sums: Sums) -> bool:
        """Moves the passes that have had their gradient into `sums`. Returns if there were any."""
        done = [one for one in self._open if one.has_gradient]
        for one in done:
            self._open.remove(one)
            for part in (one.sums, *one.of_head.values()):
                sums.merge(part)
        return bool(done)

    def count_all(self) -> None:
        for one in self._open:
            one.has_gradient = True

    def _push_mask(self, module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if not self._masks and not is_in_backward():
            self._outer_calls += 1
        self._masks.append(self._mask_of(module, args, kwargs))

    def _mask_of(
        self, module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Tensor | None:
        with measuring():
            return real_tokens(module, args, kwargs, self._masks[-1] if self._masks else None)

    def _observed(self, unit: Unit, values: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """What the statistics see, and the streams that it is made of."""
        if (final := self._anatomy.observers.get(unit.module)) is None:
            return values[0], values[:1]
        with measuring():
            x = final.observe(unit.module.p, *values)
        return x, [values[index] for index in final.observed_streams]

    def _enter(self, unit: Unit, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        inputs = tensors_in((args, kwargs))
        self._visit = None
        # A convolutional stream has its features on another axis.
        if not inputs or inputs[0].is_nested or not self._is_stream(unit, inputs[0]):
            return
        if is_in_backward():
            self._visit_of(unit, inputs)
            return
        last = self._pass.last_unit if self._pass else None
        if restarts := last is None or unit.first_layer <= last.first_layer:
            self._restart(inputs[0])
        if self._pass is None:
            return
        x, _ = self._observed(unit, inputs)
        self._pass.last_unit = unit
        if restarts or unit.stack not in self._pass.tokens:
            with measuring():
                self._begin_stack(self._pass, unit, x, (args, kwargs))
        self._visit = Visit(unit, self._pass, inputs[0], self._places, is_repeat=False)
        self._visit.begin(x)
        if all(kind == "ffn" for kind, _ in unit.branches) and unit not in self._outputs:
            self._begin_mode(unit.module, "block")

    def _is_stream(self, unit: Unit, x: Tensor) -> bool:
        return x.dim() > 1 and (x.shape[-1] in self._widths[unit] or not self._widths[unit])

    def _restart(self, x: Tensor) -> None:
        """The blocks begin again. Within one call of the model, that is still the same pass."""
        call = self._outer_calls if self._masks else -1
        # Reentrant checkpointing turns gradients off, but its input still requires one.
        if not (torch.is_grad_enabled() or x.requires_grad):
            self._pass = None
        elif self._pass is None or call < 0 or self._pass.outer_call != call:
            self._pass = Pass(self._guard, call, self.streams)
            self._open.append(self._pass)

    def _begin_stack(self, one: Pass, unit: Unit, x: Tensor, arguments: Arguments) -> None:
        real = self.stated_mask
        if real is None:
            real = self._mask_of(unit.module, *arguments)
        is_first = unit.stack not in one.tokens
        tokens = one.tokens[unit.stack] = Tokens(x, self._sequence_first, real)
        if is_first and unit.stack == self._anatomy.units[-1].stack:
            streams.add_moments(one.sums, "embedding", WHOLE_MODEL, *tokens.arranged(x))
            self.facts = {"width": x.shape[-1]}
            self.facts["precision"] = _precision(x, next(unit.module.parameters(), x))

    def _visit_of(self, unit: Unit, inputs: list[Tensor]) -> Visit | None:
        """A checkpoint inside a block's `forward` repeats its parts without calling the block."""
        is_new = self._visit is None or self._visit.unit is not unit
        if is_new and inputs and self._open and is_in_backward():
            one = self._open[-1]
            if unit.stack in one.tokens:
                self._visit = Visit(unit, one, inputs[0], self._places, is_repeat=True)
        return self._visit if self._visit and self._visit.unit is unit else None

    def _place(self, module: nn.Module, *_: object) -> None:
        if self._visit:
            self._visit.place(module)

    def _enter_norm(self, unit: Unit, norm: nn.Module, is_in_branch: bool, *arguments: Any) -> None:
        inputs = tensors_in(arguments)
        if (visit := self._visit_of(unit, inputs)) and inputs:
            visit.enter_norm(norm, inputs[0], is_in_branch)

    def _enter_branch(self, unit: Unit, kind: str, branch: nn.Module, *arguments: Any) -> None:
        inputs = tensors_in(arguments)
        if visit := self._visit_of(unit, inputs):
            visit.enter_branch(kind, branch, inputs[0] if inputs else None)
            if visit.is_repeat:
                return
            if kind != "ffn":
                self._begin_mode(branch, kind)
            elif visit.router is None and (router := self._routers.get(unit.layers[kind])):
                # It lasts to the end of the block, whose own code may choose the experts.
                visit.router = RouterMode(self._guard, router)
                self._modes.append((unit.module, visit.router.__enter__()))

    def _after_branch(self, layer: int, _args: object, _kwargs: object, output: object) -> None:
        if self._visit and (outputs := tensors_in(output)):
            self._visit.after_branch(layer, outputs[0])

    def _leave(self, unit: Unit, _args: object, _kwargs: object, output: object) -> None:
        self._end_mode(unit.module)
        visit, self._visit = self._visit, None
        if visit is None or not (outputs := tensors_in(output)):
            return
        x, used = self._observed(unit, outputs)
        visit.end(x, used)
        if self._pass and unit is self._anatomy.units[-1] and not visit.is_repeat:
            self._pass.set_head("input", x)
            alike = [other for other in outputs if other.shape == outputs[0].shape]
            self.facts["second_stream"] = int(len(alike) > 1)

    def _begin_mode(self, module: nn.Module, kind: str) -> None:
        assert self._pass and self._visit
        unit, tokens = self._visit.unit, self._visit.tokens
        layer = unit.layers.get(kind, unit.first_layer)
        mode = AttentionMode(self._guard, self._pass.sums, layer, kind, tokens.batch, tokens.real)
        self._modes.append((module, mode.__enter__()))

    def _end_mode(self, module: nn.Module, *_: object) -> None:
        while self._modes and self._modes[-1][0] is module:
            self._modes.pop()[1].__exit__(None, None, None)

    def _after_outside(self, module: nn.Module, args: object, _: object, output: object) -> None:
        """What runs after the last block is the final norm or the head. The last matrix counts."""
        one, inputs, outputs = self._pass, tensors_in(args), tensors_in(output)
        if one is None or not (inputs and outputs) or is_in_backward():
            return
        if one.has_gradient or not outputs[0].requires_grad:
            return
        is_after_blocks = one.last_unit is self._anatomy.units[-1]
        if self._places[module] == "embedding" and (is_after_blocks or is_norm(module)):
            self._places[module] = "final_norm" if is_norm(module) else "head"
        if is_after_blocks and is_norm(module):
            one.set_head("input", outputs[0])
        elif is_after_blocks:
            one.set_head("input", inputs[0])
            one.set_head("logits", outputs[0])


def _precision(stream: Tensor, weight: Tensor) -> str:
    """As the option --precision names it."""
    names = {torch.bfloat16: "bf16", torch.float16: "fp16", torch.float64: "float64"}
    device = stream.device.type
    if weight.element_size() == 2:
        return f"{names[weight.dtype]}-true"
    if torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device):
        return f"{names.get(torch.get_autocast_dtype(device))}-mixed"
    return names.get(weight.dtype, "float32")
