"""Statistics along the training steps."""

from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from depthscope.figures.axes import (
    finish,
    prepare,
)
from depthscope.figures.labels import axis_label, is_logarithmic
from depthscope.figures.lines import cap_losses, draw_levels, draw_seeds, lines_of
from depthscope.loading.recording import Recording, Values
from depthscope.loading.study import Study

Reduction = Literal["first", "last", "mean", "max"]


def loss_curves(study: Study, ax: Axes | None = None) -> Axes:
    """The training loss of each group, with the range of its seeds and the task's levels."""
    ax = prepare(ax)
    _draw_curves(study, "loss", "mean", ax)
    floor = ["floor_loss"] if study.groups["beat_one_token"].any() else []
    draw_levels(ax, study.groups, ["baseline_loss", "one_token_loss", *floor])
    cap_losses(ax, study)
    return finish(ax, "Training step", axis_label("loss"))


def against_step(
    study: Study, stat: str = "model_update", reduce: Reduction = "mean", ax: Axes | None = None
) -> Axes:
    """A statistic against the step, on an axis that spreads out the first steps.

    One that has a value for each layer is reduced over the stack under the head.
    """
    ax = prepare(ax)
    ax.set_yscale("log" if is_logarithmic(study, stat) else "linear")
    by_layer = _draw_curves(study, stat, reduce, ax)
    last = max(ax.dataLim.x1, 1)
    ax.set_xscale("symlog", linthresh=1, linscale=0.3)
    multiples = (1, 2, 5) if last <= 100 else (1, 3) if last <= 1000 else (1,)
    ticks = [0, *(m * 10**e for e in range(10) for m in multiples if m * 10**e <= last)]
    ax.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    ax.xaxis.set_minor_locator(NullLocator())
    ax.set_xlim(0.8 if stat == "model_update" else -0.1, 1.1 * last)
    finish(ax, "Training step", axis_label(f"{stat}:{reduce}" if by_layer else stat))
    if stat == "loss_scale":
        ax.set_yscale("log", base=2)
    return ax


def _draw_curves(study: Study, stat: str, reduce: Reduction, ax: Axes) -> bool:
    """Returns whether the statistic had to be reduced."""
    by_layer = None
    for files, pen, label in lines_of(study, study.groups):
        seeds = []
        for file in files:
            with study.recording(file) as run:
                if not run.has(stat):
                    continue
                by_layer = run.is_by_layer(stat)
                seeds.append(curve_of(run, stat, reduce))
        if seeds:
            draw_seeds(ax, seeds, pen, label)
    if by_layer is None:
        raise KeyError(f"no run has recorded {stat}")
    return by_layer


def curve_of(run: Recording, stat: str, reduce: Reduction) -> tuple[Values, Values]:
    """The steps and values of any statistic."""
    steps, values = _reduced(run, stat, reduce) if run.is_by_layer(stat) else run.curve(stat)
    start = 1 if stat == "model_update" else 0  # it is 0 at step 0 by definition
    return steps[start:], values[start:]


def _reduced(run: Recording, stat: str, reduce: Reduction) -> tuple[Values, Values]:
    start = run.first_decoder_layer()
    parts = [_reduce_rows(rows[:, start:], reduce) for rows in run.blocks(stat)]
    return np.array(run.steps, dtype=np.float64), np.concatenate([np.empty(0), *parts])


def _reduce_rows(rows: Values, reduce: Reduction) -> Values:
    """Leaves out NaN, which a row without any other value stays."""
    known = ~np.isnan(rows)
    reduced: Any
    if reduce == "max":
        reduced = np.fmax.reduce(rows, axis=1)
    elif reduce == "mean":
        with np.errstate(invalid="ignore", over="ignore"):
            reduced = np.nansum(rows, axis=1) / known.sum(axis=1)
    else:
        index = known.argmax(axis=1) if reduce == "first" else -1 - known[:, ::-1].argmax(axis=1)
        reduced = rows[np.arange(len(rows)), index]
    return np.asarray(reduced, dtype=np.float64)
