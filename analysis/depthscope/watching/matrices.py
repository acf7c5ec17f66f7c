"""Which of our matrices each weight of a branch is."""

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
    "qkv": "qkv qkv_proj c_attn wqkv to_qkv in_proj_weight query_key_value",
}
_OF_FFN = {
    "router": "router shared_expert_gate",
    "gate": "gate gate_proj wi_0",
    "up": "up up_proj fc1 c_fc linear1 wi wi_1 w3",
    "down": "down down_proj fc2 linear2 w2",
    "gate_up": "gate_up_proj",
}


class Matrix(NamedTuple):
    """A weight, or of a fused one the entries from `start` to `stop` along `axis`."""

    role: str
    weight: nn.Parameter
    owner: nn.Module
    axis: int = 0
    start: int = 0
    stop: int | None = None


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
            if owner in inside and weight.dim() > 1 and not is_table:
                yield f"{path}.{name}".lower().split("."), Matrix("other", weight, owner)


def _role(path: list[str], names: dict[str, str]) -> str:
    for part in reversed(path):
        for role, known in names.items():
            if part in known.split():
                return role
    return "other"


def _split(matrix: Matrix, others: list[Matrix]) -> list[Matrix]:
    """The last matrix of the branch shows how wide the first part of a fused one is."""
    roles = {other.role: other for other in others}
    last = roles.get("o" if matrix.role == "qkv" else "down")
    if matrix.role not in ("qkv", "gate_up") or last is None or "q" in roles:
        return [matrix]
    axis = _output_axis(matrix)
    first, size = _inputs(last), matrix.weight.shape[axis]
    if matrix.role == "gate_up":
        parts, edges, fits = ["gate", "up"], [0, first, size], size == 2 * first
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
    found = list(_weights([module for own, module in unit.branches if own == kind], unit))
    is_known_branch = len(unit.layers) == 1 or any(own != "ffn" for own, _ in unit.branches)
    names = _OF_ATTENTION if kind != "ffn" else _OF_FFN
    roles = [_role(path, names if is_known_branch else _OF_ATTENTION | names) for path, _ in found]
    has_experts = any("experts" in path for path, _ in found)
    for index, (path, _) in enumerate(found):
        if has_experts and "gate" in path and not any("expert" in part for part in path):
            roles[index] = "router"
        elif "w1" in path:
            roles[index] = "gate" if any("w3" in other for other, _ in found) else "up"
    if found and is_known_branch:
        unnamed = [index for index, role in enumerate(roles) if role == "other"]
        last = "down" if kind == "ffn" else "o"
        outputs = [i for i in unnamed if found[i][0][-2] in ("c_proj", "wo", "proj")]
        if last not in roles and unnamed:
            for index in outputs or unnamed[-1:]:
                roles[index] = last
        if kind == "ffn" and not {"up", "gate_up"} & set(roles) and "other" in roles:
            roles[roles.index("other")] = "up"
    whole = [matrix._replace(role=role) for role, (_, matrix) in zip(roles, found, strict=True)]
    # GPT-NeoX, Falcon and BLOOM interleave q, k and v by head, so theirs stays whole.
    return [
        part
        for (path, _), matrix in zip(found, whole, strict=True)
        for part in ([matrix] if "query_key_value" in path else _split(matrix, whole))
    ]


def output_module(unit: Unit, kind: str) -> nn.Module | None:
    """The innermost module that computes the branch's whole output, before any residual sum."""
    owners = {m.owner for m in matrices_of(unit, kind) if m.role in ("o", "down")}
    found = None
    for own, branch in unit.branches:
        for module in branch.modules() if own == kind and owners else ():
            if owners <= set(module.modules()) and not isinstance(module, nn.ModuleList):
                found = module
                if isinstance(module, nn.MultiheadAttention):  # It never calls its out_proj.
                    break
    return found
