"""Reads what `--save-activations` stored, one sublayer at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import h5py
import numpy as np
from numpy.typing import NDArray

from depthscope.executable import DepthscopeError
from depthscope.loading.recording import WITHOUT_LOCKS, Values, open_recording

Activation = NDArray[np.floating[Any]]
Source = Literal["output", "gradient"]


def saved_steps(run_file: str) -> dict[int, Path]:
    """The file of each step that the run has recorded and saved, in order."""
    folder = Path(run_file).with_suffix(".activations")
    with open_recording(run_file) as run:
        files = {step: folder / f"step-{step}.h5" for step in run.steps}
    return {step: file for step, file in files.items() if file.exists()}


def why_none(run_files: Sequence[str]) -> str:
    """A run that is complete is never repeated, even if its activations are gone."""
    for file in run_files:
        with open_recording(file) as run:
            if run.attribute("save_activations") == "on":
                folder = Path(file).with_suffix(".activations")
                return (
                    f"the saved activations in '{folder}' are gone; to make them again, repeat "
                    "the study with another `out` folder, or remove its run files first"
                )
    return "no run of this study has saved its activations; run it with save_activations=True"


def read_step(file: Path, of: Source, only: int | None = None) -> Iterator[tuple[int, Activation]]:
    """Each saved sublayer with its array [batch, seq, width], in which padding is masked."""
    if of not in ("output", "gradient"):
        raise ValueError(f"of is {of!r}, but must be 'output' or 'gradient'")
    try:
        with h5py.File(file, "r", **WITHOUT_LOCKS) as step:
            # A step whose forward pass overflowed has no gradients.
            for layer in sorted(map(int, step.get(of, ()))):
                if only not in (None, layer):
                    continue
                values = step[f"{of}/{layer}"][:]
                if (lengths := step.get(f"length/{layer}")) is not None:
                    padding = np.arange(values.shape[1]) >= lengths[:][:, None]
                    mask = np.repeat(padding[:, :, None], values.shape[2], axis=2)
                    values = np.ma.masked_array(values, mask)
                yield layer, values
    except (OSError, KeyError, RuntimeError) as error:
        raise DepthscopeError(
            f"'{file}' is damaged ({error}); remove its run file, and repeat the run"
        ) from error


def without_padding(values: Activation) -> Activation:
    """The real tokens as one sequence, since most of NumPy's functions ignore a mask."""
    if not isinstance(values, np.ma.MaskedArray):
        return values
    tokens: Activation = values.compressed().reshape(1, -1, values.shape[2])
    return tokens


def measure(
    run_file: str, saved: Mapping[int, Path], function: Callable[[Activation], Any], of: Source
) -> Values:
    """The function's values as [recorded step, sublayer], with NaN where nothing was saved."""
    with open_recording(run_file) as run:
        steps, values = run.steps, np.full((len(run.steps), run.layers), np.nan)
    for step, file in saved.items():
        row = values[steps.index(step)]
        for layer, activation in read_step(file, of):
            value = np.asarray(function(without_padding(activation)))
            if value.size != 1 or value.dtype.kind not in "biuf":
                what = f"an array of shape {value.shape}" if value.ndim else repr(value.item())
                raise TypeError(f"a statistic must return one real number, but it returned {what}")
            row[layer] = value.item()
    return values
