"""A released model block by block, beside the same architecture at initialisation."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from depthscope.figures.axes import (
    finish,
    prepare,
)
from depthscope.figures.labels import axis_label, is_logarithmic
from depthscope.figures.lines import draw_seeds
from depthscope.figures.style import DASHES, GREY, Pen, scheme_pen
from depthscope.loading.recording import Values
from depthscope.loading.study import Study
from depthscope.notation import rows

# How a block's value follows from its sublayers'. Any other statistic is that of its output.
_OVER_SUBLAYERS: dict[str, Any] = {
    "stream_max_abs": np.max,
    "angular_distance": np.sum,
    "attention_sink": np.fmax.reduce,  # the feed-forward sublayer has NaN
}
_FRESH = Pen(GREY, DASHES[1], "o")


def block_profile(
    study: Study, stat: str = "stream_max_abs", group: int | None = None, ax: Axes | None = None
) -> Axes:
    """A statistic at step 0 against the block, for a group of `study.pretrained`: by default the
    first. If the study has that architecture with fresh weights, it is drawn too."""
    models = [model for model in rows(study.pretrained) if group in (None, model.group)]
    if not models:
        raise KeyError("the study has no such pretrained model")
    model = models[0]
    released = _seeds(study, model.group, stat)
    if not released:
        raise KeyError(f"the model's runs have not recorded {stat}")
    ax = prepare(ax)
    ax.set_yscale("log" if is_logarithmic(study, stat) else "linear")
    if stat == "skip_loss":  # the first and last blocks would flatten the others
        ax.set_yscale("symlog", linthresh=0.1)
        ax.yaxis.set_major_formatter("{x:g}")
    state = "altered" if model.alterations else "as released"
    draw_seeds(ax, released, scheme_pen(study, model.scheme), state)
    if fresh := _seeds(study, model.fresh_group, stat):
        draw_seeds(ax, fresh, _FRESH, "at initialisation")
    if stat == "stream_max_abs" and np.isfinite(model.massive_from_block):
        ax.axvline(model.massive_from_block, color=GREY, lw=0.7, ls=":")
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    return finish(ax, "Block", axis_label(stat))


def _seeds(study: Study, group: float, stat: str) -> list[tuple[Values, Values]]:
    seeds = []
    for file in study.runs["file"][study.runs["group"] == group]:
        with study.recording(file) as run:
            if (row := run.row(stat, 0)) is None:
                continue
            blocks = row.reshape(-1, run.layers_per_block())
        values = _OVER_SUBLAYERS[stat](blocks, axis=1) if stat in _OVER_SUBLAYERS else blocks[:, -1]
        seeds.append((np.arange(len(values), dtype=np.float64), values))
    return seeds
