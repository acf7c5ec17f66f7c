"""A watched run's file, as docs/run-file.md describes it. Each save replaces it as a whole."""

import io
import os
import shutil
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

FORMAT_VERSION = 3
_CHUNK_VALUES = 1024
_LIBRARY = ("v110", "v110")  # Its structures have checksums, and every HDF5 in use reads them.
_AXES = ("step", "layer", "matrix")

# A data loader that forks while h5py holds its lock would inherit a lock that nobody releases.
_IN_HDF5 = threading.Lock()
os.register_at_fork(
    before=_IN_HDF5.acquire, after_in_parent=_IN_HDF5.release, after_in_child=_IN_HDF5.release
)

Attributes = dict[str, str | int | float]
Record = dict[str, NDArray[np.float64]]  # each statistic, as [], [layer] or [layer, matrix]


@dataclass
class Rows:
    """What has happened since the last save."""

    attributes: Attributes = field(default_factory=dict)
    series: dict[str, dict[int, float]] = field(default_factory=dict)  # by name and step
    records: dict[int, Record] = field(default_factory=dict)  # by step

    def bytes(self) -> int:
        values = sum(array.size for record in self.records.values() for array in record.values())
        return 8 * (values + sum(map(len, self.series.values())))


@dataclass
class Stored:
    """What a resumed job needs to know of its file."""

    attributes: Attributes
    steps: int
    skipped: NDArray[np.int64]  # the steps that made no update
    checksums: NDArray[np.float64]  # of the weights after each step


@contextmanager
def _opened(source: Path | io.BytesIO, mode: str) -> Iterator[h5py.File]:
    options = {"track_order": True} if mode == "w" else {"locking": False}
    with _IN_HDF5, h5py.File(source, mode, libver=_LIBRARY, **options) as file:
        yield file


def read(path: Path) -> Stored:
    with path.open("rb") as source, _IN_HDF5, h5py.File(source) as file:
        attributes = {
            name: value.decode() if isinstance(value, bytes) else np.asarray(value).item()
            for name, value in file.attrs.items()
            if np.ndim(value) == 0
        }
        skipped = np.flatnonzero(file.get("update_skipped", np.zeros(0))[:] == 1)
        return Stored(
            attributes, len(file["loss"]), skipped, file.get("weights_checksum", np.zeros(0))[:]
        )


def _set_text(target: Any, name: str, text: str) -> None:
    """A string of fixed length lies under a checksum, where one of variable length does not."""
    encoded = text.encode(errors="replace")
    target.attrs.create(name, encoded, dtype=h5py.string_dtype("utf-8", max(len(encoded), 1)))


