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

from torch import nn
from torch.optim import Optimizer

from depthscope.watching import run_file
from depthscope.watching.run_file import Stored

Settings = dict[str, str | int | float]


def _plain(value: object) -> str | int | float:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, numbers.Integral):
        return int(value)
    return float(value) if isinstance(value, numbers.Real) and math.isfinite(value) else str(value)


def plain_settings(settings: Mapping[str, object] | None) -> Settings:
    given = (settings or {}).items()
    return {str(k).replace("-", "_"): _plain(v) for k, v in given if v is not None}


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


def updates_made(optimizers: Sequence[Optimizer]) -> int | None:
    """By the optimisers' own count. None if they have a state but no count."""
    states = [state for optimizer in optimizers for state in optimizer.state.values() if state]
    groups = [group for optimizer in optimizers for group in optimizer.param_groups]
    counts = [int(holder["step"]) for holder in (*states, *groups) if "step" in holder]
    return max(counts) if counts else None if states else 0


def place_in(
    folder: Path, stem: str, updates: int | None, step: int | None
) -> tuple[Path, int, Stored | None]:
    """The file, the first step, and what the file holds. A job that starts anew gets a new file."""
    earlier = sorted(folder.glob(f"{stem}-*.h5"), key=lambda path: path.stat().st_mtime_ns)
    if earlier and (updates if step is None else step) != 0:
        stored = run_file.read(earlier[-1])
        if step is None and updates is not None:
            # An optimiser does not count the steps that a GradScaler skipped.
            step = updates
            for skipped in stored.skipped:
                step += int(skipped <= step)
        step = stored.steps if step is None else step
        if step >= int(stored.attributes["first_step"]):
            return earlier[-1], step, stored
    name = f"{stem}-{time.strftime('%Y%m%dT%H%M%S')}-{uuid.uuid4().hex[:4]}.h5"
    return folder / name, (updates or 0) if step is None else step, None
