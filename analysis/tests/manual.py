"""The manual's pages and their blocks of code."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
WRITTEN = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
GENERATED = sorted((ROOT / "docs" / "reference").glob("*.md"))
FINDINGS = sorted((ROOT / "results").glob("*/README.md"))
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def read(page):
    return page.read_text(encoding="utf-8")


def shape_of(text):
    """The words of an output, without its spacing and the digits that vary by machine."""
    return " ".join(re.sub(r"[-+]?\d[\d.]*(e[-+]?\d+)?|--+(?!\w)", "#", text).split())


def assert_shows(output, shown):
    """A line of `...` in what the manual shows stands for any lines."""
    for part in shown.split("...\n"):
        assert shape_of(part) in shape_of(output), f"the manual has\n{part}\nbut it is\n{output}"
