"""Sees the forward pass of a recorded step, directly or, if it is compiled, by repeating it.

Hooks inside a compiled model would change its kernels, and with them the bits of the training. So
the compiled pass is left alone, and after its backward pass the same call is made uncompiled.
"""

import logging
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from depthscope.watching.anatomy import Anatomy, uncompiled
from depthscope.watching.hooks import Guard, Hook, tensors_in
from depthscope.watching.passes import Passes
from depthscope.watching.sums import Sums
from depthscope.watching.targets import Targets

_LOG = logging.getLogger("depthscope")


@dataclass
class _Call:
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    autocast: Any
    gradients: dict[int, Tensor] = field(default_factory=dict)  # by the index of the output


def _is_compiled(module: nn.Module) -> bool:
    return (
        uncompiled(module) is not module
        or module._compiled_call_impl is not None
        or hasattr(module.forward, "_torchdynamo_orig_callable")
    )


class Forward:
    """Its hooks are on the model only between `attach` and `detach`."""

    def __init__(self, anatomy: Anatomy, passes: Passes, targets: Targets, guard: Guard) -> None:
        self._model, self._ancestors = anatomy.model, anatomy.ancestors()
        self._passes, self._targets, self._guard = passes, targets, guard
        self._handles: list[Any] = []
        self._repeated: nn.Module | None = None  # the outermost call around compiled code
        self._has_compiled_part = False
        self._call: _Call | None = None
        self._is_repeating = False
        self.why_blind = ""  # once set, only the weights are measured

    def attach(self) -> None:
        if self.why_blind:
            return
        self._has_compiled_part = any(map(_is_compiled, self._model.modules()))
        for module in [self._repeated] if self._repeated is not None else self._ancestors:
            self._hook(module)
        if self._repeated is None and not self._has_compiled_part:
            self._passes.attach()

    def _hook(self, module: nn.Module) -> None:
        before = Hook(module, self._guard, partial(self._before, module))
        self._handles.append(module.register_forward_pre_hook(before, with_kwargs=True))
        after = Hook(module, self._guard, partial(self._after, module))
        self._handles.append(module.register_forward_hook(after, with_kwargs=True))

    def detach(self) -> None:
        while self._handles:
            self._handles.pop().remove()
        self._passes.detach()
        self._call = None

    def _before(self, module: nn.Module, is_under_compile: bool, *_: object) -> None:
        if self._repeated is None and (is_under_compile or self._has_compiled_part):
            self.detach()
            self._repeated = module
            self._hook(module)

    def _after(
        self, module: nn.Module, _: bool, args: tuple[Any, ...], kwargs: Any, output: object
    ) -> None:
        outputs = [(i, tensor) for i, tensor in enumerate(tensors_in(output)) if tensor.grad_fn]
        if module is not self._repeated or self._is_repeating or not outputs:
            return
        device = outputs[0][1].device.type
        dtype, is_on = torch.get_autocast_dtype(device), torch.is_autocast_enabled(device)
        call = self._call = _Call(args, kwargs, torch.autocast(device, dtype, is_on))
        for index, tensor in outputs:
            tensor.register_hook(partial(call.gradients.__setitem__, index))

    def collect(self, sums: Sums) -> bool:
        """After a backward pass, adds what has been seen of it. Returns if there was anything."""
        call, self._call = self._call, None
        if call is None or self._repeated is None:
            return self._passes.collect(sums)
        self._is_repeating, self._passes.streams = True, []
        try:
            self._passes.attach()
            self._repeat(uncompiled(self._repeated), call, self._passes.streams)
            return self._passes.collect(sums)
        except RuntimeError as error:  # The pass needs more memory than the compiled one did.
            self.go_blind(f"the compiled pass could not be repeated without torch.compile: {error}")
            return False
        finally:
            self._passes.detach()
            self._is_repeating, self._passes.streams = False, None

    def _repeat(self, module: nn.Module, call: _Call, streams: list[Tensor]) -> None:
        """The random numbers, the buffers and the parameters' gradients stay as they are."""
        buffers = {name: buffer.clone() for name, buffer in module.named_buffers()}
        devices = {p.device for p in module.parameters() if not p.is_cpu}
        device_type = next((device.type for device in devices), "cuda")
        with (
            torch.random.fork_rng(list(devices), device_type=device_type),
            torch.compiler.set_stance("force_eager"),
            torch.enable_grad(),
        ):
            with call.autocast:
                output = torch.func.functional_call(module, buffers, call.args, call.kwargs)
            outputs = tensors_in(output)
            used = {outputs[i]: known for i, known in call.gradients.items() if known is not None}
            self._targets.count(self._targets.sample(list(used)))
            if used and streams:
                torch.autograd.grad(list(used), streams, list(used.values()), allow_unused=True)

    def go_blind(self, reason: str) -> None:
        if not self.why_blind:
            self.why_blind = reason
            _LOG.warning("depthscope: only weights and losses are recorded, because %s", reason)
