"""Draws the settings on which the diagnosis is tested. A repeated value is drawn more often."""

import itertools
import random

Setting = dict[str, str | int | float]

SEEDS = {"tuning": 3, "held-out": 4}
SETTINGS = 400  # in each half
LONGER = 10

TEXTS = [f"/usr/share/games/fortunes/{name}" for name in ("cookie", "computers", "songs-poems")]
CORE = ["post-ln"] * 4 + ["pre-ln"] * 2 + ["deepnorm", "deepnorm-skip"]
SEVERAL_STREAMS = ["attn-res", "attn-res-block", "denseformer", "gated-residual", "hc", "mhc"]
OTHERS = ["admin", "b2t", "branchnorm", "completep", "deepnorm-adam", "deepscale", "depth-mup"]
OTHERS += ["gpas", "gpt-neox", "gpt2", "keel", "laurel", "layerscale", "ln-scaling", "mix-ln"]
OTHERS += ["olmo2", "parallel", "residual-dual", "rezero", "sandwich", "sub-ln", "t-fixup"]
OTHERS += SEVERAL_STREAMS
RATES = {
    "adam": [3e-5, 1e-4, 2e-3, 3e-3, 5e-3, 1e-2, 3e-2, 0.1, 0.3] + [2e-4, 5e-4, 1e-3] * 2,
    "muon": [3e-4, 1e-3, 3e-3, 1e-2, 0.1, 0.3],
    "sgd": [3e-3, 3e-2, 0.1, 0.3, 3.0],
}
TASKS = {
    "decoder": ["markov"] * 5 + ["text"] * 4 + ["regression"],
    "encoder": ["markov", "markov", "text", "translate"],
    "encoder-decoder": ["translate", "translate", "markov", "text"],
}
BATCHES = [(8, 16), (4, 32), (16, 8), (8, 32), (8, 32), (16, 16), (16, 32), (16, 64), (32, 64)]
DEPTHS = [3, 6, 8, 12, 18, 24, 24, 32, 48, 48, 64, 100, 100, 200, 400]
SIXTEEN_BITS = ["bf16-mixed", "bf16", "bf16-true", "fp16-mixed", "fp16"]
PYTHIA, BERT = "EleutherAI/pythia-14m", "google/bert_uncased_L-2_H-128_A-2"
CONFIGS = ["HuggingFaceTB/SmolLM2-135M-Instruct"] * 3 + ["openai-community/gpt2"] * 2
CONFIGS += [PYTHIA, "google-bert/bert-base-uncased"]


def draw_half(half: str) -> list[Setting]:
    """A dear setting is kept less often. Its kind, batch and scheme stay, so that all occur."""
    draws = random.Random(SEEDS[half])
    kinds = [_plain] * 15 + [_near_the_limit] * 2 + [_proxy] * 3 + [_config] * 4 + [_pretrained]
    others = itertools.cycle(OTHERS)
    settings = []
    for number in range(SETTINGS):
        kind = kinds[number % len(kinds)]
        batch, seq = draws.choice(BATCHES)
        fixed: Setting = {"batch": batch, "seq": seq}
        if kind in (_plain, _proxy):
            fixed["scheme"] = next(others) if draws.random() < 0.5 else draws.choice(CORE)
        while True:
            setting = kind(draws, _training(draws) | fixed)
            cost = _seconds(setting)
            if kind is _pretrained or (cost < 30 and draws.random() < 3 / cost):
                break
        settings.append(setting)
    return settings


def draw_sixteen_bit_failures() -> list[Setting]:
    """Frozen weights and a loss scale that is too high, which the halves hardly have."""
    draws = random.Random(6)
    faults: list[Setting] = [{"precision": "bf16-true", "lr": lr} for lr in (1e-5, 3e-5)]
    faults.append({"precision": "fp16-mixed", "loss_scale": 2**30})
    settings: list[Setting] = []
    while len(settings) < 45:
        fixed: Setting = {"batch": 8, "seq": 16, "scheme": draws.choice(CORE + OTHERS[:8])}
        fixed |= {"optimizer": "adam", **faults[len(settings) % len(faults)]}
        if _seconds(setting := _plain(draws, _training(draws) | fixed)) < 2:
            settings.append(setting)
    return settings


