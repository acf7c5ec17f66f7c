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
from depthscope.figures.post_mortem import branch_curves, onset_loss, onset_map
from depthscope.figures.pretrained import block_profile
from depthscope.figures.style import CORE_COLOURS, PALETTE, STYLE, line_style, style
from depthscope.figures.summary import dot_plot
from depthscope.figures.training import against_step, loss_curves
from depthscope.loading.study import Study, load
from depthscope.report.writing import write_report
from depthscope.running.launch import forecast, run, search
from depthscope.watching.api import lightning_callback, trainer_callback, watch
from depthscope.watching.watch import Watch

__all__ = [
    "CORE_COLOURS",
    "PALETTE",
    "STYLE",
    "DepthscopeError",
    "Study",
    "Watch",
    "against_depth",
    "against_option",
    "against_step",
    "axis_label",
    "block_profile",
    "branch_curves",
    "dot_plot",
    "forecast",
    "heat_map",
    "layer_profile",
    "lightning_callback",
    "line_style",
    "load",
    "loss_curves",
    "onset_loss",
    "onset_map",
    "rate_curves",
    "run",
    "scaling",
    "search",
    "stability_map",
    "style",
    "trainer_callback",
    "watch",
    "write_report",
]
