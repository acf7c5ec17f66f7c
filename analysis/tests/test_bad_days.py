"""Damaged files, missing locks, full disks, and studies that nobody expected."""

import fcntl
import re
import resource
import shlex
import shutil
import warnings
from html import unescape
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray as xr

import depthscope

FIXTURES = Path(__file__).parents[2] / "tests" / "fixtures"


@pytest.fixture
def probe(run_study):
    return run_study("scheme = 'pre-ln'\ndepth = 1\nstats = 'basic'\nseed = [0, 1]")


def test_a_cut_file_is_named_and_the_others_are_shown(command, probe):
    cut = sorted(probe.glob("*.h5"))[0]
    cut.write_bytes(cut.read_bytes()[:5000])
    with pytest.warns(UserWarning, match="remove it"):
        study = depthscope.load(probe)
    assert len(study) == 1
    assert cut.name in study.unreadable[0]

    done = command("plot", probe)
    assert (done.returncode, done.stderr.count(cut.name)) == (1, 1)
    assert cut.name in (probe / "report" / "report.html").read_text(encoding="utf-8")


def test_files_are_read_without_locks(probe):
    study = depthscope.load(probe)
    # Whoever asks for a lock now is refused, as on a file system that has none.
    with open(study.runs["file"].iloc[0], "rb") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert len(study.layers()) == 4
        assert depthscope.layer_profile(study).lines


def test_a_file_that_the_user_has_open_can_be_read(probe):
    study = depthscope.load(probe)
    name = next(iter(study))
    with xr.open_dataset(study.runs["file"].iloc[0], engine="h5netcdf") as own:
        assert study[name].identical(own)
        assert depthscope.layer_profile(study).lines


@pytest.mark.parametrize("old", [True, False])
def test_xarray_gives_text_as_text_in_each_format(probe, old):
    study = depthscope.load(FIXTURES / "format-1" if old else probe)
    run = study[next(iter(study))]
    assert run.attrs["format_version"] == (1 if old else 3)
    assert (run.attrs["status"], run.attrs["failure_pass"]) == ("complete", "")
    assert run["kind"].values[:2].tolist() == ["attn", "ffn"]
    assert depthscope.layer_profile(study, "matrix_grad_norm_up").lines


def test_a_full_disk_leaves_whole_files_and_names_the_one_it_hit(probe, tmp_path):
    study = depthscope.load(probe)
    depthscope.write_report(study, tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"layers-token_similarity\.png"):
            depthscope.write_report(study, tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_rate_of_zero_has_its_place_on_the_axis(run_study, tmp_path):
    study = depthscope.load(run_study("scheme = 'pre-ln'\ndepth = 1\nsteps = 20\nlr = [0, 1e-3]"))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        depthscope.write_report(study, tmp_path)
    ax = depthscope.rate_curves(study)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["0", "0.001"]
    assert ax.get_xlim()[0] < 0


def test_a_spike_survives_among_50000_recorded_steps(run_study):
    folder = run_study(
        "scheme = 'pre-ln'\ndepth = 1\nblock_type = 'ffn'\nstats = 'basic'\n"
        "steps = 50000\nrecord_every = 1"
    )
    with h5py.File(next(folder.glob("*.h5")), "r+") as file:
        file["stream_grad_norm"][31_415] = 1e20
    study = depthscope.load(folder)
    cells = depthscope.heat_map(study).collections[0].get_array()
    assert (cells.shape, cells.max()) == ((1, 300), 1e20)
    x, y = depthscope.against_step(study, "stream_grad_norm", "max").lines[0].get_data()
    assert (x[y.argmax()], y.max()) == (31_415, 1e20)


@pytest.mark.parametrize("reduce", ["first", "last", "mean", "max"])
def test_reductions_pass_over_layers_without_a_value(study, reduce):
    one = study.select(scheme="pre-ln", depth=4, lr=1e-2)
    ways = {"first": lambda a: a[..., 0], "last": lambda a: a[..., -1]}
    attention = np.array([one[run]["attention_entropy"][:, ::2] for run in one])
    seeds = ways[reduce](attention) if reduce in ways else getattr(attention, reduce)(axis=-1)
    drawn = depthscope.against_step(one, "attention_entropy", reduce).lines[0].get_ydata()
    np.testing.assert_allclose(drawn, np.median(seeds, axis=0))


def test_the_reports_commands_run_as_printed(command, probe, tmp_path, monkeypatch):
    shutil.copytree(probe, tmp_path / "my study")
    monkeypatch.chdir(tmp_path)
    assert command("plot", "my study").returncode == 0
    page = Path("my study/report/report.html").read_text(encoding="utf-8")
    repeat = shlex.split(unescape(re.findall("<pre>(.*?)</pre>", page, re.DOTALL)[-1]))
    assert repeat[:2] == ["depthscope", "run"]
    assert command(*repeat[1:]).returncode == 0
    assert len(list(Path("again").glob("*.h5"))) == 1
