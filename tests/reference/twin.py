"""Repeats a `depthscope run --replay` file in PyTorch, and watches it.

Post-LN, Pre-LN and DeepNorm are ordinary blocks here, which `watch` has to take apart by itself.
Any other scheme is the module that `depthscope schemes --torch` prints.
"""

import math
import re
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import torch
from replayed import Attention, FeedForward, own_parameters, printed_module
from torch import Tensor, nn
from torch.nn import functional

import depthscope
from depthscope.executable import executable

Options = dict[str, Any]
Batch = dict[str, Tensor]
ORDINARY = ("post-ln", "pre-ln", "deepnorm")


class Mixture(nn.Module):
    """Experts with a renormalised softmax router, which has no losses of its own."""

    def __init__(self, options: Options) -> None:
        super().__init__()
        count, width, ffn = options["experts"], options["width"], options["ffn"]
        self.top_k, self.router = options["top_k"], nn.Linear(width, count, bias=False)
        self.experts = nn.ModuleDict({"up": nn.Module(), "down": nn.Module()})
        for name, shape in (("up", (ffn, width)), ("down", (width, ffn))):
            self.experts[name].weight = nn.Parameter(torch.empty(count, *shape))
            self.experts[name].bias = nn.Parameter(torch.empty(count, shape[0]))

    def forward(self, x: Tensor) -> Tensor:
        logits, choice = self.router(x).topk(self.top_k)

        def through(layer: nn.Module, y: Tensor) -> Tensor:
            return (layer.weight[choice] @ y[..., None])[..., 0] + layer.bias[choice]

        inner = functional.gelu(through(self.experts["up"], x[..., None, :]))
        return (logits.softmax(-1)[..., None] * through(self.experts["down"], inner)).sum(-2)


class Block(nn.Module):
    def __init__(self, options: Options, branches: dict[str, nn.Module], alpha: float) -> None:
        super().__init__()
        self.kinds, self.alpha, self.is_pre = list(branches), alpha, options["scheme"] == "pre-ln"
        for kind, branch in branches.items():
            self.add_module(kind, branch)
            self.add_module(f"{kind}_norm", nn.LayerNorm(options["width"], options["eps"]))

    def forward(self, x: Tensor, arguments: dict[str, Any]) -> Tensor:
        for kind in self.kinds:
            f, norm, own = getattr(self, kind), getattr(self, f"{kind}_norm"), arguments[kind]
            x = x + f(norm(x), **own) if self.is_pre else norm(self.alpha * x + f(x, **own))
        return x


class Stack(nn.Module):
    """`stored` has its parameters by their names in the run file, without the stack's."""

    def __init__(self, options: Options, name: str, alpha: float) -> None:
        super().__init__()
        has_two = options["arch"] == "encoder-decoder"
        kinds = ["attn", "cross", "ffn"] if has_two and name == "decoder" else ["attn", "ffn"]
        ffn = Mixture if options["experts"] else FeedForward
        blocks = [
            {kind: (ffn if kind == "ffn" else Attention)(options) for kind in kinds}
            for _ in range(options["depth"])
        ]
        width, self.is_causal = options["width"], name == "decoder"
        self.embed = nn.Embedding(options["vocab"], width)
        self.stored: dict[str, Tensor] = {"embed.weight": self.embed.weight}
        if options["scheme"] in ORDINARY:
            self.blocks = nn.ModuleList(Block(options, branches, alpha) for branches in blocks)
            is_pre = options["scheme"] == "pre-ln"
            self.norm = nn.LayerNorm(width, options["eps"]) if is_pre else nn.Identity()
            self.stored = {n.replace("_norm.", ".norm."): p for n, p in self.named_parameters()}
            return
        module = printed_module(executable(), options["scheme"])
        known = {"embeddings": [], "d_ffn": options["ffn"], "is_encoder": name == "encoder"}
        known["other_blocks"] = options["depth"] * has_two
        wanted = [*module.Place.__annotations__, *module.Stack.__init__.__code__.co_varnames]
        self.printed = module.Stack(blocks, width, **{k: known[k] for k in known if k in wanted})
        self.reads_step = hasattr(module.Place, "t")
        self.stored |= own_parameters(self.printed.final)
        for sublayer in self.printed.sublayers:
            scope = f"blocks.{sublayer.p.l - 1}.{sublayer.p.kind}."
            self.stored |= {scope + n: value for n, value in own_parameters(sublayer).items()}

    def forward(
        self, tokens: Tensor, attention_mask: Tensor | None, step: int, **cross: Any
    ) -> Tensor:
        table = self.embed.weight
        feature = torch.arange(table.shape[1], dtype=torch.float64)
        angle = torch.arange(tokens.shape[1])[:, None] / 1e4 ** (
            (feature - feature % 2) / len(feature)
        )
        positions = torch.where(feature % 2 == 0, angle.sin(), angle.cos()).to(table.dtype)
        x = self.embed(tokens) * math.sqrt(len(feature)) + positions
        arguments = {"attn": {"causal": self.is_causal, "real": attention_mask}, "ffn": {}}
        arguments["cross"] = {"causal": False, **cross}
        if hasattr(self, "printed"):
            return self.printed(x, **arguments, **({"t": step} if self.reads_step else {}))
        for block in self.blocks:
            x = block(x, arguments)
        return self.norm(x)


