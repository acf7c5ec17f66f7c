"""The run file on good days and bad ones, and what the commands make of it."""

import copy
import csv
import os
import resource
import signal
import subprocess
import sys
import time
import tracemalloc

import h5py
import numpy as np
import pytest
import torch
from loops import (
    adam,
    assert_same_bits,
    assert_same_statistics,
    attributes,
    batch_at,
    command,
    datasets,
    gpt,
    outcome,
    plain_step,
    train,
    words,
)
from matplotlib import pyplot

import depthscope
from depthscope.watching import saver, streams


def test_the_steps_thin_out_as_ours_do(tmp_path):
    command(
        "run", "--scheme", "pre-ln", "--depth", 1, "--width", 8, "--steps", 120, "--out", tmp_path
    )
    (own,) = tmp_path.glob("*.h5")
    model = gpt()
    path = train(
        tmp_path, steps=121, model=model, optimizer=adam(model, 0), settings={"steps": 120}
    )
    assert set(datasets(path)["step"]) == {*datasets(own)["step"], 119}
    assert list(datasets(train(tmp_path, steps=10, every=4))["step"]) == [0, 1, 4, 8]


def jolted(at, size):
    """A step that adds noise to the weights, as a bad update would."""

    def step(model, optimizer, batch, watch):
        plain_step(model, optimizer, batch, watch)
        if optimizer.state[model.wte.weight]["step"] == at:
            for weight in model.h.parameters():
                weight.detach().add_(torch.randn_like(weight) * size)

    return step


def test_a_spike_is_recorded_densely(tmp_path):
    path = train(tmp_path, jolted(230, 0.5), 400)
    recorded = set(datasets(path)["step"])
    assert recorded >= set(range(231, 241)) and len(recorded) < 80
    run = outcome(path)
    assert run.diagnosis == "healthy" and "spiked at step 230" in run.warnings


def test_one_warning_comes_when_the_run_fails(tmp_path, warned):
    counts = []

    def step(model, optimizer, batch, watch):
        optimizer.param_groups[0]["lr"] = 1e-2 if len(counts) < 230 else 3.0
        plain_step(model, optimizer, batch, watch)
        counts.append(len(warned))

    train(tmp_path, step, 400)
    assert 230 < counts.index(1) < 280
    assert len(warned) == 1 and "the run is unstable" in warned[0]


