"""Makes expected.npz with PyTorch: python tests/reference/make_expected.py build/depthscope

Of depthscope's runs it takes only the options, the initial weights and the batches. It needs torch
and h5py. analysis/tests/test_reference.py compares with the result, and needs no PyTorch.
"""

import math
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import torch
from measures import measure, norm_of, token_similarity
from routers import measure_router, move_biases, router_loss
from sublayer import Options, matrix_of, unpadded
from torch import Tensor
from training import ParameterOptimizer, schedule
from transformer import Batch, Forward

HERE = Path(__file__).parent
FIELDS = ("input", "target", "source", "input_length", "source_length")


def batch_of(replay: h5py.Group, prefix: str, index: Any) -> Batch:
    present = [name for name in FIELDS if prefix + name in replay]
    return {name: torch.tensor(replay[prefix + name][index]).long() for name in present}


def outer_part(name: str) -> str | None:
    if ".blocks." in name:
        return None
    return "head" if name.startswith("head") else "embedding" if "embed" in name else "final_norm"


def of_parameters(
    done: Forward, old: dict[str, Tensor], new: dict[str, Tensor], labels: list[str]
) -> dict[str, Any]:
    """`old` has the weights that the last update has moved, as they were before it."""

    def ratio(names: list[str]) -> float:
        if not (names := [name for name in names if name in old]):
            return math.nan
        change = norm_of([new[name].detach() - old[name] for name in names])
        return change / norm_of([old[name] for name in names])

    homes = [{matrix_of(n): n for n in s.homes.values() if matrix_of(n)} for s in done.sublayers]
    row: dict[str, Any] = {
        "update_ratio": [ratio(list(own.values())) for own in homes],
        "matrix_update_ratio": [[ratio([own.get(m, "")]) for m in labels] for own in homes],
    }
    for part in ("embedding", "final_norm", "head"):
        names = [name for name in new if outer_part(name) == part]
        row[f"{part}_grad_norm"] = norm_of([new[n].grad for n in names]) if names else math.nan
        row[f"{part}_update_ratio"] = ratio(names)
    return row


def train(options: Options, replay: h5py.Group, labels: list[str]) -> dict[str, list[Any]]:
    """Every statistic at every step. `labels` gives the order of the matrices."""
    weights = {name: torch.tensor(w[()]) for name, w in replay["initial"].items()}
    learned = {n: w.requires_grad_() for n, w in weights.items() if ".balance." not in n}
    trained = [name for name in learned if options["train"] == "all" or matrix_of(name)]
    optimizers = [ParameterOptimizer(options, name, weights[name]) for name in trained]
    held_out_batch = batch_of(replay, "probe_", ())
    first_head_input = Forward(options, weights, held_out_batch).head_input
    history: dict[str, list[Any]] = defaultdict(list)
    old: dict[str, Tensor] = {}
    loads: dict[int, list[Tensor]] = defaultdict(list)
    for step in range(options["steps"] + 1):
        done = Forward(options, weights, batch_of(replay, "", step))
        z_loss = options["z_loss"] * done.log_partition.square().mean()
        (done.loss + z_loss + sum(map(router_loss, done.sublayers))).backward()
        by_layer = [
            measure(sublayer, labels) | measure_router(sublayer, loads[layer])
            for layer, sublayer in enumerate(done.sublayers)
        ]
        held_out = Forward(options, weights, held_out_batch)
        real = unpadded(held_out.lengths, options["seq"])
        moved = (held_out.head_input - first_head_input)[real]
        at_head = held_out.head_input[real].detach()[None]  # the batch as one sequence
        grad_norm = norm_of([values.grad for values in learned.values()])
        share = schedule(options, step + 1) if step < options["steps"] else math.nan
        row = {name: [layer[name] for layer in by_layer] for name in by_layer[0]} | {
            "loss": done.loss.item(),
            "grad_norm": grad_norm,
            "step_lr": options["lr"] * share,
            "probe_loss": held_out.loss.item(),
            "probe_accuracy": held_out.accuracy.item() if options["vocab"] <= 4096 else math.nan,
            "model_update": moved.square().mean().sqrt().item(),
            "head_token_similarity": token_similarity(at_head, real.sum()[None]),
            "output_max_logit": done.logits[unpadded(done.lengths, options["seq"])].max().item(),
            **of_parameters(done, old, weights, labels),
        }
        for name, value in row.items():
            history[name].append(value)
        old = {name: weights[name].detach().clone() for name in trained}
        for optimizer in optimizers:
            optimizer.weights.grad *= min(1, options["clip"] / grad_norm) if options["clip"] else 1
            optimizer.step(share)
        move_biases(done.sublayers, weights, options["balance_rate"])
        for values in weights.values():
            values.grad = None
    return history


def expected_of(run: h5py.File) -> dict[str, Any]:
    options = {k: v.decode() if isinstance(v, bytes) else v.item() for k, v in run.attrs.items()}
    every_step, recorded = ("loss", "grad_norm", "step_lr"), run["step"][()]
    return {
        f"{options['label']}/{name}": np.array(values)[... if name in every_step else recorded]
        for name, values in train(options, run["replay"], list(run["matrix"].asstr()[:])).items()
        if name in run
    }


def main() -> None:
    expected = {}
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.argv[1], "run", str(HERE / "cases.toml"), "--out", folder, "--quiet"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        for path in sorted(Path(folder).glob("*.h5")):
            with h5py.File(path) as run:
                expected |= expected_of(run)
    np.savez_compressed(HERE / "expected.npz", **expected)


if __name__ == "__main__":
    main()
