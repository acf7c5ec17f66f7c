"""What `depthscope.watch` returns. Nothing that goes wrong in here reaches the training."""

import atexit
import logging
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any

from depthscope.watching.options import Options

if TYPE_CHECKING:
    from torch import Tensor, nn
    from torch.optim import Optimizer

_LOG = logging.getLogger("depthscope")
_OPEN: list["Watch"] = []


@atexit.register
def _close_all() -> None:
    """Python keeps the exception that has ended the program in `sys.last_type`."""
    for watch in list(_OPEN):
        watch.__exit__(getattr(sys, "last_type", None), None, None)


class Watch:
    """A recording under way. Use it in a `with` statement, or call `close` at the end."""

    def __init__(
        self, model: "nn.Module", optimizer: "Optimizer | Sequence[Optimizer]", options: Options
    ) -> None:
        # PyTorch is optional, so it is imported only here.
        import torch

        if torch.__version__ < "2.8":
            raise ValueError(
                f"depthscope.watch needs PyTorch 2.8 or later, not {torch.__version__}"
            )

        from depthscope.watching.anatomy import Anatomy
        from depthscope.watching.ranks import Ranks
        from depthscope.watching.recorder import Recorder
        from depthscope.watching.refusals import refuse_unsupported

        if not isinstance(model, torch.nn.Module):
            raise TypeError(f"depthscope.watch needs an nn.Module, not {type(model).__name__}")
        listed = optimizer if isinstance(optimizer, Sequence) else [optimizer]
        # Accelerate and Lightning wrap the optimiser that makes the update.
        optimizers = [getattr(one, "optimizer", one) for one in listed]
        self._is_recording = self._is_open = True
        self._stopped_by = ""
        refuse_unsupported(model, optimizers)
        anatomy = Anatomy(model, options.blocks)
        # A notebook's cell may be run again without the watch having been closed.
        self._blocks = {unit.module for unit in anatomy.units}
        for other in [other for other in _OPEN if other._blocks & self._blocks]:
            other.close()
        self._ranks = Ranks()
        self._recorder = Recorder(
            anatomy, optimizers, options, self._ranks, self._guard, self._stop
        )
        _OPEN.append(self)

    def log(
        self, loss: "Tensor | float | None" = None, held_out: "Tensor | float | None" = None
    ) -> None:
        """Gives the training loss of this step, or a held-out loss of the current weights, or both.

        With gradient accumulation, call it for each micro-batch or once for the step. A step
        without a logged loss gets the loss on which `backward` was called.
        """
        if held_out is not None:
            self._guard(lambda: self._recorder.add_held_out(float(held_out)))
        if loss is not None or held_out is None:
            self._guard(self._recorder.add_loss, loss)
        if not self._is_recording:
            self.close()

    def mask(self, real: "Tensor | None") -> None:
        """States which tokens of the following batches are no padding, as [batch, seq].

        This is needed only if the model takes no `attention_mask` or `src_key_padding_mask`.
        """
        self._recorder.passes.stated_mask = None if real is None else real != 0

    @property
    def path(self) -> Path | None:
        """The run file. It is None before the first step, and on all ranks but the first."""
        history = self._recorder.books.history
        return None if history is None else history.path

    def close(self) -> None:
        """Saves the file, and takes every hook off the model."""
        self.__exit__(None, None, None)

    def __enter__(self) -> "Watch":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, _error: object, _trace: TracebackType | None
    ) -> None:
        if not self._is_open:
            return
        self._is_open = False
        _OPEN.remove(self)
        # After an exception, the other ranks may never come to the last exchange.
        if kind is None or self._ranks.count == 1:
            self._guard(self._recorder.finish)
        if kind is not None and kind is not SystemExit:
            self._stopped_by = self._stopped_by or f"{kind.__name__} in the training loop"
        self._is_recording = False
        self._recorder.detach()
        self._ranks.leave()
        if (history := self._recorder.books.history) is not None:
            history.close(self._stopped_by)

    def _guard(self, function: Callable[..., object], *arguments: Any) -> None:
        if self._is_recording:
            try:
                function(*arguments)
            except Exception as error:
                self._stop(error)
                self._ranks.leave()

    def _stop(self, error: Exception) -> None:
        """The hooks fall silent. They are removed later, since PyTorch may be calling them now."""
        self._is_recording, self._stopped_by = False, f"{type(error).__name__} in the watch"
        _LOG.warning(
            "depthscope: recording has stopped, and training goes on. %s: %s",
            type(error).__name__,
            error,
        )
        _LOG.debug("The cause:", exc_info=error)
