"""Trains a small GPT on the bytes of Python's help texts, in the manner of nanoGPT, and watches it.

Usage: python examples/watch_gpt.py --lr 3e-3
"""

import argparse
from pydoc_data.topics import topics

import torch
from torch import Tensor, nn
from torch.nn import functional

import depthscope


class CausalSelfAttention(nn.Module):
    def __init__(self, width: int, heads: int, qk_norm: bool) -> None:
        super().__init__()
        self.heads = heads
        self.c_attn, self.c_proj = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.q_norm, self.k_norm = (
            nn.LayerNorm(width // heads) if qk_norm else nn.Identity() for _ in range(2)
        )

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.c_attn(x).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        y = functional.scaled_dot_product_attention(
            self.q_norm(q), self.k_norm(k), v, is_causal=True
        )
        return self.c_proj(y.transpose(1, 2).flatten(2))


class MLP(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.c_fc, self.c_proj = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        return self.c_proj(functional.gelu(self.c_fc(x)))


class Block(nn.Module):
    def __init__(self, width: int, heads: int, qk_norm: bool) -> None:
        super().__init__()
        self.ln_1, self.attn = nn.LayerNorm(width), CausalSelfAttention(width, heads, qk_norm)
        self.ln_2, self.mlp = nn.LayerNorm(width), MLP(width)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attn(self.ln_1(x))
        return x + self.mlp(self.ln_2(x))


class GPT(nn.Module):
    def __init__(
        self, vocab: int, seq: int, depth: int, width: int, heads: int, qk_norm: bool = False
    ) -> None:
        super().__init__()
        self.wte, self.wpe = nn.Embedding(vocab, width), nn.Embedding(seq, width)
        self.h = nn.ModuleList(Block(width, heads, qk_norm) for _ in range(depth))
        self.ln_f, self.lm_head = nn.LayerNorm(width), nn.Linear(width, vocab, bias=False)
        self.lm_head.weight = self.wte.weight
        for module in self.modules():
            if isinstance(module, (nn.Linear, nn.Embedding)):
                nn.init.normal_(module.weight, std=0.02)
            if isinstance(module, nn.Linear) and module.bias is not None:
                nn.init.zeros_(module.bias)

    def forward(self, tokens: Tensor) -> Tensor:
        """The loss of predicting each token of [batch, seq + 1] from those before it."""
        x = self.wte(tokens[:, :-1]) + self.wpe.weight[: tokens.shape[1] - 1]
        for block in self.h:
            x = block(x)
        logits = self.lm_head(self.ln_f(x))
        return functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lr", type=float, default=3e-3)
    parser.add_argument("--warmup", type=int, default=300)
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--qk-norm", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    settings = vars(parser.parse_args())
    text = torch.tensor(list("".join(topics.values()).encode()))
    training, held_out = text.unfold(0, 33, 1).tensor_split([len(text) * 9 // 10])

    torch.manual_seed(settings["seed"])
    model = GPT(vocab=256, seq=32, depth=6, width=64, heads=2, qk_norm=settings["qk_norm"])
    optimizer = torch.optim.AdamW(model.parameters(), settings["lr"], weight_decay=0)
    warmup = max(settings["warmup"], 1)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda s: min((s + 1) / warmup, 1))

    with depthscope.watch(model, optimizer, out="runs", settings=settings) as watch:
        for step in range(1, settings["steps"] + 1):
            loss = model(training[torch.randint(len(training), (16,))])
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
            watch.log(loss)
            if step % 100 == 0:
                with torch.no_grad():
                    watch.log(held_out=model(held_out[:: len(held_out) // 256 + 1]))


if __name__ == "__main__":
    main()
