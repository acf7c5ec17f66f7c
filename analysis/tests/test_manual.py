"""The tutorial runs and holds, and the manual's links lead somewhere."""

import json
import re
import runpy
from pathlib import Path

import nbformat
from nbclient import NotebookClient

ROOT = Path(__file__).resolve().parents[2]
NOTEBOOK = ROOT / "examples" / "tutorial.ipynb"


def test_the_notebook_is_the_tutorial():
    script = runpy.run_path(str(ROOT / "scripts" / "tutorial_notebook.py"))
    expected = script["notebook_of"](script["PAGE"].read_text(encoding="utf-8"))
    stored = json.loads(NOTEBOOK.read_text(encoding="utf-8"))
    assert stored == expected, "run python scripts/tutorial_notebook.py"


def test_the_notebook_runs_and_finds_what_its_text_says(tmp_path):
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    claims = """
assert probe.select(scheme="post-ln", depth=32).groups["token_similarity"].item() > 0.99
assert list(cured.groups["diagnosis"]) == ["dead", "healthy", "healthy", "healthy"]
assert (cured.groups["eval_loss"] > cured.groups["one_token_loss"]).all()
assert np.ptp(cured.select(scheme=["deepnorm", "damped"]).groups["eval_loss"]) < 0.1
"""
    notebook.cells.append(nbformat.v4.new_code_cell(claims))
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [
        output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])
    ]
    assert sum("image/png" in data for data in shown) == 3
    assert sum("<table" in data.get("text/html", "") for data in shown) == 4


def without_code(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", without_code(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_page_and_a_heading():
    broken = []
    for page in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]:
        text = re.sub(r"`[^`\n]*`", "", without_code(page))
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", text):
            file, _, anchor = link.partition("#")
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.relative_to(ROOT)}: {link}")
    assert broken == []
