"""The benchmark's deepnorm decoder in PyTorch: seconds for one Adam step, without statistics.

Needs PyTorch, which depthscope itself does not. Usage: python benchmarks/torch_step.py thin
"""

import argparse
import statistics
import time
from typing import Any

import torch
from torch import nn

VOCAB = 256
# depth, width, ffn, heads, batch, seq
WORKLOADS = {
    "thin": (1000, 64, 128, 2, 8, 32),
    "medium": (200, 128, 512, 4, 8, 64),
    "wide": (12, 512, 2048, 8, 4, 128),
    "long": (24, 128, 512, 2, 2, 1024),
}


def make_block(depth: int, width: int, ffn: int) -> Any:
    block = nn.ModuleDict({"qkv": nn.Linear(width, 3 * width), "o": nn.Linear(width, width)})
    block.update({"up": nn.Linear(width, ffn), "down": nn.Linear(ffn, width)})
    for layer in block.values():
        nn.init.zeros_(layer.bias)
    q, k, v = block["qkv"].weight.detach().chunk(3)
    for weight in (q, k):
        nn.init.xavier_normal_(weight)
    for weight in (v, block["o"].weight, block["up"].weight, block["down"].weight):
        nn.init.xavier_normal_(weight, gain=(8 * depth) ** -0.25)
    block.update({"attn_norm": nn.LayerNorm(width), "ffn_norm": nn.LayerNorm(width)})
    return block


def run_block(block: Any, x: torch.Tensor, alpha: float, heads: int) -> torch.Tensor:
    batch, seq, width = x.shape
    q, k, v = block["qkv"](x).view(batch, seq, 3, heads, -1).permute(2, 0, 3, 1, 4)
    mixed = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
    branch = block["o"](mixed.permute(0, 2, 1, 3).reshape(batch, seq, width))
    x = block["attn_norm"](branch.add(x, alpha=alpha))
    branch = block["down"](nn.functional.gelu(block["up"](x)))
    output: torch.Tensor = block["ffn_norm"](branch.add(x, alpha=alpha))
    return output


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    depth, width, ffn, heads, batch, seq = WORKLOADS[parser.parse_args().workload]
    torch.set_flush_denormal(True)
    blocks = [make_block(depth, width, ffn) for _ in range(depth)]
    embed, head = nn.Embedding(VOCAB, width), nn.Linear(width, VOCAB, bias=False)
    feature = torch.arange(width)
    angles = torch.outer(torch.arange(seq), 1e4 ** ((feature % 2 - feature) / width))
    positions = torch.where(feature % 2 == 0, angles.sin(), angles.cos())
    weights = nn.ModuleList([embed, *blocks, head]).parameters()
    optimizer = torch.optim.Adam(weights, lr=2e-4, betas=(0.9, 0.98), fused=True)
    times = []
    for _ in range(6):
        inputs, targets = torch.randint(VOCAB, (2, batch, seq))
        start = time.perf_counter()
        x = embed(inputs) + positions
        for block in blocks:
            x = run_block(block, x, (2 * depth) ** 0.25, heads)
        optimizer.zero_grad()
        nn.functional.cross_entropy(head(x).view(-1, VOCAB), targets.view(-1)).backward()
        optimizer.step()
        times.append(time.perf_counter() - start)
    print(f"PyTorch {torch.__version__}: {statistics.median(times[1:]):.3f} s a step")


if __name__ == "__main__":
    main()
