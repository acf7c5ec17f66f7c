"""Writes docs/reference/ from the code, and the notebook from the tutorial.

Run it with the Python of .venv/, after building. A test fails while one of the files is stale.
"""

import inspect
import json
import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import depthscope

ROOT = Path(__file__).resolve().parents[1]
FIRST_LINE = (
    "This page is generated from the code by `scripts/generate_docs.py`, so do not edit it."
)
_FOR_THE_FIGURES = ("recording",)  # methods of Study that are not for users


def reference(*page: str) -> str:
    command = os.environ.get("DEPTHSCOPE_EXECUTABLE", ROOT / "build" / "depthscope")
    return subprocess.check_output([command, "reference", *page], encoding="utf-8")


def entry(name: str, member: Any) -> str:
    """The call, without its types, and the docstring."""
    if inspect.isfunction(member):
        parameters = inspect.signature(member).parameters.values()
        bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
        name += str(inspect.Signature(bare))
    return f"### `{name}`\n\n{inspect.getdoc(member)}"


def methods(instance: str, owner: type) -> Iterator[str]:
    for name, member in vars(owner).items():
        is_documented = inspect.isfunction(member) or (owner, name) == (depthscope.Watch, "path")
        if is_documented and name[0] != "_" and name not in _FOR_THE_FIGURES:
            yield entry(f"{instance}.{name}", member)


def python_page() -> str:
    def sections() -> Iterator[str]:
        yield f"# The Python package\n\n{inspect.getdoc(depthscope)}"
        members = {name: getattr(depthscope, name) for name in depthscope.__all__}
        public = {name: member for name, member in members.items() if callable(member)}
        draws = [name for name, member in public.items() if ".figures." in member.__module__]
        watches = [name for name, member in public.items() if ".watching." in member.__module__]
        yield "## Running, loading and reporting"
        others = [name for name in public if name not in [*draws, *watches, "Study"]]
        yield from (entry(name, public[name]) for name in others)
        yield "## Watching"
        yield from (entry(name, public[name]) for name in reversed(watches))
        yield from methods("watch", depthscope.Watch)
        yield f"## Study\n\n{inspect.getdoc(depthscope.Study)}"
        yield from methods("study", depthscope.Study)
        yield "## Figures"
        yield from (entry(name, public[name]) for name in draws)

    return "\n\n".join(sections()) + "\n"


def notebook_of(page: str) -> dict[str, Any]:
    """The page's outputs and figures are left out, since the notebook makes its own."""
    page = re.sub(r"\n\n```\n.*?\n```|\n\n!\[[^\n]*", "", page, flags=re.DOTALL)
    page = re.sub(r"\]\((?=[\w/-]+\.md)", "](../docs/", page)
    cells = []
    for number, text in enumerate(re.split(r"```python\n(.*?)\n```", page, flags=re.DOTALL)):
        is_code = number % 2 == 1
        cell = {"cell_type": "code" if is_code else "markdown", "id": f"cell-{number}"}
        unrun: dict[str, Any] = {"execution_count": None, "outputs": []} if is_code else {}
        if lines := text.strip().splitlines(keepends=True):
            cells.append({**cell, "metadata": {}, **unrun, "source": lines})
    kernel = {"display_name": "Python 3", "language": "python", "name": "python3"}
    return {"cells": cells, "metadata": {"kernelspec": kernel}, "nbformat": 4, "nbformat_minor": 5}


def generated_files() -> dict[Path, str]:
    pages = {name: reference(name) for name in reference().split()} | {"python": python_page()}
    notebook = notebook_of((ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8"))
    notebook_text = json.dumps(notebook, indent=1, ensure_ascii=False) + "\n"
    return {
        ROOT / "docs" / "reference" / f"{name}.md": f"{FIRST_LINE}\n\n{text}"
        for name, text in pages.items()
    } | {ROOT / "examples" / "tutorial.ipynb": notebook_text}


if __name__ == "__main__":
    for path, text in generated_files().items():
        path.write_text(text, encoding="utf-8")
