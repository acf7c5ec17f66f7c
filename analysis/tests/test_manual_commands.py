"""Follows each written page as a reader would, in a folder of its own."""

import os
import re
import subprocess
import sysconfig
from pathlib import Path

import pytest
from checkpoints import copy_of, write_tokenizer
from manual import BLOCK, ROOT, WRITTEN, assert_shows, read

# A folder of a hub id's name comes before the hub, so a tiny model can stand in for this one.
RELEASED = "HuggingFaceTB/SmolLM2-135M-Instruct"
RELEASED_VIT = "google/vit-base-patch16-224"
# These commands are too large for a test, so each page has its own smaller values.
SMALLER = {
    "README": {"--depth 120": "--depth 1 --budget 0.05"},
    "forecast": {"--depth 24": "--depth 1", "--budget 2": "--budget 0.05"},
    "your-model": {"--depth 30,120": "--depth 2,3", "--proxy-width 64": "--proxy-width 8"},
    "long-studies": {"--out long": "--depth 2 --steps 3 --out long"},
}
# These build or install, so they are not run here. scripts/test-install tries the installations.
INSTALLS = re.compile(r"scripts/demo|sudo |pip |cmake |source |experiments/reproduce")
# It runs the job array's tasks in turn. scripts/test-slurm uses a real Slurm.
SBATCH = """
sbatch() {
  local last=${1#--array=0-}
  while [[ $1 == --* ]]; do shift; done
  for task in $(seq 0 $last); do SHARDS=$((last + 1)) SLURM_ARRAY_TASK_ID=$task "$@"; done
}
"""


class Reader:
    """One shell and one Python session. Shell variables carry over from command to command."""

    def __init__(self, smaller=()):
        self.smaller = dict(smaller)
        self.preamble = SBATCH
        self.names = {}
        self.blocks_done = 0

    def shell(self, commands):
        for large, small in self.smaller.items():
            commands = commands.replace(large, small)
        done = subprocess.run(
            ["bash", "-ec", self.preamble + commands], capture_output=True, text=True
        )
        assert done.returncode == 0, f"{commands}\n{done.stderr}"
        self.preamble += "".join(re.findall(r'^\w+=(?:\S+|".*")\n', commands, re.MULTILINE))
        return done.stdout

    def follow(self, language, text):
        if language == "sh" and not INSTALLS.match(text):
            self.shell(text)
        elif text.startswith("$ "):
            for entry in re.split(r"^\$ ", text.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
                line, _, shown = entry.partition("\n")
                assert_shows(self.shell(line + "\n"), shown)
        elif language == "toml":
            name = named[1] if (named := re.match(r"# (\S+\.toml)\n", text)) else "part.toml"
            Path(name).write_text(text, encoding="utf-8")
            own = re.findall(r"^\[define\.([\w-]+)\]", text, re.MULTILINE)
            self.shell(
                f"depthscope plan {name} --depth 4 " + f"--scheme {','.join(own)}" * bool(own)
            )
        elif language == "python" and "import torch" not in text:
            exec(text, self.names)
        else:
            return
        self.blocks_done += 1


@pytest.fixture
def desk(tmp_path, monkeypatch, usual_environment):
    """What a reader has at hand: the command, the clone's scripts, data and two models."""
    monkeypatch.chdir(tmp_path)
    folders = [Path(os.environ["DEPTHSCOPE_EXECUTABLE"]).parent, sysconfig.get_path("scripts")]
    monkeypatch.setenv("PATH", os.pathsep.join([*map(str, folders), os.environ["PATH"]]))
    for name, value in usual_environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    Path("scripts").symlink_to(ROOT / "scripts")
    Path("book.txt").write_text("a b c d e\nf g h i j\n" * 300)
    Path(RELEASED).parent.mkdir()
    write_tokenizer(copy_of("llama", tmp_path)).rename(RELEASED)
    Path(RELEASED_VIT).parent.mkdir()
    Path(copy_of("vit", tmp_path).rename(RELEASED_VIT), "pictures").rename("photos")


# test_manual.py runs the tutorial as a notebook, and scripts/test-torch follows `watch`.
# The others have no command but those of INSTALLS.
ELSEWHERE = ("tutorial", "watch", "installing", "findings", "architecture", "definitions")


@pytest.mark.parametrize(
    "page", [page for page in WRITTEN if page.stem not in ELSEWHERE], ids=lambda page: page.stem
)
def test_a_page_can_be_followed(page, desk):
    reader = Reader(SMALLER.get(page.stem, {}))
    blocks = BLOCK.findall(read(page))
    for language, text in blocks:
        reader.follow(language, text)
    assert reader.blocks_done > 0


def test_the_tutorials_last_command_works(desk):
    commands = [
        text for kind, text in BLOCK.findall(read(ROOT / "docs/tutorial.md")) if kind == "sh"
    ]
    assert "Answer" in Reader({"--steps 200": "--steps 2"}).shell(commands[-1])


def test_the_example_of_nanogpt_runs(desk):
    Path("train.bin").write_bytes(b"".join((i % 65).to_bytes(2, "little") for i in range(2000)))
    command = f"depthscope run {ROOT}/examples/nanogpt.toml --tokens train.bin --steps 1"
    assert "gpt2" in Reader().shell(command)
