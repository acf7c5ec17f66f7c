"""What `compare` found, against depth, learning rate or another option."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.patches import Rectangle

from depthscope.figures.axes import (
    finish,
    legend_below,
    legend_entries,
    log_x_at,
    prepare,
)
from depthscope.figures.labels import as_text, axis_label, group_labels, is_logarithmic
from depthscope.figures.lines import cap_losses, draw_estimates, draw_levels, mark
from depthscope.figures.style import GREY, pens
from depthscope.loading.study import Study
from depthscope.loading.tables import longest
from depthscope.notation import blocks, brief, plus_minus, rows

_BEST = -1.0  # stands for a learning rate that was the best of several


def scaling(
    study: Study,
    quantity: str = "stream_variance:last",
    stack: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A quantity of `study.fits` against `study.against` on log axes, with its fit.

    Of an encoder-decoder it shows the decoder, unless `stack` is "encoder". Saturated values,
    which the fit leaves out, are hollow.
    """

    # Without a reduction it is the last sublayer, or else the only one that was fitted.
    fitted = list(study.fits.get("quantity", []))
    fallbacks = [quantity, f"{quantity}:last", *(q for q in fitted if q.startswith(f"{quantity}:"))]
    names = [name for name in fallbacks if name in fitted][:1]

    def chosen(table: pd.DataFrame) -> pd.DataFrame:
        stacks = ["encoder"] if stack == "encoder" else ["", "decoder"]
        return table[table["quantity"].isin(names) & table["stack"].isin(stacks)]

    if study.fits.empty or (fits := chosen(study.fits)).empty:
        raise KeyError(f"study.fits has no {quantity}; load(..., stats=[...]) chooses what it has")
    points = chosen(study.points)
    ax = prepare(ax)
    ax.set_yscale("log")
    log_x_at(ax, points["x"])
    for fit, pen in zip(rows(fits), pens(study, fits["scheme"]), strict=True):
        own = points[points["name"] == fit.name]
        mark(ax, own["x"][own["value_n"] < own["runs"]].to_numpy(), pen.colour)
        mark(ax, own["x"][own["value"] == 0].to_numpy(), pen.colour, "zero")
        own = own[own["value"] > 0]
        for saturated, part in own.groupby(own["saturated"] > 0):
            style = pen.line(markers=True) | {"ls": "", "mfc": "white" if saturated else pen.colour}
            draw_estimates(ax, part["x"], part, "value", **style)
        if fit.power_law:
            ends = np.array([fit.min_x, fit.max_x])
            ax.plot(ends, fit.prefactor * ends**fit.exponent, zorder=1.9, **pen.line())
        slope = f": slope {plus_minus(fit, 'exponent', 2)}".replace("-", "−")
        label = as_text(fit.name) + slope * fit.power_law
        ax.plot([], [], label=label, **pen.line(markers=True))
    if points["saturated"].any():
        ax.plot([], [], "o", color=GREY, mfc="white", ms=4, label="saturated, not fitted")
    return finish(ax, axis_label(study.against), axis_label(fits["quantity"].iloc[0]))


def against_depth(study: Study, column: str = "eval_loss", ax: Axes | None = None) -> Axes:
    """A column of `study.groups` against depth, each series at its best rate for that depth.

    A line joins two depths only if they were trained alike: for as many steps, and either at one
    learning rate or each at the best of several.
    """
    groups = longest(study.groups[study.groups["best_rate"] == 1], ["series", "depth"])
    swept = {(row.series, row.depth, row.steps) for row in rows(study.rates)}
    training = [
        (row.steps, _BEST if (row.series, row.depth, row.steps) in swept else np.nan_to_num(row.lr))
        for row in rows(groups)
    ]
    groups = groups.assign(training=pd.Series(training, groups.index, dtype=object))
    lines = [part for _, part in groups.groupby("series", sort=False)]
    labels = [line["series"].iloc[0] for line in lines]
    ax = _draw_against(study, lines, labels, "depth", column, prepare(ax))
    _name_training(ax, groups)
    return ax


def _name_training(ax: Axes, groups: pd.DataFrame) -> None:
    """Under each depth, what differs in how the depths were trained, if its runs agree on it."""
    by_depth = groups.groupby("depth")["training"].agg(set)
    if (by_depth.map(len) > 1).any():
        return
    steps, rates = zip(*by_depth.map(min), strict=True)
    labels = {}
    for depth, count, rate in zip(by_depth.index, steps, rates, strict=True):
        parts = [brief(depth)] + [f"{count:,} steps"] * (len(set(steps)) > 1)
        parts += [f"lr {brief(rate)}" if rate != _BEST else "best lr"] * (len(set(rates)) > 1)
        labels[depth] = "\n".join(parts)
    ticks = ax.get_xticks()
    ax.set_xticks(ticks, [labels[tick] for tick in ticks])
    if entries := legend_entries(ax):
        legend_below(ax, entries)


