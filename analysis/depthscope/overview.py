"""The table that a Study shows of itself in a notebook or a terminal."""

from typing import Any

import pandas as pd

from depthscope.cells import (
    LEAST_STEPS,
    Show,
    blocks,
    diagnosis_text,
    estimate,
    number,
    rows,
    shown_columns,
)

_OF_GROUPS: dict[str, Show] = {
    "name": lambda row: row.name,
    "blocks": blocks,
    "steps": number("steps"),
    "learning rate": number("lr"),
    "seeds": number("runs"),
    "diagnosis": diagnosis_text,
}
_OF_TRAINING = {"final loss": estimate("final_loss"), "held-out loss": estimate("eval_loss")}
_AT_INITIALISATION = {
    "variance growth": number("variance_growth"),
    "gradient ratio": number("gradient_ratio"),
    "token similarity": number("token_similarity"),
}
_OF_SEARCHES = {
    "depth": "blocks",
    "lr": "learning rate",
    "best_lr": "best learning rate",
    "eval_loss": "held-out loss",
    "largest_stable_lr": "largest stable learning rate",
    "failing_lr": "fails at",
    "deepest_stable": "deepest stable",
    "failing_depth": "fails at",
}


def overview(groups: pd.DataFrame, search: pd.DataFrame) -> pd.DataFrame:
    """A row for each setting. After a search, its answers take the place of the runs tried."""
    if search.empty:
        trained = groups["steps"] >= LEAST_STEPS
        shown = _OF_GROUPS | (_OF_TRAINING if trained.any() else {})
        shown |= {} if trained.all() else _AT_INITIALISATION
        return pd.DataFrame(shown_columns(rows(groups), shown))
    columns: dict[str, Any] = {"name": _OF_GROUPS["name"]}
    columns |= {heading: number(name) for name, heading in _OF_SEARCHES.items() if name in search}
    columns["failure"] = lambda row: row.failing_diagnosis
    return pd.DataFrame(shown_columns(rows(search), columns))
