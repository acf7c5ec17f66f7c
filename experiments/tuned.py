"""Runs a study with each of its settings at its own best learning rate: tuned.py STUDY

The first seed climbs from the study's `lr`, by factors of 2, until both neighbours of the best rate
do worse. A deeper setting starts from the rate of the depth before. Those runs go to
results/STUDY/runs/tuning. The best ones, and the other seeds at their rates, go to
results/STUDY/runs. The key `reported` has options that only those other seeds get.
"""

import itertools
import json
import math
import os
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import h5py
import tomli

ROOT = Path(__file__).resolve().parent.parent
MOST_RATES = 6  # unless the key `most_rates` says otherwise

Setting = dict[str, Any]


@dataclass(frozen=True)
class Trial:
    loss: float  # held out, and infinite if the run diverged
    has_learnt: bool
    path: Path


@dataclass
class Climb:
    """One setting's search."""

    reported: Setting
    most_rates: int
    setting: Setting
    runs: dict[float, Trial] = field(default_factory=dict)  # by learning rate

    def best(self) -> float:
        return min(sorted(self.runs), key=lambda rate: self.runs[rate].loss)

    def foothold(self) -> float:
        """Until a run has learnt something, the search goes to lower rates."""
        return self.best() if self.runs[self.best()].has_learnt else min(self.runs)

    def next_rates(self) -> list[float]:
        if not self.runs:
            return [self.setting["lr"], self.setting["lr"] / 2]
        neighbours = [
            rate for rate in (self.foothold() / 2, self.foothold() * 2) if rate not in self.runs
        ]
        return neighbours[: self.most_rates - len(self.runs)]


def settings_of(study: Setting) -> Iterator[Setting]:
    shared = {key: value for key, value in study.items() if key != "variant"}
    for variant in study.get("variant", [{}]):
        axes = {key: v if isinstance(v, list) else [v] for key, v in (shared | variant).items()}
        for values in itertools.product(*axes.values()):
            yield dict(zip(axes, values, strict=True))


def run(variants: list[Setting], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    lines = (
        ["[[variant]]", *(f"{key} = {json.dumps(value)}" for key, value in variant.items())]
        for variant in variants
    )
    (folder / "round.toml").write_text("\n".join(itertools.chain(*lines)))
    command = ["depthscope", "run", str(folder / "round.toml"), "--out", str(folder), "--quiet"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def finished(folder: Path) -> Iterator[tuple[Setting, Trial]]:
    for path in folder.glob("*.h5"):
        with h5py.File(path) as file:
            loss = float(file.attrs["eval_loss"])
            has_learnt = loss < 0.99 * file.attrs["baseline_loss"]
            typed = tomli.loads(file.attrs["study"].decode())
        yield typed, Trial(loss if math.isfinite(loss) else math.inf, has_learnt, path)


def tune(climbs: list[Climb], folder: Path) -> None:
    while wanted := [(climb, lr) for climb in climbs for lr in climb.next_rates()]:
        variants = [climb.setting | {"lr": lr} for climb, lr in wanted]
        run(variants, folder)
        runs = list(finished(folder))
        for (climb, lr), variant in zip(wanted, variants, strict=True):
            climb.runs[lr] = next(trial for typed, trial in runs if typed == variant)


def main(name: str) -> None:
    study = tomli.loads((ROOT / "experiments" / f"{name}.toml").read_text())
    first_seed, *other_seeds = study["seed"]
    if "images" in study:
        study["images"] = str((ROOT / "experiments" / study["images"]).resolve())
    folder = ROOT / "results" / name / "runs"
    climbs = [
        Climb(one.pop("reported", {}), one.pop("most_rates", MOST_RATES), one)
        for one in settings_of(study | {"seed": first_seed})
    ]
    rates: dict[str, float] = {}  # of the greatest depth so far, by all else in the setting
    for depth in sorted({climb.setting["depth"] for climb in climbs}):
        level = {
            repr(climb.setting | {"depth": None}): climb
            for climb in climbs
            if climb.setting["depth"] == depth
        }
        for series, climb in level.items():
            climb.setting["lr"] = rates.get(series, climb.setting["lr"])
        tune(list(level.values()), folder / "tuning")
        rates |= {series: climb.foothold() for series, climb in level.items()}
    for climb in climbs:
        best = climb.runs[climb.best()].path
        if not (folder / best.name).exists():
            os.link(best, folder / best.name)
    if other_seeds:
        run(
            [c.setting | c.reported | {"lr": c.best(), "seed": other_seeds} for c in climbs], folder
        )


if __name__ == "__main__":
    main(sys.argv[1])
