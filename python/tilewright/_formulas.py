"""The operators in torch's own operations, with the arguments of `torch.ops.tilewright`.

These serve what the kernels cannot: second derivatives, forward mode, `torch.func` and ONNX.
"""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import torch
from tilewright import _native
from tilewright._torch_internals import may_be_in_forward_mode, without_transforms
from torch import Tensor
from torch.nn import functional

_REDUCTIONS = {"add": "sum", "mul": "prod", "min": "amin", "max": "amax"}


def by_row(vector: Tensor, model: Tensor) -> Tensor:
    return vector.reshape(-1, *[1] * (model.dim() - 1))


def reduce_rows(rows: Tensor, index: Tensor, count: int | None, reduce: str) -> Tensor:
    count = (int(index.max()) + 1 if index.numel() else 0) if count is None else count
    reduce = _REDUCTIONS.get(reduce, reduce)
    if reduce == "mean" and not rows.is_floating_point():
        rows = rows.float()
    if reduce == "prod" and may_be_in_forward_mode():  # where torch's product has a tangent of 0
        return _products_by_scan(rows, index, count)
    # A start that tied with an extreme would take a share of its gradient.
    start = {"prod": 1, "amin": math.inf, "amax": -math.inf}.get(reduce, 0) if rows.is_floating_point() else 0
    totals = rows.new_full((count, *rows.shape[1:]), 1 if reduce == "prod" else start)
    cells = by_row(index.long(), rows).expand_as(rows)
    if reduce in ("sum", "mean"):
        totals = totals.scatter_add(0, cells, rows)
    else:
        totals = totals.scatter_reduce(0, cells, rows, reduce, include_self=reduce == "prod" or start != 0)
    if reduce in ("sum", "prod"):
        return totals
    sizes = by_row(index.new_zeros(count).scatter_add(0, index.long(), torch.ones_like(index)), rows)
    return totals / sizes.clamp(min=1) if reduce == "mean" else totals.masked_fill(sizes == 0, 0)


def _products_by_scan(rows: Tensor, index: Tensor, count: int) -> Tensor:
    """A segmented Hillis-Steele scan, which only multiplies, so its derivatives are right at zeros."""
    index, order = index.long().sort()
    rows, step = rows.index_select(0, order), 1
    while step < len(index):
        earlier = torch.where(by_row(index[step:] == index[:-step], rows), rows[:-step], 1)
        rows, step = torch.cat([rows[:step], rows[step:] * earlier]), 2 * step
    sizes = index.new_zeros(count).scatter_add(0, index, torch.ones_like(index))
    return torch.cat([rows.new_ones(1, *rows.shape[1:]), rows]).index_select(0, sizes.cumsum(0) * (sizes > 0))


def gather_scatter(
    x: Tensor, edges: Tensor, weight: Tensor | None, reduce: str, targets: int | None
) -> Tensor:
    source, target = edges.long().unbind()
    messages = x.index_select(0, source)
    messages = messages if weight is None else messages * by_row(weight, x)
    return reduce_rows(messages, target, x.shape[0] if targets is None else targets, reduce)


def spmm_atomic(edges: Tensor, x: Tensor, weight: Tensor | None, targets: int | None) -> Tensor:
    return gather_scatter(x, edges, weight, "sum", targets)


def scatter(src: Tensor, index: Tensor, dim: int, dim_size: int | None, reduce: str) -> Tensor:
    return reduce_rows(src.movedim(dim, 0), index, dim_size, reduce).movedim(0, dim)


def segment_of_each(ptr: Tensor, rows: int) -> Tensor:
    """Along the last dimension of `ptr`. It counts from 1, so the rows before the first segment have 0."""
    positions = torch.arange(rows, device=ptr.device, dtype=ptr.dtype).expand(*ptr.shape[:-1], rows)
    return torch.searchsorted(ptr.contiguous(), positions.contiguous(), right=True)