def test_an_overflow_is_a_result_and_needs_no_command(tmp_path, warned, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("DEPTHSCOPE_EXECUTABLE", "missing")
        path = train(tmp_path, jolted(30, np.inf), 45)
    assert "without a live diagnosis" in warned.pop(0)
    assert len(warned) == 1 and "overflowed at step 30" in warned[0]
    run = outcome(path)
    assert run.rule == "blow_up" and "in the forward pass at step 30" in run.reason
    command("plot", path)


def test_a_loss_that_is_not_finite_for_one_step_is_no_failure(tmp_path):
    def step(model, optimizer, batch, watch):
        loss = model(batch)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        watch.log(np.nan if batch.equal(batch_at(50)) else loss)

    assert outcome(train(tmp_path, step, 100)).diagnosis == "healthy"


def test_the_diagnosis_says_what_it_lacked(tmp_path):
    def scaled(model, optimizer, batch, watch):
        plain_step(lambda tokens: model(tokens) / 10, optimizer, batch, watch)

    estimated = outcome(train(tmp_path / "a", steps=80))
    assert estimated.diagnosis == "healthy" and "The latest training loss is" in estimated.reason
    assert "lacked the no-blocks loss and a recent held-out loss." in words(
        "compare", tmp_path / "a"
    )
    # This loss is far below the entropy of its targets from the start, and has learnt nothing.
    model = gpt()
    unknown = outcome(train(tmp_path / "b", scaled, 80, model, adam(model, 1e-7)))
    assert unknown.rule == "no_reference" and "lacked the no-context loss" in unknown.reason
    assert outcome(train(tmp_path / "c", scaled, 80, no_context_loss=0.277)).diagnosis == "healthy"


def test_an_old_held_out_loss_does_not_vouch_for_the_end(tmp_path):
    def step(model, optimizer, batch, watch):
        jolted(292, 1.0)(model, optimizer, batch, watch)
        if batch.equal(batch_at(285)):
            watch.log(held_out=0.8)

    run = outcome(train(tmp_path, step, 300))
    assert run.diagnosis == "unstable" and "held-out loss is" not in run.reason


@pytest.mark.parametrize(
    ("last", "diagnosis", "said"),
    [(1.5, "healthy", "has risen from 1.1 to 1.5"), (np.nan, "undecided", "held-out loss is inf")],
)
def test_a_held_out_loss_that_goes_wrong_is_mentioned(last, diagnosis, said, tmp_path):
    def step(model, optimizer, batch, watch):
        plain_step(model, optimizer, batch, watch)
        for index, loss in [(50, 1.1), (99, last)]:
            if batch.equal(batch_at(index)):
                watch.log(held_out=loss)

    assert outcome(train(tmp_path, step, 100)).diagnosis == diagnosis
    assert said in words("compare", tmp_path)


def test_a_held_out_loss_that_is_not_finite_is_never_slow(tmp_path):
    def step(model, optimizer, batch, watch):
        plain_step(model, optimizer, batch, watch)
        watch.log(held_out=np.nan)

    model = gpt()
    assert outcome(train(tmp_path, step, 30, model, adam(model, 1e-4))).rule == "no_progress"


def test_fine_tuning_that_damages_a_model(tmp_path):
    def step(model, optimizer, batch, watch):
        with torch.no_grad():
            watch.log(held_out=model(batch_at(0)))
        plain_step(model, optimizer, torch.cat([batch[:3], batch[3:] * 3 % 16]), watch)

    train(None, steps=100, model=(model := gpt()))
    run = outcome(train(tmp_path, step, 60, model, settings={"pretrained": True, "lr": 0}))
    assert run.rule in ("damaged", "memorises")
    assert "As released" not in words("compare", tmp_path)


def test_updates_that_are_skipped_for_good_are_a_failure(tmp_path, warned):
    scaler = torch.amp.GradScaler("cpu")

    def step(model, optimizer, batch, watch):
        loss, is_late = model(batch), optimizer.state[model.wte.weight].get("step", 0) == 100
        loss.register_hook(lambda gradient: gradient * (np.nan if is_late else 1))
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()

    assert outcome(train(tmp_path, step, 140, gpt(dtype=torch.float32))).rule == "blow_up"
    assert "overflowed in the backward pass" in warned[0]


def test_a_failing_logger_costs_only_the_logger(tmp_path, warned):
    assert len(datasets(train(tmp_path, logger=lambda _: 1 / 0))["loss"]) == 5
    assert "ZeroDivisionError" in warned.pop()


def test_an_optimiser_that_is_no_longer_used_is_noticed(tmp_path, warned):
    model = gpt()
    other = adam(model)
    train(tmp_path, lambda model, _, *rest: plain_step(model, other, *rest), 110, model)
    assert "has made none of the last 100 updates" in warned.pop()


def test_a_second_watch_of_a_model_ends_the_first(tmp_path):
    model = gpt()
    forgotten = depthscope.watch(model, optimizer := adam(model), tmp_path)
    plain_step(model, optimizer, batch_at(0), forgotten)
    assert train(tmp_path, model=model, optimizer=optimizer) == forgotten.path
    assert len(datasets(forgotten.path)["loss"]) == 6


def test_settings_make_tables(tmp_path):
    for lr in (3e-3, 1e-2, 3.0):
        for width, seed in [(16, 0), (16, 1), (32, 0), (32, 1)]:
            model = gpt(width=width, seed=seed)
            settings = {"scheme": "pre-ln", "seed": seed, "mix": 0.5, "qk-norm": False}
            train(tmp_path, steps=50, model=model, optimizer=adam(model, lr), settings=settings)
    study = depthscope.load(tmp_path, baseline="width=16")
    assert list(study.rates["largest_stable_lr"]) == [1e-2, 1e-2]
    assert study.best_pairs["final_loss_difference_n"].item() == 2
    assert {"stream_variance", "matrix_update_ratio_q"} <= set(study.layers().columns)
    assert {"grad_norm", "embedding_grad_norm"} <= set(study.steps().columns)
    text = words("compare", tmp_path, "--baseline", "width=16", "--against", "width")
    assert "As width goes from 16 to 32, the training loss" in text
    assert "against the baseline width=16" in text and "held-out loss is" not in text
    rows = list(csv.DictReader(command("export", tmp_path, "--table", "steps").splitlines()))
    assert len(rows) == 12 * 50 and float(rows[0]["final_norm_grad_norm"]) > 0
    assert "embedding_update_ratio" in command(
        "compare", tmp_path, "--stat", "embedding_update_ratio@1"
    )
    command("plot", tmp_path, "--baseline", "width=16", "--against", "width", "--figures", "all")


def test_a_watched_run_and_its_proxy_share_a_figure(tmp_path):
    options = {"scheme": "pre-ln", "depth": 2, "lr": 1e-2, "steps": 30}
    depthscope.run(out=tmp_path, width=128, proxy_width=32, quiet=True, **options)
    train(tmp_path, steps=30, model=gpt(width=128), settings=options)
    study = depthscope.load(tmp_path)
    for draw in (depthscope.loss_curves, depthscope.layer_profile):
        labels = draw(study, ax=pyplot.subplots()[1]).get_legend_handles_labels()[1]
        assert {"GPT", "pre-ln"} <= set(labels)
    command("plot", tmp_path)


def test_the_logger_gets_each_recorded_step(tmp_path):
    rows = []
    run = datasets(train(tmp_path, logger=rows.append))
    assert [row["step"] for row in rows] == list(run["step"])
    assert rows[1]["stream_variance/1.ffn"] == run["stream_variance"][1, 3]
    assert rows[1]["matrix_grad_norm/1.attn.k"] == run["matrix_grad_norm"][1, 2, 1]
    assert rows[1]["loss"] == run["loss"][1]


def test_a_label_stays_text(tmp_path):
    path = train(
        tmp_path, steps=25, settings={"label": "../$(x) <b>é", "note": "a'b\n", "none": None}
    )
    assert path.parent == tmp_path and outcome(path).label == "../$(x) <b>é"


def test_secrets_among_the_settings_are_not_stored(tmp_path):
    settings = {
        "hub_token": "hunter2",
        "logging": {"api_key": "hunter2", "every": 5},
        "betas": (0.9, 0.95),
    }
    path = train(tmp_path, settings=settings | {"pad_token": 3})
    assert b"hunter2" not in path.read_bytes()
    assert '"logging_every": 5, "betas": "0.9,0.95", "pad_token": 3' in attributes(path)["setting"]


def test_a_new_start_never_overwrites(tmp_path):
    first, second = train(tmp_path, steps=25), train(tmp_path, steps=30)
    assert (len(datasets(first)["loss"]), len(datasets(second)["loss"])) == (25, 30)
    assert list(depthscope.load(tmp_path).runs["name"]) == ["GPT", "GPT attempt=2"]


def test_a_resumed_job_continues_its_file(tmp_path):
    model = gpt()
    optimizer = adam(model)
    path = train(tmp_path, steps=8, model=model, optimizer=optimizer, every=1)
    saved = copy.deepcopy((model.state_dict(), optimizer.state_dict()))
    assert train(tmp_path, jolted(9, 1.0), 4, model, optimizer, first=8, every=1) == path
    lost = datasets(path)["loss"]

    model = gpt(seed=1)
    optimizer = adam(model)
    with depthscope.watch(model, optimizer, tmp_path, every=1) as watch:
        model.load_state_dict(saved[0])
        optimizer.load_state_dict(saved[1])
        for step in range(8, 11):
            plain_step(model, optimizer, batch_at(step), watch)
    whole = train(tmp_path / "whole", steps=11, every=1)
    updates = [name for name in datasets(whole) if name.endswith("update_ratio")]
    assert_same_statistics(path, whole, but=updates)
    (kept,) = (tmp_path / "superseded").iterdir()
    assert list(datasets(kept)["loss"]) == list(lost)


@pytest.mark.parametrize("kind", [torch.optim.Adam, torch.optim.SGD])
def test_a_resumed_job_finds_its_own_file_and_step(kind, tmp_path):
    def job(seed, steps, state=None, **settings):
        model = gpt(seed=seed)
        optimizer = kind(model.parameters(), 0.01)
        for part, saved in zip((model, optimizer), state or (), strict=False):
            part.load_state_dict(saved)
        path = train(tmp_path, steps=steps, model=model, optimizer=optimizer, settings=settings)
        return path, copy.deepcopy((model.state_dict(), optimizer.state_dict()))

    (first, saved), (second, _) = job(0, 4), job(1, 9)
    assert job(0, 3, saved, resume_from="checkpoint.pt")[0] == first
    assert [len(datasets(path)["loss"]) for path in (first, second)] == [7, 9]
    assert job(0, 3)[0] not in (first, second)


def test_a_job_that_was_killed_before_its_last_save_leaves_a_gap(tmp_path):
    model = gpt()
    path = train(tmp_path, steps=30, model=model, optimizer=(optimizer := adam(model)))
    with h5py.File(path, "r+") as file:
        file.attrs["status"] = "running"
    train(None, steps=10, model=model, optimizer=optimizer, first=30)
    assert train(tmp_path, steps=40, model=model, optimizer=optimizer, first=40) == path
    assert list(np.flatnonzero(np.isnan(datasets(path)["loss"]))) == list(range(30, 40))
    assert outcome(path).diagnosis == "healthy"


def test_watching_can_begin_at_a_checkpoint(tmp_path):
    model = gpt()
    optimizer = adam(model)
    train(None, steps=200, model=model, optimizer=optimizer)
    path = train(tmp_path, jolted(240, 0.5), 150, model, optimizer, first=200)
    assert list(datasets(path)["step"][:4]) == [200, 201, 202, 204]
    run = outcome(path)
    assert run.steps == 350 and "spiked at step 240" in run.warnings
    assert "the steps before 200" in run.reason
    command("plot", path, "--figures", "all")
    command("export", path)


KILLED = """
import sys
for name in ("matplotlib", "pandas", "xarray", "transformers", "lightning", "PIL"):
    sys.modules[name] = None
import loops
from depthscope.watching import saver
saver.SAVE_SECONDS = 0.01
loops.train(sys.argv[1], steps=20_000)
"""


def test_a_kill_leaves_a_whole_file_and_recording_needs_no_other_package(tmp_path):
    environment = os.environ | {"DEPTHSCOPE_EXECUTABLE": "missing"}
    with subprocess.Popen([sys.executable, "-c", KILLED, tmp_path], env=environment) as job:
        try:
            while not any(len(datasets(path)["loss"]) > 100 for path in tmp_path.glob("*.h5")):
                assert job.poll() is None
                time.sleep(0.05)
            for _ in range(10):
                assert "still going on or was killed" in words("compare", tmp_path)
        finally:
            job.kill()
    assert outcome(tmp_path).diagnosis == "healthy"
    assert saver.SAVE_SECONDS <= 30


def test_a_full_disk_stops_only_the_recording(tmp_path, warned):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def step(model, optimizer, batch, watch):
        plain_step(model, optimizer, batch, watch)
        if batch.equal(batch_at(30)):
            resource.setrlimit(resource.RLIMIT_FSIZE, (watch.path.stat().st_size + 10, limits[1]))

    model, unwatched, before = gpt(), gpt(), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    try:
        path = train(tmp_path, step, 100, model)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, before)
    train(None, steps=100, model=unwatched)
    assert_same_bits(model, unwatched)
    assert "recording has stopped, and training goes on. OSError" in warned.pop()
    assert list(tmp_path.iterdir()) == [path] and 0 < outcome(path).steps < 50


