"""How numbers and depths are written on axes and in legends."""

from typing import Any

import numpy as np
import pandas as pd


def rows(table: pd.DataFrame) -> list[Any]:
    return list(table.itertuples(index=False))


def brief(value: float) -> str:
    """Three digits, with a short exponent: 0.0123, 4519, 7.1e-5."""
    if 999.5 <= abs(value) < 1e7:
        return f"{value:.0f}"
    if value == 0 or 1e-3 <= abs(value) < 1e7 or not np.isfinite(value):
        return f"{value:.3g}"
    mantissa, exponent = f"{value:.2e}".split("e")
    return f"{float(mantissa):g}e{int(exponent)}"


def blocks(group: Any) -> str:
    encoder = f"{group.encoder_blocks}+" if group.encoder_blocks else ""
    return f"{encoder}{group.depth}"


def depth_text(group: Any) -> str:
    count = blocks(group)
    return f"{count} block{'s' * (count != '1')}"


def plus_minus(row: Any, column: str, decimals: int = 3) -> str:
    """An arithmetic mean, with half its interval's width if it has one."""
    mean, high = getattr(row, column), getattr(row, f"{column}_high")
    if np.isnan(mean):
        return ""
    interval = "" if np.isnan(high) else f" ±{high - mean:.{decimals}f}"
    return f"{round(mean, decimals) + 0:.{decimals}f}{interval}"
