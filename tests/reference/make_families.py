"""Makes families/ with transformers: python tests/reference/make_families.py build/depthscope

It writes a tiny checkpoint for each case, and the values that transformers computes on the batches
of depthscope's runs. analysis/tests/test_families.py compares with them, and needs no PyTorch.
A case that is already stored stays as it is, so delete its folder to make it anew.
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
YARN = LINEAR | {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 400}
LOCAL, FULL = "sliding_attention", "full_attention"
# With their usual eps, the norms of such small heads would magnify float32's rounding errors.
SMOOTH = {"rms_norm_eps": 0.05}
WINDOWED = GROUPED | SMOOTH | {"head_dim": 8, "sliding_window": 5, "layer_types": [LOCAL, FULL]}
LOCAL_ROPE = {"rope_type": "default", "rope_theta": 20.0}
GEMMA3 = WINDOWED | {"query_pre_attn_scalar": 20}
GEMMA3 |= {"rope_parameters": {LOCAL: LOCAL_ROPE, FULL: LINEAR}}
IRREGULAR = {"num_hidden_layers": 4, "layer_types": [LOCAL, FULL, FULL, LOCAL]}
VISION = {"hidden_size": 4, "intermediate_size": 4, "num_attention_heads": 1}
VISION |= {"num_hidden_layers": 1, "image_size": 4, "patch_size": 2, "vision_use_head": False}
ROUTED = GROUPED | {"num_experts": 3, "num_experts_per_tok": 2}
HYBRID = {"head_dim": 8, "layer_types": ["linear_attention", FULL], "linear_num_key_heads": 2}
HYBRID |= {"linear_num_value_heads": 4, "linear_key_head_dim": 5, "linear_value_head_dim": 3}
SHARED = {"moe_intermediate_size": 6, "shared_expert_intermediate_size": 10}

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
    "xlm-roberta": PLAIN,
    "gemma3_text": GEMMA3 | IRREGULAR,
    "gemma3": {"text_config": GEMMA3, "vision_config": VISION, "mm_tokens_per_image": 1},
    "smollm3": GROUPED | {"no_rope_layers": [0, 1], "pad_token_id": None},
    "olmo3": WINDOWED | {"rope_parameters": {LOCAL: LOCAL_ROPE, FULL: YARN}},
    "phi3": GROUPED | {"partial_rotary_factor": 0.5, "sliding_window": 5, "pad_token_id": 2},
    "mixtral": GROUPED | {"num_local_experts": 3},
    "olmoe": ROUTED,
    "qwen3_moe": ROUTED | {"moe_intermediate_size": 6, "mlp_only_layers": [0]},
    "qwen3_5_text": GROUPED | HYBRID | SMOOTH,
    "qwen3_5_moe_text": ROUTED | HYBRID | SMOOTH | SHARED,
}
STORED_AS = {"gpt2": torch.float32, "gpt_neox": torch.float16}  # the others in bfloat16


def write_checkpoint(name: str) -> nn.Module:
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(name.removesuffix("-large-vocab"), **CASES[name])
    masked = "bert" in name
    kind = transformers.AutoModelForMaskedLM if masked else transformers.AutoModelForCausalLM
    model = kind.from_config(config)
    for weights in model.parameters():  # so that no gain is 1, and no bias 0
        weights.data += 0.3 * torch.randn_like(weights)
    model.to(STORED_AS.get(name, torch.bfloat16))
    model.save_pretrained(
        FOLDER / name,
        max_shard_size="5KB" if name == "llama" else "1GB",
        save_original_format=name != "qwen3_5_moe_text",  # It alone keeps its experts stacked.
    )
    (FOLDER / name / "generation_config.json").unlink(missing_ok=True)
    if masked:
        mask = {"<mask>": model.config.vocab_size - 1}
        (FOLDER / name / "vocab.json").write_text(json.dumps(mask))
    eager = {"attn_implementation": "eager", "experts_implementation": "eager"}
    model = kind.from_pretrained(FOLDER / name, dtype=torch.float64, **eager)
    if "vision_config" in CASES[name]:  # Only the language model is measured and counted.
        del model.model.vision_tower, model.model.multi_modal_projector
    return model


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
    # Every id occurs, those of the padding among them.
    np.save(FOLDER / "tokens.npy", np.random.default_rng(0).integers(0, 24, 800, np.uint8))
    expected = json.loads((FOLDER / "expected.json").read_text())
    for name in CASES:
        if name in expected and (FOLDER / name).exists():
            continue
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
