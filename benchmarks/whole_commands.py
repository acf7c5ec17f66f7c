"""Times whole commands under two builds of depthscope, in turn. Run it on an idle machine."""

import argparse
import os
import statistics
import subprocess
import tempfile
import time

COMMANDS = {
    "demo": "run --scheme pre-ln,deepnorm --depth 1000 --width 32 --ffn 64 --seq 16 --steps 60",
    "proxy": "run --scheme pre-ln,sandwich --depth 120 --width 64 --heads 1 --ffn 176 --norm rms "
    "--activation swiglu --positions rope --bias off --init normal-all --steps 60",
    "search": "search --find lr --scheme post-ln,pre-ln,deepnorm --depth 24 --steps 300",
}


def measure(program: str, command: str) -> tuple[float, float]:
    """Returns the seconds, and the peak memory in MiB."""
    with tempfile.TemporaryDirectory() as out:
        words = [program, *command.split(), "--threads=2", "--quiet", "--out", out]
        start = time.perf_counter()
        process = subprocess.Popen(words, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status != 0:
            raise SystemExit(f"{' '.join(words)} failed")
        return time.perf_counter() - start, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("before")
    parser.add_argument("after")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", choices=COMMANDS)
    args = parser.parse_args()
    for name in [args.only] if args.only else COMMANDS:
        rounds = [
            (*measure(args.before, COMMANDS[name]), *measure(args.after, COMMANDS[name]))
            for _ in range(args.rounds)
        ]
        ratios = [before / after for before, _, after, _ in rounds]
        medians = [statistics.median(column) for column in zip(*rounds, strict=True)]
        print(
            "{}: {:.2f} s and {:.0f}M, then {:.2f} s and {:.0f}M;".format(name, *medians),
            f"{statistics.median(ratios):.2f} times as fast",
            f"({min(ratios):.2f} to {max(ratios):.2f})",
        )


if __name__ == "__main__":
    main()
