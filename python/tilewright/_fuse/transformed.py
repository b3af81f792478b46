"""A fused call under `torch.func`, whose transforms leave no place for stand-ins."""

import contextlib
from typing import Any

import torch
from tilewright._fuse.nodes import End, Operation, expect_unchanged
from tilewright._fuse.operator import describe, transformed_message
from tilewright._fuse.regions import REUSE, Region
from tilewright._fuse.scope import Scope
from tilewright._torch_internals import transforms
from torch import Tensor


def is_fusable_transform() -> bool:
    """Under `forward_ad`, an autograd function would find no tangent on a value that is put off."""
    names = transforms()
    return bool(names) and {"Grad", "Jvp", "Vmap"}.issuperset(names)


def _modes() -> tuple[Any, ...]:
    """`no_grad` stops gradients but not tangents, which a message could not tell apart."""
    return transforms(), torch.is_grad_enabled()


class TransformedScope(Scope):
    is_transformed = True

    def __init__(self, min_edges: int | None) -> None:
        super().__init__(min_edges)
        self._home = _modes()
        self._is_bypassed = self._has_written = False

    def is_at_home(self) -> bool:
        return _modes() == self._home

    def _at_home(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def bypass(self, nodes: list[Operation]) -> None:
        self._is_bypassed = True
        raise RuntimeError(
            "fuse: under torch.func, a value on edges cannot go to TorchScript or to a further transform "
            "after an update in place"
        )

    def may_start_again(self) -> bool:
        """`torch.func` asks for pure functions, but lets them update tensors."""
        return self._is_bypassed and not self._has_written

    def before_write(self, tensor: Tensor) -> int:
        self._has_written = True
        return super().before_write(tensor)

    def let_go(self, value: Any) -> None:
        """Each message has taken copies."""

    def _pass_message(self, results: list[Operation], nodes: list[Operation], ends: list[End]) -> bool:
        # The user's code may yet ask for the gradient of what it holds.
        if held := [x for x in nodes if x.holder() is not None and x not in results]:
            self.force(held, REUSE)
            return True
        edges, sides = self.preparation.edges_between(ends, sorts=False)
        region, model = Region(results, nodes, sides), results[-1].recipe
        expect_unchanged(region.inputs)
        varied = region.program.varied
        with model.modes.restored(model.device.type):
            tensors = [x.tensor if n in varied else x.tensor.detach() for n, x in enumerate(region.inputs)]
            # A backward reads these, and the user's code may update them, as it could after a gather.
            values = transformed_message(describe(region), *edges, [x.clone() for x in tensors])
        self._settle_message(region, edges, values)
        return True
