"""`run`, `search` and `forecast`: carries a study out with the command, and loads what it wrote."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from depthscope.executable import MESSAGE_PREFIX, DepthscopeError, PathLike, executable
from depthscope.loading.study import Study, load
from depthscope.loading.tables import frame_of
from depthscope.running.arguments import flags_of

_BAR = "{desc}{percentage:3.0f}%|{bar:24}| {elapsed} so far, {remaining} left{postfix}"
_INTERRUPTED = 128 + signal.SIGINT


def run(
    study: PathLike | None = None,
    *,
    baseline: str | None = None,
    against: str | None = None,
    **options: Any,
) -> Study:
    """Runs a study as `depthscope run` does, and returns its runs.

    Each keyword is a flag, and a list or range makes a grid: `depth=[4, 16], seed=range(3)`.
    A string is passed as it is, as in `lr="1e-4..1e-2"`. True and False are on and off, and None
    is the default. `set={"alpha": [1, "N^0.5"]}` changes a constant. `study` is a study file, whose
    keys the keywords replace. A scheme of your own is a dict in `scheme`, such as
    `{"name": "halved", "update": "x + f(norm(x))/2"}`, or an entry of `define={name: {...}}`.
    A branch's parent is `from_`, since `from` is a keyword: `run(from_="study", lr=1e-3)`.
    `baseline` and `against` go to `load`, and `quiet=True` hides the progress bar.

    Bad options raise DepthscopeError, and so does a run that cannot be completed, once the others
    have finished. A run that diverges raises nothing. A keyboard interrupt waits for the
    checkpoints, unless there is a second one, and the same call then resumes.
    """
    paths, _ = _carry_out("run", study, options)
    return load(*paths, baseline=baseline, against=against)


def search(
    study: PathLike | None = None,
    *,
    find: str,
    baseline: str | None = None,
    against: str | None = None,
    **options: Any,
) -> Study:
    """Searches as `depthscope search` does, for `find="lr"` or `find="depth"`.

    It takes the arguments of `run`. The study has every run tried, and the answers in `search`.
    """
    paths, output = _carry_out("search", study, options | {"find": find, "format": "json"})
    found = frame_of(json.loads(output)["search"])
    return replace(load(*paths, baseline=baseline, against=against), search=found)


def forecast(
    study: PathLike | None = None, *, budget: float | None = None, **options: Any
) -> Study:
    """Forecasts as `depthscope forecast` does, within `budget` minutes on two cores.

    The keywords are those of `run`, and describe the real run at its full size. The study has the
    proxies' runs, a row for each real run in `forecast`, and the answer's sentences in `notes`.
    A shard has no answer.
    """
    paths, output = _carry_out("forecast", study, options | {"budget": budget, "format": "json"})
    if not output:
        return load(*paths)
    answer = json.loads(output)
    table, notes = frame_of(answer["forecast"]), answer["answer"] + answer["notes"]
    return replace(load(*paths), forecast=table, notes=notes)


class _Listener:
    """Turns the command's standard error into a progress bar, messages and run files."""

    def __init__(self, quiet: bool) -> None:
        self.files: list[str] = []
        self.messages: list[str] = []
        self._quiet = quiet
        self._bar: Any = None

    def read(self, process: "subprocess.Popen[str]") -> None:
        assert process.stderr is not None
        for line in process.stderr:
            if line.startswith('{"'):
                self._take(json.loads(line))
            elif line.startswith(MESSAGE_PREFIX):
                self.messages.append(line.removeprefix(MESSAGE_PREFIX))
            elif line.startswith(" ") and self.messages:
                self.messages[-1] += line
        process.wait()

    def close(self, succeeded: bool) -> None:
        if self._bar is not None:
            if succeeded:
                self._bar.n = 1
                self._bar.set_postfix_str(f"{len(self.files)} runs")
            self._bar.close()

    def _take(self, event: Mapping[str, Any]) -> None:
        if "file" in event:
            self.files.append(event["file"])
            return
        self._shown_bar().n = event["done"]
        self._bar.set_postfix_str(f"{event['ended']} of {event['runs']} runs")

    def _shown_bar(self) -> Any:
        self.show_messages()  # the study has begun, so these are notes, and not its refusal
        if self._bar is None:
            self._bar = tqdm(total=1, bar_format=_BAR, disable=self._quiet)
        return self._bar

    def show_messages(self, keep: int = 0) -> None:
        while len(self.messages) > keep:
            tqdm.write(MESSAGE_PREFIX + self.messages.pop(0).rstrip(), file=sys.stderr)


def _carry_out(
    verb: str, study: PathLike | None, options: Mapping[str, Any]
) -> tuple[list[str], str]:
    """Returns the paths to load, and the command's standard output."""
    command = [executable(), verb, "--progress=json", *flags_of(options)]
    if study is not None:
        command += ["--", os.path.expanduser(study)]
    listener = _Listener(quiet=bool(options.get("quiet")))
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            command,
            stdout=output,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            env={"DEPTHSCOPE_PYTHON": sys.executable} | os.environ,
        )
        with process:
            try:
                listener.read(process)
            except KeyboardInterrupt:
                process.send_signal(signal.SIGINT)
                listener.read(process)  # it saves its checkpoints, unless it is interrupted again
                listener.show_messages()
                raise KeyboardInterrupt from None
            finally:
                process.kill()
                listener.close(succeeded=process.returncode == 0)
        output.seek(0)
        printed = output.read().decode(errors="replace")
    _raise_failure(process.returncode, listener)
    return _shortest(listener.files), printed


def _raise_failure(exit_code: int, listener: _Listener) -> None:
    if exit_code in (0, _INTERRUPTED):
        listener.show_messages()
        if exit_code:
            raise KeyboardInterrupt
        return
    if exit_code == 2:  # bad input, of which the last message tells
        listener.show_messages(keep=1)
    message = "".join(listener.messages).strip()
    raise DepthscopeError(message or f"the command ended with the code {exit_code}", exit_code)


def _shortest(files: list[str]) -> list[str]:
    """The folder, if it holds no other runs."""
    if not files:
        raise DepthscopeError("this shard has no runs")
    folder = Path(files[0]).parent
    return [str(folder)] if set(folder.glob("*.h5")) == set(map(Path, files)) else sorted(files)
