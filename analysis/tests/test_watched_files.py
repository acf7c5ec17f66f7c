"""What can be tested of watching without PyTorch: its cadence, and how its files are read."""

import ast
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import depthscope
from depthscope.watching.cadence import Cadence
from depthscope.watching.run_file import Rows, RunFile

LABELS = {"matrix": ["q"], "stack_name": ["decoder"] * 2, "block": [0, 1], "kind": ["block"] * 2}
SOUND = {
    "stream_variance": [1, 2],
    "param_grad_norm": [1, 1],
    "attention_max_logit": [5, 5],
    "head_input_similarity": 0.3,
}
STEPS = np.arange(201)
NOISE = np.random.default_rng(0).normal(0, 0.01, len(STEPS))
FALLING, FLAT = 2 + 2 * np.exp(-STEPS / 80) + NOISE, 4 + NOISE


def diagnosed(folder, loss, statistics=SOUND, first=0, **attributes):
    setting = json.dumps({"depth": 2, "width": 64, "lr": 1e-4, "optimizer": "adam"})
    usual = {"watched": 1, "setting": setting, "status": "running", "failure_step": -1}
    usual |= {"first_step": first, "steps": first + len(loss)}
    record = {name: np.array(values, float) for name, values in statistics.items() if values}
    records = {first + step: record for step in (0, len(loss) // 2, len(loss) - 1)}
    rows = Rows(usual | attributes, {"loss": dict(enumerate(loss, first))}, records)
    RunFile(folder / "run.h5", LABELS, first).save(rows)
    (run,) = depthscope.load(folder).runs.itertuples()
    return run


@pytest.mark.parametrize(
    ("loss", "changes", "rule"),
    [
        (FALLING, {}, "trained"),
        (FALLING, {"attention_max_logit": None}, "trained"),
        (FALLING / 4 + 3, {"attention_max_logit": None}, "no_vitals"),
        (FLAT, {}, "learning"),
        (FLAT, {"param_grad_norm": None}, "no_vitals"),
        (FLAT, {"head_input_similarity": None}, "no_vitals"),
        (FLAT, {"head_input_similarity": 1.0}, "lost_signal"),
        (FLAT, {"param_grad_norm": [1e-6, 1]}, "lost_signal"),
    ],
)
def test_missing_vitals_never_reassure(loss, changes, rule, tmp_path):
    run = diagnosed(tmp_path, loss, SOUND | changes, baseline_loss=4.0)
    assert run.rule == rule
    assert ("no sign of trouble" in run.reason) == (rule == "learning")


@pytest.mark.parametrize(
    ("loss", "changes", "rule"),
    [
        (FALLING, {}, "no_reference"),
        (FALLING - 10, {}, "no_reference"),
        (FALLING, {"param_grad_norm": [1e-6, 1]}, "no_reference"),
        (FLAT, {"param_grad_norm": [1e-6, 1]}, "lost_signal"),
        (FALLING + (STEPS > 170), {}, "lost_progress"),
    ],
)
def test_without_loss_levels_only_failures_are_found(loss, changes, rule, tmp_path):
    run = diagnosed(tmp_path, loss, SOUND | changes)
    assert run.rule == rule and "lacked the no-context loss" in run.reason


def test_a_rise_is_not_lost_in_the_last_tenth_of_a_long_run(tmp_path):
    loss = np.concatenate([FALLING, np.tile(NOISE, 500) + 2.1, NOISE[:60] + 3])
    run = diagnosed(tmp_path, loss, first=5000, baseline_loss=4.0)
    assert run.rule == "lost_progress" and f"starting at step {5000 + len(loss) - 60}" in run.reason


@pytest.mark.parametrize(("after", "rule"), [(2.1, "trained"), (2.6, "lost_progress")])
def test_a_run_under_way_is_cleared_as_soon_as_its_spike_is_over(after, rule, tmp_path):
    loss = np.concatenate([FALLING, np.tile(NOISE, 10) + 2.1, [9] * 6, NOISE[:6] + after])
    run = diagnosed(tmp_path, loss, baseline_loss=4.0)
    assert run.rule == rule and f"step {len(loss) - 12}" in run.reason + run.warnings


def test_training_losses_alone_never_show_memorising(tmp_path):
    loss = np.concatenate([FALLING, np.tile(NOISE, 10) + 2.1, [9] * 6, NOISE[:6] + 2.1])
    run = diagnosed(tmp_path, loss, baseline_loss=4.0, status="complete")
    assert run.rule == "lost_progress"


def test_steps_that_were_lost_are_passed_over(tmp_path):
    loss = np.where(abs(STEPS - 100) < 20, np.nan, FALLING)
    run = diagnosed(tmp_path, loss, baseline_loss=4.0)
    assert (run.diagnosis, run.warnings) == ("healthy", "")


def recorded(losses):
    cadence, steps = Cadence(None, None), []
    for step, loss in enumerate(losses):
        steps += [step] * cadence.is_due(step)
        cadence.observe(loss, 1.0, step + 1)
    return steps


def test_the_gaps_stop_growing_and_noise_adds_few_steps():
    quiet = recorded(np.ones(100_000))
    assert quiet[:8] == [0, 1, 2, 4, 7, 10, 14, 20] and np.diff(quiet).max() == 1000
    wild = recorded(np.random.default_rng(0).pareto(1, 100_000))
    assert 1000 < len(wild) - len(quiet) <= 100 + 100_000 / 50


def test_a_slow_rise_is_recorded_densely_too():
    losses = np.concatenate([np.ones(1200), np.linspace(1, 1.2, 400)])
    assert len([step for step in recorded(losses) if step > 1200]) >= 20


def test_importing_needs_neither_torch_nor_the_plotting_libraries():
    heavy = {"torch", "matplotlib", "pandas", "xarray"}
    code = f"import sys, depthscope; depthscope.watch; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[1])


def test_type_checkers_see_the_names_of_the_package():
    stub = ast.parse(Path(depthscope.__file__).with_suffix(".pyi").read_text())
    names = [alias.name for node in stub.body[:-1] for alias in node.names]
    assert sorted(names) == sorted(ast.literal_eval(stub.body[-1].value)) == depthscope.__all__
    assert all(getattr(depthscope, name) for name in names)