def test_a_folder_that_cannot_be_made(tmp_path, warned):
    (tmp_path / "file").touch()
    train(tmp_path / "file" / "runs")
    assert "NotADirectoryError" in warned.pop()


@pytest.mark.parametrize("broken", ["add_output", "add_moments", "finish"])
def test_a_fault_of_ours_stops_only_the_recording(broken, tmp_path, warned, monkeypatch):
    def step(model, optimizer, batch, watch):
        if batch.equal(batch_at(7)):
            monkeypatch.setattr(streams, broken, None)
        plain_step(model, optimizer, batch, watch)

    model, unwatched = gpt(), gpt()
    path = train(tmp_path, step, 12, model)
    train(None, steps=12, model=unwatched)
    assert_same_bits(model, unwatched)
    assert "TypeError" in warned.pop()
    assert (len(datasets(path)["loss"]), attributes(path)["status"]) == (7, "stopped")


def test_an_exception_of_the_loop_passes_and_leaves_nothing_behind(tmp_path):
    def fail(_module, _args):
        raise KeyboardInterrupt

    model = gpt()
    with (
        pytest.raises(KeyboardInterrupt),
        depthscope.watch(model, optimizer := adam(model), tmp_path) as watch,
    ):
        plain_step(model, optimizer, batch_at(0), watch)
        handle = model.h[1].attn.c_proj.register_forward_pre_hook(fail)
        plain_step(model, optimizer, batch_at(1), watch)
    handle.remove()
    assert "ended at step 1 by KeyboardInterrupt in the training loop" in outcome(tmp_path).reason
    assert not any(m._forward_hooks or m._forward_pre_hooks for m in model.modules())
    assert not (optimizer._optimizer_step_post_hooks or torch._C._len_torch_function_stack())


def test_memory_does_not_grow(tmp_path, monkeypatch):
    monkeypatch.setattr(saver, "SAVE_SECONDS", 0.2)
    model, sizes = gpt(depth=1), []
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    with depthscope.watch(model, optimizer, tmp_path, blocks=model.h) as watch:
        plain_step(model, optimizer, batch_at(0), watch)
        tracemalloc.start()
        for step in range(6001):
            (loss := model.ln_f.bias.square().sum() + 1).backward()
            optimizer.step()
            watch.log(loss, held_out=1.0)
            if step % 2000 == 0:
                time.sleep(0.6)
                sizes.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
    assert sizes[-1] - sizes[1] < 4000 * 8
