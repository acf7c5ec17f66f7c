"""Attention with its RoPE, window, sinks, gate and value residual, as the options define them."""

import math

import torch
from sublayer import Sublayer, unpadded
from torch import Tensor


def rotated(sublayer: Sublayer, x: Tensor, has_window: bool) -> Tensor:
    """RoPE on neighbouring pairs of [batch, seq, head, feature]."""
    options, size = sublayer.options, x.shape[-1]
    base, factor = options["rope_base"], options["rope_factor"]
    if has_window and options["window_rope_base"]:
        base, factor = options["window_rope_base"], 1
    pair = torch.arange(size // 2, dtype=torch.float64)
    slowed, length = torch.ones_like(pair), 1.0
    if options["rope_scaling"] == "yarn":
        turns = options["rope_context"] / (2 * math.pi)
        fast, slow = (size * math.log(turns / r, base) / 2 for r in (32, 1))
        # The published code rounds both ends outwards.
        fast, slow = max(math.floor(fast), 0), min(math.ceil(slow), size - 1)
        slowed, length = ((pair - fast) / (slow - fast)).clamp(0, 1), 1 + 0.1 * math.log(factor)
    frequency = base ** (-2 * pair / size) * (1 - slowed + slowed / factor)
    turn = length * (1j * torch.arange(x.shape[1])[:, None, None].double() * frequency).exp()
    return torch.view_as_real(torch.view_as_complex(x.unflatten(-1, (-1, 2))) * turn).flatten(-2)


def attention(
    sublayer: Sublayer, x: Tensor, source: tuple[Tensor, Tensor], causal: bool, first: list[Tensor]
) -> Tensor:
    """`source` has the keys' inputs and lengths. `first` keeps the stack's first values."""
    options, own, seq = sublayer.options, sublayer.parameters, x.shape[1]
    size, is_self = options["width"] // options["heads"], sublayer.kind == "attn"
    q, k, v = (
        sublayer.project(matrix, values).unflatten(2, (-1, size))
        for matrix, values in (("q", x), ("k", source[0]), ("v", source[0]))
    )
    k, v = (y.repeat_interleave(q.shape[2] // y.shape[2], 2) for y in (k, v))
    has_window = causal and options["window"] > 0 and sublayer.is_among("window_blocks")
    if is_self and options["positions"] == "rope" and sublayer.is_among("rope_blocks"):
        q, k = rotated(sublayer, q, has_window), rotated(sublayer, k, has_window)
    if is_self and options["value_residual"] == "on":
        if first:
            v = (1 - own["value_mix.weight"]) * v + own["value_mix.weight"] * first[0]
        else:
            first.append(v)

    visible = unpadded(source[1], seq)[:, None, None]
    if causal:
        back = (torch.arange(seq)[:, None] - torch.arange(seq))[:, None]
        visible = visible & (back >= 0) & (back < (options["window"] if has_window else seq))
    logits = torch.einsum("bqhf,bkhf->bqhk", q, k) / math.sqrt(size)
    logits = sublayer.seen["attention_logits"] = logits.where(visible, -math.inf)
    if options["attention_sinks"] == "on":
        logits = torch.cat([logits, own["sinks.weight"].expand(logits.shape[:-1])[..., None]], -1)
    heads = torch.einsum("bqhk,bkhf->bqhf", logits.softmax(-1)[..., :seq], v)
    if options["attention_gate"] != "off":
        shape = (options["heads"], 1 if options["attention_gate"] == "head" else size)
        heads = heads * sublayer.project("out_gate", x).sigmoid().unflatten(2, shape)
    return sublayer.project("o", sublayer.inner_norm("", heads.flatten(2)))
