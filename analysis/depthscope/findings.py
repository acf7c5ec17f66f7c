"""The comparison in sentences and small tables. It picks numbers and never computes one."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from depthscope.figures.depth import exponent_text
from depthscope.figures.style import axis_label, blocks, brief, rows
from depthscope.figures.summary import (
    FAILURES,
    diagnosis_text,
    lost_text,
    outcome_text,
    verdict_text,
)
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
    yield from map(_as_released, rows(study.pretrained))
    if not study.deepest.empty:
        yield _deepest(study.deepest)
        yield from _final_losses(groups)
    yield from _differences(study)
    yield from _rounding(study.rounding)
    yield from _diagnoses(study.groups)
    for (quantity, step, stack), fits in _fitted(study):
        place = f" in the {stack}" if stack else ""
        yield Finding(
            f"Exponent of {study.against}: {axis_label(quantity)}{place}",
            [(fit.name, exponent_text(fit)) for fit in rows(fits)],
            f"Measured at step {step}; 0 means level, and 1 in proportion to {study.against}.",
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


def _as_released(model: Any) -> Finding:
    lines = [
        ("activations", model.on_activations),
        ("blocks", model.on_blocks),
        ("training", model.on_initialisation),
    ]
    remark = f"Its loss is {brief(model.loss)}. Blocks count from 0."
    return Finding(f"As released: {model.title}", [line for line in lines if line[1]], remark)


def _rounding(settings: pd.DataFrame) -> Iterator[Finding]:
    if settings.empty:
        return
    found = settings[(settings["finding"] != "") & (settings["best_rate"] == 1)]
    deepest = found.sort_values("depth", kind="stable").drop_duplicates("series", keep="last")
    lines = [(row.name, f"at {blocks(row)} blocks: {row.finding}") for row in rows(deepest)]
    if lines:
        remark = "Shown for each series: the deepest, at its last step. Blocks count from 0."
        yield Finding("What rounding does", lines, remark)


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
            "diagnosis": diagnosis_text,
            "verdict": verdict_text,
            "final loss": _estimate("final_loss"),
            "held-out loss": _estimate("eval_loss"),
            "beat one token": lambda row: f"{row.beat_one_token}/{row.runs}" * (row.spikes_n > 0),
            "spikes": _number("spikes"),
            "attention logit": _number("peak_attention_logit"),
            "s/step": _number("seconds_per_step"),
        },
    )
    signal = ("variance_growth", "gradient_ratio", "model_update", "total_turn")
    yield from _listing(
        "Signal", study.groups, place | {axis_label(name): _range(name) for name in signal}
    )
    yield from _listing(
        "Rounding in the last step",
        study.rounding,
        place
        | {
            "output error": _percent("rounding_error"),
            "gradient error": _percent("grad_rounding_error"),
            "branch lost": _percent("residual_unchanged"),
            "weights unchanged": _percent("weights_unchanged"),
            "loss scale": _number("final_loss_scale"),
            "skipped updates": _number("skipped_updates"),
        },
    )
    yield from _listing(
        f"Scaling with {study.against}",
        study.fits,
        {
            "quantity": lambda row: f"{row.quantity} {row.stack}",
            "step": _number("step"),
            "": lambda row: row.name,
            "exponent": exponent_text,
            "seeds": _number("exponent_n"),
            "points": _number("points"),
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
            "held-out loss": _estimate("eval_loss"),
            "largest stable": _number("largest_stable_lr"),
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
        "Runs that are not healthy",
        study.runs[study.runs["evidence"] != ""],
        place
        | {
            "seed": lambda row: str(row.seed),
            "diagnosis": lambda row: row.diagnosis,
            "verdict": lambda row: row.verdict,
            "why, and what to try": lambda row: row.reason,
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


def _percent(column: str) -> Show:
    return lambda row: (
        "" if np.isnan(share := getattr(row, column)) else f"{brief(round(100 * share, 3))}%"
    )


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
    for row in rows(deepest.sort_values("deepest_stable", ascending=False, kind="stable")):
        reached = f"{row.deepest_stable:,.0f} blocks, {row.stable_diagnosis}"
        beyond = f"{row.failing_diagnosis} at {row.failing_depth:,.0f}"
        parts = [
            reached if row.stable_diagnosis else "none",
            beyond if row.failing_diagnosis else "the deepest tried",
        ]
        lines.append((row.name, "; ".join(parts)))
    remark = "With every seed, at some rate. A slow run needs more steps, and has not failed."
    return Finding("Deepest that is not dead or unstable", lines, remark)


def _final_losses(groups: pd.DataFrame) -> Iterator[Finding]:
    judged = groups[(groups["spikes_n"] > 0) & (groups["best_rate"] == 1)]
    judged = judged[judged["depth"] == judged["depth"].max()]
    # Losses of different tasks or lengths of training do not compete.
    for _, rivals in judged.groupby(["steps", "baseline_loss"], dropna=False):
        ranked = rows(rivals.sort_values("final_loss"))
        loss, level = _estimate("final_loss"), ranked[0].one_token_loss
        yield Finding(
            f"Final loss at {blocks(ranked[0])} blocks, after {ranked[0].steps:,} steps",
            [(row.name, "; ".join(filter(None, [loss(row), outcome_text(row)]))) for row in ranked],
            ""
            if np.isnan(level)
            else f"Only below {level:.3f} have the blocks shown that they work.",
        )


def _diagnoses(groups: pd.DataFrame) -> Iterator[Finding]:
    def one_a_series(chosen: pd.DataFrame, column: str, keep: Any) -> list[tuple[str, str]]:
        chosen = chosen.sort_values(["depth", "lr"], kind="stable")
        lines = []
        for group in rows(chosen.drop_duplicates("series", keep=keep).sort_index()):
            rate = "" if np.isnan(group.lr) else f", lr {brief(group.lr)}"
            place = f"{diagnosis_text(group)} at {blocks(group)} blocks{rate}"
            lines.append((group.name, f"{place}: {getattr(group, column)}"))
        return lines

    failed = groups[groups["diagnosis"].isin(FAILURES)]
    if not failed.empty:
        yield Finding(
            f"Dead or unstable: {len(failed):,} of {len(groups):,} settings",
            one_a_series(failed, "reason", "first"),
            "Shown for each series: the failure at the lowest depth and rate.",
        )
    waiting = groups["diagnosis"].isin(["slow", "undecided"]) & (groups["spikes_n"] > 0)
    for title, chosen, column in [
        ("Not trained yet", groups[waiting & (groups["best_rate"] == 1)], "reason"),
        (
            "Warning signs",
            groups[groups["warnings"] != ""].drop(failed.index, errors="ignore"),
            "warnings",
        ),
    ]:
        if not chosen.empty:
            remark = "Shown for each series: the deepest."
            yield Finding(title, one_a_series(chosen, column, "last"), remark)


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
