"""Follows the residual stream through one call of a block, and finds it between the sublayers."""

from dataclasses import dataclass, field
from functools import partial

from torch import Tensor, nn

from depthscope.watching import experts, streams
from depthscope.watching.anatomy import Unit, is_norm
from depthscope.watching.hooks import Guard, measuring
from depthscope.watching.routing import RouterMode
from depthscope.watching.streams import Tokens
from depthscope.watching.sums import WHOLE_MODEL, Sums
from depthscope.watching.weights import Place


@dataclass(eq=False)
class Pass:
    """One forward pass. It counts only if a gradient comes back, which leaves out evaluation."""

    guard: Guard
    outer_call: int  # the number of the model's call in which it began, or -1
    collected: list[Tensor] | None  # a list gets the streams whose gradient is wanted
    sums: Sums = field(default_factory=Sums)
    of_head: dict[str, Sums] = field(default_factory=dict)  # later modules replace these
    tokens: dict[str, Tokens] = field(default_factory=dict)  # by stack
    last_unit: Unit | None = None
    has_gradient: bool = False

    def await_gradient(self, stream: Tensor, tokens: Tokens, layer: int) -> None:
        def add(gradient: Tensor | None) -> None:
            if gradient is not None:
                self.has_gradient = True
                with measuring():
                    streams.add_moments(self.sums, "gradient", layer, *tokens.arranged(gradient))

        stream.register_hook(partial(self.guard, add))
        if self.collected is not None:
            self.collected.append(stream)

    def set_head(self, name: str, values: Tensor) -> None:
        """Takes the head's `input` or its `logits`."""
        assert self.last_unit
        tokens, sums = self.tokens[self.last_unit.stack], Sums()
        self.of_head[name] = sums
        with measuring():
            if name == "input":
                streams.add_head_input(sums, *tokens.arranged(values))
            else:
                streams.add_logits(sums, *tokens.arranged(values.amax(-1, keepdim=True)))


class Visit:
    """Checkpointing repeats a visit in the backward pass, where it is only for the gradients.

    It notes in `places` the sublayer to which each module outside the branches belongs.
    """

    def __init__(
        self, unit: Unit, one: Pass, stream: Tensor, places: dict[nn.Module, Place], is_repeat: bool
    ) -> None:
        self.unit, self.is_repeat = unit, is_repeat
        self.tokens = one.tokens[unit.stack]
        self.router: RouterMode | None = None
        self._pass, self._input, self._places = one, stream, places
        self._layer = unit.first_layer  # the sublayer under way
        self._directions: Tensor | None = None  # of its input
        self._style = ""  # the first branch reads the stream itself ("post"), or a norm ("pre")
        self._last_norm: tuple[nn.Module, Tensor] | None = None  # outside a branch, with its input
        self._norm_inputs: list[tuple[nn.Module, Sums]] = []

    def begin(self, x: Tensor) -> None:
        with measuring():
            self._directions = streams.directions(self.tokens.arranged(x)[0])

    def place(self, module: nn.Module) -> None:
        if not self.is_repeat:
            self._places[module] = self._layer

    def enter_norm(self, norm: nn.Module, x: Tensor, is_in_branch: bool) -> None:
        if not is_in_branch:
            self.place(norm)
            self._last_norm = norm, x
        if not self.is_repeat and x.shape[-1] == self._input.shape[-1]:
            self._norm_inputs.append((norm, sums := Sums()))
            with measuring():
                streams.add_norm_input(sums, WHOLE_MODEL, *self.tokens.arranged(x))

    def enter_branch(self, kind: str, branch: nn.Module, x: Tensor | None) -> None:
        """The stream between two sublayers is the input of the next branch, or of its norm.

        Parallel branches have no such stream, and a norm that is no module hides it.
        """
        layer = self.unit.layers[kind]
        if layer == self.unit.first_layer and not self._style:
            self._style = "post" if x is self._input else "pre" if self._last_norm else "unknown"
            self._last_norm = None
        elif layer > self._layer and self._style:
            if self._style == "pre" and self._last_norm:
                norm, x = self._last_norm
                self._places[norm] = layer
            elif self._style != "post" and not any(map(is_norm, branch.children())):
                x = None
            if x is not None and x is not self._input and x.numel() == self._input.numel():
                self._end_sublayer(x, [x])
            self._layer, self._last_norm = layer, None

    def after_branch(self, layer: int, output: Tensor) -> None:
        if not self.is_repeat:
            with measuring():
                streams.add_moments(self._pass.sums, "branch", layer, *self.tokens.arranged(output))

    def end(self, x: Tensor, used: list[Tensor]) -> None:
        """The statistics see `x`, which is made of the streams `used`."""
        self._layer = self.unit.last_layer
        self._end_sublayer(x, used)
        if self.router and (routing := self.router.routing()):
            with measuring():
                experts.add_routing(self._pass.sums, self.unit.layers["ffn"], routing, self.tokens)
        last_norms = {self._places[norm]: sums for norm, sums in self._norm_inputs}
        for layer, sums in last_norms.items():
            self._pass.sums.merge(sums, int(layer))

    def _end_sublayer(self, x: Tensor, used: list[Tensor]) -> None:
        for stream in used:
            if stream.requires_grad and not (self.is_repeat and stream is self._input):
                self._pass.await_gradient(stream, self.tokens, self._layer)
        if not self.is_repeat:
            with measuring():
                self._directions = streams.add_output(
                    self._pass.sums, self._layer, *self.tokens.arranged(x), self._directions
                )
