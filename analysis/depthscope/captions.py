"""What a figure shows in this study, in a sentence or two about its greatest depth."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from depthscope.cells import (
    FAILURES,
    brief,
    cosine_text,
    depth_text,
    exponent_text,
    joined,
    listed,
    rows,
)
from depthscope.figures.labels import group_labels
from depthscope.figures.training import Reduction, curve_of
from depthscope.recording import Recording, Step, Values
from depthscope.study import Study
from depthscope.tables import distinct_models

MOST_NAMED = 4  # of more lines, a caption names the extremes
COLLAPSED = 0.99  # token similarity, as in the evidence of `compare`
VANISHED, WEAKENED = 1e-3, 0.1  # the first gradient over the last, as in the diagnosis
EXPLODED = 1e4

_BETWEEN_PHRASES = ", and "  # a phrase may have an "and" of its own

# Attention and feed-forward sublayers differ in these, so two ends would say little.
_AVERAGED = ("angular_distance", "residual_unchanged", "weights_unchanged")


@dataclass(frozen=True)
class Line:
    """The median over a setting's seeds, where it is finite."""

    name: str
    values: Values


def along_layers(study: Study, stat: str, step: Step) -> str:
    def read(run: Recording) -> Values | None:
        row = run.row(stat, step)
        return None if row is None else row[run.first_decoder_layer() :]

    where, lines = _deepest_lines(study, "model" if step == 0 else "series", read)
    if not lines:
        return f"{where} no run has a finite value."
    if stat == "token_similarity":
        return _collapse(where, lines)
    if stat == "stream_grad_norm":
        return _gradient_flow(where, lines)
    if stat in _AVERAGED:
        means = {line.name: float(line.values.mean()) for line in lines}
        return f"{where} the mean over the sublayers is {each(means)}."
    return f"{where}, from the first sublayer to the last, it {_ends(lines, stat)}."


def along_steps(study: Study, stat: str, reduce: Reduction) -> str:
    def read(run: Recording) -> Values | None:
        return curve_of(run, stat, reduce)[1] if run.has(stat) else None

    where, lines = _deepest_lines(study, "series", read)
    if not lines:
        return f"{where} no run has a finite value."
    return f"{where}, over the course of training, it {_ends(lines, stat)}."


def final_losses(groups: pd.DataFrame, column: str = "final_loss") -> str:
    deepest = groups[groups["depth"] == groups["depth"].max()]
    named = dict(zip(group_labels(deepest), rows(deepest), strict=True))
    losses = {
        name: getattr(row, column) for name, row in named.items() if getattr(row, f"{column}_n")
    }
    text = f"At {depth_text(rows(deepest)[0])}"
    text += (
        f" the final loss is {each(losses, '{:.2f}'.format)}." if losses else " no run finished."
    )
    if stuck := [name for name, row in named.items() if row.stalled == row.runs]:
        text += (
            f" For {listed(stuck)} it has not fallen clearly below that of a model without context."
        )
    if diverged := [name for name, row in named.items() if row.diverged]:
        text += f" Runs of {listed(diverged)} diverged."
    return text


def over_depth(groups: pd.DataFrame) -> str:
    known = groups[groups["eval_loss_n"] > 0].sort_values("depth", kind="stable")
    by_series = known.groupby("series")["eval_loss"]
    lines = [Line(str(name), part.to_numpy()) for name, part in by_series if len(part) > 1]
    if not lines:
        return final_losses(groups, "eval_loss")
    return f"From the shallowest network to the deepest, the loss {_ends(lines, 'loss')}."


def extremes(table: pd.DataFrame, column: str, subject: str) -> str:
    known = table[table[column].notna()]
    values = dict(zip(group_labels(known), known[column], strict=True)) if len(known) else {}
    return f"The {subject} is {each(values, most=2)}." if values else ""


