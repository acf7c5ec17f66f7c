"""Two ranks with gloo. ranks.py has what they do."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from loops import assert_same_statistics, attributes, datasets, train
from mixtures import family_model, moe_gpt


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, script = tmp_path_factory.mktemp("ranks"), Path(__file__).with_name("ranks.py")
    ranks = [subprocess.Popen([sys.executable, script, str(rank), folder]) for rank in range(2)]
    try:
        assert [rank.wait(300) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    return folder


def results(folder, name):
    return [json.loads((folder / f"{rank}.json").read_text())[name] for rank in range(2)]


@pytest.mark.parametrize(
    "case", ["ddp", "accumulating", "compiled", "compiled-ddp", "fsdp", "hsdp"]
)
def test_two_ranks_are_one_batch(case, folder, tmp_path):
    (path,) = (folder / case).iterdir()
    assert_same_statistics(path, train(tmp_path))
    assert attributes(path)["label"] == "GPT"
    assert results(folder, case) == [True, True]
    assert results(folder, "quiet") == ["", ""]


@pytest.mark.parametrize("case", ["experts", "hybrid"])
def test_two_ranks_route_as_two_micro_batches(case, folder, tmp_path):
    def step(model, optimizer, batch, _):
        for part in batch.chunk(2):
            loss = model(part) if case == "experts" else model(part, labels=part).loss
            (loss / 2).backward()
        optimizer.step()
        optimizer.zero_grad()

    (path,) = (folder / case).iterdir()
    model = moe_gpt() if case == "experts" else family_model("qwen3_5_moe_text")
    assert "router_balance" in datasets(path)
    # The run is too short for dead experts, and the hybrid's final norm starts from 0.
    undefined = ["expert_dead_share", "final_norm_update_ratio"]
    assert_same_statistics(path, train(tmp_path, step, model=model), 1e-3, undefined)
    assert results(folder, case) == [True, True]


def test_a_fault_on_one_rank_stops_the_recording_on_both_and_not_the_training(folder):
    assert results(folder, "fault") == [True, True]
    for rank in range(2):
        assert (folder / f"{rank}.log").read_text().count("recording has stopped") == 1


def test_other_ways_of_sharding_are_refused_by_name(folder):
    assert "tensor" in results(folder, "tensor")[0]
    assert "FSDP 1" in results(folder, "old")[0]
    assert "FSDP 1" in results(folder, "inside old")[0]
    assert "every rank must call depthscope.watch" in results(folder, "alone")[0]
