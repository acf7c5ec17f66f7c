"""Statistics along the layers."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm, Normalize
from matplotlib.ticker import FuncFormatter, MaxNLocator
from numpy.typing import NDArray

from depthscope.figures.lines import bucket_edges, draw_seeds, lines_of
from depthscope.figures.style import GREY, axis_label, finish, is_logarithmic, prepare
from depthscope.recording import Step, Values, open_recording
from depthscope.study import Study

NON_FINITE = "#E4002B"
MOST_CELLS = 300  # along each side of a heat map


def layer_profile(
    study: Study, stat: str = "stream_variance", step: Step = 0, ax: Axes | None = None
) -> Axes:
    """A statistic against the layer: a line for each group, with the range of its seeds.

    With several depths the layers are shown as a share of the whole.
    """
    groups = study.groups
    name = "series"
    if step == 0:  # training options make no difference yet
        name = "model"
        groups = groups.sort_values("runs", ascending=False, kind="stable")
        groups = groups.drop_duplicates(["model", "depth"]).sort_index()
    relative = groups["depth"].nunique() > 1

    ax = prepare(ax)
    ax.set_yscale("log" if is_logarithmic(stat) else "linear")
    boundaries = set()
    for files, pen, label in lines_of(study, groups, name):
        seeds = []
        for file in files:
            with open_recording(file) as run:
                if (values := run.row(stat, step)) is not None:
                    unit = max(len(values) - 1, 1) if relative else 1
                    seeds.append((np.arange(len(values)) / unit, values))
                    boundaries.add((run.first_decoder_layer() - 0.5) / unit)
        if seeds:
            draw_seeds(ax, seeds, pen, label)
    if not boundaries:
        raise KeyError(f"no run has recorded {stat} at step {step}")

    x_label = "share of the sublayers" if relative else "sublayer"
    if len(boundaries) == 1 and (boundary := boundaries.pop()) > 0:
        ax.axvline(boundary, color=GREY, lw=0.7)
        x_label += " (encoder | decoder)"
    if not relative:
        ax.xaxis.set_major_locator(
            MaxNLocator(5 if ax.dataLim.x1 < 5e4 else 3, integer=True, steps=[1, 2, 5, 10])
        )
        ax.xaxis.set_major_formatter("{x:,.0f}")
    return finish(ax, x_label, axis_label(stat))


def heat_map(
    study: Study,
    stat: str = "stream_grad_norm",
    run: str | None = None,
    ax: Axes | None = None,
    colorbar: bool = True,
) -> Axes:
    """A statistic over layer and recorded step, for one run: by default the study's first.

    Non-finite values are red.
    """
    runs = study.runs if run is None else study.runs[study.runs["run"] == run]
    if runs.empty:
        raise KeyError(run)
    with open_recording(runs["file"].iloc[0]) as recording:
        steps = recording.steps
        if not recording.has(stat) or not steps:
            raise KeyError(f"the run has not recorded {stat}")
        parts = []
        for block in recording.blocks(stat):
            layer_edges = bucket_edges(block.shape[1], MOST_CELLS)
            parts.append(_extremes(block, layer_edges, is_logarithmic(stat)))
    step_edges = bucket_edges(len(steps), MOST_CELLS)
    values = _extremes(np.concatenate(parts).T, step_edges, is_logarithmic(stat))

    ax = prepare(ax)
    ax.grid(False)
    x, y = step_edges - 0.5, layer_edges - 0.5
    shown = np.ma.masked_invalid(values)
    logarithmic = is_logarithmic(stat) and bool((shown > 0).any())
    mesh = ax.pcolormesh(
        x, y, shown, norm=LogNorm() if logarithmic else Normalize(), rasterized=True
    )
    if np.isinf(values).any():
        broken = np.ma.masked_where(~np.isinf(values), np.ones_like(values))
        ax.pcolormesh(x, y, broken, cmap=ListedColormap([NON_FINITE]), rasterized=True)
    ax.xaxis.set_major_locator(MaxNLocator(7, integer=True, min_n_ticks=1))
    names = dict(enumerate(steps))
    ax.xaxis.set_major_formatter(FuncFormatter(lambda index, _: str(names.get(index, ""))))
    ax.yaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    if colorbar:
        ax.figure.colorbar(mesh, ax=ax, label=axis_label(stat))
    return finish(ax, "recorded step", "sublayer")


def _extremes(rows: Values, edges: NDArray[np.int64], logarithmic: bool) -> Values:
    """Of each bucket, the value farthest from its row's median, so that spikes and dips stay."""
    low = np.fmin.reduceat(rows, edges[:-1], axis=1)
    high = np.fmax.reduceat(rows, edges[:-1], axis=1)
    finite = np.where(np.isfinite(rows), rows, np.nan)
    finite[np.isnan(finite).all(axis=1)] = 0
    with np.errstate(all="ignore"):
        middle = np.nanmedian(finite, axis=1, keepdims=True)
        dips = middle / low > high / middle if logarithmic else middle - low > high - middle
    return np.where(dips & ~np.isinf(high), low, high)
