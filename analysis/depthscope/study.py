"""A study: the tables of `depthscope compare`, and the run files behind them."""

import json
import os
import shutil
import subprocess
import sysconfig
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from depthscope.recording import open_dataset

PathLike = str | os.PathLike[str]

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
_IDENTITY = ["run", "name", "label", "verdict", "scheme", "depth", "seed", "lr"]


class DepthscopeError(Exception):
    """The `depthscope` command is missing, or refused its input."""

    def __init__(self, message: str, exit_code: int = 1) -> None:
        super().__init__(message)
        self.exit_code = exit_code


@dataclass(frozen=True, repr=False, eq=False)
class Study:
    """The tables are those of `depthscope compare`; `study[run]` opens one run."""

    groups: pd.DataFrame
    runs: pd.DataFrame
    fits: pd.DataFrame
    points: pd.DataFrame
    rates: pd.DataFrame
    deepest: pd.DataFrame
    pairs: pd.DataFrame
    best_pairs: pd.DataFrame
    notes: Sequence[str]
    paths: Sequence[str]
    baseline: str | None
    schemes: Sequence[str]  # of the whole study, so that a selection keeps its colours
    unreadable: Sequence[str] = ()  # a line for each file that was left out
    stats: pd.DataFrame = field(default_factory=pd.DataFrame)
    against: str = "depth"  # the option whose values are the column x
    pretrained: pd.DataFrame = field(default_factory=pd.DataFrame)
    rounding: pd.DataFrame = field(default_factory=pd.DataFrame)

    def __repr__(self) -> str:
        return f"<Study of {len(self)} runs in {len(self.groups)} groups>"

    def __len__(self) -> int:
        return len(self.runs)

    def __iter__(self) -> Iterator[str]:
        return iter(self.runs["run"])

    def __getitem__(self, run: str) -> xr.Dataset:
        """The run of that name, read lazily."""
        files = self.runs["file"][self.runs["run"] == run]
        if files.empty:
            raise KeyError(run)
        return open_dataset(files.iloc[0])

    def select(self, **where: object) -> "Study":
        """Keeps the rows whose column has that value, or one of a list of values.

        A table without the column is left whole. Seeds cannot be selected, since the tables
        average over them: load the files of those seeds.
        """
        if unknown := set(where) - set(self.groups.columns):
            raise KeyError(f"study.groups has no column {', '.join(sorted(unknown))}")
        tables: dict[str, Any] = {
            name: _where(table, where)
            for name, table in vars(self).items()
            if isinstance(table, pd.DataFrame)
        }
        for name, table in tables.items():
            tables[name] = _where(table, {"group": list(tables["groups"]["group"])})
        return replace(self, **tables)

    def layers(self, *stats: str, step: int | None = None) -> pd.DataFrame:
        """One row for each run, recorded step and layer. Default: every statistic and step."""

        def table(run: xr.Dataset) -> pd.DataFrame:
            if step is not None:
                run = run.isel(step=run["step"].to_numpy() == step)
            columns = {}
            for name, values in run.data_vars.items():
                if values.dims == ("step", "layer"):
                    columns[name] = values
                elif values.dims == ("step", "layer", "matrix"):
                    for matrix in run["matrix"].to_numpy():
                        columns[f"{name}_{matrix}"] = values.sel(matrix=matrix, drop=True)
            wanted = {name: columns[name] for name in stats or columns if name in columns}
            coordinates = run[["step", "layer", "stack_name", "block", "kind"]].coords
            return xr.Dataset(wanted, coordinates).to_dataframe(["step", "layer"]).reset_index()

        tidy = self._tidy([table(run) for run in self._datasets()])
        if unknown := set(stats) - set(tidy.columns):
            raise KeyError(f"no run has recorded {', '.join(sorted(unknown))} by layer")
        return tidy

    def steps(self) -> pd.DataFrame:
        """One row for each run and training step."""

        def table(run: xr.Dataset) -> pd.DataFrame:
            columns = {
                name: values.to_series()
                for name, values in run.data_vars.items()
                if values.dims in (("train_step",), ("step",))
            }
            return pd.DataFrame(columns).rename_axis("step").reset_index()

        return self._tidy([table(run) for run in self._datasets()])

    def _datasets(self) -> Iterator[xr.Dataset]:
        for file in self.runs["file"]:
            with open_dataset(file) as run:
                yield run

    def _tidy(self, tables: list[pd.DataFrame]) -> pd.DataFrame:
        """Puts each run's identity, with the options that vary, in front of its table."""
        columns = list(self.runs.columns)
        options = columns[columns.index("scheme") + 1 : columns.index("group")]
        rows = pd.concat(tables, keys=self.runs.index).droplevel(1)
        identity = self.runs.loc[rows.index, _IDENTITY + options]
        return pd.concat([part.reset_index(drop=True) for part in (identity, rows)], axis=1)