class Twin(nn.Module):
    def __init__(self, run: h5py.File) -> None:
        super().__init__()
        self.options = {
            n: v.decode() if isinstance(v, bytes) else v.item() for n, v in run.attrs.items()
        }
        self.stacks = nn.ModuleDict()
        for name in self.options["arch"].split("-"):
            layer = list(run["stack_name"].asstr()[:]).index(name)
            alpha = float(run["const_alpha"][layer]) if "const_alpha" in run else 1.0
            self.stacks[name] = Stack(self.options, name, alpha)
        self.head = nn.Linear(self.options["width"], self.options["vocab"], bias=False)
        self.to(getattr(torch, self.options["precision"]))
        initial = run["replay/initial"]
        stored = {
            f"{s}.{n}": p for s, stack in self.stacks.items() for n, p in stack.stored.items()
        }
        for name, parameter in (stored | {"head.weight": self.head.weight}).items():
            # A value that a block's sublayers share is stored without their kind.
            name = name if name in initial else re.sub(r"\.(attn|cross|ffn)\.", ".", name)
            parameter.detach().copy_(torch.tensor(initial[name][()]))

    def loss(self, batch: Batch, step: int) -> Tensor:
        cross: dict[str, Any] = {}
        for name, stack in self.stacks.items():
            field = "source" if name == "encoder" and len(self.stacks) == 2 else "input"
            lengths = batch.get(f"{field}_length")
            real = None if lengths is None else torch.arange(self.options["seq"]) < lengths[:, None]
            cross = {"memory": stack(batch[field], real, step, **cross), "real": real}
        logits = self.head(cross["memory"]).flatten(0, 1)
        return functional.cross_entropy(logits, batch["target"].flatten(), ignore_index=-1)

    def optimizer(self) -> torch.optim.Optimizer:
        options = self.options
        if options["optimizer"] == "sgd":
            return torch.optim.SGD(self.parameters(), options["lr"])
        groups = []
        for stack in self.stacks.values():
            if hasattr(getattr(stack, "printed", None), "parameter_groups"):
                groups += stack.printed.parameter_groups(options["lr"], options["adam_eps"])
        grouped = {parameter for group in groups for parameter in group["params"]}
        groups.append({"params": [p for p in self.parameters() if p not in grouped]})
        betas = options["adam_beta1"], options["adam_beta2"]
        return torch.optim.Adam(groups, options["lr"], betas, options["adam_eps"])


def watch_twin(path: Path, out: Path) -> Path:
    """Returns the watched run's file. The watch is told no loss level and no held-out loss."""
    with h5py.File(path) as run:
        twin = Twin(run)
        arrays = {
            n: d for n, d in run["replay"].items() if n.startswith(("input", "target", "source"))
        }
        batches = {name: torch.tensor(array[()]).long() for name, array in arrays.items()}
    options, optimizer = twin.options, twin.optimizer()
    warmup = max(options["warmup"], 1)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda s: min((s + 1) / warmup, 1))
    settings = {name: options[name] for name in ("scheme", "lr", "steps", "label")}
    every = options["record_every"] or None
    with depthscope.watch(twin, optimizer, out, settings, every=every) as watch:
        for step in range(len(batches["input"])):
            optimizer.zero_grad(set_to_none=False)
            loss = twin.loss({name: values[step] for name, values in batches.items()}, step)
            loss.backward()
            if options["clip"]:
                nn.utils.clip_grad_norm_(twin.parameters(), options["clip"])
            if step < options["steps"]:
                optimizer.step()
                schedule.step()
            watch.log(loss)
    assert watch.path is not None
    return watch.path


def errors(own: Path, watched: Path) -> dict[str, float]:
    """For each statistic of both files, the largest difference relative to its largest value.

    It is infinite if one has a value where the other has none, or has left out one of our steps.
    """
    found = {}
    with h5py.File(own) as ours, h5py.File(watched) as theirs:
        rows = np.flatnonzero(np.isin(theirs["step"][:], ours["step"][:]))
        for name, dataset in theirs.items():
            if name not in ours or getattr(dataset, "dtype", None) != np.float64:
                continue
            is_recorded = dataset.attrs["axis_names"].startswith(b"step")
            want, got = ours[name][:], dataset[:][rows] if is_recorded else dataset[:]
            # The mean after a LayerNorm is only rounding noise.
            least = 1 if name == "stream_mean" else 1e-300
            is_alike = got.shape == want.shape and (np.isnan(got) == np.isnan(want)).all()
            scale = max(np.abs(np.nan_to_num(want)).max(), least)
            found[name] = np.abs(np.nan_to_num(got - want)).max() / scale if is_alike else math.inf
    return found
