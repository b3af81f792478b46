"""Under autocast, the floats of a call are brought to one type.

As in torch, only a matrix product narrows its inputs, and doubles are left alone.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from tilewright._library import LIBRARY
from tilewright._nested import leaves, map_leaves

# Takes the device's type, and the types of the floats.
Policy = Callable[[str, list[torch.dtype]], torch.dtype]

_POLICIES: list[tuple[Policy, tuple[str, ...]]] = [
    (lambda device, _: torch.get_autocast_dtype(device), ("segment_matmul", "grouped_matmul")),
    (
        lambda _, types: functools.reduce(torch.promote_types, types),
        ("spmm_atomic", "gather_scatter", "gat_aggregate", "index_add", "sampled_op", "group_norm"),
    ),
]


def _is_cast(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.is_floating_point() and value.dtype != torch.float64


def _run(name: str, policy: Policy, device: str, *arguments: Any) -> Any:
    if types := [value.dtype for value in leaves(arguments) if _is_cast(value)]:
        dtype = policy(device, types)
        arguments = map_leaves(lambda value: value.to(dtype) if _is_cast(value) else value, arguments)
    with torch.autocast(device, enabled=False):
        return getattr(torch.ops.tilewright, name).default(*arguments)


for _policy, _names in _POLICIES:
    for _name in _names:
        for _device in ("cpu", "cuda"):
            LIBRARY.impl(
                _name, functools.partial(_run, _name, _policy, _device), f"Autocast{_device.upper()}"
            )
