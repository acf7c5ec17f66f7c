"""The ways to start watching. Importing this needs no PyTorch."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from depthscope.watching.options import Options
from depthscope.watching.watch import Watch

if TYPE_CHECKING:
    from torch import nn
    from torch.optim import Optimizer


def watch(
    model: "nn.Module",
    optimizer: "Optimizer | Sequence[Optimizer]",
    out: str | os.PathLike[str] = "runs",
    settings: Mapping[str, object] | None = None,
    *,
    every: int | None = None,
    blocks: "Iterable[nn.Module] | None" = None,
    logger: Callable[[dict[str, float]], object] | None = None,
    no_context_loss: float | None = None,
    no_blocks_loss: float | None = None,
    sequence_first: bool | None = None,
    step: int | None = None,
) -> Watch:
    """Records a PyTorch training run in a run file in the folder `out`, and returns a `Watch`.

    - `optimizer` may be a list, such as Muon and Adam.
    - `settings` become the run's options, and `label` among them names it. The depth, width,
      optimiser and peak learning rate are filled in. With `steps`, the last step is recorded.
      Nested dictionaries are flattened, and of other objects only the class is kept. Texts whose
      keys end in `token`, `key`, `secret` or `password` are left out.
    - `every` is the number of steps between recorded ones. By default the gaps grow as in
      `depthscope run`, up to 1,000 steps.
    - `blocks` lists the modules that take the residual stream and return it, in their order.
    - `logger` is called with a dictionary of each recorded step's statistics, which has keys such
      as `step`, `loss`, `stream_variance/3.ffn` and `matrix_grad_norm/3.attn.q`.
    - `no_context_loss` and `no_blocks_loss` are the loss levels, in the units of your loss. The
      first is estimated if the loss is a cross-entropy on class indices.
    - `sequence_first` says that the stream is [seq, batch, width]. By default it is so only if the
      blocks have an `nn.MultiheadAttention` without `batch_first`.
    - `step` is the number of steps before this job. By default a file of the run shows it, or
      else the optimiser's own count.
    """
    options = Options(
        out, settings, every, blocks, logger, no_context_loss, no_blocks_loss, sequence_first, step
    )
    return Watch(model, optimizer, options)


def trainer_callback(
    out: str | os.PathLike[str] = "runs",
    settings: Mapping[str, object] | None = None,
    **options: Any,
) -> Any:
    """A callback that watches a `transformers.Trainer`. It takes the options of `watch`.

    It logs each `eval_loss` as the held-out loss, and adds the Trainer's learning rate and seed to
    the settings.
    """
    from depthscope.watching.for_transformers import WatchCallback

    return WatchCallback(Options(out, settings, **options))


def lightning_callback(
    out: str | os.PathLike[str] = "runs",
    settings: Mapping[str, object] | None = None,
    held_out: str = "val_loss",
    **options: Any,
) -> Any:
    """A callback that watches a Lightning `Trainer`. It takes the options of `watch`.

    `held_out` is the name under which the module logs its validation loss.
    """
    from depthscope.watching.for_lightning import callback_class

    return callback_class()(Options(out, settings, **options), held_out)
