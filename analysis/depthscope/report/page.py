"""The HTML of the report: the answer, what was run, the figures that explain it, and the rest."""

import base64
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from importlib import resources
from pathlib import Path
from typing import Any

from depthscope.loading.study import Study
from depthscope.report import equations
from depthscope.report.sheet import Caption

LONG_CELL = 28  # characters; a longer cell may wrap
MOST_COMMANDS = 20
MOST_OPEN_SCHEMES = 6

MOST_UNFOLDED = 3  # figures

Part = Mapping[str, Any]  # a line of `compare --format worded`


@dataclass(frozen=True)
class Picture:
    caption: Caption
    png: bytes
    width: int  # in CSS pixels


def page(study: Study, parts: Sequence[Part], pictures: Mapping[str, Picture]) -> Iterator[str]:
    title = escape(", ".join(_folder_names(study)[:3]))
    style = resources.files("depthscope.report").joinpath("report.css").read_text(encoding="utf-8")
    yield '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">'
    yield '<meta name="viewport" content="width=device-width, initial-scale=1">'
    yield '<link rel="icon" href="data:,">'
    yield f"<title>depthscope: {title}</title>\n<style>\n{style}</style>"
    runs = f"{len(study):,} run{'s' * (len(study) != 1)}"
    yield f'<h1>{title} <span class="aside">A depthscope report on {runs}</span></h1>'

    yield '<section id="answer">'
    for finding in (finding for part in parts for finding in part.get("findings", ())):
        conclusion, evidence = _prose(finding["conclusion"]), _prose(finding["evidence"])
        yield f"<p><strong>{conclusion}</strong> {evidence}</p>"
    for line in (*study.unreadable, *study.notes):
        yield f'<p class="aside">{escape(line)}</p>'
    yield "</section>"

    yield '<h2 id="set-up">What was run</h2>'
    yield from _schemes(list(equations.schemes(study)))
    lines = [line for part in parts for line in part.get("statements", ())]
    said = (f"<strong>{topic.capitalize()}:</strong> {_prose(words)}." for topic, words in lines)
    yield f"<p>{' '.join(said)}</p>"

    figures = [_figure(name, picture) for name, picture in pictures.items()]
    yield '<h2 id="figures">What explains it</h2>'
    yield from figures[:MOST_UNFOLDED]

    yield '<h2 id="findings">Details</h2>'
    yield _folded(f"More figures ({len(figures) - MOST_UNFOLDED})", figures[MOST_UNFOLDED:])
    yield from (_table(part) for part in parts if "columns" in part)
    yield _folded("How to reproduce this", _reproduction(study), ' id="reproduce"')
    yield "</html>\n"


def _folder_names(study: Study) -> list[str]:
    paths = (Path(path).resolve() for path in study.paths)
    return list(dict.fromkeys((path.parent if path.is_file() else path).name for path in paths))


def _prose(text: str) -> str:
    """Escaped, and with no line break inside a number such as 1e-5."""
    return re.sub(r"\b[\d.]+e-\d+", r'<span class="number">\g<0></span>', escape(text))


def _folded(title: str, parts: Iterable[str], attributes: str = "") -> str:
    content = "\n".join(parts)
    opening = f"<details{attributes}><summary>{escape(title)}</summary>"
    return f"{opening}<div>{content}</div></details>" if content else ""


def _schemes(schemes: list[equations.Scheme]) -> Iterator[str]:
    if not schemes:
        return
    yield (
        "<p>A scheme is the rule by which each sublayer updates the residual stream <var>x</var>. "
        "Its branch <var>f</var> is attention or a feed-forward network.</p>"
    )
    lines = "".join(
        f"<tr><th>{escape(scheme.name)}</th>"
        f'<td class="equation">{"<br>".join(map(escape, scheme.equations))}</td>'
        f"<td>{escape(scheme.remarks)}</td></tr>\n"
        for scheme in schemes
    )
    table = f'<div class="wide"><table id="schemes">\n{lines}</table></div>'
    many = len(schemes) > MOST_OPEN_SCHEMES
    yield _folded(f"The equations of the {len(schemes)} schemes", [table]) if many else table


def _figure(name: str, picture: Picture) -> str:
    caption = picture.caption
    return (
        f'<figure id="{escape(name)}"><img alt="{escape(caption.title)}" width="{picture.width}" '
        f'src="data:image/png;base64,{base64.b64encode(picture.png).decode()}">'
        f"<figcaption><strong>{escape(caption.title)}.</strong> "
        f'<span class="aside">{escape(caption.reading)} <code>{escape(name)}</code></span>'
        "</figcaption></figure>"
    )


def _row(tag: str, cells: Sequence[str]) -> str:
    opening = {False: f"<{tag}>", True: f'<{tag} class="long">'}
    parts = (f"{opening[len(cell) > LONG_CELL]}{escape(cell)}</{tag}>" for cell in cells)
    return f"<tr>{''.join(parts)}</tr>\n"


def _table(table: Part) -> str:
    columns = table["columns"]
    cells = list(zip(*(column["cells"] for column in columns), strict=True))
    lines = _row("th", [" ".join(column["heading"].split()) for column in columns])
    lines += "".join(_row("td", row) for row in cells)
    legend = f'<p class="aside">{escape(table["legend"])}</p>'
    return _folded(f"Table: {table['title']}", [f"<table>\n{lines}</table>", legend])


def _reproduction(study: Study) -> Iterator[str]:
    def code(lines: Sequence[str]) -> str:
        return "<pre>" + escape("\n".join(lines)) + "</pre>"

    runs = study.runs
    builds = sorted({*zip(runs["version"], runs["isa"], strict=True)})
    made_by = ", ".join(f"depthscope {version} with --isa {isa}" for version, isa in builds)
    commands = list(runs["command"].unique())
    if any(commands):
        yield f"<p>The runs were made by {escape(made_by)}:</p>"
        yield code(commands[:MOST_COMMANDS] + ["…"] * (len(commands) > MOST_COMMANDS))
    arguments = [*study.paths, *(["--baseline", study.baseline] if study.baseline else [])]
    arguments += ["--against", study.against] if study.against != "depth" else []
    yield "<p>The numbers, and this page:</p>"
    yield code([shlex.join(["depthscope", verb, *arguments]) for verb in ("compare", "plot")])
    if not all(commands):  # another program wrote some of the files
        return
    yield "<p>Each run file holds what is needed to repeat it:</p>"
    file = runs["file"].iloc[0]  # absolute, and shown like the paths above
    shown = file if os.path.isabs(study.paths[0]) else os.path.relpath(file)
    yield code([shlex.join(["depthscope", "run", shown, "--out", "again"])])
