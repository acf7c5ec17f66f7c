"""A --replay run in PyTorch, around any stack of blocks. The scripts here share this."""

import math
import re
import subprocess
import sys
import types
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

OWN_SCHEMES = str(Path(__file__).with_name("own_schemes.toml"))

# A model that is small, has no two sizes alike, and moves far from its start. Schemes leave these
# three options to the user's modules, which below have only one form.
FLAGS = (
    "--depth 5 --width 12 --ffn 20 --heads 2 --batch 3 --seq 7 --vocab 11 --steps 8 --lr 0.03 "
    "--adam-eps 1e-4 --record-every 1 --precision float64 --replay "
    "--activation gelu --qk-norm off --positions sinusoidal"
)


class Attention(nn.Module):
    def __init__(self, options: dict[str, Any]) -> None:
        super().__init__()
        width, self.heads = options["width"], options["heads"]
        bias = options["bias"] != "off"
        self.q, self.k, self.v, self.o = (nn.Linear(width, width, bias) for _ in range(4))

    def forward(
        self,
        x: Tensor,
        causal: bool = False,
        memory: Tensor | None = None,
        real: Tensor | None = None,
    ) -> Tensor:
        source = x if memory is None else memory
        q, k, v = (
            y.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for y in (self.q(x), self.k(source), self.v(source))
        )
        mask = None if real is None or causal else real[:, None, None]
        mixed = functional.scaled_dot_product_attention(q, k, v, mask, is_causal=causal)
        return self.o(mixed.transpose(1, 2).flatten(2))


class FeedForward(nn.Module):
    def __init__(self, options: dict[str, Any]) -> None:
        super().__init__()
        width, ffn, bias = options["width"], options["ffn"], options["bias"] != "off"
        self.up, self.down = nn.Linear(width, ffn, bias), nn.Linear(ffn, width, bias)

    def forward(self, x: Tensor) -> Tensor:
        return self.down(functional.gelu(self.up(x)))


def printed_module(executable: str, name: str) -> Any:
    command = [executable, "schemes", name, OWN_SCHEMES, "--torch"]
    module = sys.modules["printed"] = types.ModuleType("printed")
    exec(subprocess.run(command, check=True, capture_output=True, text=True).stdout, vars(module))
    return module


def own_parameters(module: nn.Module) -> dict[str, Tensor]:
    """By the run file's names. Those count the norms that the sublayer has, not the formula's."""
    norms = [name for name, _ in module.named_children() if re.fullmatch(r"norm\d*", name)]
    names = {name: f"norm{i + 1}" if i else "norm" for i, name in enumerate(norms)}
    found = {}
    for name, value in module.named_parameters():
        first, *rest = name.removeprefix("f.").split(".")
        found[".".join([names.get(first, first.rstrip("_")), *rest])] = value
    return found


class Replay:
    """The options, batches, weights and statistics of one run file."""

    def __init__(self, path: Path) -> None:
        with h5py.File(path) as run:
            self.options = {
                name: value.decode() if isinstance(value, bytes) else value.item()
                for name, value in run.attrs.items()
            }
            self.initial, self.final = (
                {name: torch.tensor(w[()]) for name, w in run["replay"][group].items()}
                for group in ("initial", "final")
            )
            self.batches = {
                name: torch.tensor(run["replay"][name][()]).long()
                for name in ("input", "target", "source")
                if name in run["replay"]
            }
            self.stats = {n: d[()] for n, d in run.items() if isinstance(d, h5py.Dataset)}

    def embedded(self, table: Tensor, field: str, step: int) -> Tensor:
        tokens, width = self.batches[field][step], self.options["width"]
        feature = torch.arange(width, dtype=torch.float64)
        angle = torch.arange(tokens.shape[1])[:, None] / 1e4 ** ((feature - feature % 2) / width)
        positions = torch.where(feature % 2 == 0, angle.sin(), angle.cos())
        return table[tokens] * math.sqrt(width) + positions

    def loss(self, logits: Tensor, step: int) -> Tensor:
        target = self.batches["target"][step].flatten()
        return functional.cross_entropy(logits.flatten(0, 1), target, ignore_index=-1)


def replays(executable: str, folder: Path, *arguments: str) -> list[Replay]:
    command = [executable, "run", *arguments, *FLAGS.split(), "--out", str(folder), "--quiet"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return [Replay(path) for path in sorted(folder.glob("*.h5"))]


def distance(got: Any, want: Any) -> float:
    """The largest difference, relative to the largest value or 1e-3. NaN must meet NaN."""
    got, want = np.asarray(got), np.asarray(want)
    if got.shape != want.shape or (np.isnan(got) != np.isnan(want)).any():
        return math.inf
    got, want = np.nan_to_num(got), np.nan_to_num(want)
    return float(np.abs(got - want).max() / max(np.abs(want).max(), 1e-3))
