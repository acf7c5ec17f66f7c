"""What the branches of transformer.py have in common."""

import re
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

Options = dict[str, Any]  # a run file's attributes


@dataclass
class Sublayer:
    """What one use of a sublayer computed. Activations are [batch, seq, width]."""

    options: Options
    kind: str
    block: int
    lengths: Tensor
    parameters: dict[str, Tensor] = field(default_factory=dict)  # each has this use's gradient
    seen: dict[str, Tensor] = field(default_factory=dict)
    homes: dict[str, str] = field(default_factory=dict)  # the full name of each parameter

    def project(self, matrix: str, x: Tensor, expert: Any = ...) -> Tensor:
        bias = self.parameters.get(f"{matrix}.bias")
        product = x @ self.parameters[f"{matrix}.weight"][expert].T
        return product if bias is None else product + bias[expert]

    def norm(self, name: str, x: Tensor) -> Tensor:
        return layer_norm(self.options, self.parameters, name, x)

    def inner_norm(self, scope: str, x: Tensor) -> Tensor:
        has_one = self.options["scheme"] == "sub-ln" and self.kind != "cross"
        return self.norm(f"{scope}inner_norm", x) if has_one else x

    def is_among(self, option: str) -> bool:
        """Whether a pattern of blocks, such as 2n+3y1n, has this one."""
        pattern = {"all": "1y", "none": "1n"}.get(self.options[option], self.options[option])
        spelt = re.sub(r"(\d+)([yn])", lambda run: int(run[1]) * run[2], pattern)
        once, _, repeated = spelt.rpartition("+")
        return (once + repeated * (self.block + 1))[self.block] == "y"


def layer_norm(options: Options, weights: dict[str, Tensor], name: str, x: Tensor) -> Tensor:
    gain, bias = weights[f"{name}.weight"], weights.get(f"{name}.bias")
    return functional.layer_norm(x, gain.shape, gain, bias, options["eps"])


def unpadded(lengths: Tensor, seq: int) -> Tensor:
    return torch.arange(seq) < lengths[:, None]


def matrix_of(name: str) -> str | None:
    """The statistics' label for a parameter that is a matrix of a block, and otherwise None."""
    labels = "q|k|v|o|up|down|gate|decay|beta|out_gate|router|shared_[a-z]+"
    found = re.search(rf"\.({labels})\.weight$", name.replace(".shared.", ".shared_"))
    return found[1] if found else None
