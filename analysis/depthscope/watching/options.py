"""What `depthscope.watch` can be told, checked before any training."""

import math
import numbers
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Options:
    out: str | os.PathLike[str] = "runs"
    settings: Mapping[str, object] | None = None
    every: int | None = None
    blocks: Iterable[Any] | None = None
    logger: Callable[[dict[str, float]], object] | None = None
    no_context_loss: float | None = None
    no_blocks_loss: float | None = None
    sequence_first: bool | None = None
    step: int | None = None
    planned_steps: int | None = None  # if a trainer knows them, and they are no setting

    def __post_init__(self) -> None:
        for name, least in (("every", 1), ("step", 0)):
            value = getattr(self, name)
            if value is not None and not (
                isinstance(value, numbers.Integral) and int(value) >= least
            ):
                raise ValueError(f"{name}= must be a whole number from {least} on, not {value!r}")
        for name in ("no_context_loss", "no_blocks_loss"):
            value = getattr(self, name)
            if value is not None and not (
                isinstance(value, numbers.Real) and 0 < float(value) < math.inf
            ):
                raise ValueError(f"{name}= must be a positive number, not {value!r}")
        if self.settings is not None and not isinstance(self.settings, Mapping):
            raise TypeError("settings= must be a dictionary, such as vars(args)")
        if self.logger is not None and not callable(self.logger):
            raise TypeError("logger= must be a function that takes a dictionary, such as wandb.log")
