"""Stands in for the package `torch_scatter`: `from tilewright import torch_scatter`.

An index broadcasts to `src`. The dimensions along which it varies are folded into one, so that the operators
get a vector of groups.
"""

import math
from typing import NamedTuple

import torch
from tilewright import _formulas, ops
from tilewright._fuse import fuse
from tilewright._fuse.deferred import is_put_off
from torch import Tensor

__all__ = [
    "broadcast",
    "gather_coo",
    "gather_csr",
    "scatter",
    "scatter_add",
    "scatter_log_softmax",
    "scatter_logsumexp",
    "scatter_max",
    "scatter_mean",
    "scatter_min",
    "scatter_mul",
    "scatter_softmax",
    "scatter_std",
    "scatter_sum",
    "segment_add_coo",
    "segment_add_csr",
    "segment_coo",
    "segment_csr",
    "segment_max_coo",
    "segment_max_csr",
    "segment_mean_coo",
    "segment_mean_csr",
    "segment_min_coo",
    "segment_min_csr",
    "segment_sum_coo",
    "segment_sum_csr",
]


def broadcast(src: Tensor, other: Tensor, dim: int) -> Tensor:
    """`src` in the shape of `other`. A vector lies along `dim`, and any other has the leading dimensions."""
    before = [1] * (dim % other.dim() if src.dim() == 1 else 0)
    return src.reshape(*before, *src.shape, *[1] * (other.dim() - src.dim() - len(before))).expand(
        other.shape
    )


class _Groups(NamedTuple):
    """Any call as one on rows. Dimensions along which the index varies are folded into those."""

    by: Tensor  # the group of each row
    size: int  # along `dim`
    dim: int
    folded: tuple[int, ...]  # those dimensions, and last `dim`
    shape: tuple[int, ...]  # of `src`

    @staticmethod
    def of(src: Tensor, index: Tensor, dim: int, out: Tensor | None, size: int | None) -> "_Groups":
        if not -src.dim() <= dim < src.dim():
            raise IndexError(f"dim is {dim}, but src has {src.dim()} dimensions")
        dim %= src.dim()
        if out is not None:
            size = out.shape[dim]
        elif size is None:
            size = int(index.max()) + 1 if index.numel() else 0
        if index.dim() == 1 and index.shape[0] == src.shape[dim]:
            return _Groups(index, size, dim, (dim,), src.shape)
        cells = broadcast(index, src, dim)
        varying = [d for d in range(src.dim()) if d != dim and cells.shape[d] != 1 and cells.stride(d) != 0]
        folded = (*varying, dim)
        lines = cells[tuple(slice(None) if d in folded else slice(1) for d in range(src.dim()))]
        lines = lines.movedim(folded, tuple(range(len(folded))))
        lines = lines.reshape(math.prod(src.shape[d] for d in varying), src.shape[dim])
        starts = torch.arange(lines.shape[0], device=index.device)[:, None] * size
        # An entry that is out of range stays so, rather than reaching into the next line.
        by = torch.where((lines >= 0) & (lines < size), lines + starts, -1) if varying else lines
        return _Groups(by.flatten(), size, dim, folded, src.shape)

    @property
    def total(self) -> int:
        return math.prod(self.shape[d] for d in self.folded[:-1]) * self.size

    def to_rows(self, x: Tensor) -> Tensor:
        if self.folded == (0,):
            return x
        return x.movedim(self.folded, tuple(range(len(self.folded)))).flatten(0, len(self.folded) - 1)

    def from_rows(self, rows: Tensor, extent: int | None = None) -> Tensor:
        """`extent` is that along `dim`, by default of the groups."""
        if self.folded == (0,):
            return rows
        sizes = *(self.shape[d] for d in self.folded[:-1]), self.size if extent is None else extent
        return (
            rows.reshape(*sizes, *rows.shape[1:]).movedim(tuple(range(len(sizes))), self.folded).contiguous()
        )

    def reduce(self, rows: Tensor, how: str) -> Tensor:
        """Under `fuse`, torch's operations become part of a message."""
        if is_put_off(rows) or rows.dtype is torch.bool or rows.is_complex():
            return _formulas.reduce_rows(rows, self.by, self.total, how)
        return ops.scatter(rows, self.by, 0, self.total, how)

    def spread(self, totals: Tensor) -> Tensor:
        return totals.index_select(0, self.by)

    def sizes(self, model: Tensor) -> Tensor:
        """They broadcast with the reductions of `model`."""
        sizes = ops.scatter(self.by.new_ones(()).expand(self.by.shape), self.by, 0, self.total)
        return _formulas.by_row(sizes, model)


