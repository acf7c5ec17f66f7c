"""The routers' losses, biases and statistics. Padding is in none of them."""

import math
from collections import defaultdict
from typing import Any

import torch
from sublayer import Sublayer, unpadded
from torch import Tensor

STATISTICS = ["expert_dead_share", "expert_idle_share", "expert_load_entropy"]
STATISTICS += ["expert_max_violation", "router_balance", "router_collapse", "router_entropy"]
STATISTICS += ["router_z"]


def by_token(sublayer: Sublayer, name: str, sequences: Any = ...) -> Tensor:
    values = sublayer.seen[name][sequences]
    return values[unpadded(sublayer.lengths[sequences], values.shape[1])]


def balance_loss(sublayer: Sublayer) -> Tensor:
    """The mean over all tokens, of which each meets the loads of its own micro-batch."""
    terms = []
    for sequences in torch.arange(len(sublayer.lengths)).chunk(sublayer.options["accumulate"]):
        loads = by_token(sublayer, "chosen", sequences).sum(0)
        terms.append(by_token(sublayer, "router_shares", sequences) @ loads / loads.mean())
    return torch.cat(terms).mean()


def z_loss(sublayer: Sublayer) -> Tensor:
    return by_token(sublayer, "router_logits").logsumexp(-1).square().mean()


def router_loss(sublayer: Sublayer) -> Tensor | float:
    if "chosen" not in sublayer.seen:
        return 0
    balance, z = sublayer.options["balance_loss"], sublayer.options["router_z_loss"]
    return balance * balance_loss(sublayer) + z * z_loss(sublayer)


def move_biases(sublayers: list[Sublayer], weights: dict[str, Tensor], rate: float) -> None:
    """A looped block's bias moves once, by the load of all its uses."""
    loads: dict[str, Any] = defaultdict(int)
    for sublayer in sublayers:
        if name := sublayer.homes.get("balance.weight"):
            loads[name] += by_token(sublayer, "chosen").sum(0)
    for name, load in loads.items():
        weights[name] += rate * (load.mean() - load).sign()


@torch.no_grad()
def measure_router(sublayer: Sublayer, history: list[Tensor]) -> dict[str, float]:
    """`history` has the sublayer's loads at all earlier steps, and gets this step's."""
    if "chosen" not in sublayer.seen:
        return dict.fromkeys(STATISTICS, math.nan)
    loads = by_token(sublayer, "chosen").sum(0)
    entropy = float(torch.special.entr(loads / loads.sum()).sum())
    most, k = min(len(loads), float(loads.sum())), sublayer.options["top_k"]
    history.insert(0, loads)
    since = torch.stack(history).cumsum(0)
    long_enough = since[since.mean(1) >= 500]
    return {
        "expert_dead_share": float((long_enough[:1] == 0).double().mean()),
        "expert_idle_share": float((loads == 0).double().mean()),
        "expert_load_entropy": entropy,
        "expert_max_violation": float(loads.max() / loads.mean() - 1),
        "router_balance": float(balance_loss(sublayer)),
        "router_collapse": (math.log(most) - entropy) / math.log(most / k),
        "router_entropy": float(
            torch.special.entr(by_token(sublayer, "router_shares")).sum(-1).mean()
        ),
        "router_z": float(z_loss(sublayer)),
    }
