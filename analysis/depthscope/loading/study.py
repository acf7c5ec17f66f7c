"""A study: the tables of `depthscope compare`, and the run files behind them."""

import json
import os
import re
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from depthscope.executable import DepthscopeError, PathLike, compare
from depthscope.loading import activations
from depthscope.loading.activations import Activation, Source
from depthscope.loading.overview import overview
from depthscope.loading.recording import Recording, Step, Values, open_dataset, open_recording
from depthscope.loading.tables import frame_of, matching_values, rows_where

_IDENTITY = ["run", "name", "label", "verdict", "scheme", "depth", "seed", "lr"]
_SHOWN_AS = {"blocks": "depth", "learning_rate": "lr"}  # headings of the displayed table
_MOST_SHOWN = 60  # rows
_MOST_ARGUMENTS = 2000  # that are sure to fit on a command line


@dataclass(repr=False, eq=False)
class Study:
    """The runs of a study. Iterating gives their names, and `study[name]` an xarray Dataset.

    The tables of `depthscope compare` are the pandas DataFrames `groups`, `runs`, `fits`, `points`,
    `rates`, `deepest`, `gains`, `pairs`, `best_pairs`, `stats`, `branches`, `pretrained` and
    `rounding`. In them, options other than `depth`, `steps` and `lr` are text. `search` and
    `forecast` have the answers of those commands, `notes` has the remarks of `compare`, and
    `unreadable` names the files that were left out.
    """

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
    gains: pd.DataFrame = field(default_factory=pd.DataFrame)
    pretrained: pd.DataFrame = field(default_factory=pd.DataFrame)
    rounding: pd.DataFrame = field(default_factory=pd.DataFrame)
    branches: pd.DataFrame = field(default_factory=pd.DataFrame)
    search: pd.DataFrame = field(default_factory=pd.DataFrame)  # from `depthscope.search`
    forecast: pd.DataFrame = field(default_factory=pd.DataFrame)  # from `depthscope.forecast`
    # The user's own statistics, by run file and then by name, each as [step, layer].
    added: Mapping[str, Mapping[str, Values]] = field(default_factory=dict)
    added_as: Mapping[str, str] = field(default_factory=dict)  # each one's `compare --stat`
    # The files and options with which it was loaded. A selection keeps those of the whole.
    loaded_files: Sequence[str] = ()
    loaded_with: Mapping[str, object] = field(default_factory=dict)

    def __repr__(self) -> str:
        table = self._overview().to_string(index=False, max_rows=_MOST_SHOWN)
        runs, groups = len(self), len(self.groups)
        counts = f"{runs} run{'s' * (runs != 1)} in {groups} group{'s' * (groups != 1)}"
        return f"<Study of {counts}>\n{table}"

    def _repr_html_(self) -> str:
        # MathJax would read what stands between two dollar signs in a label.
        classes = ["tex2jax_ignore", "mathjax_ignore"]
        return self._overview().to_html(index=False, max_rows=_MOST_SHOWN, classes=classes)

    def _overview(self) -> pd.DataFrame:
        return overview(self.groups, self.search, self.forecast)

    def __len__(self) -> int:
        return len(self.runs)

    def __iter__(self) -> Iterator[str]:
        return iter(self.runs["run"])

    def __getitem__(self, run: str) -> xr.Dataset:
        """The run of that name, read lazily."""
        return self._dataset(self._file_of(run))

    def _file_of(self, run: str) -> str:
        files = self.runs["file"][self.runs["run"] == run]
        if files.empty:
            raise KeyError(run)
        return str(files.iloc[0])

    def select(self, **where: object) -> "Study":
        """Keeps the runs whose option or column has that value, or one of a list of values.

        Numbers and text are alike, so `width=64` is `width="64"`. A value that no run has raises
        KeyError. Seeds cannot be selected, since the tables average over them: load their files.
        """
        exact = {}
        groups = self.groups
        for name, wanted in where.items():
            column = _SHOWN_AS.get(name, name)
            values = groups[column] if column in groups else self._option(column)
            exact[column] = matching_values(column, values, wanted)
            if column not in groups:
                groups = groups[values.isin(exact.pop(column))]
        selected = self.where(**exact)
        if groups is not self.groups:
            selected = selected.where(group=groups["group"])
        return selected._with_best_of_remaining_rates() if "lr" in exact else selected

    def where(self, **where: object) -> "Study":
        """Like `select`, for exact values of columns. It raises nothing, and may leave no run."""
        tables: dict[str, Any] = {
            name: rows_where(table, where)
            for name, table in vars(self).items()
            if isinstance(table, pd.DataFrame)
        }
        for name, table in tables.items():
            tables[name] = rows_where(table, {"group": tables["groups"]["group"]})
        return replace(self, **tables)

    def _with_best_of_remaining_rates(self) -> "Study":
        """Figures show each setting at its best rate, so one that has lost it needs another."""
        ranked = self.groups.sort_values(["best_rate", "eval_loss"], ascending=[False, True])
        best = ranked.drop_duplicates(["name", "depth", "steps"])["group"]
        groups, rounding = (
            table.assign(best_rate=table["group"].isin(best).astype(int)) if len(table) else table
            for table in (self.groups, self.rounding)
        )
        return replace(self, groups=groups, rounding=rounding)

    def _option(self, name: str) -> "pd.Series[Any]":
        """Each group's value of an option that has no column, because it does not vary."""
        if name == "seed":
            raise KeyError("the tables average over seeds; load the files of the seeds you want")
        values = {}
        for group, file in self.runs.groupby("group")["file"].first().items():
            with open_recording(file) as run:
                values[group] = run.attribute(name)
        if all(value is None for value in values.values()):
            raise KeyError(f"{name} is no option, and study.groups has no such column")
        return self.groups["group"].map(values)

    def add_statistic(
        self,
        name: str,
        function: Callable[[Activation], Any],
        of: Source = "output",
        reduce: str = "last",
        step: Step | None = None,
    ) -> "Study":
        """Computes a statistic of your own from saved activations, and returns this study.

        `function` gets each saved output, or gradient, as an array [batch, seq, width], and
        returns one number. A padded batch arrives without its padding, as [1, tokens, width].
        The name then works in `layers`, in the figures and in `to_latex`. The statistic is also
        fitted against depth, at `step` (by default the first that all runs saved) and with the
        sublayers reduced by `reduce`, as in `compare --stat NAME:HOW`.

        `of` is "output" or "gradient". The name has at most 60 letters, digits, spaces, `_` and
        `-`, and using it again replaces the statistic. Runs that saved nothing are left out with
        a warning. A selection has the statistics that were added before it was made.
        The values are not stored in the run files, so add them again after loading a study anew.
        """
        saved = self._saved_steps()
        self._check_new_name(name)
        if step is None:
            step = min(set.intersection(*map(set, saved.values())), default="last")
        elif step != "last" and not any(step in steps for steps in saved.values()):
            known = sorted(set().union(*saved.values()))
            raise KeyError(f"no run has saved step {step}; the saved steps are {known}")
        values = {file: activations.measure(file, saved[file], function, of) for file in saved}
        own = {file: {**self.added.get(file, {}), name: values[file]} for file in values}
        added, quantity = {**self.added, **own}, f"{name}:{reduce}@{step}"
        self._fit(name, quantity, added)
        self.added, self.added_as = added, {**self.added_as, name: quantity}
        return self

    def activation(
        self, run: str, layer: int | Literal["last"], step: Step = 0, of: Source = "output"
    ) -> Activation:
        """One saved output or gradient of the run of that name, as [batch, seq, width].

        `layer` and `step` may be "last". Any padding is masked.
        """
        file = self._file_of(run)
        files = activations.saved_steps(file)
        with open_recording(file) as recording:
            number = recording.layers - 1 if layer == "last" else layer
            step = recording.steps[-1] if step == "last" else step
        if step in files:
            for _, values in activations.read_step(files[step], of, only=number):
                return values
        raise KeyError(f"{run} has not saved the {of} of sublayer {number} at step {step}")

    @property
    def added_names(self) -> list[str]:
        """The statistics that `add_statistic` has added to any of these runs."""
        files = self.runs["file"]
        return list(dict.fromkeys(name for file in files for name in self.added.get(file, ())))

    def _saved_steps(self) -> dict[str, dict[int, Path]]:
        steps = {file: activations.saved_steps(file) for file in self.runs["file"]}
        saved = {file: own for file, own in steps.items() if own}
        if not saved:
            raise DepthscopeError(activations.why_none(list(steps)))
        if missing := len(steps) - len(saved):
            message = f"{missing} of {len(steps)} runs have no saved activations, and are left out"
            warnings.warn(message, stacklevel=3)
        return saved

    def _check_new_name(self, name: str) -> None:
        """It becomes a column, and part of the names of figure files."""
        if not re.fullmatch(r"[^\W_][\w -]{0,59}", name):
            raise ValueError(f"{name!r} must be 1 to 60 letters, digits, spaces, '_' and '-'")
        if name in self.added_names:
            return
        for file in self.runs.drop_duplicates("group")["file"]:
            with open_recording(file) as run:
                if run.has(name) or name in self.runs:
                    raise ValueError(f"{name!r} is a built-in statistic or column; choose another")

    def _compare(
        self,
        files: Sequence[str],
        added: Mapping[str, Mapping[str, Values]],
        options: Mapping[str, object],
    ) -> str:
        """`compare` with the options of `load`, and the statistics that were added."""
        cells: dict[str, dict[str, list[list[float]]]] = {}
        for file, tables in added.items():
            with open_recording(file) as run:
                cells[run.attribute("run")] = {
                    name: [[run.steps[s], int(i), v[s, i]] for s, i in np.argwhere(np.isfinite(v))]
                    for name, v in tables.items()
                }
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".json") as values:
            json.dump(cells, values)
            values.flush()
            return compare(files, {**self.loaded_with, "added": values.name, **options})

    def _fit(self, name: str, quantity: str, added: Mapping[str, Mapping[str, Values]]) -> None:
        """`compare` makes the rows of `fits`, `points` and `stats`, as for any statistic."""
        options = {"format": "json", "stat": quantity}
        tables = json.loads(self._compare(self.loaded_files, added, options))
        for table_name in ("fits", "points", "stats"):
            old, new = getattr(self, table_name), frame_of(tables[table_name])
            if not old.empty:
                old = old[old["quantity"].str.partition(":")[0] != name]
            if not new.empty:
                new = rows_where(new, {"group": self.groups["group"]})
            parts = [part for part in (old, new) if not part.empty]
            setattr(self, table_name, pd.concat(parts, ignore_index=True) if parts else old)

    def to_latex(self, table: str | None = None) -> str:
        """What `compare --format latex` prints for these runs."""
        return self._typeset("latex", table)

    def to_markdown(self, table: str | None = None) -> str:
        """What `compare --format markdown` prints for these runs."""
        return self._typeset("markdown", table)

    def worded(self) -> list[dict[str, Any]]:
        """What `compare --format worded` prints for these runs: the answer, and every table."""
        return [json.loads(line) for line in self._typeset("worded", None).split("\n") if line]

    def _typeset(self, markup: str, table: str | None) -> str:
        options: dict[str, object] = {"format": markup, "table": table}
        if own := [self.added_as[name] for name in self.added_names]:
            options["stat"] = ",".join([str(self.loaded_with.get("stat") or "default"), *own])
        bases = [
            g for pairs in (self.pairs, self.best_pairs) for g in pairs.get("baseline_group", [])
        ]
        if not self.groups["group"].isin(bases).any():
            options["baseline"] = None  # a selection has left those runs out
        files = list(self.runs["file"])
        is_large_and_whole = len(files) == len(self.loaded_files) > _MOST_ARGUMENTS
        return self._compare(self.paths if is_large_and_whole else files, self.added, options)

    def recording(self, file: str) -> AbstractContextManager[Recording]:
        """What the figures read of a run file, with the statistics that were added to it."""
        return open_recording(file, self.added.get(file))

    def layers(self, *stats: str, step: Step | None = None) -> pd.DataFrame:
        """A table with a row for each run, recorded step and sublayer.

        By default it has every statistic and step. `step` keeps one, and may be "last".
        """

        def table(run: xr.Dataset) -> pd.DataFrame:
            if step is not None:
                steps = run["step"].to_numpy()
                run = run.isel(step=steps == (steps.max(initial=0) if step == "last" else step))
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
        if tidy.empty and step is not None:
            raise KeyError(f"no run has recorded step {step}; `record_every` chooses the steps")
        if unknown := set(stats) - set(tidy.columns):
            raise KeyError(f"no run has recorded {', '.join(sorted(unknown))} by layer")
        return tidy

    def steps(self) -> pd.DataFrame:
        """A table with a row for each run and training step."""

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
            with self._dataset(file) as run:
                yield run

    def _dataset(self, file: str) -> xr.Dataset:
        run = open_dataset(file)
        for name, values in self.added.get(file, {}).items():
            run[name] = (("step", "layer"), values)
        return run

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

    `stats` names the statistics that `fits` and `scaling` have. A file that cannot be read is left
    out, with a warning. Files are opened without locks, which cluster file systems often lack.
    """
    names = [os.path.expanduser(path) for path in paths]
    options = {"baseline": baseline, "stat": ",".join(stats) or None, "step": step}
    options["against"] = against
    answer = json.loads(compare(names, {"format": "json", **options}))
    notes, unreadable = answer.pop("notes"), answer.pop("unreadable", [])
    del answer["answer"]  # it would not hold for a selection
    for problem in unreadable:
        warnings.warn(problem, stacklevel=2)
    for file in (run["file"] for run in answer["runs"]):
        if "\ufffd" in file and not os.path.exists(file):
            raise DepthscopeError(f"the path '{file}' is not UTF-8: rename it, or link to it", 2)
    tables: dict[str, Any] = {
        name.replace("-", "_"): frame_of(rows) for name, rows in answer.items()
    }
    schemes = list(tables["groups"]["scheme"].unique())
    return Study(
        **tables,
        notes=notes,
        paths=names,
        baseline=baseline,
        schemes=schemes,
        unreadable=unreadable,
        against=answer["fits"][0]["against"] if answer["fits"] else against or "depth",
        loaded_files=list(tables["runs"]["file"]),
        loaded_with=options,
    )
