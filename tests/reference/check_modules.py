"""Checks `schemes NAME --torch`: python tests/reference/check_modules.py build/depthscope

For every built-in scheme and those of own_schemes.toml, in a decoder and in an encoder-decoder, the
printed module must start from the run's weights, train to the same losses and weights, and give the
same statistics of streams and of earlier outputs. It needs torch and h5py.
"""

import math
import re
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import torch
from replayed import (
    OWN_SCHEMES,
    Attention,
    FeedForward,
    Replay,
    distance,
    own_parameters,
    printed_module,
    replays,
)
from torch import Tensor, nn


class Model:
    """Its branches start from `plain`, the same draws without any scheme's gains."""

    def __init__(self, module: Any, run: Replay, plain: dict[str, Tensor]) -> None:
        self.module, self.run, self.plain = module, run, plain
        self.weights = {"head.weight": nn.Parameter(plain["head.weight"].clone())}
        both = run.options["arch"] == "encoder-decoder"
        self.stacks = {name: self.stack(name, both) for name in ["encoder", "decoder"][not both :]}

    def branch(self, kind: str, scope: str) -> nn.Module:
        branch = (FeedForward if kind == "ffn" else Attention)(self.run.options)
        branch.load_state_dict({name: self.plain[scope + name] for name in branch.state_dict()})
        return branch

    def stack(self, name: str, both: bool) -> nn.Module:
        options = self.run.options
        kinds = ["attn", "cross", "ffn"] if both and name == "decoder" else ["attn", "ffn"]
        blocks = [
            {kind: self.branch(kind, f"{name}.blocks.{block}.{kind}.") for kind in kinds}
            for block in range(options["depth"])
        ]
        table = nn.Embedding.from_pretrained(self.plain[f"{name}.embed.weight"].clone(), False)
        known = {
            "embeddings": [table],
            "d_ffn": options["ffn"],
            "is_encoder": name == "encoder",
            "other_blocks": options["depth"] if both else 0,
        }
        wanted = [
            *self.module.Place.__annotations__,
            *self.module.Stack.__init__.__code__.co_varnames,
        ]
        stack = self.module.Stack(
            blocks, options["width"], **{key: known[key] for key in known if key in wanted}
        )
        self.weights[f"{name}.embed.weight"] = table.weight
        self.weights |= {f"{name}.{n}": w for n, w in own_parameters(stack.final).items()}
        for sublayer in stack.sublayers:
            block = f"{name}.blocks.{sublayer.p.l - 1}."
            for short, value in own_parameters(sublayer).items():
                is_shared = block + short in self.run.initial
                self.weights[block + (short if is_shared else f"{sublayer.p.kind}.{short}")] = value
        return stack

    def loss(self, step: int) -> Tensor:
        output = None
        for name, stack in self.stacks.items():
            field = "source" if name == "encoder" else "input"
            x = self.run.embedded(self.weights[f"{name}.embed.weight"], field, step)
            time = {"t": step} if hasattr(self.module.Place, "t") else {}
            output = stack(x, attn={"causal": name == "decoder"}, cross={"memory": output}, **time)
        return self.run.loss(output @ self.weights["head.weight"].T, step)

    def optimizer(self) -> torch.optim.Optimizer:
        lr, eps = self.run.options["lr"], self.run.options["adam_eps"]
        groups = []
        for stack in self.stacks.values():
            if hasattr(stack, "parameter_groups"):
                groups += stack.parameter_groups(lr, eps)
        grouped = {value for group in groups for value in group["params"]}
        groups.append({"params": [w for w in self.weights.values() if w not in grouped]})
        betas = (self.run.options["adam_beta1"], self.run.options["adam_beta2"])
        return torch.optim.AdamW(groups, lr, betas, eps, weight_decay=0)