def exponents(fits: pd.DataFrame) -> str:
    fitted = [fit for fit in rows(fits) if fit.power_law]
    names = {fit.name + f" ({fit.stack})" * bool(fit.stack): fit for fit in fitted}
    shown = {fit.exponent: exponent_text(fit) for fit in fitted}
    values = {name: fit.exponent for name, fit in names.items()}
    text = f"The fitted exponent is {each(values, shown.__getitem__)}." if fitted else ""
    if others := list(fits["name"][fits["exponent"].notna() & (fits["power_law"] == 0)].unique()):
        text += f" No power law fits {listed(others)}."
    unfitted = "No power law was fitted, because fewer than three points can be used."
    return text.strip() or unfitted


def best_rates(rates: pd.DataFrame) -> str:
    """Where every rate fails, none is the best."""
    deepest = rates[rates["best_lr"].notna() & ~rates["best_diagnosis"].isin(FAILURES)]
    if deepest.empty:
        return ""
    deepest = deepest[deepest["depth"] == deepest["depth"].max()]
    best = dict(zip(deepest["name"], deepest["best_lr"], strict=True))
    text = f"At {depth_text(rows(deepest)[0])} the best learning rate is {each(best)}."
    if at_edge := list(deepest["name"][deepest["edge"] != ""]):
        text += (
            f" For {listed(at_edge)} that is the edge of the grid, so a better one may lie beyond."
        )
    return text


def stable_rates(rates: pd.DataFrame) -> str:
    deepest = rates[rates["depth"] == rates["depth"].max()]
    where = f"At {depth_text(rows(deepest)[0])}"
    limited = deepest[deepest["largest_stable_lr"].notna() & deepest["failing_lr"].notna()]
    parts = []
    if len(limited):
        limits = dict(zip(limited["name"], limited["largest_stable_lr"], strict=True))
        parts.append(f"the largest stable learning rate is {each(limits)}")
    if never := list(deepest["name"][deepest["largest_stable_lr"].isna()]):
        parts.append(f"no learning rate tried is stable for {listed(never)}")
    if always := list(
        deepest["name"][deepest["failing_lr"].isna() & deepest["largest_stable_lr"].notna()]
    ):
        parts.append(f"even the highest learning rate tried is stable for {listed(always)}")
    return f"{where} {'; '.join(parts)}."


def first_failures(groups: pd.DataFrame) -> str:
    """Of settings that fail at a rate other than their best, the deepest one's lowest such rate."""
    failed = groups[groups["diagnosis"].isin(FAILURES) & (groups["best_rate"] == 0)]
    best = groups[groups["best_rate"] == 1].set_index(["series", "depth", "steps"])["lr"]
    above = [g for g in rows(failed) if g.lr > best.get((g.series, g.depth, g.steps), 0)]
    if not above:
        return ""
    group = min(above, key=lambda g: (-g.depth, g.lr))
    return (
        f"At a learning rate of {brief(group.lr)}, {group.name} with {depth_text(group)} is "
        f"{group.diagnosis}. {group.reason}"
    )


def peak_logits(groups: pd.DataFrame) -> str:
    failed = groups["diagnosis"].isin(FAILURES)
    peaks = [groups["peak_attention_logit"][chosen].max() for chosen in (failed, ~failed)]
    others = f", against at most {brief(peaks[1])} at the stable ones" * bool(np.isfinite(peaks[1]))
    return f"Logits reach {brief(peaks[0])} at the failing learning rates{others}."


def over_training(study: Study, runs: Sequence[Any], stat: str) -> str:
    """For a heat map: how each run's median sublayer changed."""
    changes = []
    for run in runs:
        with study.recording(run.file) as recording:
            ends = [recording.row(stat, step) for step in (recording.steps[0], "last")]
        known = [row[np.isfinite(row)] for row in ends if row is not None]
        if len(known) == 2 and all(len(row) for row in known):
            changes.append(Line(run.series, np.array([np.median(row) for row in known])))
    return f"During training the median sublayer's value {_ends(changes, stat)}." if changes else ""


