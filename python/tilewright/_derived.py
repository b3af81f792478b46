"""Memoisation of what the layers compute from a Graph, such as its self loops and normalised weights."""

from collections.abc import Callable
from typing import Any

import torch
from tilewright import _native
from tilewright._graph import Graph
from tilewright._nested import leaves
from tilewright._streams import on_side_stream
from tilewright._torch_internals import mark_dynamic, without_modes
from torch import Tensor

# A recipe is a function of a Graph, followed by its other arguments. Its name is an attribute of each Memo.
Recipe = tuple[Any, ...]
_NAMES: dict[Recipe, str] = {}
_RECIPES: dict[str, Recipe] = {}


def remembered(owner: object, name: str, device: torch.device, make: Callable[[], Any]) -> Any:
    """The attribute `name` of `owner`, which is made on `device` if it is missing or None.

    All that an eager call keeps for later calls is made here, so that this call's modes leave no mark on it.
    """
    value = vars(owner).get(name)
    if value is None:
        is_grad_enabled = torch.is_grad_enabled()
        with (
            without_modes(),
            torch.inference_mode(False),
            torch.set_grad_enabled(is_grad_enabled),
            torch.autocast(device.type, enabled=False),
        ):
            value = vars(owner)[name] = make()
    return value


def derived(graph: Graph, make: Callable[..., Any], *options: Any) -> Any:
    """`make(graph, *options)`, which runs once for each Graph, and outside any compiled code.

    Compiled code takes the value as an input, by an attribute of the Graph's Memo. Its guards read that
    attribute before each call, which makes the value for a new Graph. So a new Graph compiles nothing.
    """
    if torch.compiler.is_compiling():
        return getattr(graph._memo, _derive_while_tracing(graph._edges, make, *options))
    return derive(graph, _name_of((make, *options)))


def derive(graph: Graph, name: str) -> Any:
    """The value of the recipe that has this name."""
    if name not in _RECIPES:
        raise AttributeError(name)
    return remembered(graph._memo, name, graph.device, lambda: _follow(graph, *_RECIPES[name]))


def _follow(graph: Graph, make: Callable[..., Any], *options: Any) -> Any:
    """Any stream may read the value, for as long as it may read the Graph that the value goes with."""
    with on_side_stream(graph._edges.device):
        value = make(graph, *options)
    parts = leaves(value)
    owner = next((leaf for leaf in parts if isinstance(leaf, Graph)), graph)
    _native.keep_with_graph(owner._edges, [leaf for leaf in parts if leaf is not owner])
    # Two Graphs with equally many edges can differ in their loops, so these lengths are not specialised on.
    for leaf in parts:
        by_edge = leaf._edges if isinstance(leaf, Graph) else leaf
        mark_dynamic(by_edge, by_edge.dim() - 1)
    return value


def _name_of(recipe: Recipe) -> str:
    if recipe not in _NAMES:
        name = f"{recipe[0].__name__}_{id(recipe)}"
        _RECIPES[name] = recipe
        _NAMES.setdefault(recipe, name)
    return _NAMES[recipe]


@torch.compiler.assume_constant_result
def _derive_while_tracing(edges: Tensor, make: Callable[..., Any], *options: Any) -> str:
    """torch.compile runs this while it traces. It can hand over a real tensor, but not a Graph."""
    name = _name_of((make, *options))
    derive(Graph._living[id(edges)], name)
    return name