class Watcher:
    """Computes the statistics of streams and of earlier outputs from the module's own tensors."""

    def __init__(self, model: Model) -> None:
        self.rows: dict[str, list[float]] = defaultdict(list)
        self.observed = re.findall(r"\w+", model.run.options["observed"])
        self.products: list[tuple[str, Tensor, Tensor]] = []
        if hasattr(model.module, "per_token"):
            per_token = model.module.per_token

            def noted(axes: str, a: Tensor, b: Tensor) -> Tensor:
                self.products.append((axes, a.detach(), b))
                return per_token(axes, a, b)

            model.module.per_token = noted
        for stack in model.stacks.values():
            for sublayer in stack.sublayers:
                sublayer.register_forward_pre_hook(lambda *_: self.products.clear())
                sublayer.register_forward_hook(self.measure)

    def measure(self, sublayer: Any, inputs: tuple[Any, ...], outputs: Any) -> None:
        names = sublayer.forward.__code__.co_varnames[1:]
        state = dict(zip(names, outputs if isinstance(outputs, tuple) else [outputs], strict=False))
        state = {name: s for name, s in state.items() if name.rstrip("_") in self.observed}
        streams = torch.cat(
            [s.detach().reshape(*s.shape[:2], -1, sublayer.p.d) for s in state.values()], 2
        )
        unit, n = nn.functional.normalize(streams, dim=-1), streams.shape[2]
        self.rows["stream_cosine"].append(
            (unit @ unit.mT)[..., ~torch.eye(n, dtype=torch.bool)].mean()
        )

        if sublayer.p.i == 1:
            self.composite = torch.eye(inputs[0].shape[-2])
        for axes, matrix, x in self.products:
            if axes == "ij,jk->ik" and x is inputs[0]:
                self.composite = matrix @ self.composite
        for name, axis in (("composite_gain", -1), ("composite_grad_gain", -2)):
            self.rows[name].append(self.composite.abs().sum(axis).amax(-1).mean())

        sizes = [weights.abs() for axes, weights, _ in self.products if axes == "j,jk->k"]
        shares = [size / size.sum(-1, keepdim=True) for size in sizes]
        self.rows["depth_entropy"].append(
            torch.special.entr(shares[0]).sum(-1).mean() if shares else math.nan
        )


def start_errors(model: Model) -> dict[str, float]:
    """Weights that the module draws itself can only have about the run's size."""
    errors = {"names": 0.0 if set(model.weights) == set(model.run.initial) else math.inf}
    definition = model.run.options["definition"]
    drawn = re.findall(r"^learn\.(\w+) = .*(?:gain|std) = ", definition, re.MULTILINE)
    redraws = re.search(r"^std\b", definition, re.MULTILINE) is not None
    sizes: dict[str, list[tuple[Tensor, Tensor]]] = defaultdict(list)
    for name, want in model.run.initial.items():
        got, short = model.weights[name].detach(), name.removesuffix(".weight").split(".")[-1]
        if short in drawn or (redraws and ".blocks." in name and got.dim() == 2):
            sizes[short].append((got.flatten(), want.flatten()))
        else:  # A gain multiplies the draws in float32.
            errors[f"start of {name}"] = max(distance(got, want) - 2e-7, 0)
    for short, pairs in sizes.items():
        got, want = (torch.cat(side).square().mean().sqrt() for side in zip(*pairs, strict=True))
        errors[f"size of {short}"] = 0.0 if 0.75 < got / want < 1.33 else math.inf
    return errors


def training_errors(model: Model) -> dict[str, float]:
    run = model.run
    for name, value in model.weights.items():
        value.detach().copy_(run.initial[name])
    optimizer, watcher, losses = model.optimizer(), Watcher(model), []
    for step in range(run.options["steps"] + 1):
        for value in model.weights.values():  # Adam counts a step without a gradient too.
            value.grad = torch.zeros_like(value)
        loss = model.loss(step)
        losses.append(loss.item())
        loss.backward()
        if step < run.options["steps"]:
            optimizer.step()
    errors = {name: distance(model.weights[name].detach(), run.final[name]) for name in run.final}
    for name in set(watcher.rows) & set(run.stats):
        errors[name] = distance([float(x) for x in watcher.rows[name]], run.stats[name].flatten())
    return errors | {"loss": distance(losses, run.stats["loss"])}


def main(executable: str) -> int:
    torch.set_default_dtype(torch.float64)
    torch.manual_seed(0)
    failures = 0
    for arch in ("decoder", "encoder-decoder"):
        with tempfile.TemporaryDirectory() as folder:
            runs = replays(executable, Path(folder), OWN_SCHEMES, "--scheme", "all", "--arch", arch)
        (plain,) = (run.initial for run in runs if run.options["scheme"] == "post-ln")
        for run in runs:
            model = Model(printed_module(executable, run.options["scheme"]), run, plain)
            errors = start_errors(model) | training_errors(model)
            worst = max(errors, key=lambda name: errors[name])
            failures += errors[worst] > 1e-8
            verdict = "agrees" if errors[worst] <= 1e-8 else f"DIFFERS in {worst}"
            print(f"{run.options['scheme']:<15} {arch:<16} {errors[worst]:.1e}  {verdict}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
