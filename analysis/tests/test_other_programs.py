"""Run files that another program wrote, with as little in them as the manual allows."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from manual import BLOCK, ROOT, read

import depthscope


def write(path, loss, setting, vitals=(), **attributes):
    with h5py.File(path, "w") as file:
        file.attrs.update(format_version=3, setting=json.dumps(setting), **attributes)
        file["loss"] = loss
        for name, values in dict(vitals).items():
            file[f"vitals/{name}"] = values


def test_the_manuals_least_file_is_compared_exported_and_plotted(command, tmp_path, monkeypatch):
    section = read(ROOT / "docs" / "run-file.md").split("## Writing a run file")[1]
    monkeypatch.chdir(tmp_path)
    exec(BLOCK.search(section)[2], {})
    (run,) = depthscope.load(tmp_path).runs.itertuples()
    assert (run.diagnosis, run.rule, run.lr, run.depth) == ("undecided", "no_reference", 3e-4, 12)
    steps = command("export", tmp_path, "--table", "steps").stdout.splitlines()
    assert len(steps) == run.steps + 2
    for arguments in (["compare"], ["export"], ["export", "--table", "runs"], ["plot"]):
        done = command(*arguments, tmp_path)
        assert (done.returncode, done.stderr) == (0, ""), arguments
    assert (tmp_path / "report" / "loss.png").exists()


def test_settings_become_options_and_vitals_become_signs(tmp_path):
    levels = {"baseline_loss": 4.0, "one_token_loss": 3.0}
    falling, flat = np.linspace(4, 2, 101), np.full(101, 4.0)
    logits = {"attention_logit": np.geomspace(1, 1e5, 101)}
    write(tmp_path / "a.h5", falling, {"lr": "1e-3", "optimizer": "lion"}, eval_loss=2.1, **levels)
    write(
        tmp_path / "b.h5", flat, {"lr": 0.01, "optimizer": "lion"}, logits, eval_loss=4.0, **levels
    )
    write(tmp_path / "c.h5", [4.0, 9.0, np.nan, 3], {"lr": 1, "optimizer": "lion", "group": "x"})
    study = depthscope.load(tmp_path, baseline="lr=0.001")
    assert list(study.runs["rule"]) == ["trained", "logit_growth", "blow_up"]
    assert study.rates["largest_stable_lr"].item() == 1e-3
    assert study.pairs["eval_loss_difference"].item() == pytest.approx(1.9)
    assert list(study.runs["set.group"]) == ["", "", "x"]
    assert "overflowed at step 2" in study.runs["reason"].iloc[2]


@pytest.mark.parametrize("setting", ["[1]", "{", ""])
def test_a_setting_that_is_no_object_is_named(command, tmp_path, setting):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.attrs.update(format_version=3, setting=setting)
        file["loss"] = [1.0]
    done = command("compare", tmp_path)
    assert done.returncode == 2
    assert "a.h5' needs an attribute 'setting' that is a JSON object" in done.stderr


def test_our_own_files_are_read_by_their_setting_alone(study, tmp_path):
    for name in study.runs["file"]:
        (copy := tmp_path / Path(name).name).write_bytes(Path(name).read_bytes())
        with h5py.File(copy, "r+") as file:
            for replayed in ("given", "derived", "definition", "study"):
                del file.attrs[replayed]
    assert depthscope.load(tmp_path, baseline="pre-ln").groups.equals(study.groups)
