"""Loads depthscope's run files and draws them."""

from depthscope.figures.depth import (
    against_depth,
    against_option,
    rate_curves,
    scaling,
    stability_map,
)
from depthscope.figures.layers import heat_map, layer_profile
from depthscope.figures.pretrained import block_profile
from depthscope.figures.summary import dot_plot
from depthscope.figures.training import against_step, loss_curves
from depthscope.report import write_report
from depthscope.study import DepthscopeError, Study, load

__all__ = [
    "DepthscopeError",
    "Study",
    "against_depth",
    "against_option",
    "against_step",
    "block_profile",
    "dot_plot",
    "heat_map",
    "layer_profile",
    "load",
    "loss_curves",
    "rate_curves",
    "scaling",
    "stability_map",
    "write_report",
]
