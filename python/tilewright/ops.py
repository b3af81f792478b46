"""The operators. They take torch tensors or NumPy arrays, and return the same kind.

Floats are of one type in a call, and indices are int32 or int64. Arrays may have any strides and alignment.
An `edge_index` is [2, edges], with the sources in row 0 and the targets in row 1; a `Graph` may stand for it.
A `reduce` is "sum", "mean", "min", "max" or "mul", and an empty group gives 0, or 1 for "mul".
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeVar, overload

import numpy as np
from tilewright._dispatch import as_number, call, is_tensor, may_need_gradient, needs_gradient, seed_for
from tilewright._environment import HAS_TORCH
from tilewright._graph import Graph, graph_or

if HAS_TORCH or TYPE_CHECKING:
    import torch
    from tilewright import _autocast, _gradients, _library  # noqa: F401

__all__ = [
    "Graph",
    "edge_softmax",
    "gat_aggregate",
    "gather_scatter",
    "group_norm",
    "grouped_matmul",
    "index_add",
    "index_add_",
    "index_select",
    "random_walk",
    "sampled_op",
    "scatter",
    "segment_matmul",
    "segment_reduce",
    "spmm_atomic",
]

Array = TypeVar("Array", bound="torch.Tensor | np.ndarray[Any, Any]")
Index = Any  # an array of integers, of the same kind


def _along(name: str, x: Any, graph: Graph, num_targets: int | None) -> tuple[Index, int]:
    """Its edges and targets. A compiler may copy the edges, which then no longer know the sizes."""
    if getattr(x, "ndim", 0) > 0 and x.shape[0] != graph.num_sources:
        raise ValueError(f"{name}: the Graph has {graph.num_sources} sources, but x has {x.shape[0]} rows")
    if num_targets is not None and num_targets != graph.num_targets:
        raise ValueError(
            f"{name}: the Graph has {graph.num_targets} targets, but num_targets is {num_targets}"
        )
    return graph._edges, graph.num_targets


def spmm_atomic(
    edge_index: Index | Graph, x: Array, edge_weight: Array | None = None, num_targets: int | None = None
) -> Array:
    """`out[t] += w * x[s]` for each edge (s, t). Targets are by default the Graph's, else x's rows."""
    if isinstance(edge_index := graph_or(edge_index), Graph):
        edge_index, num_targets = _along("spmm_atomic", x, edge_index, num_targets)
    return call("spmm_atomic", edge_index, x, edge_weight, num_targets)


def gather_scatter(
    x: Array,
    edge_index: Index | Graph,
    edge_weight: Array | None = None,
    reduce: str = "sum",
    num_targets: int | None = None,
) -> Array:
    """`scatter(w * x[edge_index[0]], edge_index[1])`, without the array in between."""
    if isinstance(edge_index := graph_or(edge_index), Graph):
        edge_index, num_targets = _along("gather_scatter", x, edge_index, num_targets)
    return call("gather_scatter", x, edge_index, edge_weight, reduce, num_targets)


def scatter(
    src: Array, index: Index, dim: int = 0, dim_size: int | None = None, reduce: str = "sum"
) -> Array:
    """As `torch_geometric.utils.scatter`. Finding an omitted `dim_size` waits for the device."""
    return call("scatter", src, index, dim, dim_size, reduce)


def segment_reduce(src: Array, ptr: Index, reduce: str = "sum") -> Array:
    """Row i of the result is the reduction of the rows of `src` from `ptr[i]` up to `ptr[i + 1]`."""
    return call("segment_reduce", src, ptr, reduce)


def index_add(input: Array, dim: int, index: Index, source: Array, alpha: float = 1) -> Array:
    """As `torch.index_add`."""
    return call("index_add", input, dim, index, source, as_number("index_add", "alpha", alpha))


def index_add_(input: Array, dim: int, index: Index, source: Array, alpha: float = 1) -> Array:
    """As `Tensor.index_add_`. Where it is differentiated, it costs a copy."""
    target: Any = input
    if needs_gradient(input, source):
        target.copy_(index_add(input, dim, index, source, alpha))
        return input
    alpha = as_number("index_add_", "alpha", alpha)
    if not is_tensor(input) or torch.compiler.is_compiling():
        call("index_add_", input, dim, index, source, alpha)
        return input
    if target.is_inference() and not torch.is_inference_mode_enabled():
        raise ValueError(
            "index_add_: input is an inference tensor, which is read-only outside inference mode"
        )
    try:
        call("index_add_", input, dim, index, source, alpha)
    except (KeyboardInterrupt, SystemExit):
        torch.autograd.graph.increment_version(target)  # the signal may have waited for the update
        raise
    torch.autograd.graph.increment_version(target)
    return input


def index_select(input: Array, dim: int, index: Index) -> Array:
    """As `torch.index_select`."""
    return call("index_select", input, dim, index)


def sampled_op(
    left: Array,
    right: Array,
    left_index: Index | None = None,
    right_index: Index | None = None,
    op: str = "add",
) -> Array:
    """`left[left_index[e]] op right[right_index[e]]`, for add, sub, mul or div. No index means row e."""
    return call("sampled_op", left, right, left_index, right_index, op)


def edge_softmax(src: Array, index: Index, num_nodes: int | None = None) -> Array:
    """The softmax among the rows that share an index. Finding an omitted `num_nodes` waits for the device."""
    return call("edge_softmax", src, index, num_nodes)


@overload
def gat_aggregate(
    x: Array,
    alpha_src: Array,
    alpha_dst: Array,
    edge_index: Index | Graph,
    negative_slope: float = ...,
    alpha_edge: Array | None = ...,
    dropout: float = ...,
    rng_seed: int | None = ...,
    return_attention: Literal[False] = ...,
) -> Array: ...
@overload
def gat_aggregate(
    x: Array,
    alpha_src: Array,
    alpha_dst: Array,
    edge_index: Index | Graph,
    negative_slope: float = ...,
    alpha_edge: Array | None = ...,
    dropout: float = ...,
    rng_seed: int | None = ...,
    *,
    return_attention: Literal[True],
) -> tuple[Array, Array]: ...
@overload
def gat_aggregate(
    x: Array,
    alpha_src: Array,
    alpha_dst: Array,
    edge_index: Index | Graph,
    negative_slope: float = ...,
    alpha_edge: Array | None = ...,
    dropout: float = ...,
    rng_seed: int | None = ...,
    return_attention: bool = ...,
) -> Array | tuple[Array, Array]: ...
def gat_aggregate(
    x: Array,
    alpha_src: Array,
    alpha_dst: Array,
    edge_index: Index | Graph,
    negative_slope: float = 0.2,
    alpha_edge: Array | None = None,
    dropout: float = 0,
    rng_seed: int | None = None,
    return_attention: bool = False,
) -> Array | tuple[Array, Array]:
    """The sum of each target's sources, weighted by the softmax of the leaky ReLU of the alphas' sum.

    `x` is [sources, heads, channels], and the alphas have a column for each head. No self loops are added.
    `return_attention` adds the weights to the result, as [edges, heads] and after dropout.
    """
    if isinstance(edge_index := graph_or(edge_index), Graph):
        edge_index = edge_index._edges
    negative_slope = as_number("gat_aggregate", "negative_slope", negative_slope)
    dropout = as_number("gat_aggregate", "dropout", dropout)
    seed = seed_for("gat_aggregate", x, rng_seed) if dropout else (0, None)
    out, _, *rest = call(
        "gat_aggregate",
        x,
        alpha_src,
        alpha_dst,
        edge_index,
        negative_slope,
        alpha_edge,
        dropout,
        *seed,
        return_attention,
        may_need_gradient(x, alpha_src, alpha_dst, alpha_edge),
    )
    return (out, rest[0]) if return_attention else out


def group_norm(
    x: Array, num_groups: int, weight: Array | None = None, bias: Array | None = None, eps: float = 1e-5
) -> Array:
    """As `torch.nn.functional.group_norm`. The result is channels-last if `x` is."""
    return call("group_norm", x, num_groups, weight, bias, as_number("group_norm", "eps", eps))


def random_walk(
    rowptr: Index,
    col: Index,
    seed: Array,
    walk_length: int,
    p: float = 1,
    q: float = 1,
    rng_seed: int | None = None,
    *,
    col_is_sorted: bool = False,
) -> Array:
    """A walk from each node of `seed`, as [seeds, walk_length + 1]. A node without edges repeats.

    After the first step, an edge weighs 1/p if it leads back, 1 if the previous node has an edge to the
    same node, and else 1/q. `col_is_sorted` promises that no row of `col` falls, which saves a GPU a sort.
    """
    p, q = as_number("random_walk", "p", p), as_number("random_walk", "q", q)
    rng = seed_for("random_walk", seed, rng_seed)
    return call("random_walk", rowptr, col, seed, walk_length, p, q, *rng, col_is_sorted)


def _allows_tf32(array: object) -> bool:
    return is_tensor(array) and _library.allows_tf32()


def segment_matmul(inputs: Array, ptr: Index, other: Array, bias: Array | None = None) -> Array:
    """The rows of `inputs` from `ptr[g]` up to `ptr[g + 1]`, times `other[g]`, plus `bias[g]`."""
    return call("segment_matmul", inputs, ptr, other, bias, _allows_tf32(inputs))


def grouped_matmul(
    inputs: Sequence[Array], others: Sequence[Array], biases: Sequence[Array] | None = None
) -> list[Array]:
    """`inputs[g] @ others[g] + biases[g]` in one launch, for matrices whose sizes may all differ."""
    lists = list(inputs), list(others), [] if biases is None else list(biases)
    return list(call("grouped_matmul", *lists, len(inputs) > 0 and _allows_tf32(inputs[0])))
