"""A watched run's settings, its file's name, and the step at which a resumed job goes on."""

import hashlib
import json
import math
import numbers
import re
import time
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from torch import nn
from torch.optim import Optimizer

from depthscope.watching import run_file
from depthscope.watching.run_file import Stored

Settings = dict[str, str | int | float]

_SAME = 1e-12  # Devices sum in different orders.
# These say where a job starts, and not what it trains.
_OF_RESUMING = re.compile(r"resume|^init_from$|^(ckpt|checkpoint|load)(_path|_dir|_file)?$")
# As options, these would have readers look for a model that our engine has loaded or narrowed.
_NO_OPTIONS = ("pretrained", "config", "proxy_width")


def _plain(value: object) -> str | int | float:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real) and math.isfinite(value):
        return float(value)
    return re.sub(r" at 0x[0-9a-f]+", "", str(value))


def plain_settings(settings: Mapping[str, object] | None) -> Settings:
    given = {str(key).replace("-", "_"): value for key, value in (settings or {}).items()}
    return {
        f"set.{key}" if key in _NO_OPTIONS else key: _plain(value)
        for key, value in given.items()
        if value is not None and not _OF_RESUMING.search(key)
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
        steps = np.flatnonzero(np.isclose(stored.checksums, checksum, _SAME, 0)) + 1
        if len(steps) and (not is_exact or updates in steps):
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
