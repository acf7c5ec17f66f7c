"""Tests the onset on planted faults, healthy runs and natural failures, and writes results/onset.

`experiments/reproduce onset` runs it. With the argument `tuning`, it prints the other half.
"""

import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from os import cpu_count
from pathlib import Path
from typing import Any

import pandas as pd
from early_warning import warning_steps
from faults import SIZES, Fault, Setting, draw_half, draw_ramps

import depthscope

RESULTS = Path(__file__).resolve().parents[2] / "results" / "onset"
SHOWN = ["scheme", "depth", "optimizer", "lr", "steps"]
ONSET = ["onset_step", "onset_block", "onset_matrix"]

Row = dict[str, Any]


def run(folder: Path, **options: Any) -> Row:
    """The row of the one run that these options describe, which is last if it has a parent."""
    study = depthscope.run(out=folder, threads=1, quiet=True, **options)
    row = {str(name): value for name, value in study.runs.iloc[-1].items()}
    return row | {"baseline_loss": study.groups["baseline_loss"].iloc[0]}


def has_failed(row: Row) -> bool:
    return row["diagnosis"] in ("unstable", "dead")


def plant(folder: Path, fault: Fault) -> Row:
    """The fault has the least size at which the run fails, as it does at all greater ones."""
    sound = run(folder, **(fault.setting | {"scheme": fault.scheme()}))
    row = {name: fault.setting[name] for name in SHOWN} | {
        "sound_run_learns": int(sound["eval_loss"] < 0.95 * sound["baseline_loss"]),
        "sound_run_has_onset": int(sound["onset"] != ""),
        "fault": fault.kind,
        "step": fault.step,
        "block": fault.block,
        "matrix": fault.matrix,
    }
    for size in reversed(SIZES) if sound["diagnosis"] == "healthy" else ():
        faulty = run(folder, from_=sound["file"], at=fault.step, set={"size": size})
        if not has_failed(faulty):
            break
        row |= {"size": size} | {name: faulty[name] for name in ["rule", *ONSET]}
    return row


def ramp(folder: Path, setting: Setting) -> Row:
    """Its branches have a tenth of the rate, from the onset or from 20 steps after it.

    They count only if that rate is healthy from the start.
    """
    parent = run(folder, **setting, stats="basic+critical_lr", record_every=1)
    row = {name: setting[name] for name in SHOWN} | warning_steps(parent["file"])
    row |= {name: parent[name] for name in ["diagnosis", "rule", *ONSET]}
    if pd.isna(parent["onset_step"]):
        return row
    remedy = {"from_": parent["file"], "lr": setting["lr"] / 10, "stats": "basic"}
    late = int(parent["onset_step"]) + 20
    if run(folder, **remedy, at=0)["diagnosis"] != "healthy":
        return row
    row["rescued"] = int(run(folder, **remedy)["diagnosis"] == "healthy")
    if row["rescued"]:
        longer = run(folder, **remedy, steps=3 * setting["steps"])
        row["stays_rescued"] = int(longer["diagnosis"] == "healthy")
    if late < min(setting["steps"], row["last_step"]):
        row["rescued_late"] = int(run(folder, **remedy, at=late)["diagnosis"] == "healthy")
    return row


def table_of(job: Callable[[Path, Any], Row], cases: Iterable[Any], folder: Path) -> pd.DataFrame:
    with ThreadPoolExecutor(cpu_count()) as pool:
        rows = pool.map(lambda case: job(folder / str(case[0]), case[1]), enumerate(cases))
        return pd.DataFrame(rows).convert_dtypes()


def scores(faults: pd.DataFrame, ramps: pd.DataFrame) -> pd.DataFrame:
    failed = faults[faults["size"].notna()]
    block = (failed["onset_block"] == failed["block"]).fillna(False)
    matrix = block & (failed["onset_matrix"] == failed["matrix"])
    # The first update at a faulty rate shows in the step after it.
    step = (failed["onset_step"] - failed["step"]).isin([0, 1])
    learning = faults[faults["sound_run_learns"] == 1]
    bad, good = ramps[ramps["onset_step"] > 20], ramps[ramps["diagnosis"] == "healthy"]
    loss_warns = bad["loss_warns"].fillna(bad["last_step"] + 1)
    claims = {
        "the block is right": block,
        "the block and the matrix are right": matrix,
        "the step is right": step,
        **{f"both are right for a {k}": part for k, part in matrix.groupby(failed["fault"])},
        "a sound run that learns has no onset": learning["sound_run_has_onset"] == 0,
        "a tenth of the rate from the onset rescues": ramps["rescued"].dropna(),
        "and does so over three times the steps": ramps["stays_rescued"].dropna(),
        "a tenth of the rate 20 steps after the onset rescues": ramps["rescued_late"].dropna(),
        "critical_lr warns before the loss": (bad["rate_warns"] < loss_warns).fillna(False),
        "critical_lr warns before the onset": (bad["rate_warns"] < bad["onset_step"]).fillna(False),
        "the loss warns before the onset": loss_warns < bad["onset_step"],
        "critical_lr warns in a healthy run": good["rate_warns"].notna(),
        "the loss warns in a healthy run": good["loss_warns"].notna(),
    }
    rows = [(claim, int(holds.sum()), len(holds)) for claim, holds in claims.items()]
    return pd.DataFrame(rows, columns=["claim", "holds", "of"])


def main(half: str = "held-out") -> None:
    folder = RESULTS / "runs" / half
    faults = table_of(plant, draw_half(half), folder / "faults")
    ramps = table_of(ramp, draw_ramps(half), folder / "ramps")
    print(scores(faults, ramps).to_string(index=False))
    out = RESULTS if half == "held-out" else folder
    for name, table in {"faults": faults, "ramps": ramps, "scores": scores(faults, ramps)}.items():
        table.to_csv(out / f"{name}.csv", index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
