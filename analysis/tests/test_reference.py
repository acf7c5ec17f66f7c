"""Every statistic of several short runs, against values that PyTorch computed.

tests/reference holds the runs, the values and the script that makes them.
"""

import re
from pathlib import Path

import h5py
import numpy as np
import pytest
from checkpoints import only_run

REFERENCE = Path(__file__).resolve().parents[2] / "tests" / "reference"
LABELS = re.findall(r'^label = "(.*)"', (REFERENCE / "cases.toml").read_text(), re.MULTILINE)
AXES = {"train_step", "step", "layer", "matrix", "stack_name", "block", "kind"}


def statistics_of(file):
    datasets = {name: item for name, item in file.items() if isinstance(item, h5py.Dataset)}
    return {n: d[()] for n, d in datasets.items() if n not in AXES and not n.startswith("const_")}


@pytest.fixture(scope="module", params=["float64", "float32"])
def runs(request, command, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reference")
    done = command("run", REFERENCE / "cases.toml", "--precision", request.param, "--out", folder)
    assert done.returncode == 0, done.stderr
    by_label = {}
    for path in folder.glob("*.h5"):
        with h5py.File(path) as file:
            by_label[file.attrs["label"].decode()] = statistics_of(file)
    return by_label, {"float64": 1e-8, "float32": 1e-3}[request.param]


@pytest.mark.parametrize("label", LABELS)
def test_every_statistic_agrees_with_pytorch(runs, label):
    by_label, tolerance = runs
    with np.load(REFERENCE / "expected.npz") as stored:
        expected = {n.split("/")[1]: stored[n] for n in stored if n.startswith(f"{label}/")}
    assert set(by_label[label]) == set(expected)
    for name, want in expected.items():
        # After a layer norm the mean is a rounding error of values near 1.
        floor = tolerance * (1e-2 if name == "stream_mean" else 1e-6)
        np.testing.assert_allclose(by_label[label][name], want, tolerance, floor, err_msg=name)


def test_experts_and_deltanet_start_from_xavier_times_the_gains(command, tmp_path):
    """PyTorch starts from the weights of the run file, so it cannot check them."""
    flags = ["--scheme", "deepnorm", "--depth", 2, "--mixer", "deltanet", "--mixer-heads", 32]
    flags += ["--mixer-head-size", 2, "--experts", 32, "--shared-expert", 48, "--replay"]
    gains = dict.fromkeys(("v", "o", "up", "down"), 16**-0.25)
    gains |= dict.fromkeys(("q", "k", "decay", "beta", "out_gate", "router"), 1)
    with only_run(command, tmp_path, *flags) as run:
        for matrix, gain in gains.items():
            found = [w for n, w in run["replay/initial"].items() if f".{matrix}.weight" in n]
            ratios = [np.std(w) / np.sqrt(2 / sum(w.shape[-2:])) for w in found]
            assert (min(ratios), max(ratios)) == pytest.approx((gain, gain), rel=0.05), matrix
