"""Settles finished steps: merges the ranks' numbers, and hands them to the file and the logger."""

import logging
import math
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch.optim import Optimizer

from depthscope.watching import identity, streams
from depthscope.watching.anatomy import Anatomy
from depthscope.watching.cadence import Cadence
from depthscope.watching.experts import Experts
from depthscope.watching.history import History
from depthscope.watching.options import Options
from depthscope.watching.ranks import Ranks
from depthscope.watching.run_file import Attributes
from depthscope.watching.step import LossReader, Step
from depthscope.watching.targets import Targets
from depthscope.watching.weights import Value, Weights

_LOG = logging.getLogger("depthscope")
_AS_MEASURED = ("step_lr", "loss_scale", "weights_checksum")
_OF_GRADIENTS = ("_grad_norm", "_grad_variance")


class Bookkeeper:
    """Every rank calls `start` and `settle` at the same points. The first one keeps the history."""

    def __init__(
        self,
        anatomy: Anatomy,
        weights: Weights,
        optimizers: Sequence[Optimizer],
        options: Options,
        ranks: Ranks,
    ) -> None:
        self._anatomy, self._weights, self._optimizers = anatomy, weights, optimizers
        self._options, self._ranks = options, ranks
        self._folder = Path(options.out).expanduser().absolute()
        self._settings = identity.plain_settings(options.settings)
        planned = options.planned_steps or self._settings.get("steps")
        self.cadence = Cadence(options.every, planned if isinstance(planned, int) else None)
        self.targets = Targets()
        self._experts = Experts(list(weights.routers))
        self._losses, self._logger = LossReader(), options.logger
        self.history: History | None = None
        self._estimates_level = options.no_context_loss is None

    def start(self, stop: Callable[[Exception], None]) -> int:
        """Finds the file, and returns the number of the first step."""
        steps = torch.zeros(2, dtype=torch.int64, device="cpu")
        if self._ranks.is_first:
            self.history = self._open(stop)
            steps[0], steps[1] = (int(self.history.attributes[n]) for n in ("steps", "first_step"))
        self._ranks.add_up(steps)
        start, self.cadence.origin = steps.tolist()
        return int(start)

    def _open(self, stop: Callable[[Exception], None]) -> History:
        anatomy, options = self._anatomy, self._options
        model = identity.model_name(anatomy.model)
        settings = {"label": model} | self._settings
        stem = identity.file_stem(anatomy.model, self._optimizers, settings)
        updates = identity.updates_made(self._optimizers) if options.step is None else options.step
        checksum = float(self._weights.checksum())
        place = identity.place_in(self._folder, stem, checksum, updates, options.step is not None)
        history = History(place, anatomy, self._weights.matrix_names, settings, stop)
        self._estimates_level &= "baseline_loss" not in history.attributes
        known: identity.Settings = {"model": model, "depth": anatomy.blocks}
        known["optimizer"] = identity.optimizer_name(self._optimizers)
        levels = {
            "baseline_loss": options.no_context_loss,
            "one_token_loss": options.no_blocks_loss,
        }
        attributes: Attributes = {k: float(v) for k, v in levels.items() if v is not None}
        history.learn(known, attributes | {"remarks": anatomy.remark})
        history.attributes.setdefault("first_checksum", checksum)
        return history

    def settle(self, step: Step, upcoming: int, facts: Attributes) -> None:
        """`upcoming` is the first step that can still be made a recorded one."""
        numbers = step.read()
        if (loss := self._losses.loss(step, numbers)) is not None:
            numbers["loss"] = loss
        series = self._series(numbers)
        is_skipped = bool(series.get("update_skipped"))
        norm = math.nan if is_skipped else series.get("grad_norm", math.nan)
        if "loss" in series:
            self.cadence.observe(series["loss"], norm, upcoming)
        if is_skipped and step.sums is not None:  # The next step stands in for it.
            self.cadence.add(upcoming, 1)
        if "cross_entropy" in numbers:
            self.targets.compare(numbers.get("loss", math.nan), numbers["cross_entropy"])
        totals = None
        if step.sums is not None:
            step.sums.merge(step.of_update)
            totals = step.sums.fetch(self._ranks)
        if self.history is None:
            return
        if totals is None:
            self.history.add(step.index, series, None)
            return

        scale = numbers.get("loss_scale", 1.0)
        with np.errstate(all="ignore"):
            # Each rank differentiates the mean over its own share of the batch.
            of_streams = streams.finish(totals, scale * self._ranks.count)
            of_layers = (*of_streams, *self._experts.finish(totals))
            values: list[Value] = [(name, layer, "", value) for name, layer, value in of_layers]
            values += self._weights.finish(totals, scale)
        if is_skipped:
            values = [value for value in values if not value[0].endswith(_OF_GRADIENTS)]
        levels = self.targets.levels()
        if not self._estimates_level:
            levels.pop("baseline_loss", None)
        self.history.learn({k: facts[k] for k in facts if k == "width"}, facts | levels)
        if remark := self._experts.remark:
            self.history.learn({}, {"remarks": f"{self._anatomy.remark} {remark}".strip()})
        self.history.add(step.index, series, self.history.record_of(values))
        if self.cadence.is_milestone(step.index) or self.cadence.is_dense(step.index):
            self.history.check(step.index, is_urgent=self.cadence.is_milestone(step.index))
        if self._logger is not None:
            series.pop("weights_checksum", None)
            try:
                self._logger({"step": step.index, **series, **self.history.flat(values)})
            except Exception as error:
                self._logger = None
                _LOG.warning(
                    "depthscope: the logger has failed, and is no longer called: %r", error
                )

    def _series(self, numbers: dict[str, float]) -> dict[str, float]:
        """The values that are kept at every step. One that was not measured is left out."""
        own = [numbers.get(name, 0) for name in ("loss", "gradient_squares")]
        own += [name in numbers for name in ("loss", "gradient_squares")]
        if self._ranks.count > 1:
            shared = torch.tensor(own, dtype=torch.float64, device="cpu")
            self._ranks.add_up(shared)
            own = shared.tolist()
        loss, squares, losses, gradients = own
        series: dict[str, float] = {name: numbers[name] for name in numbers if name in _AS_MEASURED}
        if losses:
            series["loss"] = loss / losses
        if gradients and (scale := numbers.get("loss_scale", 1.0)) > 0:
            series["grad_norm"] = math.sqrt(squares) / scale
        if "loss_scale" in numbers:
            series["update_skipped"] = float(
                not math.isfinite(squares) or numbers["loss_scale"] == 0
            )
            if series["update_skipped"]:
                series["grad_norm"] = math.inf
        return series
