"""The manual's transcripts are what the command prints, but for digits that vary by machine."""

import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
TRANSCRIPT = re.compile(r"^```\n(\$ .*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def words(text):
    return " ".join(re.sub(r"[-+]?\d[\d.]*(e[-+]?\d+)?|--+(?!\w)", "#", text).split())


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if TRANSCRIPT.search(page.read_text(encoding="utf-8"))],
    ids=lambda page: page.stem,
)
def test_a_pages_transcripts(page, command, tmp_path, monkeypatch):
    """`...` stands for any lines. A transcript with a shell variable would download a model."""
    text = page.read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    if study := re.search(r"```toml\n(.*?)```", text, re.DOTALL):
        Path("study.toml").write_text(study[1], encoding="utf-8")
    checked = 0
    for transcript in TRANSCRIPT.findall(text):
        for entry in re.split(r"^\$ ", transcript.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
            line, _, shown = entry.partition("\n")
            if "$" in line:
                pytest.skip("it needs a download")
            done = command(*shlex.split(line)[1:])
            assert done.returncode == 0, done.stderr
            for part in filter(None, map(words, shown.split("...\n"))):
                assert part in words(done.stdout)
                checked += 1
    assert checked > 0