def segment_reduce(src: Tensor, ptr: Tensor, reduce: str) -> Tensor:
    return reduce_rows(src, segment_of_each(ptr, src.shape[0]), ptr.shape[0] + 1, reduce)[1:-1]


def index_add(input: Tensor, dim: int, index: Tensor, source: Tensor, alpha: float) -> Tensor:
    return input.index_add(dim, index, source, alpha=alpha)


def index_add_(input: Tensor, dim: int, index: Tensor, source: Tensor, alpha: float) -> None:
    input.index_add_(dim, index, source, alpha=alpha)


def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    return input.index_select(dim, index)


def sampled_op(
    left: Tensor, right: Tensor, left_index: Tensor | None, right_index: Tensor | None, op: str
) -> Tensor:
    left = left if left_index is None else left.index_select(0, left_index)
    right = right if right_index is None else right.index_select(0, right_index)
    return {"add": torch.add, "sub": torch.sub, "mul": torch.mul, "div": torch.div}[op](left, right)


def edge_softmax(src: Tensor, index: Tensor, num_nodes: int | None) -> Tensor:
    peaks = reduce_rows(src.detach(), index, num_nodes, "max")
    weights = (src - peaks.masked_fill(peaks == -math.inf, 0).index_select(0, index)).exp()
    totals = reduce_rows(weights, index, peaks.shape[0], "sum")
    return weights / totals.masked_fill(totals == 0, 1).index_select(0, index)


def gat_aggregate(
    x: Tensor,
    alpha_src: Tensor,
    alpha_dst: Tensor,
    edges: Tensor,
    slope: float,
    alpha_edge: Tensor | None,
    dropout: float,
    seed: int,
    offset: Tensor | None,
    return_attention: bool = True,
    needs_backward: bool = False,
) -> list[Tensor]:
    """The second result stands for the normalizers, which only the kernels' backward reads."""
    (source, target), targets = edges.long().unbind(), alpha_dst.shape[0]
    scores = alpha_src.index_select(0, source) + alpha_dst.index_select(0, target)
    scores = scores if alpha_edge is None else scores + alpha_edge
    attention = edge_softmax(functional.leaky_relu(scores, slope), target, targets)
    if dropout:
        kept = _kept_edges(edges, x.shape[0], *alpha_dst.shape, dropout, seed, offset)
        attention = attention * kept * (1 / (1 - dropout) if dropout < 1 else 0)
    out = reduce_rows(x.index_select(0, source) * attention.unsqueeze(-1), target, targets, "sum")
    return [out, out, attention]


def _kept_edges(edges: Tensor, sources: int, targets: int, heads: int, *dropout: Any) -> Tensor:
    """The kernel draws the mask: with equal scores, an edge has attention unless it is dropped."""
    with without_transforms():
        x, alpha_dst = (torch.zeros(rows, heads, device=edges.device) for rows in (sources, targets))
        return _native.gat_aggregate(x[..., None], x, alpha_dst, edges, 1, None, *dropout, True, False)[2] > 0


def group_norm(x: Tensor, groups: int, weight: Tensor | None, bias: Tensor | None, eps: float) -> Tensor:
    return functional.group_norm(x.contiguous(), groups, weight, bias, eps)


def segment_matmul(
    inputs: Tensor, ptr: Tensor, other: Tensor, bias: Tensor | None, allow_tf32: bool
) -> Tensor:
    """It waits for the device, to read `ptr`."""
    bounds = ptr.tolist()
    pieces = [
        inputs[start:stop] @ other[group] + (0 if bias is None else bias[group])
        for group, (start, stop) in enumerate(pairwise(bounds))
    ]
    outside = (inputs.new_zeros(rows, other.shape[2]) for rows in (bounds[0], inputs.shape[0] - bounds[-1]))
    return torch.cat([next(outside), *pieces, next(outside)])


def grouped_matmul(
    inputs: Sequence[Tensor], others: Sequence[Tensor], biases: Sequence[Tensor], allow_tf32: bool
) -> list[Tensor]:
    return [a @ b + (biases[n] if biases else 0) for n, (a, b) in enumerate(zip(inputs, others, strict=True))]


