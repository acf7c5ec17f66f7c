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

from depthscope import set_up
from depthscope.answer import answer, leading_figures
from depthscope.findings import Finding, findings
from depthscope.listings import Listing, listings
from depthscope.sheet import Caption
from depthscope.study import Study

LONG_CELL = 28  # characters; a longer cell may wrap
MOST_COMMANDS = 20
MOST_OPEN_SCHEMES = 6

# Folded figures are grouped by how their names begin. The first heading takes any other.
_CHAPTERS = {
    "Figures of the outcome": (),
    "Figures of learning rates": ("rates", "stability-map", "unstable-"),
    "Figures of scaling": ("scaling-", "signal"),
    "Figures through the network": ("layers-",),
    "Figures over training": ("steps-", "heat-"),
}


@dataclass(frozen=True)
class Picture:
    caption: Caption
    png: bytes
    width: int  # in CSS pixels


def page(study: Study, pictures: Mapping[str, Picture]) -> Iterator[str]:
    title = escape(", ".join(_folder_names(study)[:3]))
    style = resources.files("depthscope").joinpath("report.css").read_text(encoding="utf-8")
    yield '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">'
    yield '<meta name="viewport" content="width=device-width, initial-scale=1">'
    yield '<link rel="icon" href="data:,">'
    yield f"<title>depthscope: {title}</title>\n<style>\n{style}</style>"
    runs = f"{len(study):,} run{'s' * (len(study) != 1)}"
    yield f'<h1>{title} <span class="aside">A depthscope report on {runs}</span></h1>'

    yield '<section id="answer">'
    for conclusion, evidence in answer(study):
        yield f"<p><strong>{_prose(conclusion)}</strong> {_prose(evidence)}</p>"
    for line in (*study.unreadable, *study.notes):
        yield f'<p class="aside">{escape(line)}</p>'
    yield "</section>"

    yield '<h2 id="set-up">What was run</h2>'
    yield from _schemes(list(set_up.schemes(study)))
    yield f"<p>{_prose(set_up.description(study))}</p>"

    leading = leading_figures(study, list(pictures))
    yield '<h2 id="figures">What explains it</h2>'
    yield from (_figure(name, pictures[name]) for name in leading)

    yield '<h2 id="findings">Details</h2>'
    cards = "".join(map(_finding, findings(study)))
    yield _folded(
        "Findings for each scheme and variant",
        [f'<div class="findings">{cards}</div>'] * bool(cards),
    )
    yield from _chapters(
        study, {name: one for name, one in pictures.items() if name not in leading}
    )
    yield from map(_table, listings(study))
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


def _schemes(schemes: list[set_up.Scheme]) -> Iterator[str]:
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
        f'<span class="finding">{_prose(caption.finding)}</span> '
        f'<span class="aside">{escape(caption.reading)} <code>{escape(name)}</code></span>'
        "</figcaption></figure>"
    )


def _chapters(study: Study, pictures: Mapping[str, Picture]) -> Iterator[str]:
    own = "Figures of your own statistics"
    chapters: dict[str, list[str]] = {heading: [] for heading in (own, *_CHAPTERS)}
    for name, picture in pictures.items():
        fitting = [heading for heading, starts in _CHAPTERS.items() if name.startswith(starts)]
        is_own = any(
            f"{name}-".partition("-")[2].startswith(f"{stat}-") for stat in study.added_names
        )
        heading = own if is_own else next(iter(fitting or _CHAPTERS))
        chapters[heading].append(_figure(name, picture))
    for heading, figures in chapters.items():
        yield _folded(f"{heading} ({len(figures)})", figures)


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
    lines = _row("th", listing.headings) + "".join(_row("td", cells) for cells in listing.cells)
    title = f"Table: {listing.title[0].lower()}{listing.title[1:]} ({len(listing.cells):,})"
    return _folded(title, [f"<table>\n{lines}</table>"])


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
