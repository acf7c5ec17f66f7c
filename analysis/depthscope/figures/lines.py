"""Draws seeds as a line with a band, however many points they have."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from numpy.typing import NDArray

from depthscope.figures.labels import as_text, group_labels
from depthscope.figures.style import GREY, Pen, pens
from depthscope.loading.recording import Values
from depthscope.loading.study import Study
from depthscope.notation import rows

BUCKETS = 600
ZIGZAG_BUCKETS = 50
SMOOTHED = "smoothed"  # the id of axes in which a line shows means of neighbouring points
LEVELS = {"baseline_loss": "no context", "one_token_loss": "no blocks", "floor_loss": "optimum"}
LARGEST = 1e300  # sums and margins of what is drawn must not overflow


def bucket_edges(count: int, buckets: int = BUCKETS) -> NDArray[np.int64]:
    return np.unique(np.linspace(0, count, min(count, buckets) + 1).astype(np.int64))


def thin(values: Values) -> NDArray[np.int64]:
    """The indices to draw: both ends, and the lowest and highest value of each bucket."""
    if len(values) <= 2 * BUCKETS:
        return np.arange(len(values))
    edges = bucket_edges(len(values))
    kept = [0, len(values) - 1]
    for start, part in zip(edges, np.split(values, edges[1:-1]), strict=False):
        kept += [start + part.argmin(), start + part.argmax()]
    return np.unique(kept)


def mark(ax: Axes, x: Values, colour: str, label: str = "non-finite") -> None:
    """Marks non-finite values along the top edge, and zeros of a log axis along the bottom."""
    if len(x) == 0:
        return
    marker = "v" if label == "zero" else "x"
    inset = 0.02 + 0.04 * (sum(line.get_gid() == marker for line in ax.lines) % 6)  # a row each
    height = inset if label == "zero" else 1 - inset
    ax.set_ymargin(min(max(ax.get_ymargin(), 0.06 + 1.5 * inset), 0.4))
    x = x[bucket_edges(len(x), 40)[:-1]]
    edge = ax.get_xaxis_transform()
    ax.plot(x, [height] * len(x), marker, color=colour, ms=4, transform=edge, gid=marker)
    if label not in ax.get_legend_handles_labels()[1]:
        ax.plot([], [], marker, color=GREY, ms=5, label=label)


def draw_seeds(
    ax: Axes, seeds: Sequence[tuple[Values, Values]], pen: Pen, label: str, smooth: bool = False
) -> None:
    """The median of the seeds' (x, y) as a line, and their range as a band.

    A line that would zigzag is drawn thin, or with `smooth` as means, with dots for its outliers.
    """
    x = np.unique(np.concatenate([places for places, _ in seeds]))
    y = np.full((len(seeds), len(x)), np.nan)
    for row, (places, values) in zip(y, seeds, strict=True):
        row[np.searchsorted(x, places)] = values
    hidden = np.isinf(y)
    mark(ax, x[hidden.any(axis=0)], pen.colour)
    if ax.get_yscale() == "log":
        mark(ax, x[(y == 0).any(axis=0)], pen.colour, "zero")
        hidden |= y <= 0
    y[hidden] = np.nan
    known = ~np.isnan(y).all(axis=0)
    x, y = x[known], y[:, known].clip(-LARGEST, LARGEST)

    middle = np.nanmedian(y, axis=0) if len(x) else x
    style = pen.line(markers=len(x) == 1)
    zigzags = _is_zigzag(ax, middle)
    if zigzags and smooth:
        _draw_outliers(ax, x, middle, pen.colour)
        x, y = _bucket_means(x[None])[0], _bucket_means(y, ax.get_yscale() == "log")
        middle = np.nanmedian(y, axis=0)
        ax.set_gid(SMOOTHED)
    elif zigzags:
        style |= {"lw": 0.7, "zorder": 1.9}
    kept = thin(middle)
    ax.plot(x[kept], middle[kept], label=as_text(label), **style)
    if len(seeds) > 1 and len(x):
        low, high = np.nanmin(y, axis=0), np.nanmax(y, axis=0)
        kept = np.union1d(thin(low), thin(high))
        ax.fill_between(x[kept], low[kept], high[kept], color=pen.colour, alpha=0.2, lw=0)


def _is_zigzag(ax: Axes, values: Values) -> bool:
    """Whether a line would fill a band: it is dense, and typically jumps by much of its range."""
    if len(values) < 2 * ZIGZAG_BUCKETS:
        return False
    heights = np.log(values) if ax.get_yscale() == "log" else values
    jump = np.median(abs(np.diff(heights)))
    is_visible = jump > 0.02 * (1 if ax.get_yscale() == "log" else np.median(abs(values)))
    return bool(is_visible and jump * len(values) > 30 * np.ptp(np.quantile(heights, [0.02, 0.98])))


def _draw_outliers(ax: Axes, x: Values, values: Values, colour: str) -> None:
    """The points that lie ten typical jumps from the median of their neighbours."""
    heights = np.log(values) if ax.get_yscale() == "log" else values
    around = pd.Series(heights).rolling(13, center=True, min_periods=1).median().to_numpy()
    distances = abs(heights - around)
    farthest = np.argsort(distances)[-ZIGZAG_BUCKETS:]
    shown = farthest[distances[farthest] > 10 * np.median(abs(np.diff(heights)))]
    ax.plot(x[shown], values[shown], ".", color=colour, ms=3)


def _bucket_means(rows: Values, geometric: bool = False) -> Values:
    """A bucket holds a multiple of 6 points, and so as many sublayers of each kind."""
    starts = np.arange(0, rows.shape[1] - 5, 6 * max(rows.shape[1] // (6 * ZIGZAG_BUCKETS), 1))
    heights = np.log(rows) if geometric else rows
    with np.errstate(invalid="ignore"):
        sums = np.add.reduceat(np.nan_to_num(heights), starts, axis=1)
        means: Values = sums / np.add.reduceat(~np.isnan(rows), starts, axis=1, dtype=np.float64)
    return np.exp(means) if geometric else means


def draw_estimates(ax: Axes, x: Any, table: pd.DataFrame, column: str, **style: Any) -> None:
    """Means with their intervals. Those of two seeds are vast, and do not widen the view."""
    ax.plot(x, table[column], **style)
    bounds = zip(x, table[f"{column}_low"], table[f"{column}_high"], strict=True)
    bars = [[(at, low), (at, high)] for at, low, high in bounds if np.isfinite(high)]
    ax.add_collection(LineCollection(bars, colors=style["color"], lw=1, alpha=0.6), autolim=False)
    if bars and table[f"{column}_n"].min() > 2:
        ax.update_datalim(np.concatenate(bars))


def lines_of(
    study: Study, groups: pd.DataFrame, name: str = "series"
) -> list[tuple[list[str], Pen, str]]:
    """Each group's files, pen and label."""
    files = study.runs.groupby("group")["file"].agg(list)
    labels = group_labels(groups, name, rates=name != "model")
    return [
        (files[group.group], pen, label if name == "model" else label + _cut_short(group))
        for group, pen, label in zip(
            rows(groups), pens(study, groups["scheme"]), labels, strict=True
        )
    ]


