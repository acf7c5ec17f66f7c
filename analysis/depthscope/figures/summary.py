"""One row for each group: the view that stays readable with many schemes."""

import numpy as np
from matplotlib.axes import Axes

from depthscope.figures.axes import plain_log_ticks, prepare
from depthscope.figures.labels import as_text, axis_label, group_labels, is_logarithmic, wrapped
from depthscope.figures.lines import draw_levels
from depthscope.figures.style import GREY, scheme_pen
from depthscope.loading.study import Study
from depthscope.notation import rows


def dot_plot(
    study: Study, column: str = "final_loss", ax: Axes | None = None, diagnoses: bool = True
) -> Axes:
    """A mean with its interval for each group, and its diagnosis in the margin.

    The column is one of `study.groups`, or a difference or factor of `study.pairs`; differences
    between best rates take the place of those if the study has any.
    """
    paired = column not in study.groups
    table = study.groups
    if paired:
        table = study.pairs if study.best_pairs.empty else study.best_pairs
    if column not in table:
        raise KeyError(f"neither study.groups nor study.pairs has a column {column}")
    table = table.sort_values("depth", kind="stable")
    ax = prepare(ax)
    for last_of_depth in np.flatnonzero(np.diff(table["depth"])):
        ax.axhline(last_of_depth + 0.5, color=GREY, lw=0.5)
    logarithmic = is_logarithmic(study, column)
    ax.set_xscale("log" if logarithmic else "linear")
    ax.set_ylim(len(table) - 0.4, -0.6)
    ax.set_yticks(range(len(table)), [as_text(label, 60) for label in group_labels(table)])

    bars, outcomes = [], study.groups.set_index("group")["outcome"]
    for y, row in enumerate(rows(table)):
        pen = scheme_pen(study, row.scheme)
        mean, low, high = (getattr(row, column + end) for end in ("", "_low", "_high"))
        if np.isfinite(mean) and (mean > 0 or not logarithmic):
            ax.plot(mean, y, pen.marker, color=pen.colour, ms=5)
            bars.append(([low, high], [y, y], pen.colour))
        else:
            _margin_text(ax, 0.02, y, "0" if mean == 0 else "no value")
        if diagnoses:
            _margin_text(ax, 1.02, y, outcomes[row.group])
    if paired:
        ax.axvline(1 if logarithmic else 0, color=GREY, lw=0.8)
    elif column.endswith("_loss"):
        draw_levels(ax, table, ["one_token_loss"], vertical=True)
    if not bars and logarithmic:
        ax.set_xlim(0.1, 10)
    plain_log_ticks(ax, "x")
    if not paired and (table[f"{column}_n"] == 2).any():  # two seeds give vast intervals
        ax.set_xlim(ax.get_xlim())
    for x, heights, colour in bars:
        ax.plot(x, heights, color=colour, lw=1.2)
    ax.set_xlabel(wrapped(axis_label(column), 24 if len(ax.figure.axes) > 2 else 48))
    ax.tick_params(axis="y", length=0)
    return ax


def _margin_text(ax: Axes, x: float, y: int, text: str) -> None:
    ax.text(x, y, text, transform=ax.get_yaxis_transform(), va="center", color=GREY, size="small")
