"""Arguments and results, which are values, or lists, tuples and dicts of them."""

from collections.abc import Callable
from typing import Any

_CONTAINERS = (list, tuple, dict)


def leaves(value: Any) -> list[Any]:
    if type(value) is dict:
        value = value.values()
    elif not isinstance(value, (list, tuple)):
        return [value]
    found = []
    for item in value:
        if isinstance(item, _CONTAINERS):
            found += leaves(item)
        else:
            found.append(item)
    return found


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    kind = type(value)
    if kind is dict:
        return {key: map_leaves(function, item) for key, item in value.items()}
    if not isinstance(value, (list, tuple)):
        return function(value)
    items = [map_leaves(function, item) for item in value]
    return kind._make(items) if hasattr(kind, "_make") else kind(items)
