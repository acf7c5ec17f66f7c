"""Tests the diagnosis against what longer runs do, and follows its advice.

It runs what is missing from results/diagnosis/runs, and writes the tables of results/diagnosis.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import scores
import symptoms
from settings import LONGER, Setting, draw_half, draw_sixteen_bit_failures

import depthscope

RESULTS = Path(__file__).resolve().parents[2] / "results" / "diagnosis"
SHOWN = ["scheme", "arch", "task", "depth", "width", "lr", "steps"]


def run(name: str, variants: Mapping[str, Mapping[str, Any]]) -> pd.DataFrame:
    lines = [
        f"{key} = {json.dumps(value)}" if key else "[[variant]]"
        for label, variant in variants.items()
        for key, value in {"": None, "label": label, **variant}.items()
    ]
    study = RESULTS / "runs" / f"{name}.toml"
    study.parent.mkdir(parents=True, exist_ok=True)
    study.write_text("\n".join(lines), encoding="utf-8")
    done = depthscope.run(study, out=study.with_suffix(""))
    levels = done.groups[["group", "baseline_loss", "one_token_loss"]]
    # Runs of one setting form a group, and lose their labels there.
    labels = []
    for file in done.runs["file"]:
        with done.recording(file) as recording:
            labels.append(recording.attribute("label"))
    return done.runs.assign(label=labels).merge(levels).sort_values("steps")


def outcomes(part: str, settings: Mapping[str, Setting]) -> pd.DataFrame:
    """The short run's diagnosis, and what became of the long run."""
    lengths = {k: {**s, "steps": [s["steps"], LONGER * s["steps"]]} for k, s in settings.items()}
    runs = run(part, lengths)
    short, long = (
        runs.drop_duplicates("label", keep=end).set_index("label").loc[list(settings)]
        for end in ("first", "last")
    )
    # To do well is to have at least half the gain of a model without blocks.
    halfway = (long["baseline_loss"] + long["one_token_loss"]) / 2
    does_well = (long["verdict"] == "trained") & ~(long["eval_loss"] > halfway)
    return short[[*SHOWN, "verdict", "diagnosis", "rule", "advice", "file"]].assign(
        part=part,
        long_verdict=long["verdict"],
        long_diagnosis=long["diagnosis"],
        long_does_well=does_well.astype(int),
    )


def follow_advice(part: str, settings: Mapping[str, Setting], table: pd.DataFrame) -> pd.Series:
    """A slow run that has trained in the long run needs no further one."""
    is_settled = (table["diagnosis"] == "slow") & (table["long_verdict"] == "trained")
    variants = {}
    for label, flags in table["advice"][(table["advice"] != "") & ~is_settled].items():
        words = flags.split()
        changes = {
            flag[2:].replace("-", "_"): v for flag, v in zip(*[iter(words)] * 2, strict=True)
        }
        variants[str(label)] = {**settings[str(label)], **changes}
    followed = run(f"{part}-advice", variants).set_index("label")
    return (followed["diagnosis"] == "healthy").astype("Int64")


def main() -> None:
    """The rules were set on the tuning half, so its advice is not followed."""
    parts = {half: draw_half(half) for half in ("tuning", "held-out")}
    tables = []
    for part, drawn in (parts | {"16-bit": draw_sixteen_bit_failures()}).items():
        settings = {f"{part} {number}": one for number, one in enumerate(drawn)}
        tables.append(outcomes(part, settings))
        if part != "tuning":
            tables[-1]["advice_works"] = follow_advice(part, settings, tables[-1])
    every = pd.concat(tables)
    scores.table(every).to_csv(RESULTS / "scores.csv", index=False)
    print(scores.table(every).to_string(index=False))
    symptoms.store(
        dict(zip(every.index, every["file"], strict=True)), RESULTS / "symptoms.jsonl.xz"
    )
    every.drop(columns="file").to_csv(RESULTS / "settings.csv")


if __name__ == "__main__":
    main()
