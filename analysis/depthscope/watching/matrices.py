"""Which of our matrices each weight of a branch is."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from torch import nn

from depthscope.watching.anatomy import Unit

USUAL = ("q", "k", "v", "o", "up", "down")

_OF_ATTENTION = {
    "q": "q q_proj wq query q_lin to_q q_attn q_proj_weight",
    "k": "k k_proj wk key k_lin to_k k_proj_weight",
    "v": "v v_proj wv value v_lin to_v v_proj_weight",
    "o": "o o_proj wo out_proj out_lin to_out c_proj",
    "qkv": "qkv qkv_proj c_attn wqkv to_qkv in_proj_weight query_key_value in_proj_qkv",
    "out_gate": "in_proj_z",
    "beta": "in_proj_b",
    "decay": "in_proj_a",
}
_OF_FFN = {
    "router": "router",
    "shared_weight": "shared_expert_gate",
    "gate": "gate gate_proj wi_0",
    "up": "up up_proj fc1 c_fc linear1 wi wi_1 w3",
    "down": "down down_proj fc2 linear2 w2",
    "gate_up": "gate_up_proj",
}
# Beside experts, these name the router.
_ROUTER = re.compile(r"rout(er|ing)|^(w_?g|(w_|moe_)?gat(e|ing)(_net(work)?|_layer|_linear)?)$")
_EXPERT_NUMBER = re.compile(r"(?<=experts\.)[^.]*\d+\.")


class Matrix(NamedTuple):
    """A weight, or of a fused one the entries from `start` to `stop` along `axis`."""

    role: str
    weight: nn.Parameter
    owner: nn.Module
    axis: int = 0
    start: int = 0
    stop: int | None = None
    period: int = 0  # after which those entries repeat, if each head has its own


def _output_axis(matrix: Matrix) -> int:
    """GPT-2's Conv1D stores [in, out], and fused experts store [expert, out, in]."""
    return 1 if type(matrix.owner).__name__ == "Conv1D" else matrix.weight.dim() - 2


def _inputs(matrix: Matrix) -> int:
    return int(matrix.weight.shape[0 if type(matrix.owner).__name__ == "Conv1D" else -1])


def _weights(modules: list[nn.Module], unit: Unit) -> Iterator[tuple[list[str], Matrix]]:
    """Each matrix of these modules, with the parts of its name in the block."""
    inside = {part for module in modules for part in module.modules()}
    for path, owner in unit.module.named_modules():
        for name, weight in owner.named_parameters(recurse=False):
            is_table = isinstance(owner, nn.Embedding) or "bias" in name
            is_filter = isinstance(owner, nn.Conv1d) and owner.groups > 1
            if owner in inside and weight.dim() > 1 and not (is_table or is_filter):
                yield f"{path}.{name}".lower().split("."), Matrix("other", weight, owner)


def _role(path: list[str], names: dict[str, str]) -> str:
    for part in reversed(path):
        for role, known in names.items():
            if part in known.split():
                return role
    return "other"


def _has_experts(found: list[tuple[list[str], Matrix]]) -> bool:
    stacked = (m.weight.dim() == 3 and not isinstance(m.owner, nn.Conv1d) for _, m in found)
    return any("experts" in part for path, _ in found for part in path) or any(stacked)


def _split_gated_query(matrix: Matrix, others: list[Matrix], head: int) -> list[Matrix]:
    """In gated attention, each head's query is followed by the gate of its output."""
    shapes = {other.role: other.weight.shape for other in others}
    is_gated = head and {"k", "v", "o"} <= set(shapes) and shapes["k"] == shapes["v"]
    if not is_gated or shapes["q"][0] != 2 * shapes["o"][-1]:
        return [matrix]
    query = matrix._replace(stop=head, period=2 * head)
    return [query, query._replace(role="out_gate", start=head, stop=2 * head)]