def against_option(study: Study, column: str = "eval_loss", ax: Axes | None = None) -> Axes:
    """A column of `study.groups` against `study.against`, at the best rate for each value."""
    groups = study.groups[study.groups["x"].notna()]
    if study.against != "lr":
        groups = groups[groups["best_rate"] == 1]
    lines = [part for _, part in groups.groupby("curve", sort=False)]
    labels = [line["curve"].iloc[0] for line in lines]
    return _draw_against(study, lines, labels, "x", column, prepare(ax))


def rate_curves(study: Study, column: str = "final_loss", ax: Axes | None = None) -> Axes:
    """A column of `study.groups` against the learning rate, for each series and depth."""
    groups = longest(study.groups[study.groups["steps"] > 0], ["series", "depth", "lr"])
    keys = ["series", "depth"]
    lines = [part for _, part in groups.groupby(keys, sort=False)]
    labels = group_labels(groups.drop_duplicates(keys), rates=False)
    return _draw_against(study, lines, labels, "lr", column, prepare(ax))


def stability_map(
    study: Study, ax: Axes | None = None, limits: tuple[float, float] | None = None
) -> Axes:
    """Depth × learning rate for one series: held-out loss and diagnosis, each best rate framed.

    Cells whose outcome is `healthy` are coloured by their loss, between `limits`.
    """
    groups = longest(study.groups[study.groups["steps"] > 0], ["series", "depth", "lr"])
    if groups["series"].nunique() != 1:
        names = ", ".join(groups["series"].unique())
        raise ValueError(f"a map shows one series that trained: select(series=...) from {names}")
    rates = sorted(groups["lr"].unique())
    depths = {group.depth: blocks(group) for group in rows(groups.sort_values("depth"))}
    scale = Normalize(*(limits or (groups["eval_loss"].min(), groups["eval_loss"].max())))

    ax = prepare(ax)
    ax.grid(False)
    for group in rows(groups):
        x, y = rates.index(group.lr), list(depths).index(group.depth)
        lines = [f"{group.eval_loss:.2f}"] if group.eval_loss_n else []
        face: Any = "#bbbbbb" if group.dead or group.unstable or group.past_limit else "#eeeeee"
        ink = "black"
        if group.outcome == "healthy":
            darkness = 0.9 - 0.7 * float(scale(group.eval_loss))
            face, ink = colormaps["YlGnBu"](darkness), "white" if darkness > 0.55 else "black"
        else:
            lines.append(group.outcome.split(", ")[-1])
        ax.add_patch(Rectangle((x - 0.48, y - 0.48), 0.96, 0.96, fc=face))
        if group.best_rate and group.healthy:
            ax.add_patch(Rectangle((x - 0.48, y - 0.48), 0.96, 0.96, fill=False, lw=1.3, zorder=2))
        size = "x-small" if len(lines) > 1 or not group.eval_loss_n else "small"
        ax.text(x, y, "\n".join(lines), ha="center", va="center", color=ink, fontsize=size)
    ax.set_xticks(range(len(rates)), [brief(rate) for rate in rates])
    ax.set_yticks(range(len(depths)), list(depths.values()))
    ax.set(xlim=(-0.52, len(rates) - 0.48), ylim=(-0.52, len(depths) - 0.48))
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    return finish(ax, axis_label("lr"), axis_label("depth"))


def _draw_against(
    study: Study, lines: list[pd.DataFrame], labels: list[str], x: str, column: str, ax: Axes
) -> Axes:
    ax.set_yscale("log" if is_logarithmic(study, column) else "linear")
    log_x_at(ax, [value for line in lines for value in line[x]])
    schemes = [line["scheme"].iloc[0] for line in lines]
    for line, label, pen in zip(lines, labels, pens(study, schemes), strict=True):
        line = line.sort_values(x)
        alike = line.get("training", line["steps"] * (study.against != "steps" or x != "x"))
        for number, (_, part) in enumerate(line.groupby((alike != alike.shift()).cumsum())):
            name = "_" if number else as_text(label)
            draw_estimates(ax, part[x], part, column, label=name, **pen.line(markers=True))
        failed = line[line["dead"] + line["unstable"] > 0]
        if failed[column].notna().any():
            ax.plot(failed[x], failed[column], pen.marker, color=pen.colour, mfc="white", ms=4)
            ax.plot([], [], "o", color=GREY, mfc="white", ms=4, label="dead or unstable")
        mark(ax, line[x][line["diverged"] > 0].to_numpy(), pen.colour, "no final loss")
    if column.endswith("_loss"):
        draw_levels(ax, study.groups)
        cap_losses(ax, study)
    return finish(ax, axis_label(study.against if x == "x" else x), axis_label(column))
