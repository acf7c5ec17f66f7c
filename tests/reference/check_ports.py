"""Checks mhc and gated-residual: python tests/reference/check_ports.py build/depthscope

Copies trained weights into the ports of these designs in `transformers`, and compares the loss, the
gradient's norm and each sublayer's variance. The ports compute in float32 whatever their type. This
needs torch, transformers 5.17 or later, and h5py.
"""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace

import torch
from replayed import Attention, FeedForward, Replay, distance, replays
from torch import Tensor, nn
from torch.func import functional_call
from transformers.models.deepseek_v4.modeling_deepseek_v4 import DeepseekV4HyperConnection
from transformers.models.qwen4_exp.modeling_qwen4_exp import Qwen4ExpTextGatedResidual

Weights = dict[str, Tensor]
Branch = Callable[[Tensor], Tensor]


def config_of(run: Replay) -> SimpleNamespace:
    constant = {name: values[0] for name, values in run.stats.items() if name.startswith("const_")}
    return SimpleNamespace(
        hidden_size=run.options["width"],
        rms_norm_eps=run.options["eps"],
        hc_mult=int(constant["const_n"]),
        hc_count=int(constant["const_n"]),
        hc_lowrank=int(constant.get("const_rank", 0)),
        hc_sinkhorn_iters=int(constant.get("const_rounds", 0)),
        hc_eps=constant.get("const_epsilon"),
    )


def mhc(config: SimpleNamespace, own: Weights, x: Tensor, f: Branch | None) -> Tensor:
    """One sublayer on x [batch, seq, n, d], or without `f` the stack's output."""

    def norm(h: Tensor) -> Tensor:
        gain, bias = own["norm.weight"], own["norm.bias"]
        return nn.functional.layer_norm(h, gain.shape, gain, bias, config.rms_norm_eps)

    if f is None:
        return norm(x.mean(2))
    copied = {
        "fn": torch.cat([own[f"Phi_{part}"].flatten(1) for part in "abm"], 1).T,
        "base": torch.cat([own[f"c_{part}"].flatten() for part in "abm"]),
        "scale": torch.cat([own[f"s_{part}"] for part in "abm"]),
    }
    post, comb, read = functional_call(DeepseekV4HyperConnection(config), copied, (x,))
    written = torch.einsum("btk,btd->btkd", post.double(), f(norm(read)))
    return written + torch.einsum("btjk,btjd->btkd", comb.double(), x)


def gated_residual(config: SimpleNamespace, own: Weights, x: Tensor, f: Branch | None) -> Tensor:
    copied = {
        "hc_norm.weight": own["g"].flatten() - 1,
        "input_mix_weight_down.weight": own["W_down"].T,
        "input_mix_weight_up.weight": own["W_up"].flatten(1).T,
    }
    port = Qwen4ExpTextGatedResidual(config, use_combine=f is not None)
    if f is None:
        return functional_call(port, copied, (x.flatten(2),))
    copied["block_inject_weight.weight"] = own["W_write"].T
    read, _, write = functional_call(port, copied, (x.flatten(2),))
    return x + torch.einsum("btk,btd->btkd", write, f(read))


def errors_of(run: Replay) -> dict[str, float]:
    design = {"mhc": mhc, "gated-residual": gated_residual}[run.options["scheme"]]
    config, step = config_of(run), run.options["steps"]
    weights = {name: value.requires_grad_() for name, value in run.final.items()}

    def within(scope: str) -> Weights:
        return {n.removeprefix(scope): w for n, w in weights.items() if n.startswith(scope)}

    def branch(kind: str, own: Weights) -> Branch:
        module = (FeedForward if kind == "ffn" else Attention)(run.options)
        copied = {name: own[name] for name in module.state_dict()}
        return lambda h: functional_call(module, copied, (h,) if kind == "ffn" else (h, True))

    x = run.embedded(weights["decoder.embed.weight"], "input", step)
    x, variances = torch.stack([x] * config.hc_mult, 2), []
    for block in range(run.options["depth"]):
        for kind in ("attn", "ffn"):
            own = within(f"decoder.blocks.{block}.{kind}.")
            x = design(config, own, x, branch(kind, own))
            variances.append(x.mean(2).var(correction=0).item())
    loss = run.loss(design(config, within("decoder."), x, None) @ weights["head.weight"].T, step)
    gradients = torch.autograd.grad(loss, list(weights.values()))
    norm = torch.cat([gradient.flatten() for gradient in gradients]).norm()
    return {
        "loss": distance(loss.item(), run.stats["loss"][step]),
        "grad_norm": distance(norm.item(), run.stats["grad_norm"][step]),
        "stream_variance": distance(variances, run.stats["stream_variance"][step]),
    }


def main(executable: str) -> int:
    torch.set_default_dtype(torch.float64)
    with tempfile.TemporaryDirectory() as folder:
        flags = ("--scheme", "mhc,gated-residual", "--set", "n=2,4,8", "--set", "rank=3")
        runs = replays(executable, Path(folder), *flags)
    failures = 0
    for run in runs:
        errors = errors_of(run)
        agrees = max(errors.values()) < 1e-5
        failures += not agrees
        shown = ", ".join(f"{name} {error:.1e}" for name, error in errors.items())
        print(f"{run.options['run']}: {'agrees' if agrees else 'DIFFERS'}; {shown}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
