"""`tilewright.torch_scatter`, beside the same results from torch's own operators, by wall time."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from bench import formulas, graphs
from bench.case import OPERATOR, Call, Case, Contender, Result, tensors_of
from bench.context import Context
from bench.models import package

GRAPHS = {"cpu": graphs.UNIFORM_10K, "cuda": graphs.SKEW_170K}


class Groups(NamedTuple):
    """The index is shuffled, and the pointers have segments of the same sizes."""

    by: Tensor
    ptr: Tensor
    size: int

    def reduce(self, src: Tensor, how: str) -> Tensor:
        return formulas.scatter(src, self.by, self.size, how)

    def spread(self, totals: Tensor) -> Tensor:
        return totals.index_select(0, self.by)


def _max(src: Tensor, groups: Groups) -> Result:
    values = groups.reduce(src, "max")
    bids = torch.where(
        src == groups.spread(values), torch.arange(len(src), device=src.device)[:, None], len(src)
    )
    return values, bids.new_full(values.shape, len(src)).scatter_reduce_(
        0, groups.by[:, None].expand_as(src), bids, "amin"
    )


def _logsumexp(src: Tensor, groups: Groups) -> Tensor:
    peaks = groups.reduce(src, "max")
    return (groups.reduce((src - groups.spread(peaks)).exp_(), "sum").log_() + peaks).nan_to_num_(neginf=0)


def _log_softmax(src: Tensor, groups: Groups) -> Tensor:
    shifted = src - groups.spread(groups.reduce(src, "max"))
    return shifted.sub_(groups.spread(groups.reduce(shifted.exp(), "sum").log_()))


def _std(src: Tensor, groups: Groups) -> Tensor:
    squares = groups.reduce((src - groups.spread(groups.reduce(src, "mean"))).square_(), "sum")
    return (squares / (groups.ptr.diff() - 1).clamp_(min=1)[:, None]).sqrt_()


FORMULAS: dict[str, Callable[[Tensor, Groups], Result]] = {
    "scatter_sum": lambda src, groups: groups.reduce(src, "sum"),
    "scatter_mean": lambda src, groups: groups.reduce(src, "mean"),
    "scatter_max": _max,
    "scatter_softmax": lambda src, groups: formulas.softmax(src, groups.by, groups.size),
    "scatter_log_softmax": _log_softmax,
    "scatter_logsumexp": _logsumexp,
    "scatter_std": _std,
    "segment_sum_csr": lambda src, groups: torch.segment_reduce(src, "sum", offsets=groups.ptr, unsafe=True),
}


def _ours(name: str, src: Tensor, groups: Groups) -> Call:
    function = getattr(package("tilewright.torch_scatter"), name)
    if name.endswith("csr"):
        return partial(function, src, groups.ptr)
    return partial(function, src, groups.by, 0, dim_size=groups.size)


def cases(context: Context) -> Iterator[Case]:
    recipe = GRAPHS[context.device.type]
    graph = recipe.generate(context.random(recipe.name))
    index = graph.shuffled(context.random("order")).edge_index[1]
    groups = Groups(index, graph.csr.row_starts.long(), graph.num_targets)
    for width in graphs.STANDARD_WIDTHS:
        src = context.normal(f"src {width}", (graph.num_edges, width))
        for name, formula in FORMULAS.items():
            if context.wants(label := f"{recipe.name}/{width} {name}", "forward"):
                expected = tuple(x.double() for x in tensors_of(formula(src.double(), groups)))
                contenders = [
                    Contender(OPERATOR, partial(_ours, name, src, groups)),
                    Contender("PyTorch", partial(partial, formula, src, groups)),
                ]
                yield Case(label, "forward", contenders, expected, src.nbytes, by_wall=True)
