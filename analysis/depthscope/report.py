"""Writes the figures and report.html, which needs no other file."""

import base64
import io
import os
import shlex
import uuid
from collections.abc import Iterator, Sequence
from html import escape
from importlib import resources
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from PIL import Image

from depthscope.findings import Finding, Listing, findings, listings
from depthscope.gallery import sheets
from depthscope.study import PathLike, Study

DPI = 150
OPEN_ROWS = 20  # longer tables start folded
LONG_CELL = 28  # characters; a longer cell may wrap
MOST_COMMANDS = 20

STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.linewidth": 0.6,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "legend.handlelength": 2.6,
    "legend.labelspacing": 0.3,
    "pdf.fonttype": 42,  # text stays text
    "svg.fonttype": "none",
    "svg.hashsalt": "depthscope",
    "text.usetex": False,
}
NO_DATE = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


def write_report(study: Study, out: PathLike, formats: Sequence[str] = ("png",)) -> Path:
    """Writes each figure in each format, and the report, whose path it returns."""
    folder = Path(out)
    folder.mkdir(parents=True, exist_ok=True)
    figures = []
    with matplotlib.rc_context(STYLE):
        for sheet in sheets(study):
            png = _small_png(sheet.figure)
            for suffix in formats:
                content = png if suffix == "png" else _rendered(sheet.figure, suffix)
                _write_whole(folder / f"{sheet.name}.{suffix}", content)
            caption = escape(sheet.caption)
            figures.append(
                f'<figure id="{escape(sheet.name)}"><img alt="{caption}" '
                f'width="{sheet.figure.get_figwidth() * 100:.0f}" '
                f'src="data:image/png;base64,{base64.b64encode(png).decode()}">'
                f"<figcaption>{caption} <code>{escape(sheet.name)}</code></figcaption></figure>"
            )
    report = folder / "report.html"
    _write_whole(report, "\n".join(_page(study, figures)).encode(errors="replace"))
    return report


def _write_whole(path: Path, content: bytes) -> None:
    """If it fails, as on a full disk, the earlier file stays, and the error names it."""
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex}.tmp")
    try:
        temporary.write_bytes(content)
        temporary.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        temporary.unlink(missing_ok=True)


def _rendered(figure: Figure, suffix: str) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format=suffix, dpi=DPI, metadata=NO_DATE.get(suffix))
    return content.getvalue()


def _small_png(figure: Figure) -> bytes:
    """With a palette of 256 colours, which takes a third of the room."""
    plain, small = io.BytesIO(), io.BytesIO()
    figure.savefig(plain, format="png", dpi=DPI, pil_kwargs={"compress_level": 0})
    image = Image.open(plain).convert("RGB")
    image.quantize(method=Image.Quantize.MAXCOVERAGE).save(small, "png", dpi=(DPI, DPI))
    return small.getvalue()


def _page(study: Study, figures: list[str]) -> Iterator[str]:
    title = escape(", ".join(Path(path).resolve().name for path in study.paths[:3]))
    style = resources.files("depthscope").joinpath("report.css").read_text(encoding="utf-8")
    yield '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">'
    yield '<meta name="viewport" content="width=device-width, initial-scale=1">'
    yield f"<title>depthscope: {title}</title>\n<style>\n{style}</style>\n<h1>{title}</h1>"
    yield (
        f'<p class="aside">A depthscope report. Runs: {len(study):,}; settings: '
        f"{len(study.groups):,}. Intervals are 95%, over seeds. "
        '<a href="#figures">Figures</a> · <a href="#reproduce">How to reproduce</a></p>'
    )
    yield '<h2 id="findings">Findings</h2>\n<div class="findings">'
    yield from map(_finding, findings(study))
    yield "</div>"
    yield from map(_table, listings(study))
    yield '<h2 id="figures">Figures</h2>'
    yield from figures
    yield '<h2 id="reproduce">How to reproduce</h2>'
    yield from _reproduction(study)
    yield "</html>\n"


def _row(tag: str, cells: Sequence[str]) -> str:
    opening = {False: f"<{tag}>", True: f'<{tag} class="long">'}
    parts = (f"{opening[len(cell) > LONG_CELL]}{escape(cell)}</{tag}>" for cell in cells)
    return f"<tr>{''.join(parts)}</tr>\n"


def _finding(finding: Finding) -> str:
    lines = "".join(_row("td", line) for line in finding.lines)
    return (
        f"<section><h3>{escape(finding.title)}</h3><table>\n{lines}</table>"
        f'<p class="aside">{escape(finding.remark)}</p></section>'
    )


def _table(listing: Listing) -> str:
    count = len(listing.cells)
    return (
        f"<details{' open' if count <= OPEN_ROWS else ''}>"
        f"<summary>{escape(listing.title)} ({count:,})</summary><div><table>\n"
        f"{_row('th', listing.headings)}{''.join(_row('td', cells) for cells in listing.cells)}"
        "</table></div></details>"
    )


def _reproduction(study: Study) -> Iterator[str]:
    def code(lines: Sequence[str]) -> str:
        return "<pre>" + escape("\n".join(lines)) + "</pre>"

    runs = study.runs
    builds = sorted({*zip(runs["version"], runs["isa"], strict=True)})
    made_by = ", ".join(f"depthscope {version} with --isa {isa}" for version, isa in builds)
    commands = list(runs["command"].unique())
    yield f"<p>The runs were made by {escape(made_by)}:</p>"
    yield code(commands[:MOST_COMMANDS] + ["…"] * (len(commands) > MOST_COMMANDS))
    arguments = [*study.paths, *(["--baseline", study.baseline] if study.baseline else [])]
    arguments += ["--against", study.against] if study.against != "depth" else []
    yield "<p>The numbers, and this page:</p>"
    yield code([shlex.join(["depthscope", verb, *arguments]) for verb in ("compare", "plot")])
    yield "<p>Each run file holds what is needed to repeat it:</p>"
    file = runs["file"].iloc[0]  # absolute, and shown like the paths above
    shown = file if os.path.isabs(study.paths[0]) else os.path.relpath(file)
    yield code([shlex.join(["depthscope", "run", shown, "--out", "again"])])
