"""Gated DeltaNet (Yang et al. 2024, arXiv:2412.06464), one token after the other."""

import math

import torch
from sublayer import Sublayer
from torch import Tensor
from torch.nn import functional


def deltanet(sublayer: Sublayer, x: Tensor) -> Tensor:
    options = sublayer.options
    heads, key_size = options["mixer_heads"], options["mixer_head_size"]

    def own(name: str) -> Tensor:
        return sublayer.parameters[f"deltanet.{name}.weight"]

    def convolved(name: str, size: int) -> Tensor:
        """The last of the four taps is on the token itself."""
        recent = functional.pad(x @ own(name).T, (0, 0, 3, 0)).unfold(1, 4, 1)
        y = functional.silu((recent * own(f"{name}_conv")).sum(-1)).unflatten(2, (-1, size))
        return y.repeat_interleave(heads // y.shape[2], 2)

    def unit(y: Tensor) -> Tensor:
        return y / (y.square().sum(-1, keepdim=True) + 1e-6).sqrt()

    q, k = unit(convolved("q", key_size)) / math.sqrt(key_size), unit(convolved("k", key_size))
    v = convolved("v", options["mixer_value_size"])
    beta = (x @ own("beta").T).sigmoid()
    step = (x @ own("decay").T + own("step_bias")).exp().log1p()
    kept = (-own("log_rate").exp() * step).exp()

    state, outputs = x.new_zeros(len(x), heads, key_size, v.shape[-1]), []
    for t in range(x.shape[1]):
        state = kept[:, t, :, None, None] * state
        error = v[:, t] - torch.einsum("bhkv,bhk->bhv", state, k[:, t])
        state = state + torch.einsum("bh,bhk,bhv->bhkv", beta[:, t], k[:, t], error)
        outputs.append(torch.einsum("bhkv,bhk->bhv", state, q[:, t]))
    y = functional.rms_norm(torch.stack(outputs, 1), v.shape[-1:], own("norm"), options["eps"])
    y = y.flatten(2) * functional.silu(x @ own("out_gate").T)
    return sublayer.inner_norm("deltanet.", y) @ own("o").T
