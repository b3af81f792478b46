"""The place in autograd's graph of each operation that is put off.

A message skips the operations inside it, and a result that torch computes has a history of its own. So as a
rule no gradient comes this way. It does where an operation is *tapped*: where its value went into a message,
an autograd function or TorchScript, while the user's code could still ask for its gradient. If that code then
uses the value, it gets the stand-in, filled with data.
"""

from typing import TYPE_CHECKING, Any

import torch
from tilewright._fuse.nodes import Node, Operation, Recipe, cone, expect_unchanged, pending
from tilewright._recompute import pull_back
from tilewright._torch_internals import keeps_graph, without_functions
from torch import Tensor

if TYPE_CHECKING:
    from tilewright._fuse.scope import Scope

FREED = (
    "Trying to backward through a fused message a second time, after its tensors have been freed. "
    "Specify retain_graph=True the first time."
)


def give_stand_in(scope: "Scope", node: Operation) -> Tensor:
    """That of a view is a view, so that autograd follows an update in place from one alias to the others."""
    node.awaited = pending(node.operands)
    tensors = [x.stand_in if type(x) is Operation and not x.is_done else x.tensor for x in node.operands]
    if node.recipe.alias is not None:
        stand_in = node.stand_in = node.recipe.alias.call(tensors)
    else:
        stand_in = node.stand_in = _StandIn.apply((scope, node.recipe, node.operands), *tensors)
    return stand_in


def renew_stand_ins(scope: "Scope") -> None:
    """Those that lead to the stand-in of an operand which has since got a history of its own."""
    renewed: set[Operation] = set()
    for node in cone([x for x in scope.held() if x.stand_in is not None]):
        is_stale = any(x in renewed or (x.is_done and not x.is_tapped) for x in node.awaited)
        if is_stale and not node.is_tapped:
            renewed.add(node)
            with node.recipe.modes.restored(node.recipe.device.type):
                stand_in = give_stand_in(scope, node)
                if (holder := node.holder()) is not None:
                    holder.refollow(stand_in)


def tap(nodes: list[Operation]) -> None:
    for node in nodes:
        if node.stand_in is not None and node.holder() is not None:
            node.is_tapped = True
            while node.recipe.alias is not None and (viewed := pending(node.operands[:1])):
                node = viewed[0]
                node.is_tapped = True


class _StandIn(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, origin: tuple["Scope", Recipe, list[Node]], *_: Tensor | None) -> Tensor:
        ctx.origin = origin
        ctx.set_materialize_grads(False)
        return origin[1].blank.data  # which has a version counter of its own

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> tuple[Tensor | None, ...]:
        origin = ctx.origin
        ctx.origin = origin if keeps_graph() else None
        gradients: dict[int, Tensor] = {}
        if grad is not None:
            if origin is None:
                raise RuntimeError(FREED)
            scope, recipe, operands = origin
            scope.force(operands, "the gradient of a value inside a message")
            with without_functions():
                expect_unchanged(operands)
                varied = [n for n, is_needed in enumerate(ctx.needs_input_grad[1:]) if is_needed]
                found = pull_back(lambda own: [recipe.run(own)], [x.tensor for x in operands], varied, [grad])
            gradients = dict(zip(varied, found, strict=True))
        return None, *map(gradients.get, range(len(ctx.needs_input_grad) - 1))
