"""A small GPT, a training loop with the usual variations, and ways to compare what they give."""

import os
import subprocess
from contextlib import nullcontext

import h5py
import numpy as np
import torch
from watch_gpt import GPT

import depthscope

VOCAB, SEQ = 16, 8


def gpt(depth=2, width=16, dtype=torch.float64, seed=0):
    torch.manual_seed(seed)
    return GPT(VOCAB, SEQ, depth, width, heads=2).to(dtype)


def adam(model, lr=1e-2):
    """With a smaller eps, Adam would make steps of the rounding noise in the keys' bias."""
    return torch.optim.Adam(model.parameters(), lr, eps=1e-4)


def batch_at(step, size=8, length=SEQ + 1):
    """Each token is the one before it plus 1 or 2, so the optimum is ln 2."""
    draws = torch.Generator().manual_seed(step)
    jumps = torch.randint(1, 3, (size, length), generator=draws)
    return (jumps.cumsum(1) + torch.randint(VOCAB, (size, 1), generator=draws)) % VOCAB


def plain_step(model, optimizer, batch, watch):
    loss = model(batch)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    watch.log(loss)


class NoWatch:
    def log(self, *_, **__):
        pass


def train(out, step=plain_step, steps=5, model=None, optimizer=None, first=0, **options):
    """Returns the run file, or with `out` of None trains without watching."""
    model = gpt() if model is None else model
    optimizer = optimizer or adam(model)
    watching = depthscope.watch(model, optimizer, out, **options) if out else nullcontext(NoWatch())
    with watching as watch:
        for index in range(first, first + steps):
            step(model, optimizer, batch_at(index), watch)
    return watch.path if out else None


def datasets(path):
    """But for the checksum, which is of one rank's shard."""
    with h5py.File(path) as file:
        return {
            n: d[:]
            for n, d in file.items()
            if isinstance(d, h5py.Dataset) and d.dtype.kind != "O" and n != "weights_checksum"
        }


def attributes(path):
    with h5py.File(path) as file:
        return {n: v.decode() if isinstance(v, bytes) else v for n, v in file.attrs.items()}


def assert_same_statistics(path, reference, tolerance=1e-9, but=()):
    got, want = datasets(path), datasets(reference)
    assert set(got) - set(but) == set(want) - set(but)
    for name in set(want) - set(but):
        scale = max(np.nanmax(np.abs(want[name])), name == "stream_mean")
        np.testing.assert_allclose(got[name], want[name], 0, tolerance * scale, err_msg=name)


def assert_same_bits(model, other):
    for (name, value), twin in zip(
        model.state_dict().items(), other.state_dict().values(), strict=True
    ):
        assert torch.equal(value, twin), name


def command(*arguments):
    done = subprocess.run(
        [os.environ["DEPTHSCOPE_EXECUTABLE"], *map(str, arguments)], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def words(*arguments):
    return " ".join(command(*arguments).split())


def outcome(path):
    (run,) = depthscope.load(path).runs.itertuples()
    return run
