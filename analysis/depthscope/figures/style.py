"""Colours, lines and fonts, the same in every figure, and public for the user's own panels."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.colors import to_hex, to_rgb
from matplotlib.rcsetup import cycler

from depthscope.loading.study import Study

# The core colours are Okabe and Ito's. The others differ from them in hue or in lightness.
CORE_COLOURS = {
    "post-ln": "#D55E00",
    "pre-ln": "#0072B2",
    "deepnorm": "#009E73",
    "deepnorm-skip": "#CC79A7",
}
OTHER_COLOURS = ("#7B3294", "#222222", "#E69F00", "#8C510A", "#999933", "#56B4E9")
PALETTE = (*CORE_COLOURS.values(), *OTHER_COLOURS)
DASHES = ("-", (0, (4, 1.5)), (0, (1, 1)), (0, (5, 1, 1, 1)), (0, (8, 2)), (0, (3, 1, 1, 1, 1, 1)))
MARKERS = "osD^vP"
SHADES = (0.0, -0.55, 0.35)  # towards white, or towards black
GREY = "#666666"

STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.prop_cycle": cycler(color=PALETTE),
    "grid.color": "#e8e8e8",
    "grid.linewidth": 0.6,
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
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


@contextmanager
def style() -> Iterator[None]:
    """Within `with style():`, matplotlib has the report's settings, which are in `STYLE`.

    `PALETTE` has the ten colours of the figures. `CORE_COLOURS` has those of Post-LN, Pre-LN and
    both forms of DeepNorm, by name.
    """
    # rc_context would also undo what a notebook sets at its first figure, and hide later ones.
    before = {key: matplotlib.rcParams[key] for key in STYLE}
    matplotlib.rcParams.update(STYLE)
    try:
        yield
    finally:
        matplotlib.rcParams.update(before)


def line_style(study: Study, scheme: str) -> dict[str, Any]:
    """Keywords for `Axes.plot` that draw a line as this study's figures draw that scheme."""
    if scheme not in (*CORE_COLOURS, *study.schemes):
        raise KeyError(f"the study has no scheme {scheme}; it has {', '.join(study.schemes)}")
    return scheme_pen(study, scheme).line()


@dataclass(frozen=True)
class Pen:
    colour: str
    dash: Any
    marker: str

    def line(self, markers: bool = False) -> dict[str, Any]:
        """Keywords for Axes.plot."""
        marker = self.marker if markers else ""
        return {"color": self.colour, "ls": self.dash, "lw": 1.4, "marker": marker, "ms": 4}


def scheme_pen(study: Study, scheme: str, variant: int = 0) -> Pen:
    """A scheme's colour. Past the palette, and for its variants, dashes and markers differ too."""
    if scheme in CORE_COLOURS:
        lap, colour = 0, CORE_COLOURS[scheme]
    else:
        others = [name for name in study.schemes if name not in CORE_COLOURS]
        lap, index = divmod(others.index(scheme), len(OTHER_COLOURS))
        colour = OTHER_COLOURS[index]
    shade = SHADES[variant % len(SHADES)]
    shaded = np.array(to_rgb(colour)) * (1 - abs(shade)) + max(shade, 0)
    kind = (lap + variant) % len(DASHES)
    return Pen(to_hex(tuple(shaded)), DASHES[kind], MARKERS[kind])


def pens(study: Study, schemes: Iterable[str]) -> list[Pen]:
    """For the lines of one panel, given each line's scheme.

    Two lines of a scheme beside other schemes are shades of its colour. More shades than that
    cannot be told apart, so further lines take colours that the panel does not use.
    """
    names = list(schemes)
    counts = Counter(names)
    in_shades = len(counts) > 1 and max(counts.values()) <= 2
    taken = {scheme_pen(study, scheme).colour for scheme in counts}
    spare = [
        colour
        for colour in (*OTHER_COLOURS[:-1], *CORE_COLOURS.values())
        if to_hex(colour) not in taken
    ]
    seen: Counter[str] = Counter()
    result = []
    for scheme in names:
        pen = scheme_pen(study, scheme, seen[scheme])
        if seen[scheme] and spare and not in_shades:
            pen = Pen(to_hex(spare.pop(0)), pen.dash, pen.marker)
        result.append(pen)
        seen[scheme] += 1
    return result