def _training(draws: random.Random) -> Setting:
    optimizer = draws.choice(["adam"] * 10 + ["muon", "muon", "sgd"])
    setting: Setting = {
        "optimizer": optimizer,
        "lr": draws.choice(RATES[optimizer]),
        "warmup": draws.choice([0, 0, 0, 0, 10, 20, 100]),
        "steps": draws.choice([20, 30, 40, 40, 60, 100, 200]),
        "seed": draws.randrange(1000),
    }
    if draws.random() < 0.15:
        setting["precision"] = draws.choice(SIXTEEN_BITS)
    return setting | ({"clip": 1} if draws.random() < 0.1 else {})


def _task(draws: random.Random, arch: str) -> Setting:
    task = draws.choice(TASKS[arch])
    return {"task": task, "data": draws.choice(TEXTS)} if task == "text" else {"task": task}


def _plain(draws: random.Random, setting: Setting) -> Setting:
    arch = draws.choice(["decoder"] * 5 + ["encoder", "encoder-decoder"])
    setting |= _task(draws, arch) | {
        "arch": arch,
        "depth": draws.choice(DEPTHS),
        "width": draws.choice([16, 32, 32, 32, 64, 64, 128]),
    }
    rare: Setting = {
        "qk_norm": "on",
        "norm": "rms",
        "positions": "rope",
        "init": draws.choice(["normal", "normal-all", "torch"]),
        "dropout": 0.1,
    }
    return setting | {name: value for name, value in rare.items() if draws.random() < 0.1}


def _near_the_limit(draws: random.Random, setting: Setting) -> Setting:
    """Post-LN at these depths can look dead, and train later."""
    model: Setting = {"scheme": "post-ln", "depth": draws.randrange(10, 25), "width": 32, "ffn": 64}
    training: Setting = {"optimizer": "adam", "lr": draws.choice([1e-4, 3e-4, 3e-4, 1e-3])}
    length: Setting = {"batch": 8, "seq": 16, "steps": draws.choice([60, 100, 240, 400])}
    return setting | model | training | length


def _proxy(draws: random.Random, setting: Setting) -> Setting:
    width = draws.choice([256, 512, 1024])
    setting = _plain(draws, setting) | {"width": width, "heads": width // 32}
    return setting | {"proxy_width": draws.choice([32, 64]), "lr": float(setting["lr"]) / 4}


def _config(draws: random.Random, setting: Setting) -> Setting:
    config = draws.choice(CONFIGS)
    setting |= {"config": config, "proxy_width": 64, "depth": draws.choice(DEPTHS)}
    setting |= {"lr": float(setting["lr"]) / 4, "vocab": 64}
    if draws.random() < 0.5:
        setting["scheme"] = draws.choice([*CORE, "sandwich", "mix-ln"])
    return setting


def _pretrained(draws: random.Random, setting: Setting) -> Setting:
    training: Setting = {"optimizer": "adam", "lr": draws.choice([1e-5, 1e-4, 1e-3, 1e-2, 0.1])}
    model: Setting = {"pretrained": draws.choice([PYTHIA, BERT]), "data": draws.choice(TEXTS)}
    if model["pretrained"] == BERT:
        model["tokenizer"] = "google-bert/bert-base-uncased"
    return setting | training | model | {"batch": 4, "seq": 16, "steps": 20}


def _seconds(setting: Setting) -> float:
    """Roughly what the short and the long run take together, on one core."""
    depth, batch, seq, steps = (int(setting.get(n, 1)) for n in ("depth", "batch", "seq", "steps"))
    width = int(setting.get("proxy_width", setting.get("width", 1)))
    sublayers = depth * (5 if setting.get("arch") == "encoder-decoder" else 2)
    tokens = batch * seq + 4 * width * (setting["optimizer"] == "muon")
    factor = (2 + depth / 24 if setting.get("scheme") in SEVERAL_STREAMS else 1) * (
        1.5 if "precision" in setting else 1
    )
    return 4e-10 * factor * (sublayers + 1) * tokens * width * (width + 40) * steps * (1 + LONGER)