# The backwards. Each differentiates a formula above, so it ignores the forward's results among its arguments.


def _gradients(formula: Callable[..., Any], inputs: Sequence[Tensor], grads: Any) -> list[Tensor]:
    return list(torch.func.vjp(formula, *inputs)[1](grads))


def _needed(gradients: Sequence[Any], needs: Sequence[bool]) -> list[Any]:
    return [gradient for gradient, is_needed in zip(gradients, needs, strict=False) if is_needed]


def gather_scatter_backward(
    grad: Tensor, x: Tensor, edges: Tensor, weight: Tensor | None, reduce: str, result: Any, *needs: bool
) -> list[Tensor]:
    def formula(x: Tensor, weight: Tensor | None = None) -> Tensor:
        return gather_scatter(x, edges, weight, reduce, grad.shape[0])

    return _needed(_gradients(formula, [x] if weight is None else [x, weight], grad), needs)


def scatter_backward(grad: Tensor, src: Tensor, index: Tensor, dim: int, reduce: str, result: Any) -> Tensor:
    return _gradients(lambda src: scatter(src, index, dim, grad.shape[dim], reduce), [src], grad)[0]


def segment_reduce_backward(grad: Tensor, src: Tensor, ptr: Tensor, reduce: str, result: Any) -> Tensor:
    return _gradients(lambda src: segment_reduce(src, ptr, reduce), [src], grad)[0]


def sampled_op_backward(grad: Tensor, left: Tensor, right: Tensor, *rest: Any) -> list[Tensor]:
    return _gradients(lambda *sides: sampled_op(*sides, *rest), [left, right], grad)


def edge_softmax_backward(grad: Tensor, result: Tensor, index: Tensor, num_nodes: int | None) -> Tensor:
    """This one has only the result."""
    return result * (grad - reduce_rows(result * grad, index, num_nodes, "sum").index_select(0, index))


def gat_aggregate_backward(grad: Tensor, grad_attention: Tensor | None, *rest: Any) -> list[Tensor]:
    *tensors, edges, slope, alpha_edge, dropout, seed, offset = rest[4:]

    def formula(x: Tensor, alpha_src: Tensor, alpha_dst: Tensor, alpha_edge: Tensor | None = None) -> Any:
        out, _, attention = gat_aggregate(
            x, alpha_src, alpha_dst, edges, slope, alpha_edge, dropout, seed, offset
        )
        return out if grad_attention is None else (out, attention)

    inputs = tensors if alpha_edge is None else [*tensors, alpha_edge]
    return _gradients(formula, inputs, grad if grad_attention is None else (grad, grad_attention))


def group_norm_backward(
    grad: Tensor, x: Tensor, groups: int, weight: Tensor | None, eps: float
) -> list[Tensor]:
    inputs = x, x.new_ones(x.shape[1]) if weight is None else weight, x.new_zeros(x.shape[1])
    return _gradients(lambda x, weight, bias: group_norm(x, groups, weight, bias, eps), inputs, grad)


def segment_matmul_backward(
    grad: Tensor, inputs: Tensor, ptr: Tensor, other: Tensor, *flags: bool
) -> list[Tensor]:
    bounds = torch.tensor(ptr.tolist())
    factors = inputs, other, other.new_zeros(other.shape[0], other.shape[2])
    return _needed(
        _gradients(lambda a, b, bias: segment_matmul(a, bounds, b, bias, False), factors, grad), flags
    )


def grouped_matmul_backward(
    grads: Sequence[Tensor], inputs: Sequence[Tensor], others: Sequence[Tensor], *flags: bool
) -> list[Tensor]:
    lists = (
        [grad @ other.T for grad, other in zip(grads, others, strict=True)],
        [own.T @ grad for grad, own in zip(grads, inputs, strict=True)],
        [grad.sum(0) for grad in grads],
    )
    return [gradient for own in _needed(lists, flags) for gradient in own]
