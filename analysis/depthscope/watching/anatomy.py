"""Finds a model's blocks, and the branches in each, from the names and classes of its modules."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from torch import nn

_LISTS = (nn.ModuleList, nn.Sequential, nn.ModuleDict)
_TABLES = (nn.Embedding, nn.EmbeddingBag)
_ATTENTION = re.compile(r"attn|attention|^(sa|mha|att)$", re.IGNORECASE)
_CROSS = re.compile(r"cross|encoder_attn|encdec|multihead_attn|src_attn", re.IGNORECASE)
_SUBLAYERS = (("attn", "ffn"), ("attn", "cross", "ffn"))

Branch = tuple[str, nn.Module]  # its kind, and one of its modules
Named = tuple[str, list[nn.Module]]  # a list of blocks, with its name in the model


@dataclass(eq=False)
class Unit:
    """A module that takes the residual stream and returns it: a block, or a single sublayer."""

    module: nn.Module
    stack: str
    branches: list[Branch]
    layers: dict[str, int] = field(default_factory=dict)  # the layer of each kind of branch

    @property
    def first_layer(self) -> int:
        return min(self.layers.values())

    @property
    def last_layer(self) -> int:
        return max(self.layers.values())


@dataclass(frozen=True)
class Layer:
    stack: str
    block: int
    kind: str  # attn, cross or ffn, or block if the sublayers cannot be told apart


def has_matrix(module: nn.Module) -> bool:
    owners = (part for part in module.modules() if not isinstance(part, _TABLES))
    return any(p.dim() > 1 for part in owners for p in part.parameters(recurse=False))


def is_norm(module: nn.Module) -> bool:
    return "Norm" in type(module).__name__ and not has_matrix(module)


def uncompiled(module: nn.Module) -> nn.Module:
    return getattr(module, "_orig_mod", module)


def _is_composite(module: nn.Module) -> bool:
    return any(map(has_matrix, module.children()))


def _is_attention(name: str, module: nn.Module) -> bool:
    """A class such as ResidualAttentionBlock is more than attention."""
    kind = type(module).__name__
    is_named = _ATTENTION.search(name) or (
        _ATTENTION.search(kind) and not kind.endswith(("Block", "Layer"))
    )
    return bool(is_named) and _is_composite(module) and not isinstance(module, nn.ModuleList)


def _exported_kind(module: nn.Module) -> str | None:
    """The sublayers that `depthscope schemes --torch` prints state their kind."""
    return getattr(getattr(module, "p", None), "kind", None) if hasattr(module, "f") else None


def _branches(module: nn.Module) -> Iterator[Branch]:
    if kind := _exported_kind(module):
        yield kind, module.f
        return
    for name, child in module.named_children():
        if _is_attention(name, child):
            yield "cross" if _CROSS.search(f"{name} {type(child).__name__}") else "attn", child
        elif isinstance(child, nn.ModuleList) or _has_attention(child):
            yield from _branches(child)
        elif has_matrix(child):
            yield "ffn", child


def _has_attention(module: nn.Module) -> bool:
    parts = module.named_modules()
    return any(name and _is_attention(name.rpartition(".")[2], part) for name, part in parts)


def _kinds(branches: list[Branch]) -> tuple[str, ...]:
    """A feed-forward branch may consist of several modules."""
    attention = sorted(kind for kind, _ in branches if kind != "ffn")
    return (*attention, *["ffn"] * (len(attention) < len(branches)))


def _lists(model: nn.Module) -> Iterator[Named]:
    """Each list's modules that could be blocks, without an embedding or a head at its ends."""
    for name, container in model.named_modules():
        if not isinstance(container, _LISTS):
            continue
        items = [
            item
            for item in map(uncompiled, container.children())
            if _is_composite(item)
            and not isinstance(item, (nn.ModuleList, nn.ModuleDict))
            and not _is_attention("", item)
        ]
        kinds = [type(item) for item in items]
        items = [i for i in items if kinds.count(type(i)) > 1 or _has_attention(i)]
        if items:
            yield name, items


def _holds_whole_blocks(module: nn.Module) -> bool:
    items = (item for _, items in _lists(module) for item in items)
    return any(_exported_kind(i) or _kinds(list(_branches(i))) in _SUBLAYERS for i in items)


