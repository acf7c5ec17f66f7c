"""The feed-forward network, and a mixture in which every expert computes every token."""

from typing import Any

import torch
from sublayer import Sublayer
from torch import Tensor
from torch.nn import functional


def network(sublayer: Sublayer, x: Tensor, scope: str = "", expert: Any = ...) -> Tensor:
    inner = sublayer.project(f"{scope}up", x, expert)
    if sublayer.options["activation"] == "swiglu":
        inner = inner * functional.silu(sublayer.project(f"{scope}gate", x, expert))
    else:
        inner = functional.gelu(inner)
    return sublayer.project(f"{scope}down", sublayer.inner_norm(scope, inner), expert)


def feed_forward(sublayer: Sublayer, x: Tensor) -> Tensor:
    options, own = sublayer.options, sublayer.parameters
    if not (options["experts"] and sublayer.is_among("expert_blocks")):
        return network(sublayer, x)
    logits = x @ own["router.weight"].T
    scores = logits.sigmoid() if options["router"] == "sigmoid" else logits.softmax(-1)
    choice = (scores + own.get("balance.weight", 0)).topk(options["top_k"]).indices
    chosen = torch.zeros_like(scores).scatter(-1, choice, 1)
    shares = scores / scores.sum(-1, keepdim=True)
    sublayer.seen |= {"router_logits": logits, "router_shares": shares, "chosen": chosen}
    weights = scores * chosen
    if options["renormalise"] == "on":
        weights = weights / weights.sum(-1, keepdim=True)
    outputs = [network(sublayer, x, "experts.", expert) for expert in range(options["experts"])]
    output = (torch.stack(outputs, -1) * weights[..., None, :]).sum(-1)
    if not options["shared_expert"]:
        return output
    is_gated = options["shared_expert_gate"] == "on"
    gate = (x @ own["shared_weight.weight"].T).sigmoid() if is_gated else 1
    return output + gate * network(sublayer, x, "shared.")
