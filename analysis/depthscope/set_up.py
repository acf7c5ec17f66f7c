"""What was run: each scheme's equations, the model, the task and the training."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import numpy as np
import tomli

from depthscope.cells import blocks, brief, depth_text, joined, listed, rows
from depthscope.figures.labels import MATRICES
from depthscope.study import Study

_GREEK = {"alpha": "α", "beta": "β", "gamma": "γ", "lambda": "λ", "omega": "ω"}
_TASKS = {
    "markov": "a synthetic Markov chain, in which each token depends on the two before it",
    "translate": "a synthetic translation task",
    "regression": "a synthetic regression task",
}
_OPTIMIZERS = {"adam": "Adam", "muon": "Muon", "sgd": "SGD"}
_EXTRAS = {
    "warmup": "{} warm-up steps",
    "weight_decay": "a weight decay of {}",
    "clip": "gradient clipping at {}",
}
_OPTIONS = (
    "pretrained",
    *(
        "arch",
        "width",
        "proxy_width",
        "ffn",
        "heads",
        "block_type",
        "task",
        "data",
        "tokens",
        "vocab",
        "batch",
        "seq",
    ),
    *("steps", "optimizer", "lr", "warmup", "schedule", "weight_decay", "clip", "precision"),
)

Options = dict[str, Any]


@dataclass(frozen=True)
class Scheme:
    name: str
    equations: list[str]
    remarks: str


def schemes(study: Study) -> Iterator[Scheme]:
    """Each definition once, with its constants as its deepest run has them."""
    seen = set()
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
    parts = [f"the {listed(matrices, 8)} weights by {gain}" for gain, matrices in by_gain.items()]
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


def description(study: Study) -> str:
    """An option that varies is given with all its values."""
    runs = []
    for file in study.runs.drop_duplicates("group")["file"]:
        with study.recording(file) as run:
            runs.append({option: run.attribute(option) for option in _OPTIONS})
    seeds = [str(count) for count in sorted(study.groups["runs"].unique())]
    on_seeds = (
        "Each setting has one seed, so there are no intervals."
        if seeds == ["1"]
        else f"Each setting has {_either(seeds)} seeds, and ± gives a 95% interval over them."
    )
    return " ".join([_model(study, runs), _data(runs), *_training(runs), on_seeds])


def _model(study: Study, runs: list[Options]) -> str:
    depths = dict.fromkeys(map(blocks, rows(study.groups.sort_values("depth"))))
    attending = [run for run in runs if run["block_type"] != "ffn"]
    heads = f"{_values(attending, 'heads')} attention heads " if attending else ""
    released = sorted({PurePath(run["pretrained"]).name for run in runs if run["pretrained"]})
    proxies = [run for run in runs if run["proxy_width"]]
    stand_in = (
        f" In {'every run' if len(proxies) == len(runs) else 'some runs'}, a proxy of width "
        f"{_values(proxies, 'proxy_width')} stands in for it, at the real model's learning rates."
    )
    weights = f" The released weights are those of {listed(released, 4)}."
    return (
        f"The model is a Transformer {_values(runs, 'arch')} with {_either(list(depths))} blocks, "
        f"width {_values(runs, 'width')}, {heads}and feed-forward size {_values(runs, 'ffn')}, in "
        f"{_values(runs, 'precision')}.{stand_in * bool(proxies)}{weights * bool(released)}"
    )


def _data(runs: list[Options]) -> str:
    files = {PurePath(run["tokens"] or run["data"]).name for run in runs if run["task"] == "text"}
    tasks = _TASKS | {"text": f"the text of {listed(sorted(files), 3)}"}
    return (
        f"The data is {_values(runs, 'task', tasks)}. A batch has {_values(runs, 'batch')} "
        f"sequences of {_values(runs, 'seq')} tokens."
    )


def _training(runs: list[Options]) -> Iterator[str]:
    trained = [run for run in runs if run["steps"] > 0]
    if trained:
        extras = [
            phrase.format(_values(trained, option))
            for option, phrase in _EXTRAS.items()
            if any(run[option] for run in trained)
        ]
        optimizers = _values(trained, "optimizer", _OPTIMIZERS)
        schedule = f"a {_values(trained, 'schedule')} schedule"
        yield (
            f"Training takes {_values(trained, 'steps')} steps of {optimizers} at a learning rate "
            f"of {_values(trained, 'lr')}, with {listed([schedule, *extras])}."
        )
    if len(trained) < len(runs):
        who = "Some runs are" if trained else "The runs are"
        yield f"{who} probes: one forward and backward pass, without training."


def _values(runs: list[Options], option: str, names: Mapping[str, str] | None = None) -> str:
    known = sorted({run[option] for run in runs if run[option] is not None})
    return _either([(names or {}).get(x, x) if isinstance(x, str) else brief(x) for x in known])


def _either(values: list[str]) -> str:
    if len(values) > 4:
        return f"{values[0]} to {values[-1]}" if values[0][0].isdigit() else listed(values, 4)
    return joined(values, " or ")
