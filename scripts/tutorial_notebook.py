"""Writes examples/tutorial.ipynb from docs/tutorial.md. A test checks that the two agree."""

import json
import re
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs" / "tutorial.md"
NOTEBOOK = ROOT / "examples" / "tutorial.ipynb"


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


if __name__ == "__main__":
    notebook = notebook_of(PAGE.read_text(encoding="utf-8"))
    NOTEBOOK.write_text(json.dumps(notebook, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