def _cut_short(group: Any) -> str:
    return f" ({group.outcome})" if group.diverged or group.interrupted else ""


def cap_losses(ax: Axes, study: Study) -> None:
    """A diverged run leaves through the top, so that it does not flatten the others."""
    low, high = ax.dataLim.intervaly
    ceiling = 1.6 * study.runs["initial_loss"].replace(np.inf, np.nan).max()
    if low < ceiling < high:
        ax.set_ylim(low - 0.05 * (ceiling - low), ceiling)


def draw_levels(
    ax: Axes, groups: pd.DataFrame, always: Sequence[str] = (), vertical: bool = False
) -> None:
    """The task's loss levels that the groups share: those in view, and those named."""
    low, high = ax.get_xlim() if vertical else ax.get_ylim()
    drawn: list[float] = []
    for column, name in LEVELS.items():
        levels = groups[column].dropna().unique()
        if len(levels) != 1 or not (column in always or low < levels[0] < high):
            continue
        if np.isclose(drawn, levels[0], rtol=0.005).any():  # one token may be no help
            continue
        drawn.append(levels[0])
        (ax.axvline if vertical else ax.axhline)(levels[0], color=GREY, lw=0.8, ls=":", zorder=1)
        ax.annotate(
            name,
            (levels[0], 1) if vertical else (1, levels[0]),
            xycoords=ax.get_xaxis_transform() if vertical else ax.get_yaxis_transform(),
            xytext=(0, 6) if vertical else (2, 0),
            textcoords="offset points",
            ha="center" if vertical else "left",
            va="center",
            color=GREY,
            fontsize="x-small",
        )
