"""Watches a `transformers.Trainer`."""

from dataclasses import replace
from typing import Any

from transformers import TrainerCallback

from depthscope.watching.options import Options
from depthscope.watching.watch import Watch


class WatchCallback(TrainerCallback):
    """A callback is not told a step's loss, so the one on which `backward` is called counts."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._held_out = ""
        self.watch: Watch | None = None

    def on_train_begin(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        if args.deepspeed:
            raise ValueError("depthscope cannot watch a model under DeepSpeed")
        self.on_train_end()  # An earlier call of train() may have ended in an exception.
        known = {"lr": args.learning_rate, "seed": args.seed}
        settings = {**known, **(self._options.settings or {})}
        options = replace(
            self._options, settings=settings, step=state.global_step, planned_steps=state.max_steps
        )
        self.watch = Watch(given["model"], given["optimizer"], options)

    def on_step_end(self, *_: object, **__: object) -> None:
        if self.watch is not None:
            self.watch.log()

    def on_evaluate(self, *_: object, metrics: dict[str, float], **__: object) -> None:
        """With several datasets for evaluation, the first one counts."""
        losses = [name for name in metrics if name.startswith("eval_") and name.endswith("_loss")]
        if self.watch is not None and losses:
            self._held_out = self._held_out or losses[0]
            self.watch.log(held_out=metrics.get(self._held_out))

    def on_train_end(self, *_: object, **__: object) -> None:
        if self.watch is not None:
            self.watch.close()
