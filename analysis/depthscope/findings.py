"""The comparison in sentences and small tables. It picks numbers and never computes one."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from depthscope.figures.depth import exponent_text
from depthscope.figures.style import axis_label, blocks, brief, rows
from depthscope.figures.summary import lost_text, verdict_text
from depthscope.study import Study

MOST_NAMED = 24

Show = Callable[[Any], str]


@dataclass(frozen=True)
class Listing:
    title: str
    headings: list[str]
    cells: list[list[str]]


@dataclass(frozen=True)
class Finding:
    title: str
    lines: Sequence[tuple[str, str]]  # who, and what was found of them
    remark: str = ""


def findings(study: Study) -> Iterator[Finding]:
    for finding in _all_findings(study):
        more = len(finding.lines) - MOST_NAMED
        rest = [("", f"and {more:,} more")] if more > 0 else []
        yield replace(finding, lines=[*finding.lines[:MOST_NAMED], *rest])


def _all_findings(study: Study) -> Iterator[Finding]:
    groups = study.groups
    if study.unreadable:
        yield Finding("Files that were left out", [("", line) for line in study.unreadable])
    if not study.deepest.empty:
        yield _deepest(study.deepest)
        yield from _final_losses(groups)
    yield from _differences(study)
    yield from _failures(study.runs)
    for (quantity, step, stack), fits in _fitted(study):
        place = f" in the {stack}" if stack else ""
        yield Finding(
            f"Exponent of depth: {axis_label(quantity)}{place}",
            [(fit.name, exponent_text(fit)) for fit in rows(fits)],
            f"Measured at step {step}; 0 means level, and 1 in proportion to depth.",
        )
    flags = {
        "nearly_identity": ("Nearly the identity", "All blocks together turn a token by under 9°."),
        "sees_future": ("Sees its future", "The norm mixes positions: the loss is no fair one."),
    }
    for column, (title, remark) in flags.items():
        if not (flagged := groups[groups[column] > 0]).empty:
            depths = flagged.drop_duplicates(["name", "depth"]).groupby("name", sort=False)
            lines = [(str(n), ", ".join(map(blocks, rows(part))) + " blocks") for n, part in depths]
            yield Finding(title, lines, remark)
    notes = list(study.notes)
    if study.deepest.empty:
        notes.append("No run finished the 20 steps that a verdict on training takes.")
    if groups["runs"].max() == 1:
        notes.append("One seed gives no intervals: run with --seed 0,1,2.")
    if notes:
        yield Finding("Notes", [], " ".join(notes))


def listings(study: Study) -> Iterator[Listing]:
    place: dict[str, Show] = {
        "": lambda row: row.name,
        "blocks": blocks,
        "lr": _number("lr"),
    }
    yield from _listing(
        "Outcome",
        study.groups,
        place
        | {
            "sublayers": _number("sublayers"),
            "steps": _number("steps"),
            "verdict": verdict_text,
            "final loss": _estimate("final_loss"),
            "held-out loss": _estimate("eval_loss"),
            "beat one token": lambda row: f"{row.beat_one_token}/{row.runs}" * (row.spikes_n > 0),
            "spikes": _number("spikes"),
            "s/step": _number("seconds_per_step"),
        },
    )
    signal = ("variance_growth", "gradient_ratio", "model_update", "total_turn")
    yield from _listing(
        "Signal", study.groups, place | {axis_label(name): _range(name) for name in signal}
    )
    yield from _listing(
        "Scaling with depth",
        study.fits,
        {
            "quantity": lambda row: f"{row.quantity} {row.stack}",
            "step": _number("step"),
            "": lambda row: row.name,
            "exponent": exponent_text,
            "seeds": _number("exponent_n"),
            "depths": _number("depths"),
            "scatter": _number("scatter"),
            "note": lambda row: row.note,
        },
    )
    yield from _listing(
        "Learning rates",
        study.rates,
        place
        | {
            "lr": _number("best_lr"),
            "at the grid's edge": lambda row: row.edge,
            "final loss": _estimate("final_loss"),
            "largest that trained": _number("largest_trained_lr"),
            "sensitivity": _estimate("sensitivity"),
        },
    )
    paired = place | {
        "against": lambda row: row.baseline,
        "its lr": _number("baseline_lr"),
        "pairs": lost_text,
        "final loss difference": _estimate("final_loss_difference"),
        "held-out difference": _estimate("eval_loss_difference"),
    }
    yield from _listing("Paired by seed", study.pairs, paired)
    edges = {"at the grid's edge": _edges}
    yield from _listing("Best rate against best rate", study.best_pairs, paired | edges)
    yield from _listing(
        "Failures",
        study.runs[study.runs["evidence"] != ""],
        place
        | {
            "seed": lambda row: str(row.seed),
            "verdict": lambda row: row.verdict,
            "what happened, in order": lambda row: row.events or row.evidence,
        },
    )


def _listing(title: str, table: pd.DataFrame, columns: dict[str, Show]) -> Iterator[Listing]:
    cells = {heading: [show(row) for row in rows(table)] for heading, show in columns.items()}
    kept = {heading: column for heading, column in cells.items() if any(column)}
    if kept:
        yield Listing(title, list(kept), [list(row) for row in zip(*kept.values(), strict=True)])


def _number(column: str) -> Show:
    return lambda row: "" if np.isnan(value := getattr(row, column)) else brief(value)


def _estimate(column: str) -> Show:
    def show(row: Any) -> str:
        mean, high, count = (getattr(row, column + end) for end in ("", "_high", "_n"))
        if count == 0:
            return ""
        interval = f" ± {high - mean:.3f}" if count > 1 else ""
        sign = "+" if column.endswith("difference") else ""
        return f"{round(mean, 3) + 0:{sign}.3f}{interval}{_partial(row, count)}".replace("-", "−")

    return show


def _range(column: str) -> Show:
    def show(row: Any) -> str:
        low, high, count = (getattr(row, column + end) for end in ("_low", "_high", "_n"))
        interval = "" if np.isnan(high) else f" ({brief(low)} to {brief(high)})"
        return _number(column)(row) + interval + _partial(row, count) if count else ""

    return show


def _partial(row: Any, count: int) -> str:
    possible = row.pairs if hasattr(row, "pairs") else row.runs
    return f" ({count} of {possible})" if count < possible else ""


def _edges(pair: Any) -> str:
    sides = {"own": pair.edge, "baseline's": pair.baseline_edge}
    return ", ".join(f"{side} {edge}" for side, edge in sides.items() if edge)


def _deepest(deepest: pd.DataFrame) -> Finding:
    lines = []
    for row in rows(deepest.sort_values("deepest_trained", ascending=False, kind="stable")):
        reached = "none" if np.isnan(row.deepest_trained) else f"{row.deepest_trained:,.0f} blocks"
        at_limit = row.deepest_trained == row.deepest_tried
        tried = "the deepest tried" if at_limit else f"tried up to {row.deepest_tried:,.0f}"
        lines.append((row.name, f"{reached}; {tried}"))
    return Finding("Deepest that trained", lines, "With every seed, at some rate.")


def _final_losses(groups: pd.DataFrame) -> Iterator[Finding]:
    judged = groups[(groups["spikes_n"] > 0) & (groups["best_rate"] == 1)]
    judged = judged[judged["depth"] == judged["depth"].max()]
    # Losses of different tasks or lengths of training do not compete.
    for _, rivals in judged.groupby(["steps", "baseline_loss"], dropna=False):
        ranked = rows(rivals.sort_values("final_loss"))
        loss, level = _estimate("final_loss"), ranked[0].one_token_loss
        yield Finding(
            f"Final loss at {blocks(ranked[0])} blocks, after {ranked[0].steps:,} steps",
            [(row.name, "; ".join(filter(None, [loss(row), verdict_text(row)]))) for row in ranked],
            ""
            if np.isnan(level)
            else f"Only below {level:.3f} have the blocks shown that they work.",
        )


def _failures(runs: pd.DataFrame) -> Iterator[Finding]:
    failed = runs[runs["evidence"] != ""]
    if failed.empty:
        return
    firsts = failed.sort_values(["lr", "depth"], kind="stable").drop_duplicates("series")
    lines = []
    for run in rows(firsts.sort_index()):
        rate = "" if np.isnan(run.lr) else f", lr {brief(run.lr)}"
        lines.append((run.name, f"{run.verdict} at {blocks(run)} blocks{rate}: {run.evidence}"))
    remark = "Shown for each series: the failure at the lowest rate and depth."
    yield Finding(f"{len(failed):,} of {len(runs):,} runs failed", lines, remark)


def _differences(study: Study) -> Iterator[Finding]:
    at_best = not study.best_pairs.empty
    pairs = study.best_pairs if at_best else study.pairs
    if pairs.empty or (pairs := pairs[pairs["steps"] > 0]).empty:
        return
    deepest = rows(pairs[pairs["depth"] == pairs["depth"].max()])
    lines = []
    for pair in deepest:
        parts = [_estimate("final_loss_difference")(pair) or "no pair is left"]
        if pair.final_loss_difference_low < 0 < pair.final_loss_difference_high:
            parts.append("may be chance")
        if at_best and _edges(pair):
            parts.append("rate at the grid's edge")
        lines.append((pair.name, "; ".join(parts)))
    yield Finding(
        f"Final loss against {study.baseline} at {blocks(deepest[0])} blocks",
        lines,
        f"Paired by seed{', best rate against best rate' * at_best}. Negative is better.",
    )


def _fitted(study: Study) -> list[tuple[Any, pd.DataFrame]]:
    if study.fits.empty:
        return []
    fits = study.fits[study.fits["exponent_n"] > 0]
    return list(fits.groupby(["quantity", "step", "stack"], sort=False))
