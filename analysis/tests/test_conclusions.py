"""What is concluded of real runs that are easy to get wrong."""

import shlex

import numpy as np
import pytest
from checkpoints import FAMILIES, copy_of, read_tensors, write_tensors

import depthscope

SAID = ["diagnosis", "rule", "reason", "advice", "warnings", "evidence", "events"]
SAID += ["peak_attention_logit"]
SMALL = {"width": 32, "ffn": 64, "seq": 16, "quiet": True}


@pytest.mark.parametrize(
    "setting",
    [
        {"scheme": "gpt2", "optimizer": "sgd", "momentum": 0.9, "lr": 30, "warmup": 150},
        {"scheme": "post-ln", "depth": 12, "lr": 1e-2},
        {"scheme": "pre-ln", "lr": 0.3},
        {"scheme": "pre-ln", "precision": "bf16-true", "lr": 2e-5},
        {"scheme": "pre-ln", "precision": "fp16", "lr": 0.3},
    ],
)
def test_what_is_recorded_changes_no_word(setting, tmp_path):
    said = [
        depthscope.run(**SMALL | {"depth": 3, "steps": 150} | setting | recorded, out=tmp_path)
        .runs[SAID]
        .iloc[0]
        .to_dict()
        for recorded in (
            {},
            {"stats": "basic", "record_every": 1000},
            {"stats": "all+rounding", "record_every": 1},
        )
    ]
    assert said[0]["diagnosis"] != "healthy"
    assert said[0] == said[1] == said[2]


@pytest.mark.parametrize(
    ("setting", "rule"),
    [
        ({"scheme": "post-ln", "depth": 24, "lr": 3e-3}, "lost_signal"),
        ({"scheme": "deepnorm", "depth": 24, "lr": 0.1}, "lost_signal"),
        ({"scheme": "post-ln", "depth": 12, "lr": 3e-4}, "learning"),
        ({"scheme": "pre-ln", "depth": 2, "lr": 1e-6}, "rate_too_low"),
        ({"scheme": "pre-ln", "depth": 2, "lr": 0}, "zero_rate"),
        ({"scheme": "pre-ln", "depth": 2, "lr": 2e-5, "precision": "bf16-true"}, "frozen_weights"),
        (
            {"scheme": "pre-ln", "depth": 2, "lr": 1e-2, "precision": "fp16", "loss_scale": 2**30},
            "loss_scale_too_high",
        ),
    ],
)
def test_advice_works_when_it_is_followed(command, setting, rule, tmp_path):
    (run,) = depthscope.run(**SMALL, **setting, steps=40, out=tmp_path / "first").runs.itertuples()
    assert run.rule == rule
    assert ("--scheme" in run.advice) == (run.depth == 24 and run.scheme == "post-ln")
    done = command("run", run.file, *shlex.split(run.advice), "--out", tmp_path / "again")
    assert done.returncode == 0, done.stderr
    assert depthscope.load(tmp_path / "again").runs["diagnosis"].item() == "healthy"


def test_an_encoder_on_its_plateau_is_slow(tmp_path):
    model = {"scheme": "pre-ln", "depth": 4, "width": 32, "init": "normal-all", "arch": "encoder"}
    study = depthscope.run(**model, lr=0.00128, steps=30, quiet=True, out=tmp_path)
    assert study.runs["diagnosis"].item() == "slow"


def test_a_first_loss_far_above_guessing_is_a_sign(tmp_path):
    study = depthscope.run(
        scheme="deepnorm", depth=4, width=256, tie_embeddings=[False, True], out=tmp_path
    )
    assert list(study.groups["signs"]) == ["", "high first loss"]


def test_a_checkpoints_huge_logits_are_named(tmp_path):
    model = copy_of("llama", tmp_path)
    for shard in model.glob("*.safetensors"):
        tensors = read_tensors(shard)
        for name, (dtype, shape, values) in tensors.items():
            if "q_proj" in name or "k_proj" in name:
                assert dtype == "BF16"
                widened = (np.frombuffer(values, np.uint16).astype(np.uint32) << 16).view(
                    np.float32
                )
                tensors[name] = ("F32", shape, (100 * widened).tobytes())
        write_tensors(shard, tensors)
    data = {"tokens": FAMILIES / "tokens.npy", "seq": 8, "batch": 2}
    study = depthscope.run(pretrained=model, **data, steps=[0, 30], out=tmp_path / "runs")
    assert list(study.runs["diagnosis"]) == ["undecided"] * 2
    for reason in study.runs["reason"]:
        assert "Attention logits start at" in reason
        assert "tokenizer" not in reason
