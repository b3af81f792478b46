"""Puts a call of torch's off. This runs for each operation on edges, so recipes are remembered."""

from collections.abc import Callable
from typing import Any

import torch
from tilewright._fuse.arithmetic import functions_named
from tilewright._fuse.deferred import Deferred
from tilewright._fuse.nodes import Call, End, Kind, Node, Operation, Place, Recipe, pending
from tilewright._fuse.recipes import Analysis
from tilewright._fuse.regions import Planner
from tilewright._fuse.terms import NoRuleError, require
from tilewright._kinds import PLAIN_TENSORS
from tilewright._torch_internals import is_any_autocast_enabled, without_transforms
from torch import Tensor

TOO_FEW_EDGES = "has too few edges to gain"
# The position of the argument of which each reads only the shape, type and device.
MODELS = dict.fromkeys(functions_named("expand_as view_as reshape_as type_as to"), 1) | dict.fromkeys(
    functions_named(
        "new_zeros new_ones new_full new_empty new_tensor "
        "zeros_like ones_like full_like empty_like rand_like randn_like"
    ),
    0,
)
CONVERSIONS = frozenset(functions_named("to type_as float double half bfloat16", [Tensor]))

_DEEPEST = 96
_MOST_RECIPES = 1 << 12
_SIMPLE = frozenset(
    (int, str, type(None), type(...), torch.dtype, torch.device, torch.Size, torch.memory_format)
)
# By signature. A string says why there is none.
_RECIPES: dict[tuple[Any, ...], Recipe | list[Recipe] | str] = {}


def plain(x: Any) -> Any:
    """The tensor inside PyG's Index or EdgeIndex, or else the argument."""
    return (
        x.as_tensor()
        if type(x) not in PLAIN_TENSORS and isinstance(x, Tensor) and hasattr(x, "as_tensor")
        else x
    )


def without_inplace(kwargs: dict[str, Any]) -> dict[str, Any]:
    return {name: x for name, x in kwargs.items() if name != "inplace"} if "inplace" in kwargs else kwargs


class Deferral:
    """One call. Its tensors are real, or Deferred and not yet computed."""

    def __init__(
        self, scope: Planner, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]
    ) -> None:
        self.scope = scope
        self.tensors: list[Tensor] = []
        self._origins: list[Recipe | bool] = []
        self._signature = [function, torch.is_grad_enabled(), torch.is_inference_mode_enabled(), *kwargs]
        self._describe(args)
        if kwargs:
            self._describe(kwargs.values())
        if not self.tensors:  # which leaves the result to torch's defaults
            self._signature += torch.get_default_dtype(), torch.get_default_device()
        elif is_any_autocast_enabled():
            device = self.tensors[0].device.type
            self._signature += torch.is_autocast_enabled(device), torch.get_autocast_dtype(device)
        key = tuple(self._signature)
        found = _RECIPES.get(key)
        if found is None:
            if len(_RECIPES) >= _MOST_RECIPES:
                _RECIPES.clear()
            try:
                with without_transforms():
                    found = Analysis(
                        Call(function, tuple(args), kwargs), self.tensors, self._origins
                    ).recipes()
            except NoRuleError as error:
                found = str(error)
            _RECIPES[key] = found
        if isinstance(found, str):
            raise NoRuleError(found)
        self.recipes = found

    def _describe(self, values: Any) -> None:
        add = self._signature.append
        for x in values:
            kind = type(x)
            if kind in _SIMPLE:
                add(x)
            elif kind is Deferred and x.node is not None:
                self.tensors.append(x)
                self._origins.append(x.node.recipe)
                add(x.node.recipe)
            elif isinstance(x, Tensor):
                add(self._describe_real(x.result if kind is Deferred else x))
            elif kind is list or kind is tuple:
                add((kind, len(x)))
                self._describe(x)
            else:
                # These equal others that they must not be taken for, as -0.0 does 0.0, or have no hash.
                parts = (x.start, x.stop, x.step) if kind is slice else (x,)
                require(all(part is None or isinstance(part, int | float) for part in parts))
                add((kind, repr(x)))

    def _describe_real(self, x: Tensor) -> tuple[Any, ...]:
        x = plain(x)
        require(
            type(x) in PLAIN_TENSORS and x.layout is torch.strided and not x.is_nested,
            "takes no plain tensor",
        )
        shape = x.shape
        is_on_edges = self.scope.is_on_edges(shape)
        self.tensors.append(x)
        self._origins.append(is_on_edges)
        return shape, x.stride(), x.dtype, x.device, x.requires_grad, is_on_edges

    def operation(self, recipe: Recipe) -> Operation:
        scope, tensors = self.scope, self.tensors
        if recipe.kind is Kind.FILL:
            return Operation(recipe, [], None, 1)
        operands: list[Node] = [
            x.node if type(x) is Deferred and x.node is not None else scope.node_of(x) for x in tensors
        ]
        end: End | None = None
        if recipe.indexing is not None:
            index = tensors[recipe.indexing.slot]
            require(scope.may_gain(index.shape[0], recipe.device), TOO_FEW_EDGES)
            end = scope.end_of(index, tensors[recipe.indexing.nodes])
            end.may_be_negative |= recipe.indexing.may_be_negative
        depth = 0
        for slot, place in recipe.reads.items():
            x = operands[slot]
            if type(x) is not Operation or (x.recipe.kind is Kind.FILL and place is not Place.SHARED):
                continue
            if place is Place.END and recipe.indexing is None:
                require(end is None or end is x.end, "mixes rows of different kinds")
                end = x.end
            elif place is Place.SHARED or (place is Place.END and x.rows is not end):
                scope.force([x], "a use on other rows")
            depth = max(depth, 0 if x.is_done else x.depth)
        require(depth < _DEEPEST, "ends a long chain")
        if recipe.kind is Kind.VIEW:
            pending(operands)[0].has_views = True
        return Operation(recipe, operands, end, depth + 1)
