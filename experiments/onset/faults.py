"""Draws sound settings with one fault that the constant `size` switches on, and rising rates."""

import random
from dataclasses import dataclass
from typing import Any

Setting = dict[str, Any]

SEEDS = {"tuning": 0, "held-out": 5}
SETTINGS, RAMPS = 300, 120  # in each half
SIZES = [10, 100, 1e3, 1e4, 1e5, 1e6]
TEXT = "/usr/share/games/fortunes/cookie"

# Each scheme's rule, with a place for the factor on its branch, and its own gains.
SCHEMES: dict[str, tuple[str, tuple[str, ...]]] = {
    "pre-ln": ("x + {}*f(norm(x))", ()),
    "post-ln": ("norm(x + {}*f(x))", ()),
    "deepnorm": ("norm(alpha*x + {}*f(x))", ("v", "o", "up", "down")),
    "gpt2": ("x + {}*f(norm(x))", ("o", "down")),
    "sandwich": ("x + {}*norm(f(norm(x)))", ()),
    "olmo2": ("x + {}*norm(f(x))", ()),
    "layerscale": ("x + {}*lambda*f(norm(x))", ()),
    "rezero": ("x + {}*a*f(x)", ()),
    "t-fixup": ("x + {}*f(x)", ("v", "o", "up", "down")),
    "mix-ln": ("if(l <= share*N, norm(x + {0}*f(x)), x + {0}*f(norm(x)))", ()),
}
RATES = {"adam": [1e-3, 3e-3], "muon": [1e-3, 3e-3], "sgd": [0.1, 0.3]}
KINDS = ["rate", "gain", "scale", "late rate", "late scale"]


@dataclass(frozen=True)
class Fault:
    kind: str
    block: int
    matrix: str  # a scale is on the output of `o` or of `down`
    step: int  # from which on it is there
    setting: Setting

    def scheme(self) -> Setting:
        base = self.setting["scheme"]
        rule, with_beta = SCHEMES[base]
        factor = f"if(l == {self.block + 1}, size, 1)"
        scheme: Setting = {"name": f"faulty-{base}", "base": base, "let": {"size": 1}}
        if self.kind.endswith("rate"):
            return scheme | {"matrix_lr_scale": {self.matrix: factor}}
        if self.kind == "gain":
            return scheme | {"gain": {self.matrix: "beta*" * (self.matrix in with_beta) + factor}}
        branch = "is_attn" if self.matrix == "o" else "is_ffn"
        return scheme | {"update": rule.format(f"if({branch}, {factor}, 1)")}


def draw_half(half: str) -> list[Fault]:
    draws = random.Random(SEEDS[half])
    return [_fault(draws, KINDS[number % len(KINDS)]) for number in range(SETTINGS)]


def draw_ramps(half: str) -> list[Setting]:
    """Settings without a fault, whose rate rises to 3 to 100 times a sound one, and stays there."""
    draws = random.Random(SEEDS[half] + len(SEEDS))
    ramps = []
    for _ in range(RAMPS):
        setting: Setting = _setting(draws, is_fragile=False) | {"schedule": "constant", "width": 32}
        rate = setting["lr"] * draws.choice([3, 10, 30, 100])
        ramps.append(setting | {"lr": float(f"{rate:.2g}"), "warmup": setting["steps"]})
    return ramps


def _fault(draws: random.Random, kind: str) -> Fault:
    setting = _setting(draws, is_fragile="rate" not in kind)
    gated = ["gate"] * (setting.get("activation") == "swiglu")
    matrices = ["o", "down"] if "scale" in kind else ["q", "k", "v", "o", "up", "down", *gated]
    step = draws.randrange(15, setting["steps"] * 2 // 3) if "late" in kind else 0
    return Fault(kind, draws.randrange(setting["depth"]), draws.choice(matrices), step, setting)


def _setting(draws: random.Random, is_fragile: bool) -> Setting:
    """A later norm absorbs most gains and scales, so those go where they can do harm more often."""
    favoured = ["post-ln", "rezero", "t-fixup"] * 2 if is_fragile else ["pre-ln"] * 3
    scheme = draws.choice([*favoured, "post-ln", "deepnorm", *SCHEMES])
    optimizer = draws.choice(["adam"] * 4 + ["muon", "sgd"])
    setting: Setting = {
        "scheme": scheme,
        "depth": draws.choice([3, 4, 6] if scheme == "post-ln" else [3, 6, 8, 12, 16, 24]),
        "width": draws.choice([32, 32, 64]),
        "batch": 8,
        "seq": 16,
        "optimizer": optimizer,
        "lr": draws.choice(RATES[optimizer]),
        "steps": draws.choice([100, 150, 200]),
        "warmup": draws.choice([0, 0, 10, 40]),
        "seed": draws.randrange(1000),
    }
    if is_fragile and draws.random() < 0.2:
        setting["precision"] = draws.choice(["fp16-mixed", "fp16"])
    sometimes: Setting = {
        "data": TEXT,
        "clip": 1,
        "activation": "swiglu",
        "positions": "rope",
        "schedule": "cosine",
        "weight_decay": 0.1,
        "precision": draws.choice(["bf16-mixed", "bf16", "fp16-mixed"]),
        "init": draws.choice(["normal-all", "torch"]),
        "dropout": 0.1,
    }
    return setting | {name: value for name, value in sometimes.items() if draws.random() < 0.2}
