"""Numbers and rows of `compare`'s tables as short text."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

Show = Callable[[Any], str]

VERDICTS = ("trained", "stalled", "collapsed", "diverged", "probe", "interrupted")
DIAGNOSES = ("healthy", "slow", "undecided", "unstable", "dead")
FAILURES = ("unstable", "dead")
LEAST_STEPS = 20  # shorter runs get the verdict "probe"


def rows(table: pd.DataFrame) -> list[Any]:
    return list(table.itertuples(index=False))


def shown_columns(table: Sequence[Any], columns: Mapping[str, Show]) -> dict[str, list[str]]:
    """The cells under each heading, without the columns that are empty."""
    cells = {heading: [show(row) for row in table] for heading, show in columns.items()}
    return {heading: column for heading, column in cells.items() if any(column)}


def brief(value: float) -> str:
    """Three digits, with a short exponent: 0.0123, 4,519, 7.1e-5."""
    if 999.5 <= abs(value) < 1e7:
        return f"{value:,.0f}"
    if value == 0 or 1e-3 <= abs(value) < 1e7 or not np.isfinite(value):
        return f"{value:.3g}"
    mantissa, exponent = f"{value:.2e}".split("e")
    return f"{float(mantissa):g}e{int(exponent)}"


def cosine_text(value: float) -> str:
    """Near 1 the digits that matter come late: 0.42, 0.9987, 1.000000."""
    return f"{value:.{int(np.clip(1 - np.floor(np.log10(max(1 - value, 1e-9))), 2, 6))}f}"


def listed(items: Sequence[str], most: int = 6) -> str:
    """Such as "a, b and c", or "a, b and 7 more"."""
    if len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1:,} more"]
    return joined(items, " and ")


def joined(items: Sequence[str], before_last: str) -> str:
    return before_last.join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def blocks(group: Any) -> str:
    encoder = f"{group.encoder_blocks:,}+" if group.encoder_blocks else ""
    return f"{encoder}{group.depth:,}"


def depth_text(group: Any) -> str:
    count = blocks(group)
    return f"{count} block{'s' * (count != '1')}"


def number(column: str) -> Show:
    return lambda row: "" if np.isnan(value := getattr(row, column)) else brief(value)


def percent(column: str) -> Show:
    return lambda row: (
        "" if np.isnan(share := getattr(row, column)) else f"{brief(round(100 * share, 3))}%"
    )


def estimate(column: str) -> Show:
    """An arithmetic mean, with half its interval's width if it has one."""

    def show(row: Any) -> str:
        mean, high, count = (getattr(row, column + end) for end in ("", "_high", "_n"))
        if count == 0:
            return ""
        interval = f" ± {high - mean:.3f}" if count > 1 else ""
        sign = "+" if column.endswith("difference") else ""
        return f"{round(mean, 3) + 0:{sign}.3f}{interval}{_partial(row, count)}".replace("-", "−")

    return show


def with_range(column: str) -> Show:
    """A geometric mean, with both ends of its interval."""

    def show(row: Any) -> str:
        low, high, count = (getattr(row, column + end) for end in ("_low", "_high", "_n"))
        interval = "" if np.isnan(high) else f" ({brief(low)} to {brief(high)})"
        return number(column)(row) + interval + _partial(row, count) if count else ""

    return show


def _partial(row: Any, count: int) -> str:
    possible = row.pairs if hasattr(row, "pairs") else row.runs
    return f" ({count} of {possible})" if count < possible else ""


def exponent_text(fit: Any) -> str:
    if not fit.power_law:
        return "no fit" if np.isnan(fit.exponent) else "no power law"
    interval = "" if fit.exponent_n < 2 else f" ± {fit.exponent_high - fit.exponent:.2f}"
    return f"{round(fit.exponent, 2) + 0:+.2f}{interval}".replace("-", "−")


def diagnosis_text(group: Any) -> str:
    """Such as "slow", or "2 healthy, 1 dead"."""
    if getattr(group, group.diagnosis) == group.runs:
        return str(group.diagnosis)
    return ", ".join(f"{getattr(group, name)} {name}" for name in DIAGNOSES if getattr(group, name))


def outcome_text(group: Any) -> str:
    """The verdicts, after the diagnosis where that says more."""
    is_judged = group.spikes_n or group.diagnosis in FAILURES
    says_more = is_judged and group.diagnosis != "healthy" and group.diverged < group.runs
    return f"{diagnosis_text(group)}: {verdict_text(group)}" if says_more else verdict_text(group)


def verdict_text(group: Any) -> str:
    """Such as "2 trained, 1 diverged"."""
    parts = [f"{getattr(group, name)} {name}" for name in VERDICTS if getattr(group, name)]
    flags = {"nearly the identity": group.nearly_identity, "sees its future": group.sees_future}
    return ", ".join(parts + [flag for flag, is_set in flags.items() if is_set])


def lost_text(pair: Any) -> str:
    lost = {"diverged": pair.lost_to_divergence, "interrupted": pair.lost_to_interruption}
    parts = [f"{count} {why}" for why, count in lost.items() if count]
    return ", ".join([f"{pair.pairs} paired", *parts])


def edges_text(pair: Any) -> str:
    sides = {"own": pair.edge, "baseline's": pair.baseline_edge}
    return ", ".join(f"{side} {edge}" for side, edge in sides.items() if edge)
