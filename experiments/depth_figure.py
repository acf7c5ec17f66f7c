"""The figure of a study that tuned.py has run: the held-out loss against depth, for each task."""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.axes import Axes

import depthscope


def draw_task(study: depthscope.Study, groups: pd.DataFrame, ax: Axes) -> None:
    """A line has the means over seeds. Wider models stand at the depth that has their size."""
    is_narrow = groups["width"] == groups["width"].iloc[0]
    for scheme, rows in groups[is_narrow].groupby("scheme", sort=False):
        style = depthscope.line_style(study, str(scheme))
        style.update(marker="o", label=scheme)
        ax.plot(rows["depth"], rows["eval_loss"], **style)
    if not is_narrow.all():
        deepest, wide = groups[is_narrow].sort_values("depth").iloc[-1], groups[~is_narrow]
        depths = wide["parameters"] * deepest["depth"] / deepest["parameters"]
        ax.plot(depths, wide["eval_loss"], "x--", color="grey", label="2 wider blocks, equal size")
    if (level := groups["one_token_loss"].iloc[0]) < 1.5 * groups["eval_loss"].max():
        ax.axhline(level, color="grey", linestyle=":", label="no blocks")
    ax.set(xscale="log", xlabel=depthscope.axis_label("depth"), title=groups["task"].iloc[0])
    ticks = sorted(set(groups["depth"]))
    ax.set_xticks(ticks, [f"{depth:,}" for depth in ticks])
    ax.minorticks_off()


def write_depth_figure(folder: Path) -> None:
    study = depthscope.load(folder / "runs")
    groups = study.groups.assign(
        **{name: "" for name in ("task", "width") if name not in study.groups}
    )
    tasks = [rows for _, rows in groups.groupby("task")]
    with depthscope.style():
        size = (3 + 3.6 * len(tasks), 3.6)
        figure, axes = plt.subplots(
            1, len(tasks), figsize=size, layout="constrained", squeeze=False
        )
        for rows, ax in zip(tasks, axes[0], strict=True):
            draw_task(study, rows, ax)
        axes[0, 0].set_ylabel(depthscope.axis_label("eval_loss"))
        figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside right center")
        figure.savefig(folder / "depth.png", dpi=110)
