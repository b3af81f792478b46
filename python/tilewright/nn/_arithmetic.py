"""The layers' steps around the operators, with PyG's type promotion."""

from typing import Any

import torch
from tilewright import ops
from tilewright.nn._edges import Edges
from torch import Tensor

_TALL = 1 << 23  # elements, from which a step waits for the GPU and not for Python


def widened(x: Tensor, dtype: torch.dtype) -> Tensor:
    """`x` in the type that arithmetic with `dtype` would give."""
    return x if x.dtype == dtype else x.to(torch.promote_types(x.dtype, dtype))


def aggregate(x: Tensor, edges: Edges, weight: Tensor | None, reduce: str, targets: int) -> Tensor:
    """Along the last dimension but one, as PyG does."""
    if weight is not None:
        x, weight = widened(x, weight.dtype), widened(weight, x.dtype)
    if x.dim() == 2:
        return ops.gather_scatter(x, edges, weight, reduce, targets)
    return ops.gather_scatter(x.movedim(-2, 0), edges, weight, reduce, targets).movedim(0, -2)


def add_bias(x: Tensor, bias: Tensor | None) -> Tensor:
    """On a GPU, the gradient of a tall matrix is summed several times faster as a product with ones."""
    if bias is None:
        return x
    is_tall = x.is_cuda and not torch.compiler.is_compiling() and x.numel() >= _TALL and x.dim() == 2
    if is_tall and bias.shape == x.shape[1:] and bias.dtype == x.dtype and not torch.is_autocast_enabled():
        return torch.addr(x, x.new_ones(x.shape[0]), bias)
    return x + bias


def head_scores(features: Tensor, *vectors: Tensor) -> tuple[Tensor, ...]:
    """`(features * vector).sum(-1)` for each vector of [1, heads, channels], all of the features' type."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing():
        return tuple((features * vector).sum(-1) for vector in vectors)
    score = _HeadScores.apply if torch.is_grad_enabled() else _score_heads
    return score(features, torch.cat(vectors)).unbind(1)


def _score_heads(features: Tensor, vectors: Tensor) -> Tensor:
    """[nodes, vectors, heads], from [nodes, heads, channels] and [vectors, heads, channels]."""
    scores = features.new_empty(features.shape[1], features.shape[0], vectors.shape[0])
    torch.bmm(features.transpose(0, 1), vectors.permute(1, 2, 0), out=scores)
    return scores.permute(1, 2, 0).contiguous()


class _HeadScores(torch.autograd.Function):
    """A batched GEMM over the heads, which makes no array of the features' size.

    One product with a block-diagonal matrix would turn an infinity in one head into NaN in all the others.
    Each product here has an `out`, which keeps autocast from narrowing it.
    """

    @staticmethod
    def forward(ctx: Any, features: Tensor, vectors: Tensor) -> Tensor:
        ctx.save_for_backward(features, vectors)
        return _score_heads(features, vectors)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None]:
        features, vectors = ctx.saved_tensors
        if torch.is_grad_enabled():  # for a further derivative
            terms = grad.unsqueeze(-1)
            return (terms * vectors).sum(1), (terms * features.unsqueeze(1)).sum(0)
        count, heads, channels = vectors.shape
        to_features = to_vectors = None
        if ctx.needs_input_grad[0]:
            to_features = features.new_empty(features.shape)
            torch.bmm(
                grad.permute(2, 0, 1).contiguous(), vectors.transpose(0, 1), out=to_features.transpose(0, 1)
            )
        if ctx.needs_input_grad[1]:
            # A batched GEMM would not split its long sums over the nodes among blocks, as this one does.
            pairs = grad.new_empty(count * heads, heads * channels)
            torch.mm(grad.flatten(1).T, features.flatten(1), out=pairs)
            to_vectors = pairs.view(count, heads, heads, channels).diagonal(0, 1, 2).transpose(1, 2)
        return to_features, to_vectors
