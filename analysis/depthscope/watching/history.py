"""Turns finished steps into the rows and attributes of the run file."""

import json
import math
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from depthscope.watching.anatomy import Anatomy
from depthscope.watching.identity import Settings
from depthscope.watching.run_file import Attributes, Record, RunFile, Stored
from depthscope.watching.saver import Saver
from depthscope.watching.sums import WHOLE_MODEL
from depthscope.watching.weights import Value

_LEAST_SCALE = 2**-14  # a gradient that overflows even at this loss scale has diverged
_STEPS_PER_CHECK = 5  # in a dense episode; also the steps after which a check should have ended


def _shape(anatomy: Anatomy, settings: Settings) -> Attributes:
    """Readers divide the layers into blocks by these, so they go before the settings."""
    encoder = [layer for layer in anatomy.layers if layer.stack == "encoder"]
    if not encoder:
        is_misstated = settings.get("arch") == "encoder-decoder"
        return {"depth": anatomy.blocks, **({"arch": "decoder"} if is_misstated else {})}
    return {
        "depth": anatomy.blocks,
        "arch": "encoder-decoder",
        "encoder_depth": encoder[-1].block + 1,
        "whole_blocks": int(encoder[0].kind == "block"),
    }


class History:
    """`settings` are the user's, and go before anything that is `learnt` from the run."""

    def __init__(
        self,
        place: tuple[Path, int, Stored | None],
        anatomy: Anatomy,
        matrices: list[str],
        settings: Settings,
        stop: Callable[[Exception], None],
    ) -> None:
        self.path, start, stored = place
        self._layers, self._matrices, self._settings = anatomy.layers, matrices, settings
        labels = {
            "matrix": matrices,
            "stack_name": [layer.stack for layer in self._layers],
            "block": [layer.block for layer in self._layers],
            "kind": [layer.kind for layer in self._layers],
        }
        self._saver = Saver(RunFile(self.path, labels, start), stop)  # type: ignore[arg-type]
        self._options: Settings = {}  # those that the run has shown
        self.attributes: Attributes = {
            "watched": 1,
            "run": self.path.stem,
            "first_step": start,
            "started": time.time(),
            "parameters": sum(parameter.numel() for parameter in anatomy.model.parameters()),
        }
        self._peak_rate = 0.0
        if stored is not None:
            self.attributes |= stored.attributes
            self._peak_rate = float(stored.attributes.get("peak_lr", 0))
        self.attributes |= {"status": "running", "label": settings["label"], "steps": start}
        self.attributes["stopped_by"] = ""
        self.attributes |= {"failure_step": -1, "failure_layer": -1, "failure_pass": ""}
        self.attributes |= _shape(anatomy, settings)
        self._held_out: dict[int, float] = {}  # by step, until that step is stored
        self._last_held_out = (-1, math.nan)
        self._checked = -math.inf
        self._timed = (start, time.monotonic())

    def learn(self, options: Settings, attributes: Attributes) -> None:
        self._options |= options
        self.attributes |= {k: v for k, v in attributes.items() if k not in self._settings}
        known = self._options | self._settings
        self.attributes["setting"] = json.dumps({k: v for k, v in known.items() if k != "label"})

    def add_held_out(self, step: int, loss: float) -> None:
        """It is that of the weights after `step` updates, whose row is yet to come."""
        self._held_out[step] = loss
        self._last_held_out = step, loss if math.isfinite(loss) else math.inf

    def add(self, step: int, series: dict[str, float], record: Record | None) -> None:
        rate = series.get("step_lr", math.nan)
        if rate > self._peak_rate:
            self._peak_rate = rate
            warmup = step + 1 if step > int(self.attributes["first_step"]) else 0
            self.learn({"lr": float(f"{rate:.6g}")}, {"peak_lr": rate, "warmup": warmup})
        if step in self._held_out:
            series = series | {"held_out_loss": self._held_out.pop(step)}
        self._note_failure(step, series, record or {})
        self.attributes["steps"] = step + ("step_lr" in series)
        first, since = self._timed
        if step > first:
            self.attributes["seconds_per_step"] = (time.monotonic() - since) / (step - first)
        else:  # The first step also compiles and allocates.
            self._timed = step, time.monotonic()
        self._saver.add(step, {"loss": math.nan} | series, record, self._current_attributes())
        if step == self._checked + _STEPS_PER_CHECK:
            self._saver.catch_up()

    def _current_attributes(self) -> Attributes:
        """A held-out loss stands for the end of the run only if it is from the last tenth."""
        step, loss = self._last_held_out
        is_recent = step >= 0.9 * int(self.attributes["steps"])
        self.attributes |= {"eval_loss": loss if is_recent else math.nan, "eval_step": step}
        return self.attributes

    def check(self, step: int, is_urgent: bool) -> None:
        if is_urgent or step >= self._checked + _STEPS_PER_CHECK:
            if step >= self._checked + _STEPS_PER_CHECK:
                self._checked = step
            self._saver.check_soon()

    def _note_failure(self, step: int, series: dict[str, float], record: Record) -> None:
        """A run has failed from the step after which it was never finite again."""
        is_forward = not math.isfinite(series.get("loss", 0))
        is_tolerated = series.get("update_skipped") and series["loss_scale"] > _LEAST_SCALE
        is_backward = not (math.isfinite(series.get("grad_norm", 0)) or is_tolerated)
        if not (is_forward or is_backward):
            self.attributes |= {"failure_step": -1, "failure_layer": -1, "failure_pass": ""}
        elif self.attributes["failure_step"] == -1:
            values = record.get("stream_max_abs" if is_forward else "param_grad_norm", np.zeros(0))
            layers = np.flatnonzero(np.isinf(values) if is_forward else ~np.isfinite(values))
            self.attributes |= {
                "failure_step": step,
                "failure_layer": int(layers[0 if is_forward else -1]) if len(layers) else -1,
                "failure_pass": "forward" if is_forward else "backward",
            }
            self.check(step, is_urgent=True)

    def record_of(self, values: Iterable[Value]) -> Record:
        record: Record = {}
        for name, layer, matrix, value in values:
            index = () if layer == WHOLE_MODEL else (layer,)
            place = (*index, self._matrices.index(matrix)) if matrix else index
            shape = (len(self._layers), len(self._matrices))[: len(place)]
            if name not in record:
                record[name] = np.full(shape, np.nan)
            record[name][place] = value
        return record

    def flat(self, values: Iterable[Value]) -> dict[str, float]:
        """With names such as `stream_variance/3.ffn` and `matrix_grad_norm/3.attn.q`."""
        has_encoder = self._layers[0].stack != self._layers[-1].stack
        flat = {}
        for name, index, matrix, value in values:
            if index != WHOLE_MODEL:
                layer = self._layers[index]
                parts = [layer.stack * has_encoder, str(layer.block), layer.kind, matrix]
                name = f"{name}/{'.'.join(filter(None, parts))}"
            flat[name] = float(value)
        return flat

    def close(self, stopped_by: str) -> None:
        self.attributes |= {
            "status": "stopped" if stopped_by else "complete",
            "stopped_by": stopped_by,
        }
        if self._timed[0] < int(self.attributes["steps"]) or self.attributes["failure_step"] != -1:
            self._saver.add(0, {}, None, self._current_attributes())
        self._saver.close()
