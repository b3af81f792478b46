"""A message on its arguments, as one step of autograd. Its backward is another, so any order works."""

from dataclasses import dataclass, field, replace
from typing import Any

import torch
from tilewright._fuse.nodes import Node, Operation, Place, expect_unchanged
from tilewright._fuse.program import Arguments, Edges, Message, Program
from tilewright._fuse.regions import Region
from tilewright._fuse.stand_ins import FREED
from tilewright._torch_internals import has_storage, keeps_graph, will_execute
from torch import Tensor


@dataclass(eq=False, slots=True)
class Application:
    message: Message
    edges: Edges
    allows_tf32: bool
    inputs: list[Node]
    varied: list[bool]  # for each input, whether the results have a derivative for it
    numbers: list[float]
    # Only of a forward: its program, and the tapped operations in it, with their instructions and places.
    program: Program | None = None
    taps: dict[Operation, tuple[int, Place]] = field(default_factory=dict)

    @staticmethod
    def of(region: Region, edges: Edges) -> "Application":
        program = region.program
        varied = [x.tensor.requires_grad and n in program.varied for n, x in enumerate(region.inputs)]
        made = Application(
            program.message, edges, region.allows_tf32(), region.inputs, varied, region.numbers, program
        )
        for node in region.nodes:
            if node.is_tapped and region.position_of(node) in program.active and node not in region.results:
                made.taps[node] = region.position_of(node), region.place_of(node)
        return made

    def arguments(self) -> Arguments:
        return Arguments(self.edges, self.allows_tf32, [x.tensor for x in self.inputs], self.numbers)

    def sources(self) -> list[Node]:
        """What autograd may pass a gradient to. A node that both ends read is two inputs, and one source."""
        varied = (x for x, is_varied in zip(self.inputs, self.varied, strict=True) if is_varied)
        return [*dict.fromkeys(varied), *self.taps]

    def apply(self) -> tuple[Tensor, ...]:
        if not (torch.is_grad_enabled() and any(self.varied)):
            with torch.no_grad():
                return tuple(self.message.run(self.arguments()))
        tensors = [
            x.stand_in if isinstance(x, Operation) and x in self.taps else x.tensor for x in self.sources()
        ]
        return _Step.apply(self, *tensors)

    def narrowed(self, results: list[int]) -> "Application":
        """The same with those results alone, and with each tap that has been computed as a further input."""
        assert self.program is not None
        cuts = {x: own for x, own in self.taps.items() if x.is_done and x.is_tapped}
        if not cuts and len(results) == len(self.program.results):
            return self
        program = self.program.narrowed(dict(cuts.values()), results)
        varied = [
            is_varied and n in program.varied
            for n, is_varied in enumerate([*self.varied, *[True] * len(cuts)])
        ]
        return replace(self, message=program.message, inputs=[*self.inputs, *cuts], varied=varied)

    def vjp(self, varied: tuple[int, ...], grads: list[Tensor]) -> "Application":
        return Application(
            self.message.vjp(varied, len(grads)),
            self.edges,
            self.allows_tf32,
            [*map(Node, grads), *self.inputs],
            [*(x.requires_grad for x in grads), *self.varied],
            self.numbers,
        )


class _Step(torch.autograd.Function):
    """It keeps nodes, not saved tensors, since those outlast a write to an input, as a gather would."""

    @staticmethod
    def forward(ctx: Any, application: Application, *_: Tensor) -> tuple[Tensor, ...]:
        ctx.application = application
        ctx.set_materialize_grads(application.program is None)
        ctx.varied = tuple(n for n, is_varied in enumerate(application.varied) if is_varied)
        results, ctx.residuals = application.message.record(ctx.varied, application.arguments())
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *all_grads: Tensor | None) -> tuple[Tensor | None, ...]:
        whole, residuals = ctx.application, ctx.residuals
        if not keeps_graph():
            ctx.application = ctx.residuals = None
        grads = {n: grad for n, grad in enumerate(all_grads) if grad is not None}
        if not grads:
            return (None,) * len(ctx.needs_input_grad)
        if whole is None:
            raise RuntimeError(FREED)
        forward = whole if whole.program is None else whole.narrowed(list(grads))
        expect_unchanged(forward.inputs)
        sources = whole.sources()
        wanted = {x for x, (node, _) in zip(sources, ctx.next_functions, strict=True) if will_execute(node)}
        varied = tuple(n for n, x in enumerate(forward.inputs) if forward.varied[n] and x in wanted)
        residuals = residuals if forward is whole and varied == ctx.varied else None
        found = _gradients(forward, varied, residuals, list(grads.values())) if varied else ()
        gradients: dict[Node, Tensor] = {}
        for n, gradient in zip(varied, found, strict=True):
            x = forward.inputs[n]
            gradients[x] = gradients[x] + gradient if x in gradients else gradient
        return None, *map(gradients.get, sources)


def _gradients(
    forward: Application, varied: tuple[int, ...], residuals: list[Tensor] | None, grads: list[Tensor]
) -> tuple[Tensor, ...]:
    if not all(map(has_storage, grads)):  # They are batched.
        return tuple(forward.message.backward_in_torch(varied, forward.arguments(), grads))
    if residuals is None or torch.is_grad_enabled():
        return forward.vjp(varied, grads).apply()
    return tuple(forward.message.backward(varied, forward.arguments(), residuals, grads))
