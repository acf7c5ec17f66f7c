"""The manual is current: its generated files, its tutorial, its links and its flags."""

import csv
import re
import runpy

import nbformat
from manual import BLOCK, FINDINGS, GENERATED, ROOT, WRITTEN, assert_shows, read
from nbclient import NotebookClient

NOTEBOOK = ROOT / "examples" / "tutorial.ipynb"
MOST_WORDS = 25_000


def test_the_generated_files_are_current():
    expected = runpy.run_path(str(ROOT / "scripts" / "generate_docs.py"))["generated_files"]()
    assert set(expected) == {*GENERATED, NOTEBOOK}
    stale = [path.name for path, text in expected.items() if read(path) != text]
    assert stale == [], "run python scripts/generate_docs.py"


def test_the_written_pages_are_short():
    assert sum(len(read(page).split()) for page in WRITTEN) <= MOST_WORDS


def test_the_short_help_is_short(command):
    for name in ("run", "plan", "search"):
        assert 15 <= len(re.findall(r"^  -", command(name, "--help").stdout, re.MULTILINE)) <= 25


def test_the_reference_has_the_columns_of_the_tables(command, grid):
    page = read(ROOT / "docs" / "reference" / "columns.md")
    known = set(re.findall(r"^\| `(\w+)`", page, re.MULTILINE))
    counts = {"healthy", "slow", "dead", "unstable", "undecided"}
    counts |= {"trained", "stalled", "collapsed", "probe"}
    for table in (
        "groups",
        "runs",
        "fits",
        "points",
        "rates",
        "deepest",
        "gains",
        "pairs",
        "stats",
    ):
        done = command("compare", grid, "--baseline", "pre-ln", "--table", table, "--format", "csv")
        columns = next(csv.reader(done.stdout.splitlines()))
        assert {re.sub("_(low|high|n)$", "", column) for column in columns} <= known | counts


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
    printed = "".join(
        output.get("text") or output["data"].get("text/plain", "") + "\n"
        for cell in notebook.cells
        for output in cell.get("outputs", [])
    )
    for language, text in BLOCK.findall(read(ROOT / "docs" / "tutorial.md")):
        if not language:
            assert_shows(printed, text)


def without_code(page):
    return BLOCK.sub("", read(page))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", without_code(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_page_and_a_heading():
    broken = []
    for page in [*WRITTEN, *GENERATED, *FINDINGS, ROOT / "CHANGELOG.md"]:
        text = re.sub(r"`[^`\n]*`", "", without_code(page))
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", text):
            file, _, anchor = link.partition("#")
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.relative_to(ROOT)}: {link}")
    assert broken == []


def test_every_page_is_listed():
    findings = read(ROOT / "docs" / "findings.md")
    for study in (ROOT / "experiments").glob("*.toml"):
        assert study.stem == "demo" or f"(../results/{study.stem}/README.md)" in findings
    for page in [*WRITTEN[1:], *GENERATED]:
        assert f"({page.relative_to(ROOT)})" in read(ROOT / "README.md")


def test_every_flag_in_the_text_exists():
    options = read(ROOT / "docs" / "reference" / "options.md")
    known = {"--help", "--help-all", *re.findall(r"^\| `(--[\w-]+)", options, re.MULTILINE)}
    of_scripts = {"--quick-build", "--sanitize"}
    for page in [*WRITTEN, *FINDINGS]:
        spans = re.findall(r"`((?:--|depthscope )[^`]*)`", without_code(page))
        assert set(re.findall(r"--[\w-]+", " ".join(spans))) <= known | of_scripts, page


def test_the_pages_that_the_code_names_exist():
    named = {
        page
        for folder in ("src", "cmake", "scripts", "experiments", "tests", "analysis")
        for file in (ROOT / folder).rglob("*")
        if file.suffix in ("", ".cpp", ".hpp", ".py", ".sh", ".cmake", ".jsonc") and file.is_file()
        for page in re.findall(rb"\bdocs/[\w/-]+\.md", file.read_bytes())
    }
    assert named and [page for page in named if not (ROOT / page.decode()).exists()] == []
