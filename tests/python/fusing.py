"""What the tests of `fuse` share."""

import copy

import tilewright
import torch
from tilewright._nested import leaves

NODES, EDGES = 23, 150


def tensors_in(value):
    return [x for x in leaves(value) if isinstance(x, torch.Tensor)]


def floats(*shape, device="cpu"):
    return torch.randn(shape, dtype=torch.float64, device=device, requires_grad=True)


def some_edges(device="cpu", count=EDGES):
    """The last node has none."""
    return torch.randint(NODES - 1, (2, count), device=device)


def total(messages, index):
    return messages.new_zeros(NODES, *messages.shape[1:]).index_add_(0, index, messages)


def weighted_sum(x, seed):
    return (x * torch.randn(x.shape, generator=torch.Generator().manual_seed(seed)).to(x)).sum()


def derivatives(model, arguments, order=1):
    """The results, and then for each order the gradients of a weighted sum of those before."""
    torch.manual_seed(1)
    found = [tensors_in(model(*arguments))]
    parameters = model.parameters() if isinstance(model, torch.nn.Module) else ()
    inputs = [x for x in (*tensors_in(arguments), *parameters) if x.requires_grad]
    for n in range(order):
        varied = {seed: x for seed, x in enumerate(found[-1]) if x is not None and x.requires_grad}
        gradients = [None] * len(inputs)
        if varied:
            loss = sum(weighted_sum(x if n == 0 else x.sin(), seed) for seed, x in varied.items())
            gradients = torch.autograd.grad(loss, inputs, create_graph=n + 1 < order, allow_unused=True)
        if n > 0:  # From the second order on, zeros may stand for no gradient.
            gradients = [
                torch.zeros_like(x) if g is None else g for g, x in zip(gradients, inputs, strict=True)
            ]
        found.append(gradients)
    return found


def check(model, *arguments, order=1, verdict="fused", **tolerances):
    """Compares a fused copy with the model, and returns that copy."""
    fused = tilewright.fuse(copy.deepcopy(model), min_edges=0)
    expected = derivatives(model, arguments, order)
    torch.testing.assert_close(derivatives(fused, arguments, order), expected, equal_nan=True, **tolerances)
    verdicts = {line.rpartition(": ")[2] for line in tilewright.explain(fused).splitlines() if line[0] != " "}
    assert verdict is None or verdicts == {verdict}, tilewright.explain(fused)
    return fused
