"""Attention logits, which no module returns. A function mode sees them, or their q and k."""

import inspect
import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from depthscope.watching.hooks import Guard, measuring
from depthscope.watching.sums import Sums, vector, widened

# The most logits that exist at a time. On a CPU they should fit in the cache.
CPU_LOGITS, GPU_LOGITS = 2**21, 2**26
_MASKED = -1e30  # a row whose largest logit is lower has no key at all
_FAINTEST = -80  # exp of anything lower is subnormal in float32, and slow
_SOFTMAXES = (functional.softmax, torch.softmax, Tensor.softmax)
_SUBTRACTIONS = (torch.sub, Tensor.sub, Tensor.__sub__)
_MULTI_HEAD = inspect.signature(functional.multi_head_attention_forward)

# Logits [batch, heads, queries, keys] of consecutive queries, which may be overwritten.
Chunks = Iterator[Tensor]


def _without_autocast(device: str) -> AbstractContextManager[object]:
    is_available = torch.amp.is_autocast_available(device)
    return torch.autocast(device, enabled=False) if is_available else nullcontext()


def _query_ranges(like: Tensor, keys: int) -> Iterator[tuple[int, int]]:
    batch, heads, queries = like.shape[:3]
    size = max((CPU_LOGITS if like.is_cpu else GPU_LOGITS) // (batch * heads * keys), 16)
    return ((start, min(start + size, queries)) for start in range(0, queries, size))


def _by_head(tensor: Tensor) -> Tensor:
    return tensor.flatten(0, -4) if tensor.dim() > 3 else tensor.reshape(-1, 1, *tensor.shape[-2:])


def _products(
    query: Tensor,
    key: Tensor,
    value: object = None,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Chunks:
    """The logits of a call of `scaled_dot_product_attention`, whose arguments these are."""
    q = _by_head(widened(query)) * (query.shape[-1] ** -0.5 if scale is None else scale)
    k = _by_head(widened(key))
    k = k.repeat_interleave(q.shape[1] // k.shape[1], 1).mT
    if attn_mask is not None:
        attn_mask = attn_mask.expand(*query.shape[:-1], key.shape[-2])
    for start, stop in _query_ranges(q, k.shape[-1]):
        with _without_autocast(q.device.type):
            logits = q[:, :, start:stop] @ (k[..., :stop] if is_causal else k)
        if is_causal:
            corner = logits[..., start:]
            corner += logits.new_full(corner.shape[-2:], -math.inf).triu(1)
        if attn_mask is not None:
            mask = _by_head(attn_mask[..., start:stop, : logits.shape[-1]])
            if mask.dtype == torch.bool:
                logits.masked_fill_(~mask, -math.inf)
            else:
                logits += mask
        yield logits


def _additive(mask: Tensor, like: Tensor) -> Tensor:
    is_bool = mask.dtype == torch.bool
    return like.new_zeros(mask.shape).masked_fill(mask, -math.inf) if is_bool else mask


def _multi_head(given: dict[str, Any]) -> Chunks:
    """A mode does not see inside `multi_head_attention_forward`, so this projects q and k again."""
    width, heads = given["embed_dim_to_check"], given["num_heads"]
    weights, biases = given["in_proj_weight"], given["in_proj_bias"]

    def projected(index: int, name: str) -> Tensor:
        part, x = slice(index * width, (index + 1) * width), given[name]
        weight = given[f"{name[0]}_proj_weight"] if weights is None else weights[part]
        y = functional.linear(x, weight, None if biases is None else biases[part])
        return y.reshape(len(x), -1, heads, width // heads).permute(1, 2, 0, 3)

    q, k = projected(0, "query"), projected(1, "key")
    mask, padding = given.get("attn_mask"), given.get("key_padding_mask")
    if mask is not None:
        mask = _additive(mask, q)
        mask = mask.unflatten(0, (-1, heads)) if mask.dim() == 3 else mask
    if padding is not None:
        padding = _additive(padding, q).reshape(len(q), 1, 1, -1)
        mask = padding if mask is None else mask + padding
    return _products(q, k, attn_mask=mask)


def _softmax_input(logits: Tensor, batch: int) -> Chunks:
    """Some models fold the heads into the batch."""
    if logits.dim() == 3 and len(logits) % batch == 0:
        logits = logits.unflatten(0, (batch, -1))
    logits = _by_head(logits)
    for start, stop in _query_ranges(logits, logits.shape[-1]):
        yield widened(logits[:, :, start:stop]).clone()


class AttentionMode(TorchFunctionMode):
    """Adds the attention that is computed while it is active to the sums of one layer.

    `real` marks the real tokens, [batch, seq]. Outside a module that is known to be attention, a
    softmax counts only if it has as many keys as queries.
    """

    def __init__(
        self, guard: Guard, sums: Sums, layer: int, kind: str, batch: int, real: Tensor | None
    ) -> None:
        super().__init__()
        self._guard, self._sums, self._layer, self._kind = guard, sums, layer, kind
        self._batch, self._real = batch, real
        self._shifted: tuple[object, Any] = None, None  # a difference, and what it was before

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if not torch.compiler.is_compiling() and function in _ATTENDING:
            self._guard(self._measure, function, args, kwargs)
        result = function(*args, **kwargs)
        # Some models subtract each row's largest logit before the softmax.
        if not torch.compiler.is_compiling() and function in _SUBTRACTIONS and len(args) == 2:
            is_shift = isinstance(args[1], Tensor) and args[1].shape == (*result.shape[:-1], 1)
            self._shifted = (result, args[0]) if is_shift else (None, None)
        return result

    def _measure(self, function: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        first = args[0] if args else next(iter(kwargs.values()))
        if first.is_nested or not first.numel():
            return
        with measuring():
            if function is functional.scaled_dot_product_attention:
                self._add(_products(*args, **kwargs))
            elif function is functional.multi_head_attention_forward:
                self._add(_multi_head(_MULTI_HEAD.bind(*args, **kwargs).arguments))
            elif first.dim() > 2 and (self._kind != "block" or first.shape[-1] == first.shape[-2]):
                axis = args[1] if len(args) > 1 else kwargs.get("dim")
                if axis in (-1, first.dim() - 1):
                    shifted, unshifted = self._shifted
                    self._add(_softmax_input(unshifted if first is shifted else first, self._batch))

    def _add(self, chunks: Chunks) -> None:
        real, columns = self._real, []
        # Padding on the left moves the first token.
        first = None if real is None or self._kind == "cross" else real.int().argmax(1)
        for logits in chunks:
            largest = logits.amax(-1, keepdim=True)
            weights = logits.sub_(largest).clamp_(min=_FAINTEST).exp()
            on_first = weights[..., :1]
            if first is not None and len(first) == len(logits):
                index = first.to(logits.device).clamp(max=logits.shape[-1] - 1)
                on_first = weights.gather(-1, index[:, None, None, None].expand_as(largest))
            sums = [weights.sum(-1, True), logits.mul_(weights).sum(-1, True)]
            columns.append(torch.cat([largest, on_first, *sums], -1))
        largest, on_first, total, weighted = torch.cat(columns, 2).unbind(-1)

        if real is None or real.shape != (len(largest), largest.shape[2]):
            real = torch.ones_like(largest[:, 0], dtype=torch.bool)
        real = real.to(largest.device)
        rows = real[:, None] & ~(largest < _MASKED)
        later = rows & (real.cumsum(1) > 1)[:, None]
        # With z the logits less their largest, the entropy is log Σeᶻ − Σzeᶻ/Σeᶻ.
        entropy, sink = total.log() - weighted / total, on_first / total
        for name, values, counted in (("entropy", entropy, rows), ("sink", sink, later)):
            self._sums.add(name, self._layer, vector(values.where(counted, 0).sum(), counted.sum()))
        self._sums.peak("attention_max_logit", self._layer, largest.where(rows, -math.inf).max())


_ATTENDING = (
    functional.scaled_dot_product_attention,
    functional.multi_head_attention_forward,
    *_SOFTMAXES,
)
