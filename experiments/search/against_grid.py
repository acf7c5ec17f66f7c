"""Compares searches with the full grid of learning rates, and writes results/search/settings.csv.

`experiments/reproduce search` runs it. With the argument `tuning`, it prints the other half.
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import h5py
import pandas as pd
from drawn_settings import SETTINGS, draw_settings

import depthscope

RESULTS = Path(__file__).resolve().parents[2] / "results" / "search"
ANSWERS = ["best_lr", "largest_stable_lr"]


def compare_with_grid(setting: dict[str, Any], out: Path) -> dict[str, Any]:
    """`cost` is the search's steps, in whole runs. The grid completes the runs that it gave up."""
    rates = "1e-3..100" if setting["optimizer"] == "sgd" else "1e-5..1"
    options: dict[str, Any] = setting | {"lr": rates, "out": out, "quiet": True}
    search = depthscope.search(find="lr", **options)
    assert search.search is not None
    found, steps, given_up = search.search.iloc[0], 0, []
    for path in search.runs["file"]:
        with h5py.File(path) as file:
            steps += len(file["loss"]) - 1
            given_up += [path] if file.attrs["status"] == b"stopped" else []
    grid = depthscope.run(**options)
    true = grid.rates.iloc[0]
    failed = grid.runs["file"][grid.runs["diagnosis"].isin(["dead", "unstable"])]
    return {
        **{answer: found[answer] for answer in ANSWERS},
        **{f"grid_{answer}": true[answer] for answer in ANSWERS},
        "eval_loss": round(found["eval_loss"], 4),
        "grid_eval_loss": round(true["eval_loss"], 4),
        "grid_best_diagnosis": true["best_diagnosis"],
        "tried": found["tried"],
        "cost": round(steps / setting["steps"], 2),
        "given_up": len(given_up),
        "wrongly_given_up": len(set(given_up) - set(failed)),
    }


def main(half: str = "held-out") -> None:
    rows = []
    for number, setting in enumerate(draw_settings(half), 1):
        with tempfile.TemporaryDirectory() as folder:
            rows.append(compare_with_grid(setting, Path(folder)) | setting)
        print(f"{number} of {SETTINGS[half]}", end="\r", file=sys.stderr)
    table = pd.DataFrame(rows).convert_dtypes()
    RESULTS.mkdir(exist_ok=True)
    table.to_csv(RESULTS / "settings.csv" if half == "held-out" else sys.stdout, index=False)
    same = pd.DataFrame({a: table[a].fillna(0) == table[f"grid_{a}"].fillna(0) for a in ANSWERS})
    print(f"\nBoth answers agree in {same.all(axis=1).sum()} of {len(table)} settings.")
    print(same.sum().to_string(), table[["tried", "cost"]].mean().round(2).to_string(), sep="\n")
    print(table[["given_up", "wrongly_given_up"]].sum().to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])
