"""Runs depthscope's studies, watches PyTorch, loads the run files, and draws them.

The package calls the `depthscope` command. It takes the one named in `DEPTHSCOPE_EXECUTABLE`, or
else the one installed with it, or else the one on `PATH`. Each function that draws takes a study
and an optional `ax`, and returns the axes.
"""

import importlib
from typing import Any

# Each module is imported when one of its names is first used, so `watch` needs no plotting library.
# Type checkers read the same names in __init__.pyi.
_NAMES = {
    "executable": "DepthscopeError",
    "figures.depth": "against_depth against_option rate_curves scaling stability_map",
    "figures.labels": "axis_label",
    "figures.layers": "heat_map layer_profile",
    "figures.post_mortem": "branch_curves onset_loss onset_map",
    "figures.pretrained": "block_profile",
    "figures.style": "CORE_COLOURS PALETTE STYLE line_style style",
    "figures.summary": "dot_plot",
    "figures.training": "against_step loss_curves",
    "loading.study": "Study load",
    "report.writing": "write_report",
    "running.launch": "forecast run search",
    "watching.api": "Watch lightning_callback trainer_callback watch",
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names.split()}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'depthscope' has no attribute '{name}'")
    return getattr(importlib.import_module(f"depthscope.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
