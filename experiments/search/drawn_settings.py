"""Draws the settings on which a search is compared with the full grid."""

import random

Setting = dict[str, str | int | float]

SEEDS = {"tuning": 0, "held-out": 1}
SETTINGS = {"tuning": 120, "held-out": 60}
CORE = ["post-ln", "pre-ln", "deepnorm"]
OTHERS = ["admin", "b2t", "depth-mup", "gpt2", "keel", "layerscale", "ln-scaling", "mix-ln"]
OTHERS += ["olmo2", "parallel", "residual-dual", "rezero", "sandwich", "sub-ln", "t-fixup"]
TEXT = "/usr/share/games/fortunes/cookie"
RARE: list[Setting] = [
    {"qk_norm": "on"},
    {"norm": "rms", "activation": "swiglu", "positions": "rope", "bias": "off"},
    {"init": "normal-all"},
    {"clip": 1},
    {"schedule": "cosine"},
    {"precision": "bf16-mixed"},
    {"weight_decay": 0.1},
]


def draw_settings(half: str) -> list[Setting]:
    draws = random.Random(SEEDS[half])
    settings: list[Setting] = []
    while len(settings) < SETTINGS[half]:
        depth, steps = draws.choice([2, 4, 6, 12, 24, 48]), draws.choice([60, 100, 200, 300, 600])
        width, seq = draws.choice([16, 32, 32, 64]), draws.choice([16, 16, 32])
        setting: Setting = {
            "scheme": draws.choice(CORE if draws.random() < 0.6 else OTHERS),
            "depth": depth,
            "width": width,
            "seq": seq,
            "steps": steps,
            "optimizer": draws.choice(["adam"] * 8 + ["muon", "sgd"]),
            "warmup": draws.choice([0, 0, steps // 10, steps // 3]),
            "arch": draws.choice(["decoder"] * 7 + ["encoder"]),
            "seed": draws.randrange(100),
        }
        if draws.random() < 0.3:
            setting |= {"task": "text", "data": TEXT}
        if draws.random() < 0.1:
            setting |= {"width": 512, "heads": 1024 // width, "proxy_width": width}
        for options in RARE:
            if draws.random() < 0.12:
                setting |= options
        if depth * steps * seq * width * (width + 32) <= 3e8:
            settings.append(setting)
    return settings
