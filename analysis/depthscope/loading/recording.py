"""Opens run files, and reads what a figure needs of one, a few steps at a time."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Literal

import h5py
import numpy as np
import xarray as xr
from numpy.typing import NDArray

Values = NDArray[np.float64]
Step = int | Literal["last"]

_OF_FFN = ("up", "down", "gate", "router", "expert", "shared")
_BLOCK_VALUES = 1 << 20

# No run file changes once it has its name, so locks protect nothing, and cluster file systems often
# lack them. HDF5 refuses to have a file open both with and without locks in one driver, and the
# user's own code has the default driver.
WITHOUT_LOCKS: dict[str, Any] = {"driver": "stdio", "locking": False}


class Recording:
    """In what it returns, NaN does not apply, and infinity stands for any non-finite value."""

    def __init__(self, file: h5py.File, added: Mapping[str, Values]) -> None:
        self._file = file
        self._added = added  # the user's own statistics, each [step, layer]
        self.steps: list[int] = file["step"][:].tolist() if "step" in file else []
        self.layers = len(file.get("layer", ()))
        self._failure_step = int(file.attrs.get("failure_step", -1))

    def has(self, stat: str) -> bool:
        return stat in self._added or self._source(stat)[0] in self._file

    def is_by_layer(self, stat: str) -> bool:
        return stat in self._added or bool(self._file[self._source(stat)[0]].ndim > 1)

    def attribute(self, name: str) -> Any:
        """Or else the option of that name in the setting. None if the file has neither."""
        if name not in self._file.attrs:
            return self._setting.get(name)
        value = self._file.attrs[name]
        return value.decode() if isinstance(value, bytes) else np.asarray(value).item()

    @cached_property
    def _setting(self) -> dict[str, Any]:
        return dict(json.loads(self._file.attrs.get("setting", "{}")))

    def constant(self, name: str) -> Values:
        """A constant of the scheme, over the layers."""
        values: Values = self._file[f"const_{name}"][:]
        return values

    def first_decoder_layer(self) -> int:
        """Where the stack under the head begins: 0 unless it is an encoder-decoder."""
        has_two_stacks = self.attribute("arch") == "encoder-decoder"
        return self._labels("stack_name").count("encoder") if has_two_stacks else 0

    def layers_per_block(self) -> int:
        """Of a model with one stack."""
        return self.layers // int(self.attribute("depth") or self.layers)

    def kinds(self) -> list[str]:
        return self._labels("kind") or [""] * self.layers

    def blocks_of_layers(self) -> list[int]:
        """Each layer's block, counted on through both stacks."""
        blocks = self._file["block"][:] if "block" in self._file else np.arange(self.layers)
        starts = np.diff(blocks, prepend=-1) != 0
        starts[self.first_decoder_layer()] = True
        return [int(count) - 1 for count in starts.cumsum()]

    def curve(self, stat: str) -> tuple[Values, Values]:
        """The steps and values of a statistic that has one value a step."""
        dataset = self._file[stat]
        values = dataset[:]
        steps = np.arange(len(values)) if len(values) != len(self.steps) else np.array(self.steps)
        values[np.isnan(values) & (steps == self._failure_step)] = np.inf
        return steps.astype(np.float64), values

    def row(self, stat: str, step: Step) -> Values | None:
        """The statistic over the layers, or None if it was not recorded at that step."""
        if step == "last":
            step = self.steps[-1] if self.steps else 0
        if not self.has(stat) or step not in self.steps:
            return None
        index = self.steps.index(step)
        row: Values = self._rows(stat, slice(index, index + 1))[0]
        return None if stat in self._added and np.isnan(row).all() else row

    def blocks(self, stat: str) -> Iterator[Values]:
        """A statistic at every recorded step, as consecutive arrays [steps, layers]."""
        count = max(_BLOCK_VALUES // self.layers, 1)
        for start in range(0, len(self.steps), count):
            yield self._rows(stat, slice(start, start + count))

    def _rows(self, stat: str, indices: slice) -> Values:
        if stat in self._added:
            return self._added[stat][indices].copy()
        rows = self._stored(stat, indices)
        if self._failure_step in self.steps[indices]:
            row = rows[self.steps[indices].index(self._failure_step)]
            row[np.isnan(row) & self._applies(stat)] = np.inf
        return rows

    def _labels(self, name: str) -> list[str]:
        """From the copy that has a checksum, which files of format 1 lack."""
        labels = self._file.get("labels", self._file).get(name)
        return [] if labels is None else list(labels.asstr()[:])

    def _source(self, stat: str) -> tuple[str, str]:
        """matrix_grad_norm_q is the dataset matrix_grad_norm and the matrix q."""
        for matrix in self._labels("matrix") if stat.startswith("matrix_") else ():
            if (name := stat.removesuffix(f"_{matrix}")) != stat and name in self._file:
                return name, matrix
        return stat, ""

    def _stored(self, stat: str, indices: slice) -> Values:
        name, matrix = self._source(stat)
        dataset = self._file[name]
        rows: Values = (
            dataset[indices, :, self._labels("matrix").index(matrix)]
            if matrix
            else dataset[indices]
        )
        return rows

    def _applies(self, stat: str) -> NDArray[np.bool_]:
        """The layers that have the statistic. The first steps show that, unless they failed."""
        name, matrix = self._source(stat)
        if not matrix and not name.startswith(("attention_", "router_", "expert_")):
            return np.ones(self.layers, dtype=bool)
        earlier = self._stored(stat, slice(min(self.steps.index(self._failure_step), 2)))
        known: NDArray[np.bool_] = np.asarray(~np.isnan(earlier).all(axis=0))
        is_ffn = np.array(self.kinds()) == "ffn"
        return known if known.any() else is_ffn == (matrix or name).startswith(_OF_FFN)


@contextmanager
def open_recording(path: str, added: Mapping[str, Values] | None = None) -> Iterator[Recording]:
    with h5py.File(path, "r", **WITHOUT_LOCKS) as file:
        yield Recording(file, added or {})


def open_dataset(path: str) -> xr.Dataset:
    """A whole run, read lazily."""
    return xr.open_dataset(path, engine="h5netcdf", driver_kwds=WITHOUT_LOCKS)