def _written(result: Tensor, out: Tensor | None) -> Tensor:
    return result if out is None else out.copy_(result)


def scatter_sum(
    src: Tensor, index: Tensor, dim: int = -1, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    """`out` is added to."""
    groups = _Groups.of(src, index, dim, out, dim_size)
    if out is not None and len(groups.folded) == 1 and not is_put_off(src) and out.dtype is not torch.bool:
        return ops.index_add_(out, dim, groups.by, src)
    totals = groups.from_rows(groups.reduce(groups.to_rows(src), "sum"))
    return totals if out is None else out.add_(totals)


def scatter_mul(
    src: Tensor, index: Tensor, dim: int = -1, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    """`out` is multiplied."""
    groups = _Groups.of(src, index, dim, out, dim_size)
    products = groups.from_rows(groups.reduce(groups.to_rows(src), "mul"))
    return products if out is None else out.copy_(out.clone() * products)


def scatter_mean(
    src: Tensor, index: Tensor, dim: int = -1, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    """`out` is added to the sums, but not counted. The mean of integers is rounded down."""
    return _means(_Groups.of(src, index, dim, out, dim_size), src, out, "floor")


def _means(groups: _Groups, src: Tensor, out: Tensor | None, rounding: str) -> Tensor:
    rows = groups.to_rows(src)
    if out is None and src.is_floating_point():
        return groups.from_rows(groups.reduce(rows, "mean"))
    totals = groups.reduce(rows, "sum") + (0 if out is None else groups.to_rows(out))
    means = totals.div(
        groups.sizes(rows).clamp(min=1), rounding_mode=None if src.is_floating_point() else rounding
    )
    return _written(groups.from_rows(means), out)


@fuse
def _first_winners(rows: Tensor, extremes: Tensor, by: Tensor, length: int) -> Tensor:
    """For each group, the position within its line of the first row that has the extreme, or `length`."""
    exact = torch.float32 if length < 1 << 24 else torch.float64
    positions = (torch.arange(rows.shape[0], device=by.device) % max(length, 1)).to(exact)
    wins = (rows == extremes.index_select(0, by)) | rows.isnan()
    bids = torch.where(wins, _formulas.by_row(positions, rows), length)
    cells = _formulas.by_row(by.long(), rows).expand_as(bids)
    return bids.new_full(extremes.shape, length).scatter_reduce_(0, cells, bids, "amin")


def _extremes(groups: _Groups, src: Tensor, out: Tensor | None, how: str) -> tuple[Tensor, Tensor]:
    rows, length = groups.to_rows(src), src.shape[groups.dim]
    values = groups.reduce(rows.detach(), how)
    arg = groups.from_rows(_first_winners(rows.detach(), values, groups.by, length).long())
    values, has_rows = groups.from_rows(values), arg < length
    if length > 0 and torch.is_grad_enabled() and src.requires_grad:
        values = src.gather(groups.dim, arg.clamp(max=length - 1)).where(has_rows, 0)
    if out is None:
        return values, arg
    wins = has_rows & ~(out >= values if how == "max" else out <= values)
    return out.copy_(values.where(wins, out)), arg.masked_fill(~wins, length)


def scatter_min(
    src: Tensor, index: Tensor, dim: int = -1, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    """The minima, and the first position of each, or `src.size(dim)` if it has none. `out` takes part."""
    return _extremes(_Groups.of(src, index, dim, out, dim_size), src, out, "min")


def scatter_max(
    src: Tensor, index: Tensor, dim: int = -1, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    """As `scatter_min`."""
    return _extremes(_Groups.of(src, index, dim, out, dim_size), src, out, "max")


def scatter(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    """Any of the five above, without positions. Without `out`, tied extremes share their gradient."""
    if reduce in ("min", "max"):
        groups = _Groups.of(src, index, dim, out, dim_size)
        if out is not None:
            return _extremes(groups, src, out, reduce)[0]
        return groups.from_rows(groups.reduce(groups.to_rows(src), reduce))
    functions = {"sum": scatter_sum, "add": scatter_sum, "mul": scatter_mul, "mean": scatter_mean}
    if reduce not in functions:
        raise ValueError(f"reduce is {reduce!r}, but must be sum, add, mul, mean, min or max")
    return functions[reduce](src, index, dim, out, dim_size)


# Composites.


def _expect_floats(name: str, src: Tensor) -> None:
    if not src.is_floating_point():
        raise ValueError(f"{name}: src holds {src.dtype}, but must hold floats")


def scatter_softmax(src: Tensor, index: Tensor, dim: int = -1, dim_size: int | None = None) -> Tensor:
    _expect_floats("scatter_softmax", src)
    groups = _Groups.of(src, index, dim, None, dim_size)
    softmax = _formulas.edge_softmax if is_put_off(src) else ops.edge_softmax
    return groups.from_rows(softmax(groups.to_rows(src), groups.by, groups.total), src.shape[dim])


@fuse
def _log_sums(rows: Tensor, groups: _Groups, eps: float) -> Tensor:
    peaks = groups.reduce(rows.detach(), "max")
    peaks = peaks.masked_fill(peaks == -math.inf, 0)
    sums = groups.reduce((rows - groups.spread(peaks)).exp(), "sum")
    return (sums + eps).log().masked_fill(sums == 0, -math.inf) + peaks


@fuse
def _log_softmax(rows: Tensor, groups: _Groups, eps: float) -> Tensor:
    """The peaks go first, so that a large offset costs no digits."""
    rows = rows - groups.spread(groups.reduce(rows.detach(), "max"))
    return rows - groups.spread((groups.reduce(rows.exp(), "sum") + eps).log())


def scatter_log_softmax(
    src: Tensor, index: Tensor, dim: int = -1, eps: float = 1e-12, dim_size: int | None = None
) -> Tensor:
    _expect_floats("scatter_log_softmax", src)
    groups = _Groups.of(src, index, dim, None, dim_size)
    return groups.from_rows(_log_softmax(groups.to_rows(src), groups, eps), src.shape[dim])


def scatter_logsumexp(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    eps: float = 1e-12,
) -> Tensor:
    """`out` is one more term. A group without terms gives 0."""
    _expect_floats("scatter_logsumexp", src)
    groups = _Groups.of(src, index, dim, out, dim_size)
    logs = groups.from_rows(_log_sums(groups.to_rows(src), groups, eps))
    logs = logs if out is None else logs.logaddexp(out.clone())
    return _written(logs.masked_fill(logs == -math.inf, 0), out)


@fuse
def _squared_deviations(rows: Tensor, groups: _Groups) -> Tensor:
    return groups.reduce((rows - groups.spread(groups.reduce(rows, "mean"))).square(), "sum")


def scatter_std(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    unbiased: bool = True,
) -> Tensor:
    """The squared deviations are added to `out`, and the result is a new tensor."""
    groups = _Groups.of(src, index, dim, out, dim_size)
    rows = groups.to_rows(src if src.is_floating_point() else src.float())
    squares = _squared_deviations(rows, groups)
    if out is not None:
        squares = groups.to_rows(out.add_(groups.from_rows(squares)))
    sizes = (groups.sizes(rows) - int(unbiased)).clamp(min=1).to(squares.dtype)
    return groups.from_rows((squares / (sizes + 1e-6)).sqrt())


# Sorted indices, whose last dimension is the one that is reduced.


def _along_last(index: Tensor, src: Tensor) -> Tensor:
    """With the leading dimensions of `src`."""
    return index if index.dim() == 1 else index.expand(*src.shape[: index.dim() - 1], -1)


def segment_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None, reduce: str = "sum"
) -> Tensor:
    """Here the mean of integers is rounded towards 0."""
    if reduce == "mean":
        return _means(_Groups.of(src, index, index.dim() - 1, out, dim_size), src, out, "trunc")
    return scatter(src, index, index.dim() - 1, out, dim_size, reduce)


def segment_sum_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    return segment_coo(src, index, out, dim_size, "sum")


def segment_mean_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    return segment_coo(src, index, out, dim_size, "mean")


def segment_min_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    return scatter_min(src, index, index.dim() - 1, out, dim_size)


def segment_max_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    return scatter_max(src, index, index.dim() - 1, out, dim_size)


def gather_coo(src: Tensor, index: Tensor, out: Tensor | None = None) -> Tensor:
    dim = index.dim() - 1
    if dim == 0:
        return _written(src.index_select(0, index), out)
    cells = _along_last(index, src)[(..., *[None] * (src.dim() - index.dim()))]
    return _written(src.gather(dim, cells.long().expand(*cells.shape[: dim + 1], *src.shape[dim + 1 :])), out)


# Pointers. `out` is overwritten.


def _segments(indptr: Tensor, src: Tensor, length: int) -> Tensor:
    """The segment of each position, counted from 1, so that those outside have the first and last number."""
    return _formulas.segment_of_each(_along_last(indptr, src), length)


def _inside(padded: Tensor, indptr: Tensor) -> Tensor:
    return padded.narrow(indptr.dim() - 1, 1, max(indptr.shape[-1] - 1, 0)).contiguous()


def segment_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None, reduce: str = "sum") -> Tensor:
    is_integer_mean = reduce == "mean" and not src.is_floating_point()
    if indptr.dim() == 1 and indptr.numel() > 0 and not is_integer_mean:
        return _written(ops.segment_reduce(src, indptr, reduce), out)
    index = _segments(indptr, src, src.shape[indptr.dim() - 1])
    return _written(_inside(segment_coo(src, index, None, indptr.shape[-1] + 1, reduce), indptr), out)


def _extremes_of_segments(src: Tensor, indptr: Tensor, out: Tensor | None, how: str) -> tuple[Tensor, Tensor]:
    dim = indptr.dim() - 1
    groups = _Groups.of(src, _segments(indptr, src, src.shape[dim]), dim, None, indptr.shape[-1] + 1)
    values, arg = _extremes(groups, src, None, how)
    return _written(_inside(values, indptr), out), _inside(arg, indptr)


def segment_sum_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    return segment_csr(src, indptr, out, "sum")


def segment_mean_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    return segment_csr(src, indptr, out, "mean")


def segment_min_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> tuple[Tensor, Tensor]:
    return _extremes_of_segments(src, indptr, out, "min")


def segment_max_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> tuple[Tensor, Tensor]:
    return _extremes_of_segments(src, indptr, out, "max")


def gather_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """A position outside all segments keeps what `out` has, or is 0."""
    dim = indptr.dim() - 1
    length = out.shape[dim] if out is not None else int(indptr[..., -1].max()) if indptr.numel() else 0
    index = _segments(indptr, src, length)
    edge = src.new_zeros(*src.shape[:dim], 1, *src.shape[dim + 1 :])
    picked = gather_coo(torch.cat([edge, src, edge], dim), index)
    if out is None:
        return picked
    is_inside = broadcast((index > 0) & (index < indptr.shape[-1]), out, dim)
    return out.copy_(picked.where(is_inside, out))


scatter_add, segment_add_coo, segment_add_csr = scatter_sum, segment_sum_coo, segment_sum_csr
