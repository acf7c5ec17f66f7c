"""A watched twin of one of our runs has its statistics and its diagnosis."""

import os
import runpy
import subprocess
import sys

import h5py
import numpy as np
import pytest
from conftest import ROOT
from loops import command
from routers import STATISTICS
from twin import errors, watch_twin

import depthscope

SMALL = "--depth 3 --width 12 --ffn 20 --batch 3 --steps 5 --lr 0.03 --adam-eps 1e-4"
PLAIN = "--replay --activation gelu --qk-norm off --positions sinusoidal --quiet"
ORDINARY = "--scheme post-ln,pre-ln,deepnorm"
REFERENCE = ROOT / "tests" / "reference"
PAIRS = f"--data {REFERENCE}/source.txt --target-data {REFERENCE}/target.txt --seq 36"
# These are in every run file of ours, and a watched run must have them.
LEAST = {"loss", "grad_norm", "step_lr", "stream_variance", "stream_grad_norm", "update_ratio"}
LEAST |= {"attention_max_logit", "attention_entropy", "token_similarity", "matrix_grad_norm"}
LEAST |= {"matrix_update_ratio", "embedding_grad_norm", "head_grad_norm", "head_update_ratio"}


@pytest.mark.parametrize(
    ("flags", "tolerance"),
    [
        ("--scheme all --vocab 11 --seq 7 --precision float64", 1e-9),
        (f"{ORDINARY} --vocab 11 --seq 7 --precision float32", 1e-4),
        (f"{ORDINARY} --arch encoder,encoder-decoder --precision float64 --clip 0.1", 1e-6),
        (f"{ORDINARY},mhc --arch encoder-decoder {PAIRS} --precision float64 --warmup 3", 1e-9),
        ("--scheme pre-ln --seq 150 --optimizer sgd --precision float32", 1e-4),
    ],
)
def test_a_twin_has_our_statistics(flags, tolerance, tmp_path):
    command("run", *f"{SMALL} {PLAIN} {flags}".split(), "--out", tmp_path)
    for path in list(tmp_path.glob("*.h5")):
        found = errors(path, watch_twin(path, tmp_path / "watched"))
        assert set(found) >= LEAST and len(found) >= 23
        assert {name: error for name, error in found.items() if error > tolerance} == {}, path.name


def test_a_twin_with_experts_has_our_router_statistics(tmp_path):
    """With only two tokens, some experts are never chosen."""
    flags = "--scheme post-ln --vocab 2 --seq 300 --experts 8 --balance-loss 0 --record-every 1"
    command("run", *f"{SMALL} {PLAIN} {flags} --precision float64".split(), "--out", tmp_path)
    (path,) = tmp_path.glob("*.h5")
    with h5py.File(path) as run:
        assert all(np.nanmax(run[name]) > 0 for name in STATISTICS)
    found = errors(path, watch_twin(path, tmp_path / "watched"))
    assert set(found) >= LEAST | set(STATISTICS)
    assert {name: error for name, error in found.items() if error > 1e-9} == {}


def test_twins_get_our_diagnosis(tmp_path):
    study = runpy.run_path(str(ROOT / "experiments" / "watching" / "agreement.py"))
    table = study["diagnose"](study["draw_settings"](study["SEEDS"]["tuning"])[:12], tmp_path)
    assert table["own"].nunique() >= 3
    assert (table["watched"] == table["own"]).sum() >= 11


@pytest.mark.parametrize("script", ["check_modules.py", "check_ports.py"])
def test_the_printed_modules_train_as_the_engine_does(script):
    executable = os.environ["DEPTHSCOPE_EXECUTABLE"]
    done = subprocess.run(
        [sys.executable, REFERENCE / script, executable], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "agrees" in done.stdout


@pytest.mark.parametrize(
    ("fault", "size", "step"),
    [
        (("rate", "adam", 5, 3, "up", 39, False, 72), 1e6, 40),
        (("scale", "adam", 5, 2, "down", 42, False, 48), 1e6, 42),
        (("gain", "sgd", 5, 2, "o", 0, False, 77), 1e4, 0),
    ],
)
def test_a_watched_run_has_the_onset_of_a_planted_fault(fault, size, step, tmp_path):
    study = runpy.run_path(str(ROOT / "experiments" / "onset" / "planted_in_torch.py"))
    fault = study["TorchFault"](*fault)
    run = study["watched_run"](fault, size, tmp_path)
    assert (run["onset_block"], run["onset_matrix"]) == (fault.block, fault.matrix)
    assert step <= run["onset_step"] <= step + 3  # The steps before a rise are not recorded.
    depthscope.write_report(depthscope.load(tmp_path), tmp_path / "report", figures=["onset"])
