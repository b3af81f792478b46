"""Recognises torch's ways to gather rows, to reduce them by an index, and to fill a tensor with a number."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from tilewright._fuse.arithmetic import functions_named
from tilewright._fuse.nodes import Place
from tilewright._fuse.terms import Slot, Term, require, where
from torch import Tensor
from torch.nn import functional


class Gather(NamedTuple):
    table: Slot
    by: Slot
    may_be_negative: bool = False


class Scatter(NamedTuple):
    start: Slot
    by: Slot
    messages: Slot
    reduce: str = "sum"
    includes_start: bool = True
    may_be_negative: bool = False


class Fill(NamedTuple):
    shape: Sequence[int]
    value: float
    dtype: torch.dtype
    device: torch.device | str | None


def _by_function(**rules: Callable[..., Any]) -> dict[Callable[..., Any], Callable[..., Any]]:
    return {function: rule for name, rule in rules.items() for function in functions_named(name)}


def _is_first(dim: int, x: Slot) -> bool:
    return dim in (0, -len(x.shape))


def _index_select(input: Slot, dim: int, index: Slot) -> Gather:
    require(_is_first(dim, input) and len(index.shape) == 1, "works along another axis than the first")
    return Gather(input, index)


def _gather(input: Slot, dim: int, index: Slot) -> Gather:
    require(_is_first(dim, input) and index.shape[1:] == input.shape[1:])
    return Gather(input, index)


def _getitem(input: Slot, key: Any) -> Gather:
    index, *rest = key if isinstance(key, tuple) and key else (key,)
    require(isinstance(index, Slot) and len(index.shape) == 1 and all(x in (..., slice(None)) for x in rest))
    require(len(rest) < len(input.shape))
    return Gather(input, index, True)


def _embedding(input: Slot, weight: Slot, **options: Any) -> Gather:
    is_plain = all(x is None or x is False for name, x in options.items() if name != "norm_type")
    require(is_plain and len(input.shape) == 1)
    return Gather(weight, input)


GATHERS: dict[Callable[..., Any], Callable[..., Gather]] = {
    **_by_function(index_select=_index_select, gather=_gather, __getitem__=_getitem),
    functional.embedding: _embedding,
}


def _scatter_reduce(
    input: Slot, dim: int, index: Slot, src: Slot, reduce: str, *, include_self: bool = True
) -> Scatter:
    require(_is_first(dim, input), "works along another axis than the first")
    require(index.shape == src.shape and reduce in ("sum", "mean", "prod", "amin", "amax"))
    return Scatter(input, index, src, reduce, include_self)


def _index_reduce(
    input: Slot, dim: int, index: Slot, source: Slot, reduce: str, *, include_self: bool = True
) -> Scatter:
    require(_is_first(dim, input), "works along another axis than the first")
    require(index.shape == source.shape[:1] and reduce in ("mean", "prod", "amin", "amax"))
    return Scatter(input, index, source, reduce, include_self)


def _index_add(input: Slot, dim: int, index: Slot, source: Slot, *, alpha: float = 1) -> Scatter:
    require(_is_first(dim, input), "works along another axis than the first")
    require(index.shape == source.shape[:1] and alpha == 1)
    return Scatter(input, index, source)


def _index_put(input: Slot, indices: Sequence[Slot], values: Slot, accumulate: bool = False) -> Scatter:
    require(accumulate and len(indices) == 1)
    return _index_add(input, 0, indices[0], values)._replace(may_be_negative=True)


SCATTERS: dict[Callable[..., Any], Callable[..., Scatter]] = _by_function(
    scatter_add=lambda input, dim, index, src: _scatter_reduce(input, dim, index, src, "sum"),
    scatter_reduce=_scatter_reduce,
    index_add=_index_add,
    index_reduce=_index_reduce,
    index_put=_index_put,
)


def scatter_term(scatter: Scatter, fill: float | None, is_differentiated: bool) -> Term:
    """`fill` is the one number that the start holds, if that is known."""
    start, _, messages, reduce, includes_start, _ = scatter
    total = messages.then("aggregate_sum" if reduce == "mean" else f"aggregate_{reduce}", Place.END)
    degree = Term("degree", attributes=(Place.END,))
    if includes_start and reduce in ("amin", "amax"):
        includes_start = fill != (math.inf if reduce == "amin" else -math.inf)
        require(not (includes_start and is_differentiated), "would share its gradient with the start")
        if includes_start:
            total = Term("minimum" if reduce == "amin" else "maximum", start, total)
    elif includes_start:
        total = start * total if reduce == "prod" else start + total
        return total / (degree + 1) if reduce == "mean" else total
    elif reduce == "mean":
        total = total / Term("maximum", degree, 1)
    is_right_without_edges = not includes_start and fill == (1 if reduce == "prod" else 0)
    return total if is_right_without_edges else where(degree > 0, total, start)


def _full(size: Any, fill_value: float, *, dtype: torch.dtype | None = None, device: Any = None) -> Fill:
    require(isinstance(fill_value, float) or (isinstance(fill_value, int) and dtype is not None))
    return Fill(size, fill_value, dtype or torch.get_default_dtype(), device)


def _new_full(model: Tensor, size: Any, fill_value: float, *, dtype: Any = None, device: Any = None) -> Fill:
    return _full(size, fill_value, dtype=dtype or model.dtype, device=device or model.device)


def _fills_with(value: float) -> dict[str, Callable[..., Fill]]:
    def shape_of(sizes: tuple[Any, ...]) -> Any:
        return sizes[0] if len(sizes) == 1 and isinstance(sizes[0], Sequence) else sizes

    name = "ones" if value else "zeros"
    return {
        name: lambda *sizes, **options: _full(shape_of(sizes), value, **options),
        f"new_{name}": lambda model, *sizes, **options: _new_full(model, shape_of(sizes), value, **options),
        f"{name}_like": lambda model, **options: _new_full(model, model.shape, value, **options),
    }


FILLS: dict[Callable[..., Any], Callable[..., Fill]] = _by_function(
    **_fills_with(0.0),
    **_fills_with(1.0),
    full=_full,
    new_full=_new_full,
    full_like=lambda model, fill_value, **options: _new_full(model, model.shape, fill_value, **options),
)
