"""A failure from its onset on, and the branches that were tried against it."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.ticker import FuncFormatter, MaxNLocator

from depthscope.figures.axes import finish, prepare
from depthscope.figures.layers import MOST_CELLS, NON_FINITE
from depthscope.figures.lines import bucket_edges, cap_losses, draw_levels, draw_seeds
from depthscope.figures.style import GREY, PALETTE, Pen
from depthscope.loading.recording import Recording, Values
from depthscope.loading.study import Study
from depthscope.notation import brief, rows

_STEPS_BEFORE, _STEPS_AFTER, _USUAL_STEPS = 8, 14, 5  # recorded ones
_WIDEST_FACTOR = 1e3
_OUTER = {"param_grad_norm": "grad_norm", "update_ratio": "update_ratio"}
_PARENT = Pen("#222222", "-", "o")
_BRANCH_COLOURS = [colour for colour in PALETTE if colour != _PARENT.colour]
MOST_BRANCHES = len(_BRANCH_COLOURS)


def _with_onset(study: Study, run: str | None) -> Any:
    runs = study.runs[study.runs["onset_step"].notna()]
    found = rows(runs if run is None else runs[runs["run"] == run])
    if not found:
        raise KeyError(f"{run or 'no run of the study'} has {'no' if run else 'an'} onset")
    return found[0]


def onset_map(
    study: Study, stat: str = "param_grad_norm", run: str | None = None, ax: Axes | None = None
) -> Axes:
    """A statistic over block and step around a run's onset, as a factor on its earlier value.

    By default it shows the study's first run that has an onset. A ring marks the onset.
    """
    failed = _with_onset(study, run)
    with study.recording(failed.file) as recording:
        if not recording.has(stat):
            raise KeyError(f"the run has not recorded {stat}")
        at = int(np.searchsorted(recording.steps, failed.onset_step))
        steps = recording.steps[max(at - _STEPS_BEFORE, 0) : at + _STEPS_AFTER]
        before = min(at, _STEPS_BEFORE)
        values = np.array([recording.row(stat, step) for step in steps])
        blocks = recording.blocks_of_layers()
        factors = _by_block(_factors(values, before, recording.kinds()), blocks)
        embedding, head = (_outer(recording, p, stat, steps, before) for p in ("embedding", "head"))

    ax = prepare(ax)
    ax.grid(False)
    count = blocks[-1] + 1
    edges = bucket_edges(count, MOST_CELLS)
    band = max(count / 12, 1)
    y = np.array([-band, *edges, count + band]) - 0.5
    cells = np.vstack([embedding, np.fmax.reduceat(factors, edges[:-1], axis=1).T, head])
    x = np.arange(len(steps) + 1) - 0.5
    finite = np.where(np.isfinite(cells), cells, np.nan).clip(1 / _WIDEST_FACTOR, _WIDEST_FACTOR)
    widest = float(np.exp(np.nanmax(abs(np.log(finite)), initial=np.log(10))))
    scale = LogNorm(1 / widest, widest)
    mesh = ax.pcolormesh(
        x, y, np.ma.masked_invalid(finite), norm=scale, cmap="PuOr_r", rasterized=True
    )
    broken = np.ma.masked_where(~np.isinf(cells), np.ones_like(cells))
    ax.pcolormesh(x, y, broken, cmap=ListedColormap([NON_FINITE]), rasterized=True)
    ax.figure.colorbar(mesh, ax=ax, label="Factor", format=FuncFormatter(lambda v, _: brief(v)))

    outer = {"embedding": -(band + 1) / 2, "head": count + (band - 1) / 2}
    outer = outer if stat in _OUTER else {}
    place = outer.get(failed.onset_matrix.replace("final_norm", "head"), np.nan)
    place = blocks[int(failed.onset_layer)] if failed.onset_layer >= 0 else place
    ax.plot([before], [place], "o", mfc="none", mec="black", ms=11, mew=1.5, clip_on=False)
    ticks = MaxNLocator(4, integer=True).tick_values(0, count - 1)
    labels = {tick: f"{tick:,.0f}" for tick in ticks if 0 <= tick < count}
    labels |= {height: name for name, height in outer.items()}
    ax.set_yticks(list(labels), list(labels.values()))
    ax.set_ylim(*(y[[0, -1]] if outer else y[[1, -2]]))
    marked = range(before % 3, len(steps), 3)
    ax.set_xticks(marked, [str(steps[index]) for index in marked])
    return finish(ax, "Training step (recorded steps only)", "Block")


def _factors(values: Values, before: int, kinds: list[str]) -> Values:
    """Over each layer's median before the onset, or without one over that of its kind of layer."""
    positive = pd.DataFrame(values).where(np.isfinite(values) & (values > 0))
    usual = positive[max(before - _USUAL_STEPS, 0) : before].median()
    if usual.isna().all() and len(known := positive.dropna(how="all")):
        usual = known.iloc[0].groupby(kinds).transform("median")
    with np.errstate(all="ignore"):
        return np.where(np.isinf(values), np.inf, values.clip(min=0) / usual.to_numpy())


def _by_block(factors: Values, blocks: list[int]) -> Values:
    """The largest factor among each block's sublayers."""
    largest: Values = np.fmax.reduceat(factors, np.unique(blocks, return_index=True)[1], axis=1)
    return largest


def _outer(recording: Recording, part: str, stat: str, steps: list[int], before: int) -> Values:
    name = f"{part}_{_OUTER.get(stat)}"
    if not recording.has(name):
        return np.full(len(steps), np.nan)
    known, values = recording.curve(name)
    return _factors(values[np.searchsorted(known, steps), None], before, [part])[:, 0]


def onset_loss(study: Study, run: str | None = None, ax: Axes | None = None) -> Axes:
    """A run's training loss, with a line at its onset."""
    failed = _with_onset(study, run)
    ax = prepare(ax)
    with study.recording(failed.file) as recording:
        draw_seeds(ax, [recording.curve("loss")], _PARENT, "")
    ax.axvline(failed.onset_step, color=GREY, lw=0.8, ls="--")
    return _finish_losses(ax, study.where(group=failed.group))


def branch_curves(study: Study, parent: str | None = None, ax: Axes | None = None) -> Axes:
    """The training loss of a run and of its first nine branches: by default the first parent's."""
    parents = [row.parent for row in rows(study.branches) if parent in (None, row.parent)]
    if not parents:
        raise KeyError(f"the study has no branches of {parent or 'any run'}")
    own = study.branches[study.branches["parent"] == parents[0]]
    is_branch = own["branch_step"].notna()
    ax = prepare(ax)
    for row in rows(own[~is_branch]):
        with study.recording(row.file) as recording:
            draw_seeds(ax, [recording.curve("loss")], _PARENT, f"parent ({row.diagnosis})")
    for row, colour in zip(rows(own[is_branch]), _BRANCH_COLOURS, strict=False):
        with study.recording(row.file) as recording:
            steps, loss = recording.curve("loss")
        kept = steps >= row.branch_step
        since = f" from step {row.branch_step:.0f}" * (own["branch_step"].nunique() > 1)
        outcome = "rescued" if row.rescued == 1 else row.diagnosis
        label = f"{row.name}{since} ({outcome})"
        draw_seeds(ax, [(steps[kept], loss[kept])], Pen(colour, "-", "o"), label)
    return _finish_losses(ax, study.where(group=own["group"]))


def _finish_losses(ax: Axes, study: Study) -> Axes:
    draw_levels(ax, study.groups, ["baseline_loss"])
    cap_losses(ax, study)
    return finish(ax, "Training step", "Training loss")
