"""Statistics along the layers."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import FuncNorm, ListedColormap, LogNorm, Normalize
from matplotlib.ticker import FuncFormatter, MaxNLocator
from numpy.typing import NDArray

from depthscope.figures.axes import (
    finish,
    prepare,
)
from depthscope.figures.labels import axis_label, is_logarithmic, wrapped
from depthscope.figures.lines import bucket_edges, draw_seeds, lines_of
from depthscope.figures.style import GREY
from depthscope.loading.recording import Step, Values
from depthscope.loading.study import Study
from depthscope.loading.tables import distinct_models

NON_FINITE = "#E4002B"
MOST_CELLS = 300  # along each side of a heat map
_STEP_LABEL = "Training step (recorded steps only)"
_COSINE_NOISE = 1e-7  # float32 resolves no smaller distance from 1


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
        groups = distinct_models(groups)
    relative = groups["depth"].nunique() > 1

    ax = prepare(ax)
    ax.set_yscale("log" if is_logarithmic(study, stat) else "linear")
    boundaries = set()
    for files, pen, label in lines_of(study, groups, name):
        seeds = []
        for file in files:
            with study.recording(file) as run:
                if (values := run.row(stat, step)) is not None:
                    unit = max(len(values) - 1, 1) if relative else 1
                    seeds.append((np.arange(len(values)) / unit, values))
                    boundaries.add((run.first_decoder_layer() - 0.5) / unit)
        if seeds:
            draw_seeds(ax, seeds, pen, label, smooth=True)
    if not boundaries:
        raise KeyError(f"no run has recorded {stat} at step {step}")

    x_label = "Relative depth" if relative else "Sublayer"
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
    scale_of: Sequence[str] = (),
) -> Axes:
    """A statistic over layer and recorded step, for one run: by default the study's first.

    Non-finite values are red. The colour scale also covers the runs that `scale_of` names.
    """
    runs = study.runs if run is None else study.runs[study.runs["run"] == run]
    if runs.empty:
        raise KeyError(run)
    steps, step_edges, layer_edges, values = _cells(study, runs["file"].iloc[0], stat)
    others = study.runs["file"][study.runs["run"].isin(scale_of)]
    covered = [_cells(study, file, stat)[-1].ravel() for file in others] or [values.ravel()]

    ax = prepare(ax)
    ax.grid(False)
    x, y = step_edges - 0.5, layer_edges - 0.5
    shown = np.ma.masked_invalid(values)
    scale = _colour_scale(
        np.ma.masked_invalid(np.concatenate(covered)).compressed(),
        stat,
        is_logarithmic(study, stat),
    )
    mesh = ax.pcolormesh(x, y, shown, norm=scale, rasterized=True)
    if np.isinf(values).any():
        broken = np.ma.masked_where(~np.isinf(values), np.ones_like(values))
        ax.pcolormesh(x, y, broken, cmap=ListedColormap([NON_FINITE]), rasterized=True)
    ax.xaxis.set_major_locator(MaxNLocator(7, integer=True, min_n_ticks=1))
    names = dict(enumerate(steps))
    ax.xaxis.set_major_formatter(FuncFormatter(lambda index, _: str(names.get(index, ""))))
    ax.yaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    if colorbar:
        bar = ax.figure.colorbar(mesh, ax=ax, label=wrapped(axis_label(stat)))
        if isinstance(scale, FuncNorm):
            nines = [0.0, 0.5, *(1 - 10.0**-digits for digits in range(1, 7))]
            low, high = mesh.get_clim()
            ticks = [tick for tick in nines if low <= tick <= high]
            bar.set_ticks(ticks, labels=[f"{tick:.6g}" for tick in ticks])
    # Above the sublayers in which tokens collapse, there would be nothing but one colour.
    varying = np.flatnonzero((1 - shown > 10 * _COSINE_NOISE).any(axis=1))
    if isinstance(scale, FuncNorm) and len(varying) > 0 and 3 * varying[-1] < len(values) - 2:
        ax.set_ylim(-0.5, y[int(1.5 * varying[-1]) + 2])
        return finish(ax, _STEP_LABEL, "Sublayer (later ones are alike)")
    return finish(ax, _STEP_LABEL, "Sublayer")


def _cells(
    study: Study, file: str, stat: str
) -> tuple[list[int], NDArray[np.int64], NDArray[np.int64], Values]:
    """The recorded steps, the edges of the cells along them and along the layers, and the cells."""
    logarithmic = is_logarithmic(study, stat)
    with study.recording(file) as recording:
        steps = recording.steps
        if not recording.has(stat) or not steps:
            raise KeyError(f"the run has not recorded {stat}")
        layer_edges = bucket_edges(recording.layers, MOST_CELLS)
        parts = [_extremes(block, layer_edges, logarithmic) for block in recording.blocks(stat)]
    step_edges = bucket_edges(len(steps), MOST_CELLS)
    return (
        steps,
        step_edges,
        layer_edges,
        _extremes(np.concatenate(parts).T, step_edges, logarithmic),
    )


def _colour_scale(values: Values, stat: str, logarithmic: bool) -> Normalize:
    """Spans the middle 96% of the cells, so that a few extreme ones do not flatten the rest."""
    if logarithmic and (values > 0).any():
        return LogNorm(*np.quantile(values[values > 0], [0.02, 0.98]))
    if not values.size:
        return Normalize()
    low, high = np.quantile(values, [0.02, 0.98])
    if "similarity" not in stat or high < 0.99 or low > 1 - _COSINE_NOISE:
        return Normalize(low, high)
    # Collapsed tokens differ only in their count of nines.
    nines = (
        lambda cosine: -np.log10(np.maximum(1 - cosine, _COSINE_NOISE)),
        lambda n: 1 - 10.0**-n,
    )
    return FuncNorm(nines, min(low, 0.9), min(high, 1 - _COSINE_NOISE))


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
