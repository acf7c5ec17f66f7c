"""The statistics of routers and of their experts' loads."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from depthscope.watching.routing import Routing
from depthscope.watching.streams import Tokens
from depthscope.watching.sums import Sums, Totals, vector

DEAD_AFTER = 500  # missed tokens


def add_routing(sums: Sums, layer: int, routing: Routing, tokens: Tokens) -> None:
    logits, real = tokens.arranged(routing.logits)
    choice = tokens.arranged(routing.choice)[0].long()
    if real is None:
        real = torch.ones_like(logits[..., 0], dtype=torch.bool)
    counted = real[..., None].expand_as(choice).flatten().double()
    loads = counted.new_zeros(logits.shape[-1]).index_add_(0, choice.flatten(), counted)
    shares = (loads / loads.sum().clamp(min=1)).to(logits.dtype)
    p = (functional.logsigmoid(logits) if routing.is_sigmoid else logits).softmax(-1)
    of_tokens = (
        torch.special.entr(p).sum(-1),
        len(loads) * (p * shares).sum(-1),
        logits.logsumexp(-1).square(),
    )
    totals = [values.where(real, 0).sum(dtype=torch.float64) for values in of_tokens]
    sums.add("routing", layer, torch.cat([vector(real.sum(), *totals), loads]))


class Experts:
    """Makes statistics of the totals, and counts the tokens that each expert has missed.

    `layers` are those that should have a router.
    """

    def __init__(self, layers: list[int]) -> None:
        self._layers = layers
        self._missed: dict[int, NDArray[np.float64]] = {}
        self._fair_totals = dict.fromkeys(layers, 0.0)
        self._unseen: set[int] = set()

    def finish(self, totals: Totals) -> Iterator[tuple[str, int, float]]:
        for layer in self._layers:
            if (values := totals.get(("routing", layer))) is None:
                if ("features", layer) in totals:
                    self._unseen.add(layer)
            elif values[0]:
                yield from ((name, layer, value) for name, value in self._of(layer, values))

    def _of(self, layer: int, values: NDArray[np.float64]) -> Iterator[tuple[str, float]]:
        (tokens, entropy, balance, z), loads = values[:4], values[4:]
        yield "router_entropy", entropy / tokens
        yield "router_balance", balance / tokens
        yield "router_z", z / tokens

        fair, shares = loads.mean(), loads[loads > 0] / loads.sum()
        load_entropy = (shares * np.log(1 / shares)).sum()
        k, most = loads.sum() / tokens, min(len(loads), loads.sum())
        yield "expert_max_violation", loads.max() / fair - 1
        yield "expert_idle_share", np.mean(loads == 0)
        yield "expert_load_entropy", load_entropy
        collapse = (np.log(most) - load_entropy) / np.log(most / k) if most > k else math.nan
        yield "router_collapse", collapse

        missed = self._missed[layer] = np.where(loads == 0, self._missed.get(layer, 0) + fair, 0)
        self._fair_totals[layer] += fair
        is_known = self._fair_totals[layer] >= DEAD_AFTER
        yield "expert_dead_share", float(np.mean(missed >= DEAD_AFTER)) if is_known else math.nan

    @property
    def remark(self) -> str:
        if not self._unseen:
            return ""
        return (
            f"The routing was not seen in {len(self._unseen)} of {len(self._layers)} layers with "
            "experts. It needs a matrix named router or gate, and one topk over the experts."
        )
