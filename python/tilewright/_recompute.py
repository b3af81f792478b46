"""Gradients by running a function again."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor


def pull_back(
    function: Callable[[list[Tensor]], Sequence[Tensor]],
    tensors: Sequence[Tensor],
    varied: Sequence[int],
    grads: Sequence[Tensor],
) -> list[Tensor]:
    """The gradients of the tensors at the positions `varied`, with a history if autograd is recording."""
    keeps_history = torch.is_grad_enabled()
    with torch.enable_grad():
        # An alias keeps each gradient apart from those of the tensors that it was computed from.
        inputs = list(tensors)
        for n in varied:
            x = tensors[n]
            inputs[n] = x.view_as(x) if x.requires_grad else x.detach().requires_grad_()
        pairs = [(y, grad) for y, grad in zip(function(inputs), grads, strict=True) if y.requires_grad]
        wanted = [inputs[n] for n in varied]
        if not pairs:
            return [torch.zeros_like(x) for x in wanted]
        results, grads = zip(*pairs, strict=True)
        return list(
            torch.autograd.grad(results, wanted, grads, create_graph=keeps_history, materialize_grads=True)
        )
