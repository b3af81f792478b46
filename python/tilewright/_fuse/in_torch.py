"""Runs a program with torch's own operations, which store every value on edges."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import torch
from tilewright._formulas import reduce_rows
from tilewright._fuse.nodes import Place
from torch import Tensor
from torch.nn import functional

_ELEMENTWISE: dict[str, Callable[..., Tensor]] = {
    "mod": torch.fmod,
    "rint": torch.round,
    "detach": Tensor.detach,
    "where": lambda condition, chosen, other: torch.where(condition != 0, chosen, other),
    **{name: getattr(torch, f"logical_{name}") for name in ("and", "or", "xor", "not")},
    **{name: getattr(functional, name) for name in ("elu", "silu", "gelu")},
    "softplus": lambda x: torch.logaddexp(x, torch.zeros_like(x)),
}
_TYPES = ("bool", "float16", "bfloat16", "float32", "float64")


def run(
    instructions: Sequence[tuple[str, tuple[int, ...], tuple[Any, ...]]],
    results: Sequence[int],
    edge_index: Tensor,
    num_sources: int,
    num_targets: int,
    tensors: Sequence[Tensor],
    numbers: Sequence[float],
) -> list[Tensor]:
    """Each value has its rows, or one if it is shared, and the type of the arithmetic."""
    real = reduce(torch.promote_types, (tensor.dtype for tensor in tensors), torch.float32)
    counts = 1, num_sources, num_targets, edge_index.shape[1]
    ends = edge_index.long()
    values: list[tuple[int, Tensor]] = []

    def at(place: int, operand: int) -> Tensor:
        own, x = values[operand]
        if own in (Place.SHARED, place):
            return x.expand(counts[place], *x.shape[1:])
        return x.index_select(0, ends[own - 1])

    def aggregate(x: Tensor, name: str, end: int) -> Tensor:
        return reduce_rows(x, ends[end - 1], counts[end], name)

    with torch.autocast(edge_index.device.type, enabled=False):
        for op, operands, attributes in instructions:
            place = reduce(int.__or__, (values[n][0] for n in operands), 0)
            if op == "tensor":
                place, x = int(attributes[1]), tensors[attributes[0]]
                x = x[None] if place == Place.SHARED else x
            elif op in ("constant", "number"):
                number = attributes[0] if op == "constant" else numbers[attributes[0]]
                x = edge_index.new_full((1,), number, dtype=real)
            elif op == "place":
                place = int(attributes[0])
                x = at(place, operands[0])
            elif op == "degree":
                place = int(attributes[0])
                x = aggregate(edge_index.new_ones(counts[Place.EDGE], dtype=real), "sum", place)
            elif op.startswith("aggregate_"):
                place = int(attributes[0])
                x = aggregate(at(Place.EDGE, operands[0]), op.removeprefix("aggregate_"), place)
            elif op == "matmul":
                x = _multiply(at(place, operands[0]), at(place if values[operands[1]][0] else 0, operands[1]))
            else:
                x = _on_features(op, [at(place, n) for n in operands], attributes)
            values.append((place, x.to(real)))
    # Each result is a cast.
    return [values[n][1].to(getattr(torch, instructions[n][0]), copy=True).contiguous() for n in results]


def _with_rank(x: Tensor, rank: int) -> Tensor:
    return x[(slice(None), *[None] * (rank - x.dim()))]


def _multiply(left: Tensor, right: Tensor) -> Tensor:
    return left @ (right[0] if len(right) == 1 else right)


def _on_features(op: str, operands: list[Tensor], attributes: tuple[Any, ...]) -> Tensor:
    x = operands[0]
    if op in _TYPES:
        return x.to(getattr(torch, op))
    if op in ("sum", "amin", "amax"):
        return getattr(x, op)(attributes[0] + 1, keepdim=True)
    if op == "reshape":
        return x.reshape(len(x), *attributes)
    if op == "broadcast":
        return _with_rank(x, len(attributes) + 1).expand(len(x), *attributes)
    if op == "transpose":
        return x.mT
    if op == "slice":
        axis, start, stop = attributes
        return x.narrow(axis + 1, start, stop - start)
    if op == "cat":
        return torch.cat(operands, attributes[0] + 1)
    rank = max(operand.dim() for operand in operands)
    return (_ELEMENTWISE.get(op) or getattr(torch, op))(*(_with_rank(operand, rank) for operand in operands))
