"""Keeps what the diagnosis reads of some runs in one small file, and makes run files from it."""

import json
import lzma
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

OPTIONS = ["scheme", "arch", "task", "depth", "encoder_depth", "width", "proxy_width", "vocab"]
OPTIONS += ["batch", "seq", "steps", "optimizer", "lr", "warmup", "precision", "pretrained"]
OPTIONS += ["loss_scale"]
RESULTS = ["baseline_loss", "one_token_loss", "eval_loss", "failure_step", "second_stream"]
SERIES = ["loss", "step_lr", "update_skipped"]
VITALS = ["attention_logit", "stream_variance", "gradient_reach", "weights_unchanged"]
VITALS += ["held_out_loss", "token_spread"]
AT_STEP_0 = ["branch_variance", "norm_input_norm"]


def store(files: Mapping[str, str], path: Path) -> None:
    """The files are given by label. Five digits are plenty."""
    lines = []
    for label, name in files.items():
        with h5py.File(name) as file:
            arrays = {n: file[n][:] for n in SERIES + [f"vitals/{v}" for v in VITALS] if n in file}
            arrays |= {n: file[n][:1] for n in AT_STEP_0}
            known = {n: _plain(file.attrs[n]) for n in OPTIONS + RESULTS}
        rounded = np.vectorize(lambda value: float(f"{value:.5g}"))
        known["arrays"] = {n: rounded(values).tolist() for n, values in arrays.items()}
        lines.append(json.dumps({"label": label, **known}, separators=(",", ":")))
    path.write_bytes(lzma.compress("\n".join(lines).encode()))


def restore(path: Path, folder: Path) -> None:
    """Writes the files as another program would, with as little as the rules need."""
    for number, line in enumerate(lzma.decompress(path.read_bytes()).splitlines()):
        run = json.loads(line)
        with h5py.File(folder / f"{run['label']}.h5", "w") as file:
            setting = {option: run[option] for option in OPTIONS} | {"seed": number}
            file.attrs.update({name: run[name] for name in RESULTS})
            file.attrs.update(format_version=3, setting=json.dumps(setting))
            file.update(run["arrays"])
            file.update(step=[0], layer=np.arange(len(run["arrays"][AT_STEP_0[0]][0])))


def _plain(value: Any) -> Any:
    return value.decode() if isinstance(value, bytes) else value.item()
