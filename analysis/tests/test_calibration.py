"""Scores today's rules on the stored symptoms of experiments/calibration."""

import runpy
from pathlib import Path

import pandas as pd
import pytest

import depthscope

ROOT = Path(__file__).resolve().parents[2]
RESULTS = ROOT / "results" / "diagnosis"


def script(name):
    return runpy.run_path(str(ROOT / "experiments" / "calibration" / f"{name}.py"))


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    """Advice counts as followed only if it is still what was followed."""
    folder = tmp_path_factory.mktemp("symptoms")
    script("symptoms")["restore"](RESULTS / "symptoms.jsonl.xz", folder)
    stored = pd.read_csv(RESULTS / "settings.csv", index_col="label").fillna({"advice": ""})
    today = depthscope.load(folder).runs.set_index("run").loc[stored.index]
    works = stored["advice_works"].where(today["advice"] == stored["advice"])
    return stored.assign(**today[["diagnosis", "rule", "advice"]], advice_works=works)


def test_the_rules_meet_their_targets(settings):
    scores = script("scores")["table"](settings)
    shares = scores[scores["runs"] == "all"].set_index("claim")["share"]
    assert shares["dead runs never train"] >= 0.97
    assert shares["slow runs train in the steps stated"] >= 0.85
    assert shares["untrained runs are undecided"] <= 0.2
    assert shares["unstable runs turn out well"] <= 0.1
    advice = scores[scores["claim"].str.startswith("advice") & (scores["runs"] != "encoders")]
    assert advice["claim"].nunique() == 5
    assert (advice["share"] >= 0.8).all()


def test_the_published_scores_are_those_of_todays_rules(settings):
    published = pd.read_csv(RESULTS / "scores.csv")
    pd.testing.assert_frame_equal(script("scores")["table"](settings), published)
