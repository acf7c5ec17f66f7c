"""Whether the time of a watched step, or the memory, grows over a million steps of a tiny model.

Needs PyTorch. Usage: PYTHONPATH=examples python benchmarks/watch_endurance.py
"""

import resource
import tempfile
import time

import torch
from watch_gpt import GPT

import depthscope

STEPS, PARTS = 1_000_000, 10


def main() -> None:
    torch.set_num_threads(1)
    model = GPT(vocab=16, seq=4, depth=1, width=8, heads=1)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3, fused=True)
    with tempfile.TemporaryDirectory() as out, depthscope.watch(model, optimizer, out) as watch:
        for part in range(1, PARTS + 1):
            start = time.perf_counter()
            for _ in range(STEPS // PARTS):
                loss = model(torch.randint(1, 3, (4, 5)).cumsum(1))
                loss.backward()
                optimizer.step()
                optimizer.zero_grad()
                watch.log(loss)
            seconds = (time.perf_counter() - start) * PARTS / STEPS
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
            size = watch.path.stat().st_size / 2**20 if watch.path else 0
            print(f"{part * STEPS // PARTS}: {1e3 * seconds:.3f} ms, {peak:.0f}M, file {size:.0f}M")


if __name__ == "__main__":
    main()
