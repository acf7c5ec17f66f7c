"""What every figure does to its axes: grid, labels, legend and ticks."""

import math
from collections.abc import Iterable
from itertools import combinations
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.axis import Axis, YAxis
from matplotlib.font_manager import FontProperties
from matplotlib.ticker import FuncFormatter, Locator, NullLocator
from matplotlib.transforms import ScaledTranslation

from depthscope.figures.labels import wrapped
from depthscope.figures.style import GREY
from depthscope.notation import brief

SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def prepare(ax: Axes | None) -> Axes:
    if ax is None:
        import matplotlib.pyplot as plt  # choosing a backend is left until it is needed

        ax = plt.subplots(figsize=(5.5, 4.2), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="#e8e8e8", lw=0.6)
    ax.set_axisbelow(True)
    return ax


def finish(ax: Axes, x_label: str, y_label: str) -> Axes:
    ax.set(xlabel=x_label, ylabel=wrapped(y_label))
    plain_log_ticks(ax, "y")
    _uncover_lines(ax)
    if entries := legend_entries(ax):
        legend_below(ax, entries)
    return ax


def legend_below(ax: Axes, entries: dict[str, Any]) -> None:
    """Under the x label, where it can cover no data."""
    tick_lines = max((tick.get_text().count("\n") for tick in ax.get_xticklabels()), default=0)
    points = FontProperties(size=rcParams["axes.labelsize"]).get_size_in_points()
    label_room = (3.8 + 1.2 * tick_lines) * points / 72
    below = ax.transAxes + ScaledTranslation(0, -label_room, ax.figure.dpi_scale_trans)
    inches = ax.get_position().width * ax.figure.bbox.width / ax.figure.dpi
    ax.legend(
        entries.values(),
        entries,
        loc="upper left",
        bbox_to_anchor=(0, 0),
        bbox_transform=below,
        ncols=legend_columns(list(entries), inches),
        borderaxespad=0,
        borderpad=0,
        fontsize="small",
        frameon=False,
        handlelength=2.6,
    )


def legend_columns(labels: list[str], inches: float) -> int:
    """As many as fit, less those that would not shorten it."""
    longest = max(len(line) for label in labels for line in label.split("\n"))
    fitting = max(1, min(len(labels), int(inches / (0.55 + 0.06 * longest))))
    return math.ceil(len(labels) / math.ceil(len(labels) / fitting))


def legend_entries(ax: Axes) -> dict[str, Any]:
    """Each label's line; the grey ones, which explain marks, come last."""
    lines = [line for line in ax.lines if not str(line.get_label()).startswith("_")]
    lines.sort(key=lambda line: line.get_color() == GREY)
    return {str(line.get_label()): line for line in lines}


def _uncover_lines(ax: Axes) -> None:
    """Widens a line that a later one would hide, as Post-LN's variance of 1 under DeepNorm's."""
    ax.autoscale_view()
    lines = [line for line in ax.lines if line.get_transform() is ax.transData]
    paths = [(ax.transScale + ax.transLimits).transform(line.get_xydata()) for line in lines]
    for (under, a), (_, b) in combinations(zip(lines, paths, strict=True), 2):
        if len(a) and a.shape == b.shape and np.allclose(a, b, rtol=0, atol=0.004):
            under.set(
                lw=min(under.get_linewidth() + 1.8, 5), ms=min(under.get_markersize() + 2.5, 9)
            )


def plain_log_ticks(ax: Axes, which: str) -> None:
    """Gives a narrow logarithmic axis room, so that rounding noise does not look like a trend."""
    axis = ax.xaxis if which == "x" else ax.yaxis
    if axis.get_scale() != "log":
        return
    low, high = axis.get_minpos(), axis.get_data_interval()[1]
    if low < 1e-200 or high > 1e200:  # the usual margins would leave a double's range
        ax.update({f"{which}margin": 0})
        ax.update({f"{which}lim": (max(low, 1e-300) / 1e5, min(high, 1e300) * 1e5)})
    low, high = axis.get_view_interval()
    if high < 2 * low:
        middle = np.sqrt(low) * np.sqrt(high)
        ax.update({f"{which}lim": (middle / 1.42, middle * 1.42)})
    axis.set_major_locator(_LogTicks(most=7 if which == "y" else 5))
    axis.set_major_formatter(FuncFormatter(lambda value, _: _tick_label(value, axis)))
    axis.set_minor_locator(NullLocator())


class _LogTicks(Locator):
    """The densest of a few round series that gives no more than `most` ticks."""

    def __init__(self, most: int) -> None:
        self._most = most

    def __call__(self) -> list[float]:
        assert self.axis is not None
        low, high = sorted(self.axis.get_view_interval())
        powers = range(math.floor(math.log10(low)), math.floor(math.log10(high)) + 1)
        series: list[tuple[int, tuple[float, ...]]]
        series = [(1, leading) for leading in ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3))]
        series += [(stride, (1,)) for stride in (1, 2, 3, 5, 10, 20, 50, 100, 200)]
        for stride, leading in series:
            ticks = [m * 10.0**power for power in powers if power % stride == 0 for m in leading]
            if len(ticks := [tick for tick in ticks if low <= tick <= high]) <= self._most:
                break
        return ticks


def _tick_label(value: float, axis: Axis) -> str:
    low, high = axis.get_view_interval()
    if low > 1e-4 and high < (1e5 if isinstance(axis, YAxis) else 3e3):
        return f"{value:,g}"
    mantissa, exponent = f"{value:.1e}".split("e")
    factor = "" if mantissa == "1.0" else f"{float(mantissa):g}×"
    return factor + "10" + str(int(exponent)).translate(SUPERSCRIPTS)


def log_x_at(ax: Axes, values: Iterable[float]) -> None:
    """A logarithmic x axis, with ticks at the grid's own values as far as they have room."""
    grid = sorted(set(values))
    if grid[:1] == [0]:  # a rate of 0, which gets a short linear stretch before the others
        ax.set_xscale("symlog", linthresh=min(grid[1:], default=1), linscale=0.5)
    else:
        ax.set_xscale("log")
    places = ax.xaxis.get_transform().transform(np.array(grid, dtype=float))
    ticks, last = [], -np.inf
    room = np.ptp(places) * max(1 / 8, max((len(brief(value)) for value in grid), default=0) / 30)
    for value, place in zip(grid, places, strict=True):
        if place - last > room:
            ticks.append(value)
            last = place
    ax.set_xticks(ticks, [brief(tick) for tick in ticks])
    ax.xaxis.set_minor_locator(NullLocator())