def _split(path: list[str], matrix: Matrix, others: list[Matrix], head: int) -> list[Matrix]:
    """The last matrix of the branch shows how wide the first part of a fused one is."""
    if matrix.role == "q":
        return _split_gated_query(matrix, others, head)
    # GPT-NeoX, Falcon and BLOOM interleave q, k and v by head, so theirs stays whole.
    if "query_key_value" in path:
        return [matrix]
    roles = {other.role: other for other in others}
    last = roles.get("o" if matrix.role == "qkv" else "down")
    if matrix.role not in ("qkv", "gate_up") or last is None or "q" in roles:
        return [matrix]
    axis = _output_axis(matrix)
    first, size = _inputs(last), matrix.weight.shape[axis]
    if matrix.role == "gate_up":
        parts, edges, fits = ["gate", "up"], [0, first, size], size == 2 * first
    elif "in_proj_qkv" in path:  # In Gated DeltaNet, q is as wide as k.
        parts, edges = ["q", "k", "v"], [0, (size - first) // 2, size - first, size]
        fits = first < size
    else:
        parts, edges = ["q", "k", "v"], [0, first, (first + size) // 2, size]
        fits = first < size <= 3 * first
    if not fits:
        return [matrix]
    return [
        matrix._replace(role=role, axis=axis, start=start, stop=stop)
        for role, start, stop in zip(parts, edges, edges[1:], strict=False)
    ]


def matrices_of(unit: Unit, kind: str) -> list[Matrix]:
    """Where names do not tell, a branch's last matrix is its output, and its first is `up`."""
    modules = [module for own, module in unit.branches if own == kind]
    found = list(_weights(modules, unit))
    is_known_branch = len(unit.layers) == 1 or any(own != "ffn" for own, _ in unit.branches)
    names = _OF_ATTENTION if kind != "ffn" else _OF_FFN
    roles = [_role(path, names if is_known_branch else _OF_ATTENTION | names) for path, _ in found]
    has_experts = kind == "ffn" and _has_experts(found)
    for index, (path, matrix) in enumerate(found):
        is_shared = has_experts and any(part.startswith("shared") for part in path)
        is_expert = is_shared or matrix.weight.dim() > 2 or any("experts" in p for p in path)
        if has_experts and not is_expert and any(map(_ROUTER.search, path)):
            roles[index] = "router"
        elif "w1" in path:
            roles[index] = "gate" if any("w3" in other for other, _ in found) else "up"
        if is_shared and roles[index] != "shared_weight":
            roles[index] = f"shared_{roles[index]}"
    if found and is_known_branch:
        unnamed = [index for index, role in enumerate(roles) if role == "other"]
        last = "down" if kind == "ffn" else "o"
        outputs = [i for i in unnamed if found[i][0][-2] in ("c_proj", "wo", "proj")]
        if last not in roles and unnamed:
            for index in outputs or unnamed[-1:]:
                roles[index] = last
        if kind == "ffn" and not {"up", "gate_up"} & set(roles) and "other" in roles:
            roles[roles.index("other")] = "up"
    # What is known of one expert's matrix holds for those of the others.
    keys = [_EXPERT_NUMBER.sub("", ".".join(path)) for path, _ in found]
    known = {key: role for key, role in zip(keys, roles, strict=True) if role != "other"}
    whole = [m._replace(role=known.get(k, "other")) for k, (_, m) in zip(keys, found, strict=True)]
    head = getattr(modules[0], "head_dim", 0) if modules else 0
    return [
        part
        for (path, _), matrix in zip(found, whole, strict=True)
        for part in _split(path, matrix, whole, head)
    ]


def router_of(unit: Unit) -> list[tuple[nn.Module, str]] | None:
    """The owner and name of each of the router's matrices. Experts may have none that is known."""
    router = [
        (matrix.owner, name)
        for matrix in matrices_of(unit, "ffn")
        for name, weight in matrix.owner.named_parameters(recurse=False)
        if matrix.role == "router" and weight is matrix.weight
    ]
    found = _weights([module for kind, module in unit.branches if kind == "ffn"], unit)
    return router if router or any("experts" in path for path, _ in found) else None


def output_module(unit: Unit, kind: str) -> nn.Module | None:
    """The innermost module that computes the branch's whole output, before any residual sum."""
    last = ("o", "down", "shared_down", "router")
    owners = {m.owner for m in matrices_of(unit, kind) if m.role in last}
    found = None
    for own, branch in unit.branches:
        for module in branch.modules() if own == kind and owners else ():
            if owners <= set(module.modules()) and not isinstance(module, nn.ModuleList):
                found = module
                if isinstance(module, nn.MultiheadAttention):  # It never calls its out_proj.
                    break
    return found
