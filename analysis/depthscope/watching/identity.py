"""A watched run's settings, its file's name, and the step at which a resumed job goes on."""

import enum
import hashlib
import json
import math
import numbers
import os
import re
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.optim import Optimizer

from depthscope.watching import run_file
from depthscope.watching.run_file import Stored

Settings = dict[str, str | int | float]

_SAME, _ROUNDED = 1e-12, 1e-6  # Devices sum in different orders.
# These say where a job starts, and not what it trains.
_OF_RESUMING = re.compile(r"resume|^init_from$|^(ckpt|checkpoint|load)(_path|_dir|_file)?$")
# Run files and reports get shared, and `vars(args)` can hold these.
_SECRET = re.compile(r"(^|_)(token|secret|password|key|apikey|credentials?)$", re.IGNORECASE)
# As options, these would have readers look for a model that our engine has loaded or narrowed.
_NO_OPTIONS = ("pretrained", "config", "proxy_width")


def _plain(value: object) -> str | int | float:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real) and math.isfinite(value):
        return float(value)
    if isinstance(value, (list, tuple)):
        return ",".join(str(_plain(item)) for item in value)
    # Another object's text could hold its address, or the secrets of a whole configuration.
    is_plain = isinstance(value, (str, numbers.Real, os.PathLike, enum.Enum, torch.dtype))
    return str(value) if is_plain else getattr(value, "__name__", type(value).__name__)


def _flat(settings: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in settings.items():
        name = prefix + str(key).replace("-", "_")
        yield from _flat(value, f"{name}_") if isinstance(value, Mapping) else [(name, value)]


def plain_settings(settings: Mapping[str, object] | None) -> Settings:
    given = dict(_flat(settings or {}))
    return {
        f"set.{key}" if key in _NO_OPTIONS else key: _plain(value)
        for key, value in given.items()
        if value is not None and not _OF_RESUMING.search(key)
        if not (isinstance(value, str) and _SECRET.search(key))
    }


def model_name(model: nn.Module) -> str:
    """Its class, without the wrappers of torch.compile, DistributedDataParallel and FSDP."""
    while type(model).__name__ in ("OptimizedModule", "DistributedDataParallel"):
        (model,) = model.children()
    return type(model).__name__.removeprefix("FSDP")


def optimizer_name(optimizers: Sequence[Optimizer]) -> str:
    """As the option --optimizer has it, where it is one of its values."""
    names = " ".join(type(optimizer).__name__ for optimizer in optimizers).lower()
    return next((name for name in ("muon", "adam", "sgd") if name in names), names)


def file_stem(model: nn.Module, optimizers: Sequence[Optimizer], settings: Settings) -> str:
    """What a resumed job has in common with the job before it."""
    shapes = [tuple(parameter.shape) for parameter in model.parameters()]
    rates = [float(optimizer.defaults.get("lr", 0)) for optimizer in optimizers]
    identity = json.dumps([settings, shapes, optimizer_name(optimizers), rates], sort_keys=True)
    name = re.sub(r"[^A-Za-z0-9_.]+", "-", str(settings["label"]))[:60].strip("-.")
    return f"{name or 'model'}-{hashlib.sha256(identity.encode()).hexdigest()[:12]}"


def updates_made(optimizers: Sequence[Optimizer]) -> int:
    """By the optimisers' own count, which leaves out skipped steps. It is 0 if they keep none."""
    states = [state for optimizer in optimizers for state in optimizer.state.values()]
    groups = [group for optimizer in optimizers for group in optimizer.param_groups]
    return max(
        (int(holder["step"]) for holder in (*states, *groups) if "step" in holder), default=0
    )


def place_in(
    folder: Path, stem: str, checksum: float, updates: int, is_exact: bool
) -> tuple[Path, int, Stored | None]:
    """The file, the first step, and what the file holds.

    A job continues the file in which some step left the weights that it starts with. A killed job's
    file can end before its checkpoint, and is continued if no other file could be the one.
    """
    paths = sorted(folder.glob(f"{stem}-*.h5"), key=lambda path: -path.stat().st_mtime_ns)
    cut_short = []
    for path in paths:
        stored = run_file.read(path)
        is_start = math.isclose(float(stored.attributes["first_checksum"]), checksum, rel_tol=_SAME)
        if is_start and updates <= int(stored.attributes["first_step"]):
            continue
        # At a stated step, the weights may also have been rounded to float32.
        tolerance = _ROUNDED if is_exact else _SAME
        steps = np.flatnonzero(np.isclose(stored.checksums, checksum, tolerance, 0)) + 1
        if updates in steps if is_exact else len(steps):
            return path, updates if is_exact else int(steps[-1]), stored
        if stored.attributes["status"] != "complete" and stored.steps < updates:
            cut_short.append((path, updates + len(stored.skipped) * (not is_exact), stored))
    if len(cut_short) == 1:
        return cut_short[0]
    return (
        folder / f"{stem}-{time.strftime('%Y%m%dT%H%M%S')}-{uuid.uuid4().hex[:4]}.h5",
        updates,
        None,
    )
