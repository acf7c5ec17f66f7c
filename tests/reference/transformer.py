"""The model of docs/definitions.md in PyTorch, as a function of a dictionary of weights."""

import math

import torch
from attention import attention
from deltanet import deltanet
from feed_forward import feed_forward
from sublayer import Options, Sublayer, layer_norm
from torch import Tensor
from torch.nn import functional

Batch = dict[str, Tensor]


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
        self.accuracy = (self.logits.argmax(-1) == batch["target"])[scored].double().mean()
        self.log_partition = self.logits[scored].logsumexp(-1)

    def stack(self, name: str, tokens: Tensor, lengths: Tensor) -> Tensor:
        width, depth = self.options["width"], self.options["depth"]
        feature = torch.arange(width, dtype=torch.float64)
        angle = torch.arange(tokens.shape[1])[:, None] / 1e4 ** ((feature - feature % 2) / width)
        x = self.weights[f"{name}.embed.weight"][tokens] * math.sqrt(width)
        if self.options["positions"] == "sinusoidal":
            x = x + torch.where(feature % 2 == 0, angle.sin(), angle.cos())
        self.first_values: list[Tensor] = []
        unique = self.options.get("unique_blocks") or depth
        for block in range(depth):
            for kind in ["attn", "ffn"] if self.memory is None else ["attn", "cross", "ffn"]:
                sublayer = Sublayer(self.options, kind, block, lengths)
                self.sublayers.append(sublayer)
                self.use(sublayer, f"{name}.blocks.{block % unique}.")
                x = self.rule(sublayer, x, causal=name == "decoder" and kind == "attn")
        if f"{name}.norm.weight" not in self.weights:
            return x
        return layer_norm(self.options, self.weights, f"{name}.norm", x)

    def use(self, sublayer: Sublayer, block: str) -> None:
        """A value that is learned per block counts towards the block's first sublayer."""
        scope = f"{block}{sublayer.kind}."
        names = {name.removeprefix(scope): name for name in self.weights if name.startswith(scope)}
        if sublayer.kind == "attn" and f"{block}skip" in self.weights:
            names["skip"] = f"{block}skip"
        sublayer.homes = names
        for short, name in names.items():
            sublayer.parameters[short] = self.weights[name].clone()
            if self.weights[name].requires_grad:
                sublayer.parameters[short].retain_grad()
        self.skip = sublayer.parameters.get("skip", getattr(self, "skip", None))

    def rule(self, sublayer: Sublayer, x: Tensor, causal: bool) -> Tensor:
        scheme, own, depth = self.options["scheme"], sublayer.parameters, self.options["depth"]
        if scheme in ("post-ln", "deepnorm"):
            branch = self.branch(sublayer, x, causal)
            norm_input = ((2 * depth) ** 0.25 if scheme == "deepnorm" else 1) * x + branch
            output = sublayer.norm("norm", norm_input)
        else:
            norm_input, branch = x, self.branch(sublayer, sublayer.norm("norm", x), causal)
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
        if sublayer.kind == "ffn":
            return feed_forward(sublayer, x)
        if causal and self.options["mixer"] == "deltanet" and sublayer.is_among("mixer_blocks"):
            return deltanet(sublayer, x)
        source = x, sublayer.lengths
        if sublayer.kind == "cross":
            assert self.memory is not None
            source = self.memory, self.source_lengths
        return attention(sublayer, x, source, causal, self.first_values)
