"""The tensor that the user's code holds for an operation that is put off."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any
from weakref import ref

import torch
from tilewright._fuse.nodes import Operation
from tilewright._fuse.stand_ins import give_stand_in
from tilewright._fuse.writes import writes_first_argument, written_by
from tilewright._nested import leaves, map_leaves
from tilewright._torch_internals import (
    applier_of,
    is_in_autograd_function,
    keeping_version,
    make_wrapper,
    not_compiled,
    without_functions,
    without_transforms,
)
from torch import Tensor

if TYPE_CHECKING:
    from tilewright._fuse.scope import Scope

_PROPERTIES = "shape ndim dtype device layout is_cuda is_cpu is_meta is_sparse is_nested requires_grad"
_METHODS = "size dim ndimension numel nelement __len__ is_floating_point is_complex element_size get_device"
# What it answers without its data.
METADATA = frozenset(
    [getattr(Tensor, name).__get__ for name in _PROPERTIES.split()]
    + [getattr(Tensor, name) for name in _METHODS.split()]
    + [torch.numel, torch.is_floating_point, torch.is_complex]
)


class Deferred(Tensor):
    """Has a node until that is computed. From then on it stands for the result."""

    scope: "Scope"
    node: Operation | None = None
    result: Tensor

    @staticmethod
    def of(scope: "Scope", node: Operation) -> "Deferred":
        made: Deferred = make_wrapper(Deferred, node.recipe.shape, node.recipe.dtype, node.recipe.device)
        made.scope = scope
        made.rebind(node)
        return made

    def rebind(self, node: Operation) -> None:
        if self.node is not None:
            self.node.deferred = None
        self.node, node.deferred = node, ref(self)
        if self.scope.is_transformed:
            with without_transforms():
                self.requires_grad = node.recipe.requires_grad
        elif node.recipe.requires_grad:
            _follow_at_once(self, give_stand_in(self.scope, node))

    def follow(self, tensor: Tensor) -> None:
        """An autograd function or TorchScript takes a history without asking. This leads it to `tensor`."""
        with without_functions():
            if self.shape != tensor.shape:  # after `unsqueeze_`, say
                self.data = make_wrapper(Deferred, tensor.shape, tensor.dtype, tensor.device)
        if tensor.requires_grad and not self.scope.is_transformed:
            with torch.enable_grad():
                _Follow.apply(self, tensor)

    def refollow(self, tensor: Tensor) -> None:
        """The same for a tensor with the same values, so whatever has saved this one sees no change."""
        if tensor.requires_grad:
            with keeping_version(self):
                self.follow(tensor)

    @classmethod
    @not_compiled
    def __torch_function__(
        cls, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function in METADATA and args and args[0].node is not None:
            with without_functions():
                return function(*args, **kwargs)
        written = deferred_in(written_by(function, args, kwargs))
        args, kwargs = computed((args, kwargs))
        result = function(*args, **kwargs)
        with without_functions():
            for x in written:
                x.follow(x.result)
        return result

    @classmethod
    @not_compiled
    def __torch_dispatch__(
        cls, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        """For TorchScript and C++."""
        if writes_first_argument(function) and type(args[0]) is Deferred:
            raise RuntimeError(
                f"fuse: {function} in TorchScript or C++ cannot update a value on edges in place"
            )
        args, kwargs = computed((args, kwargs or {}), is_bypassed=True)
        return function(*args, **kwargs)


class _Follow(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, deferred: Deferred, _: Tensor) -> Tensor:
        ctx.mark_dirty(deferred)
        ctx.set_materialize_grads(False)
        return deferred

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> tuple[None, Tensor | None]:
        return None, grad


_follow_at_once = applier_of(_Follow)  # with gradients on, and outside `torch.func`


def is_put_off(x: Tensor) -> bool:
    return type(x) is Deferred and x.node is not None


def deferred_in(value: Any) -> list[Deferred]:
    return [x for x in leaves(value) if type(x) is Deferred]


def computed(value: Any, cause: str = "its use outside Python", is_bypassed: bool = False) -> Any:
    """The same, with real tensors. With `is_bypassed`, autograd has already taken their stand-ins."""
    found = deferred_in(value)
    if not found:
        return value
    for scope in {x.scope: None for x in found}:
        nodes = [x.node for x in found if x.node is not None and x.scope is scope]
        if is_bypassed or is_in_autograd_function():
            scope.bypass(nodes)
        if nodes:
            scope.force(nodes, cause)
    return map_leaves(lambda x: x.result if type(x) is Deferred else x, value)
