"""The command's JSON as DataFrames, and choices among their rows."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

# Every other column that compare writes holds numbers, or is an option as given.
_NUMBER_SPELLINGS = {"Inf": float("inf"), "-Inf": float("-inf"), None: float("nan")}
_USERS_TEXT = {
    "title",
    "name",
    "label",
    "scheme",
    "series",
    "model",
    "curve",
    "baseline",
    "run",
    "file",
}
_MOST_LISTED = 12


def frame_of(rows: list[dict[str, Any]]) -> pd.DataFrame:
    for row in rows:
        for column, value in row.items():
            if column not in _USERS_TEXT:
                row[column] = _NUMBER_SPELLINGS.get(value, value)
    return pd.DataFrame(rows)


def rows_where(table: pd.DataFrame, where: Mapping[str, object]) -> pd.DataFrame:
    """A table without one of the columns is not narrowed by it."""
    for column, wanted in where.items():
        if column in table:
            table = table[table[column].isin(_listed(wanted))]
    return table


def matching_values(column: str, values: "pd.Series[Any]", wanted: object) -> list[Any]:
    """Those of the column's values that the user means: 64 is "64", and True is "on" or 1."""
    present = list(values.drop_duplicates())
    matches = []
    for one in _listed(wanted):
        found = [value for value in present if str(value) == str(one)]
        if not (found := found or [value for value in present if _same(value, one)]):
            names = [str(value) for value in present if str(value) not in ("", "nan")]
            more = ", ..." if len(names) > _MOST_LISTED else ""
            known = ", ".join(names[:_MOST_LISTED]) + more or "none"
            raise KeyError(f"no run of this study has {column}={one}; its values are: {known}")
        matches += found
    return matches


def _listed(wanted: Any) -> list[Any]:
    return list(wanted) if pd.api.types.is_list_like(wanted) else [wanted]


def _same(value: Any, wanted: Any) -> bool:
    if isinstance(wanted, bool | np.bool_):
        return value in (int(wanted), "on" if wanted else "off")
    try:
        # Arithmetic such as 3 * 1e-4 is off in its last digit.
        return math.isclose(float(value), float(wanted), rel_tol=1e-9)
    except (TypeError, ValueError):
        return str(value).lower().replace("_", "-") == str(wanted).lower().replace("_", "-")


def longest(groups: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Of groups that differ only in their steps, the one that trained longest."""
    by_steps = groups.sort_values("steps", kind="stable")
    return by_steps.drop_duplicates(keys, keep="last").sort_index()


def distinct_models(groups: pd.DataFrame) -> pd.DataFrame:
    """Of groups that are the same at step 0, the one with the most seeds."""
    by_seeds = groups.sort_values("runs", ascending=False, kind="stable")
    return by_seeds.drop_duplicates(["model", "depth"]).sort_index()
