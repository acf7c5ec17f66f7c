"""The ways of training that cannot be watched. They would give wrong numbers, or none."""

from collections.abc import Sequence

import torch
from torch import nn
from torch.optim import Optimizer

from depthscope.watching.weights import is_sharded

_WRAPPERS = {
    "FullyShardedDataParallel": "FSDP 1 (FullyShardedDataParallel); fully_shard is supported",
    "DeepSpeedEngine": "DeepSpeed",
    "DataParallel": "nn.DataParallel; DistributedDataParallel is supported",
}


def _unsupported(model: nn.Module, optimizers: Sequence[Optimizer]) -> str | None:
    for module in model.modules():
        if isinstance(module, torch.jit.ScriptModule):
            return "TorchScript"
        for kind in type(module).__mro__:
            if kind.__name__ in _WRAPPERS:
                return _WRAPPERS[kind.__name__]
    if any("deepspeed" in str(type(optimizer)).lower() for optimizer in optimizers):
        return _WRAPPERS["DeepSpeedEngine"]
    parameters = list(model.parameters())
    for parameter in parameters:
        if hasattr(parameter, "ds_id"):
            return _WRAPPERS["DeepSpeedEngine"]
        if hasattr(parameter, "_fsdp_flattened") or hasattr(parameter, "_is_flat_param"):
            return _WRAPPERS["FullyShardedDataParallel"]
        if getattr(parameter, "tensor_model_parallel", False):
            return "Megatron's tensor parallelism"
    if not any(map(is_sharded, parameters)):
        return None
    ranks = torch.distributed.get_world_size()
    is_fsdp = any(hasattr(module, "unshard") for module in model.modules())
    for parameter in filter(is_sharded, parameters):
        *copies, shards = parameter.placements
        is_plain = shards.is_shard(0) and all(placement.is_replicate() for placement in copies)
        if not (is_fsdp and is_plain and parameter.device_mesh.size() == ranks):
            return "tensor, expert or pipeline parallelism, or FSDP that shards other axes than 0"
    if not all(map(is_sharded, parameters)):
        return "FSDP on a part of the model; call fully_shard on the whole model too"
    return None


def refuse_unsupported(model: nn.Module, optimizers: Sequence[Optimizer]) -> None:
    if name := _unsupported(model, optimizers):
        raise ValueError(f"depthscope cannot watch a model under {name}")
    if not optimizers or not all(isinstance(optimizer, Optimizer) for optimizer in optimizers):
        raise TypeError("depthscope.watch needs a torch.optim.Optimizer, or a list of them")
    trained = {p for o in optimizers for group in o.param_groups for p in group["params"]}
    if trained.isdisjoint(model.parameters()):
        raise ValueError("the optimizer has none of the model's parameters")
