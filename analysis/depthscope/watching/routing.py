"""A router's logits and its choice of experts, which a function mode sees as they are computed."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from depthscope.watching.hooks import Guard, measuring

_PRODUCTS = ("linear", "matmul", "__matmul__", "mm", "addmm", "einsum")
_SCORE_FUNCTIONS = ("softmax", "sigmoid", "sigmoid_")

Router = list[tuple[nn.Module, str]]  # the owner and name of each matrix, since FSDP swaps them


class Routing(NamedTuple):
    logits: Tensor  # [..., experts]
    choice: Tensor  # [..., k]
    is_sigmoid: bool


def _copy(tensor: Tensor) -> Tensor:
    """The model may go on to change its own tensor in place."""
    with measuring():
        return tensor.clone()


class RouterMode(TorchFunctionMode):
    """Follows one call of a layer, from the product with the router's weight to its `topk`.

    Its dictionaries hold tensors by their `id`, which keeps that from being used again.
    """

    def __init__(self, guard: Guard, router: Router) -> None:
        super().__init__()
        self._guard, self._router = guard, router
        self._weights: dict[int, Tensor] = {}  # such as the router's in another precision
        self._scores: dict[int, Tensor] = {}  # the logits, and what is computed from them
        self._choices: dict[int, tuple[Tensor, Tensor]] = {}  # each `topk`'s indices, and a copy
        self._used: set[int] = set()  # the choices that the model has read
        self._logits: Tensor | None = None
        self._score_function = ""

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        result = function(*args, **kwargs)
        if not torch.compiler.is_compiling():
            self._guard(self._follow, getattr(function, "__name__", ""), args, kwargs, result)
        return result

    def _follow(
        self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any
    ) -> None:
        inputs = [value for value in (*args, *kwargs.values()) if isinstance(value, Tensor)]
        ids = set(map(id, inputs))
        self._used |= ids & self._choices.keys()
        if name == "topk" and self._logits is not None:
            axis, shape = args[2] if len(args) > 2 else kwargs.get("dim", -1), inputs[0].shape
            if axis in (-1, len(shape) - 1) and shape[-1:] == self._logits.shape[-1:]:
                self._choices[id(result[1])] = result[1], _copy(result[1])
            result = result[0]
        if not (inputs and isinstance(result, Tensor) and result.is_floating_point()):
            return
        has_scores = not ids.isdisjoint(self._scores)
        if ids & {*self._weights, *(id(getattr(*matrix)) for matrix in self._router)}:
            # A second product is the logits in a router of two layers, but not in a noisy one.
            if name in _PRODUCTS and (self._logits is None or has_scores):
                self._logits, self._scores[id(result)] = _copy(result), result
            elif name not in _PRODUCTS and result.numel() == inputs[0].numel():
                self._weights[id(result)] = result
        elif has_scores and self._logits is not None and result.numel() <= self._logits.numel():
            self._scores[id(result)] = result
            if name in _SCORE_FUNCTIONS and not self._score_function:
                self._score_function = name
                # By now the logits may have been given a temperature or an adapter's share.
                is_whole = result.shape == self._logits.shape and result is not inputs[0]
                if is_whole and not self._choices:
                    self._logits = _copy(inputs[0])

    def routing(self) -> Routing | None:
        """None unless exactly one `topk` has chosen experts for all of the tokens."""
        choices = [self._choices[key][1] for key in self._used or self._choices]
        if self._logits is None or len(choices) != 1 or not choices[0].numel():
            return None
        if choices[0].shape[:-1].numel() != self._logits.shape[:-1].numel():
            return None
        return Routing(self._logits, choices[0], self._score_function.startswith("sigmoid"))
