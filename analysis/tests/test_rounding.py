"""Rounding errors against those that PyTorch makes, and how the report shows them.

tests/reference holds the runs, PyTorch's errors and the script that makes them.
"""

import json
from pathlib import Path

import pytest

import depthscope
from depthscope.report.writing import write_report

REFERENCE = Path(__file__).resolve().parents[2] / "tests" / "reference"


def test_rounding_errors_are_those_of_pytorch(command, tmp_path):
    done = command("run", REFERENCE / "rounding.toml", "--out", tmp_path)
    assert done.returncode == 0, done.stderr
    expected = json.loads((REFERENCE / "rounding.json").read_text())
    rows = depthscope.load(tmp_path).rounding.to_dict("records")
    assert len(rows) == len(expected)
    for row in rows:
        case = f"{row['scheme']} {row['depth']} {row['precision']}"
        for name, want in expected[case].items():
            assert 1 / 1.5 < row[name] / want < 1.5, (case, name)
        assert ("rounded away" in row["finding"]) == (case == "deepnorm 1000 bf16")


@pytest.fixture(scope="module")
def trained(run_study):
    return depthscope.load(
        run_study("""
            scheme = "pre-ln"
            depth = 2
            steps = 20
            lr = 1e-5
            stats = "basic+rounding"
            precision = ["float32", "bf16-true", "fp16"]
            loss_scale = ["dynamic", 1073741824]
        """)
    )


def test_skipped_updates_are_recorded_and_are_no_divergence(trained):
    steps = trained.steps()
    assert set(steps["precision"][steps["update_skipped"].notna()]) == {"fp16"}
    stuck = trained.runs[trained.runs["reason"].str.contains("20 of 20 updates were skipped")]
    assert list(stuck["verdict"]) == ["stalled"]


def test_a_dynamic_loss_scale_keeps_its_name_when_the_run_is_repeated(trained, command, tmp_path):
    assert set(trained.groups["loss_scale"]) == {"", "dynamic", "1073741824"}
    file = Path(trained.select(loss_scale="dynamic").runs["file"].iloc[0])
    done = command("run", file, "--out", tmp_path)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / file.name).exists()


def test_the_report_says_and_draws_what_rounding_does(trained, tmp_path):
    page = write_report(trained, tmp_path, formats=(), figures=["all"]).read_text()
    assert "Rounding to 16 bits matters" in page.split("</section>")[0]
    assert "of the bfloat16 weights unchanged" in page
    for figure in ("layers-rounding_error", "layers-weights_unchanged", "steps-loss_scale"):
        assert f'<figure id="{figure}">' in page
