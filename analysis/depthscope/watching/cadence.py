"""Which steps are recorded. Every rank reaches the same answer."""

import math

LONGEST_GAP = 1000
_DENSE_STEPS = 10  # follow each rise
_LONGEST_EPISODE = 40
# Dense steps are paid for from a credit, so that a noisy run cannot make every step a recorded one.
_MOST_CREDIT, _CREDIT_PER_STEP = 100, 1 / 50


def _milestones() -> list[int]:
    """Those of src/stats/milestones.hpp, until their gaps would exceed LONGEST_GAP."""
    steps = [0, 1, 2, 4, 7, 10]
    while (following := (7 * steps[-1] + 4) // 5) - steps[-1] <= LONGEST_GAP:
        steps.append(following)
    return steps


MILESTONES = frozenset(_milestones())
_LAST_MILESTONE = max(MILESTONES)


class _Rise:
    """Whether a series jumps, or creeps up, by more than its noise and by more than `share`."""

    def __init__(self, share: float) -> None:
        self._share, self._count = share, 0
        self._last = self._level = self._noise = 0.0
        self._lowest = math.inf

    def is_rising(self, value: float) -> bool:
        if not math.isfinite(value):
            return False
        least = self._share * abs(self._level)
        jumps = value > self._level + max(4 * self._noise, least)
        self._count += 1
        if self._count > 1:
            # The noise is the mean distance between neighbours, which a trend hardly adds to.
            self._noise += (abs(value - self._last) - self._noise) / min(self._count - 1, 20)
        self._level += (value - self._level) / min(self._count, 5)
        self._last = value
        creeps = self._level > self._lowest + max(3 * self._noise, self._share * abs(self._lowest))
        self._lowest = self._level if creeps else min(self._lowest, self._level)
        return self._count > 5 and (jumps or creeps)


class Cadence:
    """`origin` is the first step of the file, and `planned` the run's steps if they are known."""

    def __init__(self, every: int | None, planned: int | None) -> None:
        self._every = every
        self._last_steps = () if planned is None else (planned - 1, planned)
        self.origin = 0
        self._loss, self._gradient = _Rise(0.05), _Rise(1.0)
        self._credit: float = _MOST_CREDIT
        self._dense = range(0)
        self._was_finite = True

    def is_milestone(self, step: int) -> bool:
        return step - self.origin in MILESTONES

    def is_dense(self, step: int) -> bool:
        return step in self._dense

    def is_due(self, step: int) -> bool:
        if self.is_dense(step) or step in self._last_steps:
            return True
        if self._every is not None:
            return step % self._every == 0 or step - self.origin == 1
        is_late = step - self.origin > _LAST_MILESTONE
        return step % LONGEST_GAP == 0 if is_late else self.is_milestone(step)

    def observe(self, loss: float, gradient_norm: float, upcoming: int) -> None:
        """Takes each step's values in turn. `upcoming` is the first step that can still change."""
        self._credit = min(self._credit + _CREDIT_PER_STEP, _MOST_CREDIT)
        breaks = self._was_finite and not math.isfinite(loss)
        self._was_finite = math.isfinite(loss)
        if self._loss.is_rising(loss) | self._gradient.is_rising(gradient_norm) | breaks:
            self.add(upcoming, _DENSE_STEPS)

    def add(self, upcoming: int, count: int) -> None:
        """Records that many more steps, as far as the credit goes."""
        dense = self._dense if upcoming <= self._dense.stop else range(upcoming, upcoming)
        stop = min(upcoming + count, dense.start + _LONGEST_EPISODE, dense.stop + int(self._credit))
        if stop > dense.stop:
            self._credit -= stop - dense.stop
            self._dense = range(dense.start, stop)
