"""Arguments and results, which are values, or lists, tuples and dicts of them."""

from collections.abc import Callable
from typing import Any


def leaves(value: Any) -> list[Any]:
    if type(value) is dict:
        value = list(value.values())
    return [leaf for item in value for leaf in leaves(item)] if isinstance(value, list | tuple) else [value]


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    kind = type(value)
    if kind is dict:
        return {key: map_leaves(function, item) for key, item in value.items()}
    if not isinstance(value, list | tuple):
        return function(value)
    items = [map_leaves(function, item) for item in value]
    return kind._make(items) if hasattr(kind, "_make") else kind(items)
