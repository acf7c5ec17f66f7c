"""Small real studies, run once by the command under test."""

import os
import subprocess
import sys
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pytest

import depthscope

ROOT = Path(__file__).resolve().parents[2]
TINY = ["--width", "16", "--ffn", "32", "--batch", "4", "--seq", "8", "--vocab", "8", "--quiet"]

matplotlib.use("agg")
os.environ.setdefault("DEPTHSCOPE_EXECUTABLE", str(ROOT / "build" / "depthscope"))


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def usual_environment(tmp_path_factory):
    """With it, the command uses this Python and this copy of the package."""
    return {
        "DEPTHSCOPE_PYTHON": sys.executable,
        "PYTHONPATH": str(Path(depthscope.__file__).parents[1]),
        "DEPTHSCOPE_CACHE": str(tmp_path_factory.mktemp("cache")),
    }


@pytest.fixture(scope="session")
def command(usual_environment):
    def call(*arguments, **environment):
        return subprocess.run(
            [os.environ["DEPTHSCOPE_EXECUTABLE"], *map(str, arguments)],
            capture_output=True,
            text=True,
            env=os.environ | usual_environment | environment,
        )

    return call


@pytest.fixture(scope="session")
def run_study(command, tmp_path_factory):
    def run(toml, flags=TINY):
        folder = tmp_path_factory.mktemp("study")
        (folder / "study.toml").write_text(toml, encoding="utf-8")
        done = command("run", folder / "study.toml", *flags, "--out", folder / "runs")
        assert done.returncode == 0, done.stderr
        return folder / "runs"

    return run


@pytest.fixture(scope="session")
def grid(run_study):
    """Two schemes, three depths and two seeds, at a rate that trains and one that overflows."""
    return run_study("""
        scheme = ["pre-ln", "deepnorm"]
        depth = [1, 2, 4]
        seed = [0, 1]
        steps = 60
        lr = [1e-2, 1e30]
    """)


@pytest.fixture(scope="session")
def study(grid):
    return depthscope.load(grid, baseline="pre-ln")