def load(
    *paths: PathLike,
    baseline: str | None = None,
    stats: Sequence[str] = (),
    step: int | str | None = None,
    against: str | None = None,
) -> Study:
    """Loads run files and study folders. The options are those of `depthscope compare`.

    A file that cannot be read is left out, with a warning.
    """
    names = [os.path.expanduser(path) for path in paths]
    options = {"baseline": baseline, "stat": ",".join(stats) or None, "step": step}
    options["against"] = against
    flags = [f"--{flag}={value}" for flag, value in options.items() if value is not None]
    files = [os.path.abspath(name) for name in names]
    done = subprocess.run(
        [executable(), "compare", "--format=json", *flags, *files],
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    # With some files unreadable, the exit code is 1 and the tables are those of the others.
    if done.returncode not in (0, 1) or not done.stdout:
        raise DepthscopeError(done.stderr.strip().removeprefix("depthscope: "), done.returncode)
    answer = json.loads(done.stdout)
    notes, unreadable = answer.pop("notes"), answer.pop("unreadable", [])
    for problem in unreadable:
        warnings.warn(problem, stacklevel=2)
    for file in (run["file"] for run in answer["runs"]):
        if "\ufffd" in file and not os.path.exists(file):
            raise DepthscopeError(f"the path '{file}' is not UTF-8: rename it, or link to it", 2)
    tables = {name.replace("-", "_"): _frame(rows) for name, rows in answer.items()}
    schemes = list(tables["groups"]["scheme"].unique())
    return Study(
        **tables,
        notes=notes,
        paths=names,
        baseline=baseline,
        schemes=schemes,
        unreadable=unreadable,
        against=answer["fits"][0]["against"] if answer["fits"] else against or "depth",
    )


def executable() -> str:
    """DEPTHSCOPE_EXECUTABLE, or the command installed with this package, or the one on PATH."""
    named = os.environ.get("DEPTHSCOPE_EXECUTABLE")
    beside = Path(sysconfig.get_path("scripts"), "depthscope")
    found = shutil.which(named) if named else shutil.which(beside) or shutil.which("depthscope")
    if found is None:
        raise DepthscopeError(
            f"cannot find the command {named or 'depthscope'}: put it on PATH, "
            "or name it in DEPTHSCOPE_EXECUTABLE"
        )
    return found


def _frame(rows: list[dict[str, Any]]) -> pd.DataFrame:
    for row in rows:
        for column, value in row.items():
            if column not in _USERS_TEXT:
                row[column] = _NUMBER_SPELLINGS.get(value, value)
    return pd.DataFrame(rows)


def _where(table: pd.DataFrame, where: Mapping[str, object]) -> pd.DataFrame:
    for column, wanted in where.items():
        if column in table:
            values: Any = wanted if pd.api.types.is_list_like(wanted) else [wanted]
            table = table[table[column].isin(values)]
    return table
