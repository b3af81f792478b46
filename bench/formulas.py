"""The operators in plain torch, as PyG spells them: for Inductor, and in f64 as the reference."""

from collections.abc import Callable

import torch
from torch.nn import functional

Formula = Callable[..., torch.Tensor]


def scatter(src: torch.Tensor, index: torch.Tensor, size: int, reduce: str) -> torch.Tensor:
    shape = (-1, *[1] * (src.dim() - 1))
    spread = index.view(shape).expand_as(src)
    out = src.new_zeros(size, *src.shape[1:])
    if reduce in ("min", "max"):
        return out.scatter_reduce_(0, spread, src, f"a{reduce}", include_self=False)
    out.scatter_add_(0, spread, src)
    if reduce == "sum":
        return out
    counts = src.new_zeros(size).scatter_add_(0, index, src.new_ones(len(index)))
    return out / counts.clamp(min=1).view(shape)


def softmax(src: torch.Tensor, index: torch.Tensor, size: int) -> torch.Tensor:
    weights = (src - scatter(src.detach(), index, size, "max").index_select(0, index)).exp()
    return weights / scatter(weights, index, size, "sum").index_select(0, index)


def gather_scatter(
    x: torch.Tensor, edge_index: torch.Tensor, size: int, reduce: str, scatter: Formula = scatter
) -> torch.Tensor:
    return scatter(x.index_select(0, edge_index[0]), edge_index[1], size, reduce)


def gat(
    x: torch.Tensor,
    alpha_src: torch.Tensor,
    alpha_dst: torch.Tensor,
    edge_index: torch.Tensor,
    scatter: Formula = scatter,
    softmax: Formula = softmax,
) -> torch.Tensor:
    source, target, size = edge_index[0], edge_index[1], len(alpha_dst)
    scores = functional.leaky_relu(alpha_src.index_select(0, source) + alpha_dst.index_select(0, target), 0.2)
    return scatter(
        softmax(scores, target, size).unsqueeze(2) * x.index_select(0, source), target, size, "sum"
    )


def sampled_mul(left: torch.Tensor, right: torch.Tensor, edge_index: torch.Tensor) -> torch.Tensor:
    return left.index_select(0, edge_index[0]) * right.index_select(0, edge_index[1])


def group_norm(x: torch.Tensor, groups: int, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    return functional.group_norm(x, groups, weight, bias)
