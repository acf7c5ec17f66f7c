"""The onset and the branches, in Python and in the report."""

import io

import numpy as np
import pandas as pd
import pytest

import depthscope

SMALL = {"depth": 6, "width": 32, "seq": 16, "quiet": True}


@pytest.fixture(scope="module")
def tried(tmp_path_factory):
    """A run that dies as its rate rises, and two branches from its onset."""
    out = tmp_path_factory.mktemp("failure")
    depthscope.run(scheme="deepnorm", steps=200, lr=0.08, warmup=200, out=out, **SMALL)
    return depthscope.run(from_=out, at="onset", lr=[0.08, 0.01], quiet=True)


def test_branches_stand_beside_their_parent(tried):
    table = tried.branches.set_index("name")
    assert table["diagnosis"]["--lr 0.01"] == "healthy"
    assert table["rescued"].dropna().to_dict() == {"--lr 0.01": 1, "no change": 0}
    assert (table["branch_step"].dropna() == table["onset_step"]["parent"] - 5).all()
    assert tried.rates.empty  # Branches are no sweep of the learning rate.

    lines = {line.get_label(): line for line in depthscope.branch_curves(tried).lines}
    steps, loss = lines["--lr 0.01 (rescued)"].get_data()
    assert steps[0] == table["branch_step"]["--lr 0.01"]
    assert np.array_equal(loss, tried[table["run"]["--lr 0.01"]].loss[int(steps[0]) :])


def test_the_map_has_each_blocks_largest_factor_and_marks_the_onset(tried):
    failed = tried.runs.iloc[0]
    ax = depthscope.onset_map(tried, "param_grad_norm")
    (x,), (y,) = ax.lines[0].get_data()
    assert y == failed["onset_block"]
    norms = tried[failed["run"]].param_grad_norm
    onset = int(failed["onset_step"])
    factors = norms.sel(step=onset + 3) / norms.sel(step=slice(onset - 5, onset - 1)).median("step")
    cells = ax.collections[0].get_array().reshape(8, -1)
    assert np.allclose(cells[1:-1, x + 3], factors.values.reshape(6, 2).max(axis=1))
    assert cells[[0, -1]].count() == 2 * cells.shape[1]


def test_the_report_shows_both(tried, tmp_path):
    page = depthscope.write_report(tried, tmp_path).read_text(encoding="utf-8")
    assert {"onset.png", "branches.png"} <= {file.name for file in tmp_path.iterdir()}
    assert "1 of 2 branches" in page


@pytest.mark.parametrize("arch", ["decoder", "encoder-decoder"])
def test_an_overflow_in_the_first_pass_can_be_drawn(arch, tmp_path):
    scheme = {"name": "huge", "base": "pre-ln", "gain": {"v": "if(l == 3, 1e6, 1)"}}
    study = depthscope.run(scheme=scheme, arch=arch, precision="fp16", out=tmp_path, **SMALL)
    assert study.runs[["onset_step", "onset_block", "onset_matrix"]].values.tolist() == [
        [0, 2, "v"]
    ]
    depthscope.write_report(study, tmp_path / "report", figures=["onset"])


def test_a_run_that_was_dead_from_the_start_has_no_onset(tmp_path):
    study = depthscope.run(scheme="post-ln", steps=20, out=tmp_path, **SMALL | {"depth": 100})
    assert study.runs["diagnosis"].item() == "dead"
    with pytest.raises(KeyError, match="no run of the study has an onset"):
        depthscope.onset_map(study)


def test_every_parameter_can_be_exported(command, tmp_path):
    study = depthscope.run(scheme="pre-ln", steps=2, stats="all+parameters", out=tmp_path, **SMALL)
    run = study[study.runs["run"].item()]
    written = command("export", tmp_path, "--table", "parameters", "--step", "last").stdout
    table = pd.read_csv(io.StringIO(written)).set_index("parameter")
    assert list(table.index) == list(run.parameter.values)
    assert table["parameter_update_ratio"]["head.weight"] == pytest.approx(run.head_update_ratio[2])
    assert np.linalg.norm(table["parameter_grad_norm"]) == pytest.approx(run.grad_norm[2].item())
    assert (
        "--table parameters" in command("export", tmp_path, "--stat", "parameter_grad_norm").stderr
    )
