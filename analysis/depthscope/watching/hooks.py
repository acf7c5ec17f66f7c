"""How our code gets called from inside PyTorch, without changing what PyTorch computes."""

import functools
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch._dynamo.eval_frame import skip_code
from torch.utils._python_dispatch import _disable_current_modes

Guard = Callable[..., None]  # calls a function with arguments, and lets no exception out


@contextmanager
def measuring() -> Iterator[None]:
    """Selective checkpointing counts operations in a dispatch mode, which must not see ours."""
    with torch.no_grad(), _disable_current_modes():
        yield


def is_in_backward() -> bool:
    return bool(torch._C._current_graph_task_id() != -1)


def _is_under_compile() -> bool:
    return torch._C._dynamo.eval_frame.get_eval_frame_callback() not in (None, False)


@torch.compiler.disable
def _call_uncompiled(function: Callable[..., None], *arguments: Any) -> None:
    function(*arguments)


class Hook:
    """A module's hook that leaves no trace in a compiled graph, in a copy or in a pickle.

    `function` gets whether a `torch.compile` is under way around it, and then the hook's arguments.
    """

    def __init__(self, module: nn.Module, guard: Guard, function: Callable[..., None]) -> None:
        self._module, self._guard, self._function = module, guard, function

    def __call__(self, module: nn.Module, *arguments: Any) -> None:
        if not torch.compiler.is_compiling() and module is self._module:
            _call_uncompiled(self._guard, self._function, _is_under_compile(), *arguments)

    def __deepcopy__(self, _memo: object) -> "Hook":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """A tuple's `__init__` takes any arguments and does nothing, and needs no depthscope."""
        return getattr, ((), "__init__")


# Where PyTorch calls a hook outside a graph, these run as they are and do not become graphs.
skip_code(Hook.__call__.__code__)
skip_code(_is_under_compile.__code__)


def tensors_in(value: object) -> list[Tensor]:
    """The floating-point tensors in a module's arguments or result, in their order."""
    if isinstance(value, Tensor):
        return [value] if value.is_floating_point() else []
    parts = value.values() if isinstance(value, Mapping) else value
    if isinstance(value, (Mapping, tuple, list)):
        return [tensor for part in parts for tensor in tensors_in(part)]  # type: ignore[attr-defined]
    return []


class Listener(Protocol):
    guard: Guard

    def before_backward(self, loss: object) -> None: ...
    def after_backward(self) -> None: ...
    def after_scaling(self, scaler: Any, loss: object) -> None: ...
    def before_scale_update(self) -> None: ...


class _Events:
    """PyTorch has no hook for the end of a backward pass, or for a GradScaler.

    So while anything listens, three of its functions are wrapped. The end of the pass is the only
    moment at which the gradients are whole and not yet clipped.
    """

    def __init__(self) -> None:
        self._listeners: list[Listener] = []
        self._originals: list[tuple[object, str, object]] = []

    def add(self, listener: Listener) -> None:
        if not self._listeners:
            self._wrap(torch.autograd, "backward", self._backward)
            self._wrap(torch.amp.GradScaler, "scale", self._scale)
            self._wrap(torch.amp.GradScaler, "update", self._update)
        self._listeners = [*self._listeners, listener]

    def remove(self, listener: Listener) -> None:
        self._listeners = [other for other in self._listeners if other is not listener]
        while self._originals and not self._listeners:
            setattr(*self._originals.pop())

    def _wrap(self, owner: object, name: str, around: Callable[..., Any]) -> None:
        original = getattr(owner, name)
        around = torch.compiler.disable(around)

        @functools.wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            return around(original, *args, **kwargs)

        self._originals.append((owner, name, original))
        setattr(owner, name, wrapper)

    def _backward(self, backward: Callable[..., None], tensors: object, *a: Any, **k: Any) -> None:
        # Reentrant checkpointing starts passes of its own inside the outer one.
        listeners = [] if is_in_backward() else self._listeners
        for listener in listeners:
            listener.guard(listener.before_backward, tensors)
        backward(tensors, *a, **k)
        for listener in listeners:
            listener.guard(listener.after_backward)

    def _scale(self, scale: Callable[..., Any], scaler: Any, outputs: object) -> Any:
        scaled = scale(scaler, outputs)
        for listener in self._listeners if scaler.is_enabled() else ():
            listener.guard(listener.after_scaling, scaler, outputs)
        return scaled

    def _update(self, update: Callable[..., None], scaler: Any, *a: Any, **k: Any) -> None:
        for listener in self._listeners if scaler.is_enabled() else ():
            listener.guard(listener.before_scale_update)
        update(scaler, *a, **k)


EVENTS = _Events()
