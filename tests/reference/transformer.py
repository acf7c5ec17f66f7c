"""The model of docs/definitions.md in PyTorch, as a function of a dictionary of weights."""

import math
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

Options = dict[str, Any]  # a run file's attributes
Batch = dict[str, Tensor]


@dataclass
class Sublayer:
    """What one use of a sublayer computed. Activations are [batch, seq, width]."""

    kind: str
    lengths: Tensor
    parameters: dict[str, Tensor] = field(default_factory=dict)  # each has this use's gradient
    seen: dict[str, Tensor] = field(default_factory=dict)
    homes: dict[str, str] = field(default_factory=dict)  # the full name of each parameter


def unpadded(lengths: Tensor, seq: int) -> Tensor:
    return torch.arange(seq) < lengths[:, None]


class Forward:
    """One forward pass, which keeps its sublayers, `head_input` and `logits`."""

    def __init__(self, options: Options, weights: dict[str, Tensor], batch: Batch) -> None:
        self.options, self.weights = options, weights
        self.sublayers: list[Sublayer] = []
        full = torch.full((options["batch"],), options["seq"])
        self.lengths = batch.get("input_length", full)
        self.source_lengths = batch.get("source_length", full)
        last = "encoder" if options["arch"] == "encoder" else "decoder"
        self.memory = None
        if options["arch"] == "encoder-decoder":
            self.memory = self.stack("encoder", batch["source"], self.source_lengths)
        self.head_input = self.stack(last, batch["input"], self.lengths)
        tied = options.get("tie_embeddings") == "on"
        self.logits = self.head_input @ weights[f"{last}.embed.weight" if tied else "head.weight"].T
        scored = batch["target"] >= 0
        self.loss = functional.cross_entropy(self.logits[scored], batch["target"][scored])
        self.log_partition = self.logits[scored].logsumexp(-1)

    def stack(self, name: str, tokens: Tensor, lengths: Tensor) -> Tensor:
        width, depth = self.options["width"], self.options["depth"]
        feature = torch.arange(width, dtype=torch.float64)
        angle = torch.arange(tokens.shape[1])[:, None] / 1e4 ** ((feature - feature % 2) / width)
        x = self.weights[f"{name}.embed.weight"][tokens] * math.sqrt(width)
        x = x + torch.where(feature % 2 == 0, angle.sin(), angle.cos())
        unique = self.options.get("unique_blocks") or depth
        for block in range(depth):
            for kind in ["attn", "ffn"] if self.memory is None else ["attn", "cross", "ffn"]:
                sublayer = Sublayer(kind, lengths)
                self.sublayers.append(sublayer)
                self.use(sublayer, f"{name}.blocks.{block % unique}.")
                x = self.rule(sublayer, x, causal=name == "decoder" and kind == "attn")
        if f"{name}.norm.weight" not in self.weights:
            return x
        return self.norm(x, self.weights[f"{name}.norm.weight"], self.weights[f"{name}.norm.bias"])

    def use(self, sublayer: Sublayer, block: str) -> None:
        """A value that is learned per block counts towards the block's first sublayer."""
        scope = f"{block}{sublayer.kind}."
        names = {name.removeprefix(scope): name for name in self.weights if name.startswith(scope)}
        if sublayer.kind == "attn" and f"{block}skip" in self.weights:
            names["skip"] = f"{block}skip"
        sublayer.homes = names
        for short, name in names.items():
            sublayer.parameters[short] = self.weights[name].clone()
            sublayer.parameters[short].retain_grad()
        self.skip = sublayer.parameters.get("skip", getattr(self, "skip", None))

    def norm(self, x: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
        return functional.layer_norm(x, gain.shape, gain, bias, self.options["eps"])

    def rule(self, sublayer: Sublayer, x: Tensor, causal: bool) -> Tensor:
        scheme, own, depth = self.options["scheme"], sublayer.parameters, self.options["depth"]
        gain, bias = own["norm.weight"], own["norm.bias"]
        if scheme in ("post-ln", "deepnorm"):
            branch = self.branch(sublayer, x, causal)
            norm_input = ((2 * depth) ** 0.25 if scheme == "deepnorm" else 1) * x + branch
            output = self.norm(norm_input, gain, bias)
        else:
            norm_input, branch = x, self.branch(sublayer, self.norm(x, gain, bias), causal)
            if scheme == "gated":
                output = self.skip * x + own["gate"] * branch
                sublayer.seen |= {"learned_gate": own["gate"], "learned_skip": self.skip}
            elif scheme == "per-loop":
                output = x + branch * self.options["unique_blocks"] / depth
            else:
                output = x + branch
        output.retain_grad()
        sublayer.seen |= {"input": x, "branch": branch, "norm_input": norm_input, "output": output}
        return output

    def branch(self, sublayer: Sublayer, x: Tensor, causal: bool) -> Tensor:
        def project(matrix: str, values: Tensor) -> Tensor:
            own = sublayer.parameters
            return values @ own[f"{matrix}.weight"].T + own[f"{matrix}.bias"]

        def by_head(matrix: str, values: Tensor) -> Tensor:
            return project(matrix, values).unflatten(2, (self.options["heads"], -1))

        if sublayer.kind == "ffn":
            return project("down", functional.gelu(project("up", x)))
        cross, seq = sublayer.kind == "cross", x.shape[1]
        source = self.memory if cross else x
        assert source is not None
        q, k, v = by_head("q", x), by_head("k", source), by_head("v", source)
        visible = unpadded(self.source_lengths if cross else sublayer.lengths, seq)[:, None, None]
        if causal:
            visible = visible & (torch.arange(seq) <= torch.arange(seq)[:, None])[:, None]
        logits = torch.einsum("bqhf,bkhf->bqhk", q, k) / math.sqrt(q.shape[-1])
        logits = sublayer.seen["attention_logits"] = logits.where(visible, -math.inf)
        return project("o", torch.einsum("bqhk,bkhf->bqhf", logits.softmax(-1), v).flatten(2))
