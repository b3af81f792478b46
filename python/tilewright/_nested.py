"""The arguments and results of operators, which are values, or lists and tuples of them."""

from collections.abc import Callable
from typing import Any


def leaves(value: Any) -> list[Any]:
    return [leaf for item in value for leaf in leaves(item)] if isinstance(value, list | tuple) else [value]


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    return (
        [map_leaves(function, item) for item in value] if isinstance(value, list | tuple) else function(value)
    )
