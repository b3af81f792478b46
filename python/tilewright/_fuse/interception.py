"""Sees each of torch's functions in a fused call, and puts off those that work on edges."""

from collections.abc import Callable
from typing import Any

import torch
from tilewright._fuse.arithmetic import RULES
from tilewright._fuse.deferral import CONVERSIONS, MODELS, TOO_FEW_EDGES, Deferral, plain, without_inplace
from tilewright._fuse.deferred import METADATA, Deferred, computed, deferred_in, is_put_off
from tilewright._fuse.indexing import FILLS, GATHERS, SCATTERS
from tilewright._fuse.nodes import Kind, Operation, Place, Recipe
from tilewright._fuse.recipes import FUNCTIONS
from tilewright._fuse.report import name_of
from tilewright._fuse.scope import Scope, has_memory
from tilewright._fuse.terms import NoRuleError
from tilewright._fuse.writes import MAY_BE_PURE, out_of_place, written_by
from tilewright._kinds import PLAIN_TENSORS
from tilewright._nested import leaves
from tilewright._torch_internals import (
    is_compiler_watching,
    is_in_autograd_function,
    is_in_checkpoint,
    not_compiled,
    without_functions,
)
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode


class Interception(TorchFunctionMode):
    def __init__(self, scope: Scope) -> None:
        super().__init__()
        self.scope = scope

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        is_traced = torch.compiler.is_dynamo_compiling()
        if Deferred not in types and (is_traced or function in METADATA):
            return function(*args, **kwargs or {})
        intercept = self._intercept_uncompiled if is_traced or is_compiler_watching() else self._intercept
        return intercept(function, types, args, kwargs or {})

    @not_compiled
    def _intercept_uncompiled(self, *call: Any) -> Any:
        return self._intercept(*call)

    def _intercept(self, function: Callable[..., Any], types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if function in METADATA and args and is_put_off(args[0]):
            with without_functions():
                return function(*args, **kwargs)
        writes = bool(written_by(function, args, kwargs))
        has_deferred = Deferred in types or (writes and type(args[-1] if args else None) is Deferred)
        if not (has_deferred or writes or self._may_start(function, args)):
            return function(*args, **kwargs)

        with without_functions():
            reason = "is not fused"
            if has_deferred and function in MODELS and len(args) > MODELS[function]:
                args = _without_data(args, MODELS[function], function.__name__.endswith("_like"))
            try:
                if (result := self._defer(function, args, kwargs, writes)) is not None:
                    return result
            except NoRuleError as error:
                reason = str(error)
                if reason == TOO_FEW_EDGES:
                    self.scope.report.left(f"{name_of(function)}, which {reason}")
            if has_deferred:
                args, kwargs = computed((args, kwargs), f"{name_of(function)}, which {reason}")
            written = leaves(written_by(function, args, kwargs)) if writes else ()
            addresses = [self.scope.before_write(x) for x in map(plain, written) if has_memory(x)]
        result = function(*args, **kwargs)
        self.scope.after_write(addresses)
        return result

    def _may_start(self, function: Callable[..., Any], args: tuple[Any, ...]) -> bool:
        """A quick look at a call on real tensors."""
        if function is Tensor.__getitem__:
            return isinstance(args[1][0] if type(args[1]) is tuple and args[1] else args[1], Tensor)
        if function in FILLS:
            return any(node.recipe.place is Place.EDGE for node in self.scope.held())
        if function in RULES and self.scope.edge_counts:
            for x in leaves(args[:2]):
                if type(x) in PLAIN_TENSORS and not x.is_nested and self.scope.is_on_edges(x.shape):
                    return True
        return function in GATHERS

    def _defer(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any], writes: bool) -> Any:
        """The call's result, or None."""
        if not self.scope.is_at_home():
            self.scope.report.left(
                "all under forward_ad, functionalize, or a transform inside the fused call"
            )
            return None
        # The former's results get a history of their own, and the latter runs again without this scope.
        if is_in_autograd_function() or is_in_checkpoint():
            return None
        node = args[0].node if args and type(args[0]) is Deferred else None
        if writes and function not in MAY_BE_PURE:
            return self._defer_write(function, args, kwargs, node)
        if node is not None and function is functional.dropout:
            return self._drop_out(args[0], node.recipe, **kwargs)
        if function in CONVERSIONS:
            sample = torch.empty(0, dtype=args[0].dtype, device=args[0].device)
            if (converted := function(sample, *args[1:], **kwargs)) is sample:
                return None if node is None else args[0]
            if converted.device != sample.device or converted.dtype is sample.dtype:
                return None
            function, args, kwargs = Tensor.to, (args[0], converted.dtype), {}
        if function not in FUNCTIONS:
            return None
        deferral = Deferral(self.scope, function, args, without_inplace(kwargs))
        recipes = deferral.recipes
        if not isinstance(recipes, Recipe):
            return tuple(self.scope.hand_out(deferral.operation(recipe)) for recipe in recipes)
        # A vector or a fill from nothing may be a new parameter, unless it has the rows of nodes or edges.
        may_be_other = function in FILLS and (not deferral.tensors or len(recipes.shape) == 1)
        if may_be_other and not self.scope.has_end_with(recipes.shape[0]):
            return None
        return self.scope.hand_out(deferral.operation(recipes))

    def _drop_out(self, x: Deferred, recipe: Recipe, p: float, training: bool, inplace: bool) -> Any:
        """Torch draws the mask now, so that the same seed drops the same entries."""
        if not training or p == 0:
            return x
        if recipe.place is not Place.EDGE or recipe.is_permuted:
            return None
        mask = functional.dropout(torch.ones(recipe.shape, dtype=recipe.dtype, device=recipe.device), p)
        return self._defer(Tensor.mul, (x, mask), {}, False)

    def _defer_write(
        self, function: Callable[..., Any], args: Any, kwargs: Any, node: Operation | None
    ) -> Any:
        """An update in place of a Deferred gives it a new node, unless another may share its memory."""
        pure = function if kwargs.get("inplace") else out_of_place(function)
        if pure is None or not (pure in RULES or pure in SCATTERS):
            return None
        if node is None:
            return self._add_messages(pure, args, kwargs) if pure in SCATTERS else None
        old = node.recipe
        if old.kind is Kind.VIEW or node.has_views or (old.requires_grad and not torch.is_grad_enabled()):
            return None
        deferral = Deferral(self.scope, pure, args, without_inplace(kwargs))
        new = deferral.recipes
        if not isinstance(new, Recipe) or (new.shape, new.dtype) != (old.shape, old.dtype):
            return None
        args[0].rebind(deferral.operation(new))
        return args[0]

    def _add_messages(self, pure: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        """A reduction into a real tensor, which must happen now."""
        if not any(x.node is not None for x in deferred_in((args, kwargs))):
            return None
        out = computed(args[0])
        is_sum = name_of(pure) in ("scatter_add", "index_add", "index_put")
        start = self._zeros_with_shape_of(out) if is_sum else out
        reduced = self._defer(pure, (start, *args[1:]), kwargs, False)
        del start
        address = self.scope.before_write(out)
        (out.add_ if is_sum else out.copy_)(computed(reduced, name_of(pure)))
        self.scope.after_write([address])
        return out

    def _zeros_with_shape_of(self, model: Tensor) -> Deferred:
        deferral = Deferral(self.scope, Tensor.new_zeros, (model, model.shape), {})
        assert isinstance(deferral.recipes, Recipe)
        return self.scope.hand_out(deferral.operation(deferral.recipes))


def _without_data(args: tuple[Any, ...], position: int, keeps_layout: bool) -> tuple[Any, ...]:
    x = args[position]
    if type(x) is not Deferred or x.node is None or (keeps_layout and x.node.recipe.is_permuted):
        return args
    return (*args[:position], x.node.recipe.without_data(), *args[position + 1 :])
