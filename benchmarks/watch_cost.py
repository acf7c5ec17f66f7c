"""What depthscope.watch adds to the time of training a model of GPT-2's shape.

Watched and unwatched steps of one model take turns, since two processes differ by more than the
watch costs. So do page faults in a virtual machine, unless glibc keeps the memory that is freed.
Needs PyTorch. Usage:

    export GLIBC_TUNABLES=glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=20000000000
    PYTHONPATH=examples python benchmarks/watch_cost.py gpt2
"""

import argparse
import tempfile
import time
from statistics import mean, stdev

import torch
from watch_gpt import GPT

import depthscope
from depthscope.watching.cadence import Cadence

LONG_RUN = 2000
# The vocabulary, sequence length, blocks, width and heads, and then the sequences in a batch.
WORKLOADS = {
    "gpt2": ((50257, 1024, 12, 768, 12), 1),
    "gpt2-short": ((50257, 128, 12, 768, 12), 1),
    "narrow": ((8192, 128, 12, 128, 2), 4),
}


def timed_steps(
    workload: str, device: str, steps: int
) -> tuple[list[float], dict[int, float], set[int]]:
    """The seconds of each watched step and of the unwatched one before it, and those recorded."""
    sizes, batch = WORKLOADS[workload]
    torch.manual_seed(0)
    model = GPT(*sizes).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), 3e-4, fused=True)
    frequencies = 1 / torch.arange(1.0, sizes[0] + 1)

    def seconds(is_watched: bool) -> float:
        tokens = frequencies.multinomial(batch * (sizes[1] + 1), True).view(batch, -1).to(device)
        start, watch._is_recording = time.perf_counter(), is_watched
        loss = model(tokens)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
        if is_watched:
            watch.log(loss)
            # Saving and diagnosing run in the background, but count in full here.
            assert watch._recorder.books.history is not None
            watch._recorder.books.history._saver.catch_up()
        torch.get_device_module(device).synchronize()
        return time.perf_counter() - start

    watched, plain, recorded = [], {}, set()
    with tempfile.TemporaryDirectory() as out:
        watch = depthscope.watch(model, optimizer, out)
        for step in range(steps):
            if watch._recorder.books.cadence.is_due(step):
                recorded.add(step)
            else:  # No hook is on the model, so a watch that is not recording does nothing.
                plain[step] = seconds(is_watched=False)
            watched.append(seconds(is_watched=True))
        watch.close()
    return watched, plain, recorded


def share(extra: list[float], usual: float) -> str:
    """The mean of the extra seconds and its standard error, as shares of a usual step."""
    return f"{mean(extra) / usual:+.1%} ± {stdev(extra) / len(extra) ** 0.5 / usual:.1%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--steps", type=int, default=100)
    arguments = parser.parse_args()
    watched, plain, recorded = timed_steps(arguments.workload, arguments.device, arguments.steps)
    usual = mean(plain.values())
    others = [watched[s] - plain[s] for s in plain if s + 1 not in recorded]
    # The step before a recorded one copies the weights, which is charged to the recorded one.
    pairs = [watched[s - 1] + watched[s] - 2 * plain[s - 1] for s in recorded if s - 1 in plain]
    print(f"a step takes {usual:.3g} s, and {len(recorded)} of {len(watched)} were recorded")
    print(f"a recorded step takes {share(pairs, usual)}, and any other {share(others, usual)}")
    if arguments.steps >= LONG_RUN:
        print(f"all steps take {mean(watched[1:]) / usual - 1:+.1%}")
    else:
        due = mean(map(Cadence(None, None).is_due, range(LONG_RUN)))
        total = due * mean(pairs) + (1 - due) * mean(others)
        print(f"{LONG_RUN} steps would take {total / usual:+.1%}")


if __name__ == "__main__":
    main()
