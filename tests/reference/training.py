"""The optimisers and schedules of docs/definitions.md. Adam and SGD are PyTorch's own."""

import math

import torch
from sublayer import Options, matrix_of
from torch import Tensor

TABLES = ("embed.weight", "head.weight")


def schedule(options: Options, update: int) -> float:
    """The share of the peak rate that an update has. Updates count from 1."""
    warmup, end = max(options["warmup"], 1), options["steps"] + 1
    floor, name = options.get("min_lr_ratio", 0), options["schedule"]
    if update <= warmup or name == "constant":
        return min(update / warmup, 1)
    if name == "inverse-sqrt":
        return max(math.sqrt(warmup / update), floor)
    start = warmup
    if name == "wsd":
        start = max(warmup, options["steps"] - round(options["decay_fraction"] * options["steps"]))
    progress = max(update - start, 0) / (end - start)
    left = math.cos(math.pi * progress / 2) ** 2 if name == "cosine" else 1 - progress
    return floor + (1 - floor) * left


def scheme_scales(options: Options, name: str) -> tuple[float, float]:
    """`lr_scale` and `adam_eps_scale` of the schemes in cases.toml."""
    if options["scheme"] != "gated" or ".blocks." not in name:
        return 1, 1
    block, is_ffn = int(name.split(".")[2]) + 1, ".ffn." in name
    return 1 / block + is_ffn, 3 * (2 * block - 1 + is_ffn)


def orthogonalised(matrix: Tensor) -> Tensor:
    """Newton-Schulz acts on each singular value by itself, so an SVD can compute it too.

    In a stack of experts, each matrix is taken by itself.
    """
    left, values, right = torch.linalg.svd(matrix, full_matrices=False)
    values = values / values.norm(dim=-1, keepdim=True).clamp(min=1e-7)
    for _ in range(5):
        values = 3.4445 * values - 4.7750 * values**3 + 2.0315 * values**5
    return left * values[..., None, :] @ right


class ParameterOptimizer:
    """Moves one parameter."""

    def __init__(self, options: Options, name: str, weights: Tensor) -> None:
        self.options, self.weights = options, weights
        self.rate_scale, eps_scale = scheme_scales(options, name)
        decay = options["weight_decay"] if matrix_of(name) or name.endswith(TABLES) else 0
        independent = options.get("independent_weight_decay") == "on"
        self.decay, self.independent_decay = (0, decay) if independent else (decay, 0)
        self.mean = torch.zeros_like(weights)
        self.own: torch.optim.Optimizer | None = None
        if options["optimizer"] == "sgd":
            momentum = options.get("momentum", 0)
            self.own = torch.optim.SGD([weights], momentum=momentum, weight_decay=self.decay)
        elif options["optimizer"] == "adam" or not matrix_of(name):
            betas, eps = (options["adam_beta1"], options["adam_beta2"]), options["adam_eps"]
            self.own = torch.optim.AdamW([weights], 0, betas, eps * eps_scale, self.decay)

    @torch.no_grad()
    def step(self, share: float) -> None:
        rate = self.options["lr"] * share * self.rate_scale
        self.weights *= 1 - share * self.independent_decay
        if self.own is not None:
            self.own.param_groups[0]["lr"] = rate
            self.own.step()
            return
        momentum, gradient = self.options["momentum"], self.weights.grad
        self.mean = momentum * self.mean + (1 - momentum) * gradient
        direction = orthogonalised(momentum * self.mean + (1 - momentum) * gradient)
        fan_out, fan_in = self.weights.shape[-2:]
        if self.options["muon_scale"] == "rms":
            direction *= 0.2 * math.sqrt(max(fan_out, fan_in))
        else:
            direction *= math.sqrt(max(1, fan_out / fan_in))
        self.weights -= rate * (direction + self.decay * self.weights)