def _deepest_lines(
    study: Study, name: str, read: Callable[[Recording], Values | None]
) -> tuple[str, list[Line]]:
    groups = study.groups[study.groups["depth"] == study.groups["depth"].max()]
    if name == "model":
        groups = distinct_models(groups)
    lines = []
    labels = group_labels(groups, name, rates=name != "model")
    for group, label in zip(groups["group"], labels, strict=True):
        seeds = []
        for file in study.runs["file"][study.runs["group"] == group]:
            with study.recording(file) as run:
                if (values := read(run)) is not None:
                    seeds.append(pd.Series(values).replace([np.inf, -np.inf], np.nan))
        if seeds and len(middle := pd.concat(seeds, axis=1).median(axis=1).dropna()):
            lines.append(Line(label, middle.to_numpy()))
    return f"At {depth_text(rows(groups)[0])}", lines


def _collapse(where: str, lines: list[Line]) -> str:
    collapsed = {}
    for line in lines:
        if line.values[-1] > COLLAPSED:
            distinct = np.flatnonzero(line.values <= COLLAPSED)
            collapsed[line.name] = int(distinct[-1]) + 1 if len(distinct) else 0
    others = {line.name: float(line.values[-1]) for line in lines if line.name not in collapsed}
    last = f"last sublayer's similarity is {each(others, cosine_text)}." if others else ""
    if not collapsed:
        return f"{where} the tokens stay distinct: the {last}"
    first, final = min(collapsed.values()), max(collapsed.values())
    onset = (
        f"sublayer {first:,}" if first == final else f"between sublayers {first:,} and {final:,}"
    )
    text = (
        f"{where} the tokens collapse for {listed(list(collapsed), MOST_NAMED)}: their similarity "
        f"stays above {COLLAPSED} from {onset} onwards."
    )
    return f"{text} For the rest, the {last}" if others else text


def _gradient_flow(where: str, lines: list[Line]) -> str:
    with np.errstate(all="ignore"):
        ratios = {line.name: float(line.values[0] / line.values[-1]) for line in lines}
    ratios = {name: ratio for name, ratio in ratios.items() if not np.isnan(ratio)}
    if not ratios:
        return f"{where} the gradient is 0."
    fates = []
    if vanished := [name for name, ratio in ratios.items() if ratio < VANISHED]:
        fates.append(f"vanishes on its way back for {listed(vanished)}")
    if weak := [name for name, ratio in ratios.items() if VANISHED <= ratio < WEAKENED]:
        fates.append(f"shrinks on its way back for {listed(weak)}")
    if exploded := [name for name, ratio in ratios.items() if ratio > EXPLODED]:
        fates.append(f"explodes on its way back for {listed(exploded)}")
    return (
        f"{where} the gradient {', and '.join(fates) or 'reaches the first sublayer'}. Its norm at "
        f"the first sublayer, divided by that at the last, is {each(ratios)}."
    )


def _ends(lines: list[Line], stat: str) -> str:
    show = cosine_text if "similarity" in stat or stat == "stream_cosine" else brief
    rest = ""
    if len(lines) > MOST_NAMED:
        ordered = sorted(lines, key=lambda line: float(line.values[-1]))
        lines, rest = [ordered[0], ordered[-1]], f". The other {len(lines) - 2} end in between"
    by_ends: dict[tuple[str, str], list[str]] = {}
    for line in lines:
        by_ends.setdefault((show(line.values[0]), show(line.values[-1])), []).append(line.name)
    parts = [
        (f"stays at {start}" if start == end else f"goes from {start} to {end}")
        + f" for {listed(names)}"
        for (start, end), names in by_ends.items()
    ]
    return joined(parts, _BETWEEN_PHRASES) + rest


def each(values: dict[str, Any], show: Callable[[Any], str] = brief, most: int = MOST_NAMED) -> str:
    """Such as "2 for a and b, and 3 for c", or for many "between 2 (a) and 9 (k)"."""
    by_text: dict[str, list[str]] = {}
    for name, value in sorted(values.items(), key=lambda item: item[1]):
        by_text.setdefault(show(value), []).append(name)
    parts = list(by_text.items())
    if len(parts) > most:
        (low, lowest), (high, highest) = parts[0], parts[-1]
        return f"between {low} ({lowest[0]}) and {high} ({highest[-1]})"
    return joined([f"{text} for {listed(names, 4)}" for text, names in parts], _BETWEEN_PHRASES)
