"""The processes of a data-parallel run."""

import zlib
from datetime import timedelta

import torch
from torch import Tensor, distributed

PATIENCE = timedelta(seconds=60)


class Ranks:
    """Their exchanges have a group of their own, on the CPU and with a time limit.

    A rank that stops recording can therefore neither hang the others nor disturb the training's
    own collectives. Each method works in place, and does nothing in a single process.
    """

    def __init__(self) -> None:
        is_distributed = distributed.is_available() and distributed.is_initialized()
        self.count: int = distributed.get_world_size() if is_distributed else 1
        self.is_first: bool = self.count == 1 or distributed.get_rank() == 0
        self._group = None
        if self.count > 1:
            try:
                self._group = distributed.new_group(backend="gloo", timeout=PATIENCE)
            except RuntimeError as error:
                raise ValueError(
                    "with DistributedDataParallel or FSDP, every rank must call depthscope.watch, "
                    f"but not all of the {self.count} did within {PATIENCE.seconds} seconds"
                ) from error

    def add_up(self, values: Tensor) -> None:
        if self.count > 1 and values.numel():
            distributed.all_reduce(values, group=self._own_group())

    def take_largest(self, values: Tensor) -> None:
        if self.count > 1 and values.numel():
            distributed.all_reduce(values, distributed.ReduceOp.MAX, self._own_group())

    def agree(self, value: object) -> bool:
        digest = zlib.crc32(repr(value).encode())
        bounds = torch.tensor([digest, -digest], device="cpu")
        self.take_largest(bounds)
        return bool(bounds[0] == -bounds[1])

    def _own_group(self) -> object:
        if self._group is None:
            raise RuntimeError("this rank has left the others")
        return self._group

    def leave(self) -> None:
        group, self._group = self._group, None
        if group is not None and distributed.is_initialized():
            distributed.destroy_process_group(group)
