"""Runs depthscope's studies, loads their run files, and draws them.

The package calls the `depthscope` command. It takes the one named in `DEPTHSCOPE_EXECUTABLE`, or
else the one installed with it, or else the one on `PATH`. Each function that draws takes a study
and an optional `ax`, and returns the axes.
"""

from depthscope.executable import DepthscopeError
from depthscope.figures.depth import (
    against_depth,
    against_option,
    rate_curves,
    scaling,
    stability_map,
)
from depthscope.figures.labels import axis_label
from depthscope.figures.layers import heat_map, layer_profile
from depthscope.figures.pretrained import block_profile
from depthscope.figures.style import CORE_COLOURS, PALETTE, STYLE, line_style, style
from depthscope.figures.summary import dot_plot
from depthscope.figures.training import against_step, loss_curves
from depthscope.loading.study import Study, load
from depthscope.report.writing import write_report
from depthscope.running.launch import run, search

__all__ = [
    "CORE_COLOURS",
    "PALETTE",
    "STYLE",
    "DepthscopeError",
    "Study",
    "against_depth",
    "against_option",
    "against_step",
    "axis_label",
    "block_profile",
    "dot_plot",
    "heat_map",
    "layer_profile",
    "line_style",
    "load",
    "loss_curves",
    "rate_curves",
    "run",
    "scaling",
    "search",
    "stability_map",
    "style",
    "write_report",
]
