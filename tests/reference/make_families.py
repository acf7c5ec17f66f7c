"""Makes families/ with transformers: python tests/reference/make_families.py build/depthscope

It writes a tiny checkpoint for each case, and the values that transformers computes on the batches
of depthscope's runs. analysis/tests/test_families.py compares with them, and needs no PyTorch.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import torch
import transformers
from torch import Tensor, nn

FOLDER = Path(__file__).parent / "families"
SIZES = {
    "num_hidden_layers": 2,
    "hidden_size": 16,
    "num_attention_heads": 2,
    "vocab_size": 24,
    "max_position_embeddings": 40,
    "bos_token_id": None,
    "eos_token_id": None,
}
PLAIN = SIZES | {"intermediate_size": 12}
GROUPED = PLAIN | {"num_attention_heads": 4, "num_key_value_heads": 2}
LARGE = {"vocab_size": 4100, "hidden_size": 4, "num_attention_heads": 1}
LLAMA3 = {
    "rope_type": "llama3",
    "rope_theta": 100.0,
    "factor": 4.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}
LINEAR = {"rope_type": "linear", "rope_theta": 50.0, "factor": 2.0}
QWEN_WINDOW = {"use_sliding_window": True, "sliding_window": 5, "max_window_layers": 1}
CAPS = {"attn_logit_softcapping": 1.0, "final_logit_softcapping": 2.0, "query_pre_attn_scalar": 3}

# The name of each case starts with its family.
CASES: dict[str, dict[str, Any]] = {
    "gpt2": SIZES | {"n_inner": 12},
    "gpt2-large-vocab": SIZES | LARGE,
    "gpt_neox": PLAIN | {"rotary_pct": 0.5},
    "gpt_neox-large-vocab": PLAIN | LARGE | {"rotary_pct": 1.0, "use_parallel_residual": False},
    "llama": GROUPED | {"head_dim": 8, "rope_parameters": LLAMA3, "mlp_bias": True},
    "mistral": GROUPED | {"sliding_window": 5, "head_dim": 4, "rope_parameters": LINEAR},
    "qwen2": GROUPED | QWEN_WINDOW | {"tie_word_embeddings": True},
    "qwen3": GROUPED | {"head_dim": 6, "attention_bias": True},
    "olmo2": GROUPED,
    "gemma2": GROUPED | CAPS | {"head_dim": 6, "sliding_window": 5},
    "bert": PLAIN,
    "bert-large-vocab": PLAIN | LARGE,
    "roberta": PLAIN,
}
STORED_AS = {"gpt2": torch.float32, "gpt_neox": torch.float16}  # the others in bfloat16


def write_checkpoint(name: str) -> nn.Module:
    config = transformers.AutoConfig.for_model(name.split("-")[0], **CASES[name])
    masked = "bert" in name
    kind = transformers.AutoModelForMaskedLM if masked else transformers.AutoModelForCausalLM
    model = kind.from_config(config)
    for weights in model.parameters():  # so that no gain is 1, and no bias 0
        weights.data += 0.3 * torch.randn_like(weights)
    model.to(STORED_AS.get(name, torch.bfloat16))
    model.save_pretrained(FOLDER / name, max_shard_size="5KB" if name == "llama" else "1GB")
    (FOLDER / name / "generation_config.json").unlink(missing_ok=True)
    if masked:
        mask = {"<mask>": model.config.vocab_size - 1}
        (FOLDER / name / "vocab.json").write_text(json.dumps(mask))
    return kind.from_pretrained(FOLDER / name, dtype=torch.float64, attn_implementation="eager")


def norm_of(module: nn.Module) -> float:
    return float(torch.cat([weights.grad.flatten() for weights in module.parameters()]).norm())


def measure(model: nn.Module, run: h5py.File) -> dict[str, Any]:
    """Step 0 block by block, and the loss at each step of Adam."""
    blocks = next(part for part in model.modules() if isinstance(part, nn.ModuleList))

    def loss_on(prefix: str, index: Any) -> Tensor:
        tokens, targets = (
            torch.tensor(run[f"replay/{prefix}{name}"][index]).long()
            for name in ("input", "target")
        )
        logits = model(tokens, use_cache=False).logits
        return nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten(), ignore_index=-1)

    skip_loss = []
    for block in blocks:
        with block.register_forward_hook(lambda _, inputs, output: inputs[0]):
            without = loss_on("probe_", ()).item()
        skip_loss.append(without - loss_on("probe_", ()).item())

    outputs: list[Tensor] = []
    for block in blocks:
        block.register_forward_hook(lambda _, inputs, x: (x.retain_grad(), outputs.append(x))[1])
    optimizer = torch.optim.Adam(model.parameters(), run.attrs["lr"], (0.9, 0.98), 1e-4)
    values: dict[str, Any] = {"loss": [], "grad_norm": [], "skip_loss": skip_loss}
    for step in run["train_step"]:
        optimizer.zero_grad()
        loss = loss_on("", step)
        loss.backward()
        values["loss"].append(loss.item())
        values["grad_norm"].append(norm_of(model))
        if step == 0:
            values["stream_variance"] = [x.var(correction=0).item() for x in outputs]
            values["stream_grad_norm"] = [x.grad.norm().item() for x in outputs]
            values["param_grad_norm"] = [norm_of(block) for block in blocks]
        optimizer.step()
    return values | {"parameters": model.num_parameters()}


def main() -> None:
    torch.manual_seed(0)
    FOLDER.mkdir(exist_ok=True)
    # Every id occurs, those of the padding among them.
    np.save(FOLDER / "tokens.npy", np.random.default_rng(0).integers(0, 24, 800, np.uint8))
    expected = {}
    for name in CASES:
        model = write_checkpoint(name)
        with tempfile.TemporaryDirectory() as out:
            flags = ["--pretrained", FOLDER / name, "--out", out, "--quiet"]
            command = [sys.argv[1], "run", FOLDER / "study.toml", *flags]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            with h5py.File(next(Path(out).glob("*.h5"))) as run:
                expected[name] = measure(model, run)
    lines = [f"{json.dumps(name)}: {json.dumps(values)}" for name, values in expected.items()]
    (FOLDER / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
