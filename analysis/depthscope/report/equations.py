"""Each scheme's definition, typeset."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import tomli

from depthscope.figures.labels import MATRICES
from depthscope.loading.study import Study
from depthscope.notation import brief, depth_text, rows

_GREEK = {"alpha": "α", "beta": "β", "gamma": "γ", "lambda": "λ", "omega": "ω"}


@dataclass(frozen=True)
class Scheme:
    name: str
    equations: list[str]
    remarks: str


def schemes(study: Study) -> Iterator[Scheme]:
    """Each definition once, with its constants as its deepest run has them."""
    seen = {None}  # a file of another program has none
    runs = study.runs.drop_duplicates("group").sort_values("depth", ascending=False, kind="stable")
    found = []
    for run in rows(runs.drop_duplicates("model")):
        with study.recording(run.file) as file:
            if (text := file.attribute("definition")) in seen:
                continue
            seen.add(text)
            (definition,) = tomli.loads(text)["define"].values()
            constants = {name: file.constant(name) for name in definition.get("let", {})}
        remarks = [_opening(definition.get("description", "")), *_gains(definition)]
        remarks += _constants(constants, run) + _learned(definition)
        found.append(Scheme(run.scheme, _equations(definition), " ".join(remarks).strip()))
    yield from sorted(found, key=lambda scheme: list(study.schemes).index(scheme.name))


def _opening(description: str) -> str:
    """Its sentences up to the 50th character. Later ones tell how it differs from its source."""
    end = re.compile(r"\. (?=[A-Z])").search(description, 50)
    return description[: end.start() + 1] if end else description


def _equations(definition: dict[str, Any]) -> list[str]:
    statements = [part.strip() for part in re.split("[;\n]", definition["update"]) if part.strip()]
    assignment = r"^(\w+)\s*=(?!=)\s*"
    lines = [
        re.sub(assignment, r"\1 ← ", s) if re.match(assignment, s) else f"x ← {s}"
        for s in statements
    ]
    if (final := definition.get("final", "x")) != "x":
        lines.append(f"output = {final}")
    return [_typeset(line) for line in lines]


def _typeset(formula: str) -> str:
    return re.sub(r"\w+", lambda word: _GREEK.get(word[0], word[0]), formula).replace("*", "·")


def _gains(definition: dict[str, Any]) -> list[str]:
    by_gain: dict[str, list[str]] = {}
    for matrix, gain in definition.get("gain", {}).items():
        by_gain.setdefault(_typeset(gain), []).append(MATRICES.get(matrix, matrix))
    parts = [f"the {listed(matrices)} weights by {gain}" for gain, matrices in by_gain.items()]
    return [f"At initialisation it multiplies {'; '.join(parts)}."] * bool(parts)


def _learned(definition: dict[str, Any]) -> list[str]:
    learned = definition.get("learn", {})
    if len(learned) != 1:  # a design with many is too much for one line
        return [f"It learns {listed(list(map(_typeset, learned)))}."] * bool(learned)
    ((name, fields),) = learned.items()
    start = f", which starts at {_typeset(fields['init'])}" if "init" in fields else ""
    return [f"It learns {_typeset(name)}{start}."]


def _constants(constants: dict[str, Any], run: Any) -> list[str]:
    def value(over_layers: Any) -> str:
        low, high = brief(np.min(over_layers)), brief(np.max(over_layers))
        return f"= {low}" if low == high else f"is {low} to {high}"

    parts = [f"{_typeset(name)} {value(values)}" for name, values in constants.items()]
    return [f"At {depth_text(run)}, {listed(parts)}."] * bool(parts)


def listed(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
