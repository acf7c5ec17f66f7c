"""Small models with experts: hand-written ones in the manner of nanoGPT, and transformers' own."""

import torch
import transformers
from loops import VOCAB, gpt
from torch import nn

EXPERTS, CHOSEN = 6, 2


def top_k(moe, logits):
    values, choice = torch.topk(logits, CHOSEN)
    return values.softmax(-1), choice


class MoE(nn.Module):
    """`route` makes weights and a choice of the logits. `calls` lists the logits and choices."""

    def __init__(self, route, name, width=16):
        super().__init__()
        self.route, self.name, self.calls = route, name, None
        self.add_module(name, nn.Linear(width, EXPERTS))
        self.experts = nn.ModuleList(
            nn.Sequential(nn.Linear(width, 12), nn.GELU(), nn.Linear(12, width))
            for _ in range(EXPERTS)
        )

    def forward(self, x):
        logits = getattr(self, self.name)(x)
        before = logits.detach().clone()
        weights, choice = self.route(self, logits)
        if self.calls is not None:
            self.calls.append((before, choice))
        gates = torch.zeros_like(logits).scatter(-1, choice, weights.to(logits.dtype))
        return sum(gates[..., [i]] * expert(x) for i, expert in enumerate(self.experts))


def moe_gpt(route=top_k, name="gate", dtype=torch.float64):
    """Only the second of its two blocks has experts, so layer 3 has the router."""
    model = gpt(dtype=dtype)
    model.h[1].mlp = MoE(route, name).to(dtype)
    return model


_SIZES = {"vocab_size": VOCAB, "hidden_size": 16, "num_hidden_layers": 2, "intermediate_size": 24}
_SIZES |= {"num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 8}
_SIZES |= {"pad_token_id": 0, "bos_token_id": 0, "eos_token_id": 0, "initializer_range": 0.2}
_ROUTED = _SIZES | {"num_experts_per_tok": CHOSEN, "moe_intermediate_size": 12}
_HYBRID = {"layer_types": ["linear_attention", "full_attention"], "num_attention_heads": 3}
_HYBRID |= {"num_key_value_heads": 1, "linear_num_key_heads": 1, "linear_num_value_heads": 2}
_HYBRID |= {"linear_key_head_dim": 4, "linear_value_head_dim": 6}
_LATENT = {"q_lora_rank": 8, "kv_lora_rank": 8, "qk_rope_head_dim": 8, "qk_nope_head_dim": 4}
_LATENT |= {"v_head_dim": 6, "first_k_dense_replace": 0, "n_routed_experts": EXPERTS}
_SHARED = {"num_experts": EXPERTS, "shared_expert_intermediate_size": 10}
OPTIONS = {
    "mixtral": _ROUTED | {"num_local_experts": EXPERTS},
    "olmoe": _ROUTED | {"num_experts": EXPERTS},
    "qwen3_moe": _ROUTED | {"num_experts": EXPERTS},
    "qwen3_5_moe_text": _ROUTED | _HYBRID | _SHARED,
    "deepseek_v3": _ROUTED | _LATENT | {"n_group": 3, "topk_group": 2},
    "gpt_oss": _ROUTED | {"num_local_experts": EXPERTS},
    "qwen3_5_text": _SIZES | _HYBRID,
}


def family_model(family, **changes):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **OPTIONS[family] | changes)
    model = transformers.AutoModelForCausalLM.from_config(config)
    for name, buffer in model.named_buffers():
        if name.endswith("e_score_correction_bias"):
            buffer.copy_(torch.linspace(-0.3, 0.3, EXPERTS))
    return model


def language_step(model, optimizer, batch, watch):
    loss = model(batch, labels=batch, use_cache=False).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    watch.log(loss)
