"""Saves the run file in the background, and asks the command for its diagnosis."""

import json
import logging
import shlex
import threading
import time
from collections.abc import Callable

from depthscope.executable import DepthscopeError, compare
from depthscope.watching.run_file import Attributes, Record, Rows, RunFile

SAVE_SECONDS = 20.0
_CHECKING_SHARE = 0.005  # of the time, at most, for checks that nothing has asked for
_QUICK_SECONDS = 0.25  # a check that takes longer is never waited for
# A hard batch sets off a check too, and some models begin with a faint gradient. So a failure must
# last for some steps, and beyond the first ones, unless it is an overflow or runaway logits.
_CONFIRMING_STEPS, _FIRST_STEPS = 10, 29
_ROUTER_STEPS = 100  # most routers are out of balance in their first steps
_ROUTER_SIGNS = ("collapsed router", "dead experts")
_LOG = logging.getLogger("depthscope")


class Saver:
    """`stop` is called, from its thread, with whatever goes wrong."""

    def __init__(self, file: RunFile, stop: Callable[[Exception], None]) -> None:
        self._file, self._stop = file, stop
        self._rows = Rows()
        self._changed = threading.Condition()
        self._is_asked = self._is_busy = self._is_closing = False
        self._is_quick = self._has_command = True
        self._has_warned = self._has_warned_of_routers = False
        self._confirm_at: int | None = None
        self._thread = threading.Thread(target=self._work, name="depthscope", daemon=True)
        self._thread.start()

    def add(
        self, step: int, series: dict[str, float], record: Record | None, attributes: Attributes
    ) -> None:
        with self._changed:
            for name, value in series.items():
                self._rows.series.setdefault(name, {})[step] = value
            if record:
                self._rows.records[step] = record
            self._rows.attributes |= attributes
            if self._confirm_at is not None and step >= self._confirm_at and not self._is_busy:
                self.check_soon()

    def check_soon(self) -> None:
        with self._changed:
            self._is_asked = not self._has_warned
            self._changed.notify_all()

    def catch_up(self) -> None:
        """Steps that are faster than a check would otherwise leave the warning far behind."""
        with self._changed:
            self._changed.wait_for(
                lambda: not (self._is_quick and (self._is_asked or self._is_busy)), _QUICK_SECONDS
            )

    def close(self) -> None:
        with self._changed:
            self._is_closing = True
            self._changed.notify_all()
        self._thread.join()

    def _work(self) -> None:
        is_last, next_check = False, 0.0
        while not is_last:
            with self._changed:
                self._changed.wait_for(lambda: self._is_asked or self._is_closing, SAVE_SECONDS)
                rows, self._rows = self._rows, Rows()
                is_last, is_wanted = self._is_closing, self._is_asked or self._is_closing
                self._is_asked, self._is_busy = False, True
            start = time.monotonic()
            try:
                if rows.attributes:
                    self._file.save(rows)
                if rows.attributes and (is_wanted or start >= next_check):
                    self._warn_of_failure(rows.attributes, is_last)
                    next_check = start + (time.monotonic() - start) / _CHECKING_SHARE
            except Exception as error:
                self._stop(error)
                is_last = True
            with self._changed:
                self._is_busy = False
                self._is_quick = not is_last and time.monotonic() - start < _QUICK_SECONDS
                self._changed.notify_all()

    def _warn_of_failure(self, attributes: Attributes, is_last: bool) -> None:
        if self._has_warned:
            return
        steps, failure_step = int(attributes["steps"]), int(attributes["failure_step"])
        run = self._diagnosis(failure_step)
        diagnosis, rule, reason = run["diagnosis"], run["rule"], run["reason"]
        confirm_at = self._confirm_at or max(
            steps + _CONFIRMING_STEPS, int(attributes["first_step"]) + _FIRST_STEPS
        )
        is_certain = failure_step >= 0 or rule == "logit_growth" or steps >= confirm_at or is_last
        has_failed = diagnosis in ("unstable", "dead")
        self._confirm_at = confirm_at if has_failed and not is_certain else None
        if has_failed and is_certain:
            self._has_warned = True
            _LOG.warning(
                "depthscope: at step %s, the run is %s. %s For more, run: depthscope plot %s",
                steps,
                diagnosis,
                reason,
                shlex.quote(str(self._file.path)),
            )
        elif steps >= int(attributes["first_step"]) + _ROUTER_STEPS:
            self._warn_of_routers(steps, run)

    def _warn_of_routers(self, steps: int, run: dict[str, str]) -> None:
        """Such a run goes on learning, so its loss does not show the waste."""
        if (
            run["warnings"]
            and not self._has_warned_of_routers
            and any(sign in run["signs"] for sign in _ROUTER_SIGNS)
        ):
            self._has_warned_of_routers = True
            _LOG.warning("depthscope: at step %s, experts go unused: %s.", steps, run["warnings"])

    def _diagnosis(self, failure_step: int) -> dict[str, str]:
        if self._has_command:
            try:
                table = compare([str(self._file.path)], {"table": "runs", "format": "json"})
                (run,) = json.loads(table)["runs"]
                return dict(run)
            except (DepthscopeError, OSError) as error:
                self._has_command = False
                _LOG.warning("depthscope: recording goes on without a live diagnosis: %s", error)
        run = dict.fromkeys(("diagnosis", "rule", "reason", "signs", "warnings"), "")
        if failure_step >= 0:
            reason = f"Values overflowed at step {failure_step}."
            run |= {"diagnosis": "unstable", "rule": "blow_up", "reason": reason}
        return run
