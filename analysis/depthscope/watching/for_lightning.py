"""Watches a Lightning `Trainer`."""

import importlib
import sys
from dataclasses import replace
from typing import Any

from depthscope.watching.options import Options
from depthscope.watching.watch import Watch

_PACKAGES = ("lightning.pytorch", "pytorch_lightning")


class _Watching:
    def __init__(self, options: Options, held_out: str) -> None:
        self._options, self._held_out = options, held_out
        self.watch: Watch | None = None

    def on_train_start(self, trainer: Any, module: Any) -> None:
        if "DeepSpeed" in type(trainer.strategy).__name__:
            raise ValueError("depthscope cannot watch a model under DeepSpeed")
        # Lightning counts a step for each optimiser.
        step = trainer.global_step // max(len(trainer.optimizers), 1)
        options = replace(self._options, step=step)
        if trainer.max_steps > 0:
            options = replace(options, planned_steps=trainer.max_steps)
        self.watch = Watch(module, trainer.optimizers, options)

    def on_train_batch_end(self, *_: object) -> None:
        if self.watch is not None:
            self.watch.log()

    def on_validation_end(self, trainer: Any, _module: object) -> None:
        if self.watch is not None and self._held_out in trainer.callback_metrics:
            self.watch.log(held_out=trainer.callback_metrics[self._held_out])

    def on_train_end(self, *_: object) -> None:
        if self.watch is not None:
            self.watch.close()

    def on_exception(self, _trainer: object, _module: object, error: BaseException) -> None:
        if self.watch is not None:
            self.watch.__exit__(type(error), error, None)


def _new(options: Options, held_out: str) -> object:
    return callback_class()(options, held_out)


def callback_class() -> type:
    """Lightning has two names, and a Trainer takes only callbacks of its own package."""
    loaded = [name for name in _PACKAGES if name in sys.modules] or _PACKAGES[:1]
    bases = [importlib.import_module(name).Callback for name in loaded]
    # A spawned rank gets its callbacks as pickles.
    pickled = {"__reduce__": lambda self: (_new, (self._options, self._held_out))}
    return type("WatchCallback", (_Watching, *bases), pickled)
