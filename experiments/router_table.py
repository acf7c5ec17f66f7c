"""The table of the study deep-routers, with a row for each run."""

from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import depthscope


def row_of(run: xr.Dataset) -> dict[str, float]:
    """Values are means over the blocks. The early and the late ones are a quarter of them each."""
    routed = run.isel(layer=slice(1, None, 2))
    quarter = routed.sizes["layer"] // 4
    early, late = routed.isel(layer=slice(quarter)), routed.isel(layer=slice(-quarter, None))
    middle = early.sel(step=run.attrs["steps"] // 2, method="nearest").sel(matrix="up")
    weights = run.attrs["experts"] * run.attrs["width"] * run.attrs["ffn"]
    collapse = routed["router_collapse"].mean("layer")
    return {
        "first_similarity": float(routed["token_similarity"][0].mean()),
        "first_collapse": float(collapse[0]),
        "peak_collapse": float(collapse.max()),
        "last_collapse": float(collapse[-1]),
        "early_dead": float(early["expert_dead_share"][-1].mean()),
        "late_dead": float(late["expert_dead_share"][-1].mean()),
        "early_gradient_rms": float(middle["matrix_grad_norm"].median() / np.sqrt(weights)),
        "early_update_over_lr": float(middle["matrix_update_ratio"].median() / run.attrs["lr"]),
    }


def write_router_table(folder: Path) -> None:
    study = depthscope.load(folder / "runs")
    settings = study.runs[["scheme", "depth", "adam_eps", "lr", "seed", "eval_loss"]]
    measured = pd.DataFrame([row_of(study[name]) for name in study])
    settings.join(measured).to_csv(folder / "routers.csv", index=False, float_format="%.4g")
