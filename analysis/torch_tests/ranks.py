"""What each of two ranks does in test_ranks.py: python ranks.py RANK FOLDER."""

import json
import logging
import sys
from contextlib import nullcontext
from datetime import timedelta
from pathlib import Path

import torch
from loops import adam, gpt, plain_step, train
from mixtures import family_model, language_step, moe_gpt
from torch import distributed
from torch.distributed import fsdp
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import parallel
from torch.nn.parallel import DistributedDataParallel

import depthscope
from depthscope.watching import ranks, streams

RANK, FOLDER = int(sys.argv[1]), Path(sys.argv[2])


def own_half(model, optimizer, batch, watch):
    plain_step(model, optimizer, batch.chunk(2)[RANK], watch)


def accumulating(model, optimizer, batch, watch):
    for index, part in enumerate(batch.chunk(2)[RANK].chunk(2)):
        with nullcontext() if index else model.no_sync():
            loss = model(part) / 2
            loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1e9)
    optimizer.step()
    optimizer.zero_grad()
    if RANK == 0:
        watch.log(loss)


def sharded(mesh=None):
    model, mesh = gpt(), mesh or init_device_mesh("cpu", (2,))
    for part in (*model.h, model):
        fsdp.fully_shard(part, mesh=mesh)
    return model


def sharded_hybrid():
    """The edge between the shards of its q_proj lies within a head."""
    model, mesh = family_model("qwen3_5_moe_text"), init_device_mesh("cpu", (2,))
    for part in (*model.model.layers, model):
        fsdp.fully_shard(part, mesh=mesh)
    return model


def own_half_of_text(model, optimizer, batch, watch):
    language_step(model, optimizer, batch.chunk(2)[RANK], watch)


def weights(model):
    return [getattr(p, "to_local", lambda p=p: p)().tolist() for p in model.parameters()]


def refusal(model):
    try:
        depthscope.watch(model, adam(model), FOLDER / "refused")
    except ValueError as error:
        return str(error)
    return ""


def main():
    torch.set_num_threads(1)
    logging.basicConfig(filename=FOLDER / f"{RANK}.log")
    # Where CI is set, transformers passes on its advice to install faster kernels for DeltaNet.
    logging.getLogger("transformers.integrations.hub_kernels").disabled = True
    distributed.init_process_group("gloo", (FOLDER / "store").as_uri(), rank=RANK, world_size=2)
    results = {}
    hybrid = init_device_mesh("cpu", (2, 1), mesh_dim_names=("copies", "shards"))
    cases = {
        "ddp": (lambda: DistributedDataParallel(gpt()), own_half),
        "accumulating": (lambda: DistributedDataParallel(gpt()), accumulating),
        "compiled": (
            lambda: DistributedDataParallel(torch.compile(gpt(), backend="aot_eager")),
            own_half,
        ),
        "compiled-ddp": (
            lambda: torch.compile(DistributedDataParallel(gpt()), backend="aot_eager"),
            own_half,
        ),
        "fsdp": (sharded, own_half),
        "hsdp": (lambda: sharded(hybrid), own_half),
        "experts": (lambda: DistributedDataParallel(moe_gpt()), own_half),
        "hybrid": (sharded_hybrid, own_half_of_text),
    }
    for name, (make, step) in cases.items():
        model, unwatched = make(), make()
        train(FOLDER / name, step, model=model)
        train(None, step, model=unwatched)
        results[name] = weights(model) == weights(unwatched)
    results["quiet"] = (FOLDER / f"{RANK}.log").read_text()

    def faulty(model, optimizer, batch, watch):
        if RANK == 1 and optimizer.state:
            streams.add_output = None
        own_half(model, optimizer, batch, watch)

    ranks.PATIENCE = timedelta(seconds=3)
    model, unwatched = DistributedDataParallel(gpt()), DistributedDataParallel(gpt())
    train(FOLDER / "fault", faulty, model=model)
    train(None, own_half, model=unwatched)
    results["fault"] = weights(model) == weights(unwatched)

    split = gpt()
    plan = {
        "h.0.mlp.c_fc": parallel.ColwiseParallel(),
        "h.0.mlp.c_proj": parallel.RowwiseParallel(),
    }
    results["tensor"] = refusal(
        parallel.parallelize_module(split, init_device_mesh("cpu", (2,)), plan)
    )
    old = fsdp.FullyShardedDataParallel(gpt(), device_id=torch.device("cpu"), use_orig_params=True)
    results["old"], results["inside old"] = refusal(old), refusal(old.module)
    results["alone"] = refusal(gpt()) if RANK == 0 else ""
    distributed.barrier()
    (FOLDER / f"{RANK}.json").write_text(json.dumps(results))
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
