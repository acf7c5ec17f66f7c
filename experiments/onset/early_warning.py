"""When two alarms would have gone off in a run, from the steps up to then alone."""

import pandas as pd
import xarray as xr

WINDOW = 5
# These two give about as many false alarms on the tuning half.
RATIO = 0.5  # of the rate in use to the critical one
RISE = 0.08  # of the no-context loss


def _first(alarm: "pd.Series[bool]") -> int | None:
    return int(alarm.argmax()) if alarm.any() else None


def warning_steps(file: str) -> dict[str, int | None]:
    with xr.open_dataset(file, engine="h5netcdf") as run:
        ratio = run["lr_to_critical"].to_series().rolling(WINDOW).median()
        loss = run["loss"].to_series().fillna(float("inf")).clip(upper=1e9)
        level = loss.rolling(2 * WINDOW).mean()
        has_risen = level > level.cummin() + RISE * run.attrs["baseline_loss"]
    return {
        "rate_warns": _first(ratio > RATIO),
        "loss_warns": _first(has_risen),
        "last_step": len(loss) - 1,
    }
