"""Diagnoses varied runs and their watched PyTorch twins, and writes results/watching/settings.csv.

`experiments/reproduce watching` runs it. With the argument `tuning`, it prints the other half.
"""

import logging
import random
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from twin import ORDINARY, errors, watch_twin

import depthscope

RESULTS = Path(__file__).resolve().parents[2] / "results" / "watching"
SEEDS = {"tuning": 0, "held-out": 1}
SETTINGS = 100
PRINTED = ["sandwich", "olmo2", "rezero", "keel", "mix-ln", "layerscale", "residual-dual", "hc"]
RATES = {"adam": [1e-4, 3e-4, 1e-3, 3e-3, 3e-3, 1e-2, 3e-2, 0.1, 0.3], "sgd": [0.03, 0.3, 3.0]}

Setting = dict[str, Any]


def draw_settings(seed: int) -> list[Setting]:
    draws = random.Random(seed)
    settings: list[Setting] = []
    while len(settings) < SETTINGS:
        optimizer = draws.choice(["adam"] * 5 + ["sgd"])
        depth, steps = draws.choice([2, 4, 8, 12, 24, 48, 100]), draws.choice([30, 60, 150, 300])
        setting: Setting = {
            "scheme": draws.choice([*ORDINARY * 3, "post-ln", "post-ln", *PRINTED]),
            "arch": draws.choice(["decoder"] * 4 + ["encoder", "encoder-decoder"]),
            "depth": depth,
            "width": draws.choice([16, 32, 64]),
            "optimizer": optimizer,
            "lr": draws.choice(RATES[optimizer]),
            "steps": steps,
            "warmup": draws.choice([0, 0, steps // 5]),
            "clip": draws.choice([0, 0, 1]),
            "seed": draws.randrange(100),
        }
        if depth * steps <= 4000:
            settings.append(setting)
    return settings


class _FirstWarning(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.step: int | None = None

    def emit(self, record: logging.LogRecord) -> None:
        found = re.search(r"at step (\d+), the run", record.getMessage())
        if found is None:
            raise SystemExit(record.getMessage())
        self.step = int(found[1])


def diagnose(settings: list[Setting], folder: Path) -> pd.DataFrame:
    """`drift` is the largest difference of the training losses, relative to the largest loss."""
    rows = []
    fixed: dict[str, Any] = {
        "batch": 8,
        "seq": 16,
        "activation": "gelu",
        "qk_norm": "off",
        "replay": True,
    }
    for number, setting in enumerate(settings):
        out, warning = folder / str(number), _FirstWarning()
        (own,) = depthscope.run(out=out, quiet=True, **(fixed | setting)).runs.itertuples()
        logging.getLogger("depthscope").addHandler(warning)
        path = watch_twin(Path(str(own.file)), out / "watched")
        logging.getLogger("depthscope").removeHandler(warning)
        (twin,) = depthscope.load(path).runs.itertuples()
        row = {**setting, "own": own.diagnosis, "own_rule": own.rule}
        row |= {"watched": twin.diagnosis, "watched_rule": twin.rule, "warned_at": warning.step}
        rows.append(row | {"drift": f"{errors(Path(str(own.file)), path)['loss']:.1e}"})
    return pd.DataFrame(rows).astype({"warned_at": "Int64"})


def main(half: str = "held-out") -> None:
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        table = diagnose(draw_settings(SEEDS[half]), Path(folder))
    RESULTS.mkdir(exist_ok=True)
    table.to_csv(RESULTS / "settings.csv" if half == "held-out" else sys.stdout, index=False)
    print(f"\n{(table['watched'] == table['own']).sum()} of {len(table)} agree")
    print(pd.crosstab(table["own"], table["watched"]))
    print(pd.crosstab(table["own"], table["warned_at"].notna().rename("warned")))


if __name__ == "__main__":
    main(*sys.argv[1:])