def _create(file: h5py.File, name: str, axes: Sequence[str], dtype: Any = np.float64) -> Any:
    row = [len(file[axis]) for axis in axes[1:]]
    dataset = file.create_dataset(
        name,
        (len(file[axes[0]]) if axes[0] != name else 0, *row),
        dtype,
        maxshape=(None, *row),
        chunks=(max(_CHUNK_VALUES // int(np.prod(row)), 1), *row),
        fillvalue=np.nan if dtype == np.float64 else 0,
        fletcher32=True,
    )
    _name_axes(file, dataset, axes)
    return dataset


def _name_axes(file: h5py.File, dataset: Any, axes: Sequence[str]) -> None:
    _set_text(dataset, "axis_names", " ".join(axes))
    if dataset.name == f"/{axes[0]}":
        dataset.make_scale(axes[0])
        return
    for dimension, axis in zip(dataset.dims, axes, strict=True):
        dimension.attach_scale(file[axis])
    if "layer" in axes[1:]:
        _set_text(dataset, "coordinates", "stack_name block kind")


def _empty_file(labels: Mapping[str, Sequence[str | int]]) -> bytes:
    """`labels` has `matrix`, and each layer's `stack_name`, `block` and `kind`."""
    image = io.BytesIO()
    with _opened(image, "w") as file:
        file.attrs["format_version"] = FORMAT_VERSION
        for axis in ("train_step", "step"):
            _create(file, axis, [axis], np.int64)
        for name, values in {"layer": range(len(labels["kind"])), **labels}.items():
            if isinstance(values[0], str):
                file.create_dataset(f"labels/{name}", data=np.array(values, "S"), fletcher32=True)
                dataset = file.create_dataset(name, data=values, dtype=h5py.string_dtype())
            else:
                dataset = file.create_dataset(name, data=np.array(values), fletcher32=True)
            _name_axes(file, dataset, [name if name in _AXES else "layer"])
        _create(file, "loss", ["train_step"])
    return image.getvalue()


def _resize(file: h5py.File, axis: str, size: int) -> None:
    for dataset in file.values():
        if dataset.attrs.get("axis_names", b"-").split()[0] == axis.encode():
            dataset.resize(size, 0)


def _append(file: h5py.File, rows: Rows) -> None:
    for name, value in rows.attributes.items():
        if isinstance(value, str):
            _set_text(file, name, value)
        else:
            file.attrs[name] = value
    done = len(file["train_step"])
    steps = max(rows.series.get("loss", ()), default=done - 1) + 1
    _resize(file, "train_step", steps)
    file["train_step"][done:] = np.arange(done, steps)
    for name, values in rows.series.items():
        dataset = file[name] if name in file else _create(file, name, ["train_step"])
        span = range(min(values), max(values) + 1)
        dataset[span.start : span.stop] = [values.get(step, np.nan) for step in span]

    done = len(file["step"])
    _resize(file, "step", done + len(rows.records))
    file["step"][done:] = np.array(list(rows.records), np.int64)
    known = {name: array for record in rows.records.values() for name, array in record.items()}
    for name, like in known.items():
        dataset = file[name] if name in file else _create(file, name, _AXES[: like.ndim + 1])
        missing = np.full_like(like, np.nan)
        dataset[done:] = np.stack([record.get(name, missing) for record in rows.records.values()])


class RunFile:
    """A reader never sees it change, and a kill at any moment leaves the last save."""

    def __init__(self, path: Path, labels: Mapping[str, Sequence[str | int]], start: int) -> None:
        """Steps from `start` on are new. Any that the file has were lost with an earlier job."""
        self.path, self._labels = path, labels
        self._start: int | None = start

    def save(self, rows: Rows) -> None:
        hidden = self.path.with_name(f".{self.path.stem}.tmp")
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            if self.path.exists():
                shutil.copyfile(self.path, hidden)
            else:
                hidden.write_bytes(_empty_file(self._labels))
            with hidden.open("r+b") as raw:
                # HDF5 can crash after a write has failed, so the space is taken beforehand.
                size = hidden.stat().st_size
                first = 8 * (self._start or 0)
                os.posix_fallocate(raw.fileno(), size, first + 2 * rows.bytes() + 2**20)
                with _opened(hidden, "r+") as file:
                    self._cut(file)
                    _append(file, rows)
                    file.flush()
                    end = file.id.get_filesize()
                raw.truncate(end)
                os.fsync(raw.fileno())
            hidden.replace(self.path)
        finally:
            if hidden.is_file():
                hidden.unlink()

    def _cut(self, file: h5py.File) -> None:
        """The steps that are cut off may be the very failure, so the file as it was is kept."""
        start, self._start = self._start, None
        steps = len(file["train_step"])
        if start is None or start >= steps:
            return
        folder = self.path.parent / "superseded"
        folder.mkdir(exist_ok=True)
        count = sum(kept.name.startswith(self.path.stem) for kept in folder.iterdir())
        shutil.copyfile(self.path, folder / f"{self.path.stem}-{count + 1}-to-step-{steps}.h5")
        _resize(file, "train_step", start)
        _resize(file, "step", int(np.searchsorted(file["step"][:], start)))
