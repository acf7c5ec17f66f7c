"""A figure of the report with its caption, and the layouts that several of them share."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from matplotlib.figure import Figure

from depthscope.figures.lines import SMOOTHED
from depthscope.figures.panels import MOST_PANELS, Panel, lay_out, split_lines, spread
from depthscope.figures.summary import dot_plot
from depthscope.loading.study import Study
from depthscope.notation import brief, depth_text, rows

MOST_ROWS = 48
MOST_DEPTHS = 6


@dataclass(frozen=True)
class Caption:
    """It says what is drawn and how to read it. What follows from that is for the answer."""

    title: str
    notes: tuple[str, ...] = ()  # how to read it

    def with_note(self, note: str) -> "Caption":
        return replace(self, notes=(*self.notes, note))

    @property
    def reading(self) -> str:
        return " ".join(filter(None, self.notes))


@dataclass(frozen=True)
class Sheet:
    """It is not drawn until its figure is asked for."""

    name: str  # of its files
    text: Caption
    draw: Callable[[], Figure]

    @cached_property
    def figure(self) -> Figure:
        return self.draw()

    @property
    def caption(self) -> Caption:
        is_smoothed = any(ax.get_gid() == SMOOTHED for ax in self.figure.axes)
        note = "Lines that would zigzag show local means, with dots for outliers."
        return self.text.with_note(note * is_smoothed)


def bands(study: Study) -> str:
    return "Lines are medians over seeds, and bands their range." * _has_seeds(study)


def bars(study: Study) -> str:
    return "Bars are 95% intervals over seeds." * _has_seeds(study)


def _has_seeds(study: Study) -> bool:
    return bool((study.groups["runs"] > 1).any())


def drawing(draw: Callable[..., object], study: Study, **options: Any) -> Callable[..., object]:
    return lambda ax: draw(study, ax=ax, **options)


def of_panels(name: str, caption: Caption, panels: list[Panel], **layout: Any) -> Iterator[Sheet]:
    if not panels:
        return
    if len(panels) > MOST_PANELS:
        caption = caption.with_note(f"These are the first {MOST_PANELS} of {len(panels)} panels.")
    yield Sheet(name, caption, lambda: lay_out(panels[:MOST_PANELS], **layout))


def of_dots(study: Study, name: str, columns: list[str], caption: Caption) -> Sheet:
    """A row for each setting, and a panel for each column."""
    groups = study.groups
    if len(groups) > MOST_ROWS:
        deepest = groups["depth"] == groups.groupby("series")["depth"].transform("max")
        study = study.where(group=groups["group"][deepest][:MOST_ROWS])
        shown = f"Shown: {len(study.groups)} of {len(groups)} settings, the deepest of each series."
        caption = caption.with_note(shown)
    return Sheet(name, caption.with_note(bars(study)), lambda: _dots(study, columns))


def _dots(study: Study, columns: list[str]) -> Figure:
    figure = Figure(layout="constrained")
    axes = figure.subplots(1, len(columns), squeeze=False)[0]
    for column, ax in zip(columns, axes, strict=True):
        dot_plot(study, column, ax, diagnoses=ax is axes[-1])
        ax.tick_params(labelleft=ax is axes[0])
    if study.groups["depth"].nunique() == 1:
        figure.suptitle(f"{depth_text(rows(study.groups)[0])}", fontsize="medium")
    labels = [label.get_text().split("\n") for label in axes[0].get_yticklabels()]
    margins = 1.6 + 0.065 * max(len(line) for label in labels for line in label)
    height = len(labels) * (0.07 + 0.13 * max(map(len, labels)))
    figure.set_size_inches(margins + max(3.6, 1.8 * len(columns)), 1.2 + height)
    return figure


def by_depth(
    study: Study, name: str, caption: Caption, draw: Callable[..., object], lines: str = "series"
) -> Iterator[Sheet]:
    """A column of panels for each depth, and a row for each handful of lines."""
    parts = split_lines(study.groups, lines)
    depths = sorted(study.groups["depth"].unique())
    shown = spread(depths, MOST_DEPTHS if len(parts) == 1 else min(4, MOST_PANELS // len(parts)))
    if len(shown) < len(depths):
        caption = caption.with_note(f"Shown: {len(shown)} of {len(depths)} depths.")
    panels = []
    for variant, names in parts:
        for depth in shown:
            if len(part := study.where(**{lines: names}, depth=depth)):
                title = f"{depth_text(rows(part.groups)[0])}"
                rates = part.groups["lr"].unique()
                if lines == "series" and len(rates) == 1 and study.groups["lr"].nunique() > 1:
                    title += f", lr {brief(rates[0])}"
                title = f"{variant}, {title}" if variant else title
                panels.append(Panel(title, drawing(draw, part), variant))
    is_grid = len(parts) > 1 and len(shown) > 1 and len(panels) == len(parts) * len(shown)
    yield from of_panels(name, caption, panels, columns=len(shown) if is_grid else 0)