def _size(blocks: Iterable[nn.Module]) -> tuple[int, int]:
    parameters = [p for block in blocks for p in block.parameters()]
    return sum(p.numel() for p in parameters if p.requires_grad), sum(p.numel() for p in parameters)


def _stacks(model: nn.Module) -> list[Named]:
    """The outermost lists of blocks. The lists of a model in stages, such as Swin, form one."""
    stacks: dict[str, list[nn.Module]] = defaultdict(list)
    taken: list[str] = []
    has_attention = _has_attention(model)
    for name, items in _lists(model):
        if name.startswith(tuple(taken)) or any(map(_holds_whole_blocks, items)):
            continue
        if not has_attention or any(_has_attention(i) or _exported_kind(i) for i in items):
            taken.append(f"{name}." if name else "")
            stacks[re.sub(r"\d+", "*", name)] += items
    return list(stacks.items())


class Anatomy:
    """`units` and `layers` are in the order of the forward pass, with an encoder's first."""

    def __init__(self, model: nn.Module, blocks: Iterable[nn.Module] | None = None) -> None:
        self.model = model
        self.units: list[Unit] = []
        self.layers: list[Layer] = []
        self.remark = ""
        for stack, modules in self._found() if blocks is None else self._given(blocks):
            self._add_stack([Unit(m, stack, list(_branches(m))) for m in modules])
        self.blocks = self.layers[-1].block + 1
        # A printed module with several streams says how they are to be measured.
        self.observers = {
            sublayer: stack.final
            for stack in model.modules()
            if hasattr(getattr(stack, "final", None), "observed_streams")
            for sublayer in stack.sublayers
        }

    def _given(self, blocks: Iterable[nn.Module]) -> list[Named]:
        listed = list(blocks.values() if isinstance(blocks, nn.ModuleDict) else blocks)
        if not listed or not set(self.model.modules()).issuperset(listed):
            raise ValueError("blocks= must be a list of one or more of the model's own modules")
        if any(isinstance(block, (nn.ModuleList, nn.ModuleDict)) for block in listed):
            raise ValueError("each of blocks= must take the residual stream and return it")
        return [("decoder", list(dict.fromkeys(map(uncompiled, listed))))]

    def _found(self) -> list[Named]:
        stacks = _stacks(self.model)
        if not stacks:
            raise ValueError(
                f"depthscope finds no list of blocks in {type(self.model).__name__}. Pass blocks=, "
                "the modules that each take the residual stream and return it."
            )
        crossing = [any(k == "cross" for m in s for k, _ in _branches(m)) for _, s in stacks]
        if sorted(crossing) == [False, True]:
            encoder, decoder = reversed(stacks) if crossing[0] else stacks
            return [("encoder", encoder[1]), ("decoder", decoder[1])]
        name, largest = max(stacks, key=lambda stack: _size(stack[1]))
        if len(stacks) > 1:
            self.remark = f"Of the model's stacks, only {name} was watched; blocks= picks another."
        return [("decoder", largest)]

    def _add_stack(self, units: list[Unit]) -> None:
        kinds = [_kinds(unit.branches) for unit in units]
        flat = tuple(kind for own in kinds for kind in own)
        patterns = [p for p in _SUBLAYERS if flat and flat == p * (len(flat) // len(p))]
        is_regular = bool(patterns) and len({len(own) for own in kinds}) == 1
        first = len(self.layers)
        for index, (unit, own) in enumerate(zip(units, kinds, strict=True)):
            if not is_regular:
                unit.layers = dict.fromkeys(("attn", "cross", "ffn"), len(self.layers))
                self.layers.append(Layer(unit.stack, index, "block"))
                continue
            for kind in own:
                block = (len(self.layers) - first) // len(patterns[0])
                unit.layers[kind] = len(self.layers)
                self.layers.append(Layer(unit.stack, block, kind))
        self.units += units

    def ancestors(self) -> list[nn.Module]:
        """The modules around the blocks."""
        units = {unit.module for unit in self.units}
        around = (m for m in self.model.modules() if uncompiled(m) not in units)
        return [module for module in around if not units.isdisjoint(module.modules())]

    def outside(self) -> dict[nn.Module, str]:
        """The modules that are in no block, with their names."""
        inside = {part for unit in self.units for part in unit.module.modules()}
        return {m: name for name, m in self.model.named_modules() if m not in inside}
