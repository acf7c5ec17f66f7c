"""Small multiples: which lines share a panel, and the panels laid out as one figure."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from depthscope.figures.axes import (
    legend_below,
    legend_columns,
    legend_entries,
)
from depthscope.figures.labels import as_text

MOST_LINES = 6
MOST_PANELS = 24
LEGEND_LINE = 0.16  # inches

T = TypeVar("T")


@dataclass(frozen=True)
class Panel:
    title: str
    draw: Callable[[Axes], object]
    variant: str = ""  # what all its lines have in common, and their labels need not repeat


def spread(values: Sequence[T], most: int) -> list[T]:
    """At most that many of the values, evenly spaced, and always the last."""
    places = np.linspace(len(values) - 1, 0, min(len(values), max(most, 1))).round()
    return [values[int(place)] for place in reversed(places)]


def split_lines(table: pd.DataFrame, column: str) -> list[tuple[str, list[str]]]:
    """Deals the names in a column out to panels: by variant if schemes share variants."""
    lines = table.drop_duplicates(column)
    by_variant: dict[str, list[str]] = {}
    for name, scheme in zip(lines[column], lines["scheme"], strict=True):
        variant = name.removeprefix(f"{scheme} / ") if name != scheme else ""
        by_variant.setdefault(variant, []).append(name)
    if len(lines) <= MOST_LINES or len(lines) < 2 * len(by_variant):
        by_variant = {"": list(lines[column])}
    return [
        (variant, [names[index] for index in part])
        for variant, names in by_variant.items()
        for part in np.array_split(range(len(names)), math.ceil(len(names) / MOST_LINES))
    ]


def lay_out(
    panels: Sequence[Panel], columns: int = 0, size: tuple[float, float] = (3.1, 2.5)
) -> Figure:
    """One legend below the panels if they agree on it, and otherwise one below each."""
    count = len(panels)
    if not columns:
        columns = count if count <= 3 else 2 if count == 4 else 3 if count in (5, 6, 9) else 4
    lines = math.ceil(count / columns)
    figure = Figure(layout=ConstrainedLayoutEngine(h_pad=0.07, w_pad=0.07))
    axes = [figure.add_subplot(lines, columns, index + 1) for index in range(count)]
    legends = []
    for panel, ax in zip(panels, axes, strict=True):
        panel.draw(ax)
        ax.set_title(as_text(panel.title, 38))
        shared = f" / {as_text(panel.variant)}" if panel.variant else ""
        legends.append({k.replace(shared, ""): line for k, line in legend_entries(ax).items()})
        if (legend := ax.get_legend()) is not None:
            legend.remove()
    if len({ax.get_ylabel() for ax in axes}) == 1:
        for index, ax in enumerate(axes):
            if index % columns:
                ax.set_ylabel("")
        _share_y(axes)

    width, height = (4.8, 3.2) if count == 1 else size
    width, height = columns * width + 0.3, lines * height
    figure.set_size_inches(width, height)
    merged = {label: line for legend in legends for label, line in legend.items()}
    if _one_legend_will_do(legends, merged):
        if merged:
            across = legend_columns(list(merged), width)
            figure.legend(merged.values(), merged, loc="outside lower center", ncols=across)
            height += LEGEND_LINE * math.ceil(len(merged) / across)
    else:
        for index, (ax, entries) in enumerate(zip(axes, legends, strict=True)):
            if index % columns and _looks(entries) == _looks(legends[index - 1]):
                continue
            legend_below(ax, entries)
        tallest = max(sum(label.count("\n") + 1 for label in entries) for entries in legends)
        height += lines * LEGEND_LINE * tallest
    figure.set_size_inches(width, height)
    return figure


def _looks(legend: dict[str, Any]) -> set[tuple[str, tuple[str, ...]]]:
    return {
        (label, (line.get_color(), line.get_linestyle(), line.get_marker()))
        for label, line in legend.items()
    }


def _one_legend_will_do(legends: list[dict[str, Any]], merged: dict[str, Any]) -> bool:
    """Whether labels and looks go together one to one, and are few."""
    pairs = {pair for legend in legends for pair in _looks(legend)}
    return len(pairs) == len(merged) == len({look for _, look in pairs}) <= MOST_LINES + 2


def _share_y(axes: list[Axes]) -> None:
    """One y range for panels of one quantity, unless that would flatten most of them."""
    forward = axes[0].yaxis.get_transform()
    if any(ax.patches or not ax.lines for ax in axes):  # maps have their own axes
        return
    limits = np.array([ax.get_ylim() for ax in axes])
    whole = np.array([limits.min(), limits.max()])
    spans = [np.ptp(forward.transform(pair)) for pair in limits]
    if np.ptp(forward.transform(whole)) < 3 * np.median(spans):
        for ax in axes:
            ax.set_ylim(*whole)
