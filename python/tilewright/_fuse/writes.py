"""Tells which of torch's calls may change a tensor."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

_ARITHMETIC = "add sub mul truediv floordiv mod pow and or xor lshift rshift matmul"
_OPERATORS = {f"__i{name}__": f"__{name}__" for name in _ARITHMETIC.split()} | {"__idiv__": "__truediv__"}
# These hand the memory to code that cannot be watched.
_EXPORTS = ("numpy", "__array__", "__dlpack__", "data_ptr", "untyped_storage", "storage")
# These update their later arguments.
_UPDATES = ("batch_norm", "instance_norm", "embedding", "embedding_bag")
# The rules for these take only the arguments with which they update nothing.
MAY_BE_PURE = (torch.nn.functional.batch_norm, torch.nn.functional.embedding)


@lru_cache(maxsize=4096)
def out_of_place(function: Callable[..., Any]) -> Callable[..., Any] | None:
    """The function that gives what this one writes to its first argument, if there is one."""
    name = getattr(function, "__name__", "")
    if name not in _OPERATORS and not _is_in_place(name):
        return None
    name = _OPERATORS.get(name, name[:-1])
    owners = (Tensor, torch, torch.nn.functional)
    return next((getattr(owner, name) for owner in owners if hasattr(owner, name)), None)


def writes_first_argument(operator: Any) -> bool:
    """Of one of `torch.ops`."""
    return _is_in_place(operator.__name__.partition(".")[0])


def _is_in_place(name: str) -> bool:
    return name.endswith("_") and not name.endswith("__")


@lru_cache(maxsize=4096)
def _written_arguments(function: Callable[..., Any]) -> slice:
    name = getattr(function, "__name__", "")
    if type(function).__module__.endswith("._ops"):  # one of `torch.ops`
        return slice(None)
    if _is_in_place(name) or name in (*_OPERATORS, *_EXPORTS, "__setitem__", "__set__"):
        return slice(1)
    return slice(1, None) if name in _UPDATES else slice(0)


def written_by(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Any, ...]:
    """The arguments that may change, some of which are lists or no tensors."""
    written = args[_written_arguments(function)]
    if not kwargs:
        return written
    if kwargs.get("inplace"):
        return args[:1]
    if not args and _written_arguments(function) != slice(0):  # as torch.nn.init calls
        return tuple(kwargs.values())
    return written if kwargs.get("out") is None else (kwargs["out"],)
