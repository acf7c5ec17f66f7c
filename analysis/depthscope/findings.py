"""The comparison in small tables, with a line for each series. It computes no number itself."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from depthscope.cells import (
    FAILURES,
    blocks,
    brief,
    depth_text,
    diagnosis_text,
    edges_text,
    estimate,
    exponent_text,
    outcome_text,
    rows,
)
from depthscope.figures.labels import quantity_name
from depthscope.study import Study
from depthscope.tables import rounding_findings

MOST_NAMED = 24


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
    yield from map(_as_released, rows(study.pretrained))
    if not study.deepest.empty:
        yield _deepest(study.deepest)
        yield from _final_losses(groups)
    yield from _differences(study)
    yield from _rounding(study.rounding)
    yield from _diagnoses(groups, study.rounding)
    for (quantity, step, stack), fits in _fitted(study):
        place = f" in the {stack}" if stack else ""
        yield Finding(
            f"How the {quantity_name(quantity)}{place} scales with {study.against}",
            [(fit.name, exponent_text(fit)) for fit in rows(fits)],
            f"These are exponents of a power law, at step {step}. An exponent of 0 means no "
            f"dependence on {study.against}, and 1 means proportional to it.",
        )
    flags = {
        "nearly_identity": (
            "Nearly the identity",
            "All blocks together rotate a token's vector by less than 9°.",
        ),
        "sees_future": (
            "Sees later tokens",
            "The normalisation mixes positions, so the loss is too good.",
        ),
    }
    for column, (title, remark) in flags.items():
        if not (flagged := groups[groups[column] > 0]).empty:
            depths = flagged.drop_duplicates(["name", "depth"]).groupby("name", sort=False)
            lines = [(str(n), ", ".join(map(blocks, rows(part))) + " blocks") for n, part in depths]
            yield Finding(title, lines, remark)


def _as_released(model: Any) -> Finding:
    lines = [
        ("activations", model.on_activations),
        ("attention", model.on_attention),
        ("blocks", model.on_blocks),
        ("training", model.on_initialisation),
    ]
    remark = f"Its loss is {brief(model.loss)}. Blocks count from 0."
    state = f"Altered by {model.alterations}" if model.alterations else "As released"
    return Finding(f"{state}: {model.title}", [line for line in lines if line[1]], remark)


def _rounding(settings: pd.DataFrame) -> Iterator[Finding]:
    if (found := rounding_findings(settings)).empty:
        return
    deepest = found.sort_values("depth", kind="stable").drop_duplicates("series", keep="last")
    lines = [(row.name, f"at {depth_text(row)}: {row.finding}") for row in rows(deepest)]
    remark = "Each series is shown at its greatest depth and last step. Blocks count from 0."
    yield Finding("What rounding does", lines, remark)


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
    remark = (
        "A depth counts if no seed is dead or unstable at some learning rate. A slow run needs "
        "more steps, and has not failed."
    )
    return Finding("The deepest stable network", lines, remark)


def _final_losses(groups: pd.DataFrame) -> Iterator[Finding]:
    judged = groups[(groups["spikes_n"] > 0) & (groups["best_rate"] == 1)]
    judged = judged[judged["depth"] == judged["depth"].max()]
    # Losses of different tasks or lengths of training do not compete.
    for _, rivals in judged.groupby(["steps", "baseline_loss"], dropna=False):
        ranked = rows(rivals.sort_values("final_loss"))
        loss, level = estimate("final_loss"), ranked[0].one_token_loss
        yield Finding(
            f"Final loss at {depth_text(ranked[0])}, after {ranked[0].steps:,} steps",
            [(row.name, "; ".join(filter(None, [loss(row), outcome_text(row)]))) for row in ranked],
            "" if np.isnan(level) else f"A model without any blocks could reach {level:.3f}.",
        )


def _diagnoses(groups: pd.DataFrame, rounding: pd.DataFrame) -> Iterator[Finding]:
    def one_a_series(chosen: pd.DataFrame, column: str, keep: Any) -> list[tuple[str, str]]:
        chosen = chosen.sort_values(["depth", "lr"], kind="stable")
        lines = []
        for group in rows(chosen.drop_duplicates("series", keep=keep).sort_index()):
            rate = "" if np.isnan(group.lr) else f", lr {brief(group.lr)}"
            place = f"{diagnosis_text(group)} at {depth_text(group)}{rate}"
            lines.append((group.name, f"{place}: {getattr(group, column)}"))
        return lines

    failed = groups[groups["diagnosis"].isin(FAILURES)]
    if not failed.empty:
        yield Finding(
            f"Dead or unstable: {len(failed):,} of {len(groups):,} settings",
            one_a_series(failed, "reason", "first"),
            "Each series is shown at the lowest depth and learning rate at which it fails.",
        )
    # A warning about rounding alone has its own finding.
    told = groups["warnings"].isin(list(rounding.get("finding", [])))
    waiting = groups["diagnosis"].isin(["slow", "undecided"]) & (groups["spikes_n"] > 0)
    for title, chosen, column in [
        ("Not trained yet", groups[waiting & (groups["best_rate"] == 1)], "reason"),
        (
            "Warning signs",
            groups[(groups["warnings"] != "") & ~told].drop(failed.index, errors="ignore"),
            "warnings",
        ),
    ]:
        if not chosen.empty:
            remark = "Each series is shown at the greatest depth to which this applies."
            yield Finding(title, one_a_series(chosen, column, "last"), remark)


def _differences(study: Study) -> Iterator[Finding]:
    at_best = not study.best_pairs.empty
    pairs = study.best_pairs if at_best else study.pairs
    if pairs.empty or (pairs := pairs[pairs["steps"] > 0]).empty:
        return
    deepest = rows(pairs[pairs["depth"] == pairs["depth"].max()])
    lines = []
    for pair in deepest:
        parts = [estimate("final_loss_difference")(pair) or "no pair is left"]
        if pair.final_loss_difference_low < 0 < pair.final_loss_difference_high:
            parts.append("may be chance")
        if at_best and edges_text(pair):
            parts.append("a better learning rate may lie outside the grid")
        lines.append((pair.name, "; ".join(parts)))
    yield Finding(
        f"Final loss against {study.baseline} at {depth_text(deepest[0])}",
        lines,
        f"Paired by seed{', each at its best learning rate' * at_best}. Negative is better.",
    )


def _fitted(study: Study) -> list[tuple[Any, pd.DataFrame]]:
    if study.fits.empty:
        return []
    fits = study.fits[study.fits["exponent_n"] > 0]
    return list(fits.groupby(["quantity", "step", "stack"], sort=False))
