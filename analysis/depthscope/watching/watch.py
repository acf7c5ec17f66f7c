"""What `depthscope.watch` returns. Nothing that goes wrong in here reaches the training."""

import atexit
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any

from depthscope.watching.options import Options

if TYPE_CHECKING:
    from torch import Tensor, nn
    from torch.optim import Optimizer

_LOG = logging.getLogger("depthscope")


class Watch:
    """A recording under way. Use it in a `with` statement, or call `close` at the end."""

    def __init__(
        self, model: "nn.Module", optimizer: "Optimizer | Sequence[Optimizer]", options: Options
    ) -> None:
        # PyTorch is optional, so it is imported only here.
        from torch import nn

        from depthscope.watching.anatomy import Anatomy
        from depthscope.watching.ranks import Ranks
        from depthscope.watching.recorder import Recorder
        from depthscope.watching.refusals import refuse_unsupported

        if not isinstance(model, nn.Module):
            raise TypeError(f"depthscope.watch needs an nn.Module, not {type(model).__name__}")
        listed = optimizer if isinstance(optimizer, Sequence) else [optimizer]
        # Accelerate and Lightning wrap the optimiser that makes the update.
        optimizers = [getattr(one, "optimizer", one) for one in listed]
        self._is_recording = self._is_open = True
        refuse_unsupported(model, optimizers)
        anatomy = Anatomy(model, options.blocks)
        self._ranks = Ranks()
        self._recorder = Recorder(
            anatomy, optimizers, options, self._ranks, self._guard, self._stop
        )
        atexit.register(self.close)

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
        self._close(has_failed=False)

    def __enter__(self) -> "Watch":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, _error: object, _trace: TracebackType | None
    ) -> None:
        self._close(has_failed=kind is not None)

    def _close(self, has_failed: bool) -> None:
        if not self._is_open:
            return
        self._is_open = False
        atexit.unregister(self.close)
        # After an exception, the other ranks may never come to the last exchange.
        if not has_failed or self._ranks.count == 1:
            self._guard(self._recorder.finish)
        is_whole = self._is_recording and not has_failed
        self._is_recording = False
        self._recorder.detach()
        self._ranks.leave()
        if (history := self._recorder.books.history) is not None:
            history.close("complete" if is_whole else "stopped")

    def _guard(self, function: Callable[..., object], *arguments: Any) -> None:
        if self._is_recording:
            try:
                function(*arguments)
            except Exception as error:
                self._stop(error)
                self._ranks.leave()

    def _stop(self, error: Exception) -> None:
        """The hooks fall silent. They are removed later, since PyTorch may be calling them now."""
        self._is_recording = False
        _LOG.warning(
            "depthscope: recording has stopped, and training goes on. %s: %s",
            type(error).__name__,
            error,
        )
        _LOG.debug("The cause:", exc_info=error)
