"""Tests `diagnosis` against what longer runs do.

diagnosis.py draw HALF   prints a study file of random settings, each short and ten times as long
diagnosis.py score       writes the tables of results/diagnosis from the runs of both halves
"""

import json
import random
import sys
from pathlib import Path

import pandas as pd

import depthscope

RESULTS = Path(__file__).resolve().parent.parent / "results" / "diagnosis"
TEXTS = [f"/usr/share/games/fortunes/{name}" for name in ("cookie", "computers", "songs-poems")]
SEEDS = {"tuning": 1, "held-out": 2}
SETTINGS = 400  # in each half
LONGER = 10

# A repeated value is drawn more often.
CORE = ["post-ln"] * 3 + ["pre-ln"] * 2 + ["deepnorm", "deepnorm-skip", "residual-dual"]
OTHERS = ["admin", "b2t", "branchnorm", "completep", "deepnorm-adam", "deepscale", "depth-mup"]
OTHERS += ["gpt2", "keel", "layerscale", "ln-scaling", "mix-ln", "olmo2", "rezero", "sandwich"]
OTHERS += ["sub-ln", "t-fixup"]
RATES = {
    "adam": sorted([3e-5, 1e-4, 2e-3, 3e-3, 5e-3, 1e-2, 3e-2, 0.1, 0.3] + [2e-4, 5e-4, 1e-3] * 2),
    "muon": [3e-4, 1e-3, 3e-3, 1e-2, 0.1],
    "sgd": [3e-3, 3e-2, 0.1, 0.3, 3.0],
}
ARCHS = ["decoder"] * 5 + ["encoder", "encoder-decoder"]
TASKS = {
    "decoder": ["markov"] * 6 + ["text"] * 3 + ["regression"],
    "encoder": ["markov", "markov", "text", "translate"],
    "encoder-decoder": ["translate", "translate", "markov", "text"],
}

Setting = dict[str, str | int | float]


def draw_setting(draws: random.Random) -> Setting:
    arch = draws.choice(ARCHS)
    task = draws.choice(TASKS[arch])
    optimizer = draws.choice(["adam"] * 8 + ["muon", "sgd"])
    batch, seq = draws.choice([(8, 32), (8, 32), (8, 16), (16, 16), (4, 32), (16, 8)])
    setting: Setting = {
        "scheme": draws.choice(CORE if draws.random() < 0.65 else OTHERS),
        "arch": arch,
        "task": task,
        "depth": draws.choice([3, 6, 8, 12, 18, 24, 24, 32, 48, 48, 64, 100, 100, 200, 400]),
        "width": draws.choice([16, 32, 32, 64, 64, 64, 128]),
        "batch": batch,
        "seq": seq,
        "optimizer": optimizer,
        "lr": draws.choice(RATES[optimizer]),
        "warmup": draws.choice([0, 0, 0, 0, 10, 100]),
        "steps": draws.choice([20, 30, 40, 40, 60, 100]),
        "seed": draws.randrange(1000),
    }
    if task == "text":
        setting["data"] = draws.choice(TEXTS)
    rare: Setting = {
        "qk_norm": "on",
        "norm": "rms",
        "positions": "rope",
        "init": draws.choice(["normal", "torch"]),
        "dropout": 0.1,
        "clip": 1,
    }
    return setting | {name: value for name, value in rare.items() if draws.random() < 0.07}


def seconds(setting: Setting) -> float:
    """Roughly what the short and the long run take together, on one core."""
    depth, width, batch, seq, steps = (
        int(setting[name]) for name in ("depth", "width", "batch", "seq", "steps")
    )
    sublayers = depth * (5 if setting["arch"] == "encoder-decoder" else 2)
    return 4e-10 * sublayers * batch * seq * width * (width + 40) * steps * (1 + LONGER)


def draw_study(half: str) -> None:
    """A dear setting is kept less often, so that the study takes about an hour."""
    draws = random.Random(SEEDS[half])
    for number in range(SETTINGS):
        while (cost := seconds(setting := draw_setting(draws))) > 60 or draws.random() > 4 / cost:
            pass
        lengths = [setting["steps"], LONGER * int(setting["steps"])]
        print("[[variant]]")
        for key, value in {"label": f"{half} {number}", **setting, "steps": lengths}.items():
            print(f"{key} = {json.dumps(value)}")


def outcomes(half: str) -> pd.DataFrame:
    """A row for each setting: the short run's diagnosis, and what became of the long run."""
    runs = depthscope.load(RESULTS / "runs" / half).runs.sort_values("steps")
    short, long = (
        runs.drop_duplicates("label", keep=end).set_index("label").sort_index()
        for end in ("first", "last")
    )
    if len(short) != SETTINGS or (long["steps"] != LONGER * short["steps"]).any():
        sys.exit(f"The {half} half is not complete.")
    options = ["scheme", "arch", "task", "depth", "width", "optimizer", "lr", "steps"]
    table = short[[*options, "verdict", "diagnosis"]].assign(
        half=half, long_verdict=long["verdict"]
    )
    table["long_diagnosis"] = long["diagnosis"]
    return table.sort_index(key=lambda labels: labels.str.split().str[1].astype(int))


def score() -> None:
    """A run that collapsed had trained, so it counts against both `dead` and `slow`."""
    table = pd.concat(outcomes(half) for half in SEEDS)
    table.to_csv(RESULTS / "settings.csv")
    confusion = pd.crosstab([table["half"], table["diagnosis"]], table["long_verdict"])
    confusion.to_csv(RESULTS / "confusion.csv")
    print(confusion)
    for half, runs in table[table["verdict"] != "trained"].groupby("half"):
        dead, slow = (runs["long_verdict"][runs["diagnosis"] == word] for word in ("dead", "slow"))
        print(
            f"{half}: of {len(runs)} runs not yet trained, "
            f"{(runs['diagnosis'] == 'undecided').mean():.1%} are undecided; "
            f"{(~dead.isin(['trained', 'collapsed'])).mean():.1%} of dead never train; "
            f"{(slow == 'trained').mean():.1%} of slow do"
        )


if __name__ == "__main__":
    if sys.argv[1] == "draw":
        draw_study(sys.argv[2])
    else:
        score()
