"""Estimates the no-context loss: the entropy of the targets of the run's own cross-entropy."""

from collections import deque
from typing import Any, NamedTuple

import torch
from torch import Tensor

from depthscope.watching.hooks import measuring

_MOST_PASSES = 1000  # are counted
_MOST_NODES = 40  # of the graph are searched, from the loss backwards
# The loss is comparable with the estimate if it starts within these factors of the cross-entropy.
_LEAST_RATIO, _MOST_RATIO = 0.9, 1.5


def _cross_entropy_node(losses: list[Tensor]) -> Any:
    nodes = deque(loss.grad_fn for loss in losses)
    for _ in range(_MOST_NODES):
        node = nodes.popleft() if nodes else None
        if node is not None and node.name() in ("NllLossBackward0", "NllLoss2DBackward0"):
            return node
        nodes.extend(() if node is None else (edge for edge, _ in node.next_functions if edge))
    return None


def is_comparable(loss: float, cross_entropy: float) -> bool:
    return _LEAST_RATIO * cross_entropy <= loss <= _MOST_RATIO * cross_entropy


class Sample(NamedTuple):
    classes: int
    targets: Tensor
    is_scored: Tensor
    cross_entropy: Tensor | None  # of the first step only


class Targets:
    """A short sample makes the estimate too low, so that it never flatters a run."""

    def __init__(self) -> None:
        self._counts: Tensor | None = None
        self._passes = 0
        self._first: list[Tensor] = []  # the cross-entropies of the first step
        self._is_comparable: bool | None = None

    def sample(self, losses: list[Tensor]) -> Sample | None:
        if self._passes >= _MOST_PASSES or self._is_comparable is False:
            return None
        node = _cross_entropy_node(losses)
        # Unpacking what checkpointing or offloading has packed could disturb the backward pass.
        if node is None or getattr(node._raw_saved_self, "unpack_hook", None):
            return None
        with measuring():
            log_probabilities, targets = node._saved_self, node._saved_target
            if log_probabilities.dim() < 2:
                return None
            ignored = (node._saved_ignore_index + 2**63) % 2**64 - 2**63  # It is stored unsigned.
            is_scored = targets != ignored
            targets, mean = targets.long().where(is_scored, 0), None
            if self._is_comparable is None:
                chosen = log_probabilities.gather(1, targets.unsqueeze(1)).squeeze(1).float()
                mean = -chosen.where(is_scored, 0).sum() / is_scored.sum()
        return Sample(log_probabilities.shape[1], targets, is_scored, mean)

    def count(self, sample: Sample | None) -> None:
        if sample is None or (self._counts is not None and len(self._counts) != sample.classes):
            return
        with measuring():
            if self._counts is None:
                self._counts = sample.targets.new_zeros(sample.classes)
            self._counts.index_add_(0, sample.targets.flatten(), sample.is_scored.flatten().long())
        self._passes += 1
        self._first += [] if sample.cross_entropy is None else [sample.cross_entropy]

    def first_cross_entropy(self) -> Tensor | None:
        """The mean over the first step that had one. It is given once."""
        first, self._first = self._first, []
        if not first:
            return None
        self._is_comparable = True
        return torch.stack(first).mean()

    def compare(self, loss: float, cross_entropy: float) -> None:
        self._is_comparable = is_comparable(loss, cross_entropy)

    def levels(self) -> dict[str, float | int]:
        """As attributes of the run file. The entropy has the correction of Miller and Madow."""
        if self._counts is None or not self._is_comparable:
            return {}
        counts = self._counts.cpu().double()
        total, seen = float(counts.sum()), int((counts > 0).sum())
        if seen < 2:
            return {}
        entropy = float(torch.special.entr(counts / total).sum()) + (seen - 1) / (2 * total)
        return {"baseline_loss": entropy, "vocab": len(counts)}
