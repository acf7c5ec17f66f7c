"""The guide's code runs, and finds what its text says. A failure's digits vary between CPUs."""

import os
import re
import subprocess
import sys
from pathlib import Path

from loops import adam, batch_at, command, gpt, outcome, words
from manual import BLOCK, ROOT, read

import depthscope

BLOCKS = BLOCK.findall(read(ROOT / "docs" / "watch.md"))


def test_the_first_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = gpt()
    exec(BLOCKS[0][1], {"model": model, "optimizer": adam(model), "data": map(batch_at, range(60))})
    assert outcome("runs").diagnosis == "healthy"


def test_from_a_spike_to_its_cause(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    folders = [Path(sys.executable).parent, Path(os.environ["DEPTHSCOPE_EXECUTABLE"]).parent]
    path = os.pathsep.join([*map(str, folders), os.environ["PATH"]])
    commands = [
        line
        for language, text in BLOCKS[1:]
        for line in (text.splitlines() if language else re.findall(r"^\$ (.*)", text, re.MULTILINE))
    ]
    environment = os.environ | {"PATH": path, "OMP_NUM_THREADS": "1"}
    done = [
        subprocess.run(
            line, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        for line in commands
    ]
    assert [(one.args, one.stderr) for one in done if one.returncode] == []
    warned = int(re.match(r"depthscope: at step (\d+), the run is unstable", done[0].stderr)[1])
    study = depthscope.load(tmp_path / "runs")
    assert list(study.runs["diagnosis"]) == ["healthy", "unstable", "unstable", "healthy"]
    spiking = study.select(lr=0.3)
    losses = spiking.steps()["loss"]
    assert losses[warned:].max() > 2 * losses[warned - 10 : warned].max()
    answer = words("compare", spiking.runs["file"].item())
    assert "GPT is unstable at 6 blocks. Attention logits grew" in answer and "lr=8e-4" in answer
    assert (tmp_path / "runs" / "report" / "steps-attention_max_logit.png").exists()


def test_the_example_of_an_exported_scheme(tmp_path, monkeypatch):
    blocks = BLOCK.findall(read(ROOT / "docs" / "own-scheme.md"))
    (tmp_path / "gated.toml").write_text(next(text for kind, text in blocks if kind == "toml"))
    (tmp_path / "gated.py").write_text(
        command("schemes", "gated", tmp_path / "gated.toml", "--torch")
    )
    monkeypatch.syspath_prepend(tmp_path)
    exec(next(text for _, text in blocks if "import torch" in text), names := {})
    assert names["hidden"].shape == (2, 16, 512) and names["hidden"].isfinite().all()
