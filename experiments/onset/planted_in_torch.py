"""Plants the same kinds of fault in a watched PyTorch GPT, and writes results/onset/watched.csv.

`experiments/reproduce onset` runs it. With the argument `tuning`, it prints the other half.
"""

import logging
import random
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import torch
from watch_gpt import GPT

import depthscope

RESULTS = Path(__file__).resolve().parents[2] / "results" / "onset"
SEEDS = {"tuning": 0, "held-out": 5}
FAULTS, STEPS, VOCAB, SEQ = 60, 80, 16, 16
SIZES = (1e2, 1e4, 1e6)
# The example fuses q, k and v, which a fault cannot tell apart.
MODULES = {"o": "attn.c_proj", "up": "mlp.c_fc", "down": "mlp.c_proj"}


class TorchFault(NamedTuple):
    kind: str  # rate, gain or scale
    optimizer: str
    depth: int
    block: int
    matrix: str
    step: int
    has_norms: bool  # Without them, far more faults do harm.
    seed: int


def draw(half: str) -> list[TorchFault]:
    draws, faults = random.Random(SEEDS[half]), []
    for _ in range(FAULTS):
        kind, depth = draws.choice(["rate", "rate", "gain", "scale"]), draws.choice([3, 5, 8])
        matrix = draws.choice(["o", "down"] if kind == "scale" else list(MODULES))
        step = 0 if kind == "gain" else draws.choice([0, draws.randrange(15, 55)])
        optimizer, block = draws.choice(["adam", "sgd"]), draws.randrange(depth)
        has_norms, seed = kind == "rate" and draws.random() < 0.5, draws.randrange(99)
        faults.append(TorchFault(kind, optimizer, depth, block, matrix, step, has_norms, seed))
    return faults


def watched_run(fault: TorchFault, size: float, out: Path) -> Any:
    """Each token is the one before it plus 1 or 2."""
    torch.manual_seed(fault.seed)
    model = GPT(VOCAB, SEQ, fault.depth, width=32, heads=2)
    if not fault.has_norms:
        model.ln_f = torch.nn.Identity()
        for block in model.h:
            block.ln_1, block.ln_2 = torch.nn.Identity(), torch.nn.Identity()
    layer = model.get_submodule(f"h.{fault.block}.{MODULES[fault.matrix]}")
    groups = [{"params": [p for p in model.parameters() if p is not layer.weight]}]
    groups.append({"params": [layer.weight]})
    is_adam = fault.optimizer == "adam"
    optimizer = torch.optim.Adam(groups, 3e-3) if is_adam else torch.optim.SGD(groups, 0.2)
    if fault.kind == "gain":
        layer.weight.data.mul_(size)
    with depthscope.watch(model, optimizer, out) as watch:
        for step in range(STEPS):
            if step == fault.step and fault.kind == "rate":
                optimizer.param_groups[1]["lr"] *= size
            if step == fault.step and fault.kind == "scale":
                layer.register_forward_hook(lambda _, __, output: size * output, prepend=True)
            jumps = torch.randint(1, 3, (8, SEQ + 1))
            loss = model((jumps.cumsum(1) + torch.randint(VOCAB, (8, 1))) % VOCAB)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            watch.log(loss)
    return depthscope.load(out).runs.iloc[0]


def outcome(fault: TorchFault, folder: Path) -> dict[str, Any]:
    """The fault has the least size at which the run fails, as it does at all greater ones."""
    row = fault._asdict()
    for size in reversed(SIZES):
        run = watched_run(fault, size, folder / str(size))
        if run["diagnosis"] not in ("unstable", "dead"):
            break
        row |= {"size": size, **run[["rule", "onset_step", "onset_block", "onset_matrix"]]}
    return row


def main(half: str = "held-out") -> None:
    torch.set_num_threads(1)
    logging.getLogger("depthscope").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as folder:
        rows = [outcome(fault, Path(folder, str(n))) for n, fault in enumerate(draw(half))]
    table = pd.DataFrame(rows).convert_dtypes()
    table.to_csv(RESULTS / "watched.csv" if half == "held-out" else sys.stdout, index=False)
    failed = table[table["size"].notna()]
    block = (failed["onset_block"] == failed["block"]).fillna(False)
    both = block & (failed["onset_matrix"] == failed["matrix"])
    print(f"Of {len(failed)}, the block is right in {block.sum()}, and the matrix in {both.sum()}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
