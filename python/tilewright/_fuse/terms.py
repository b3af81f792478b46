"""What one of torch's operations does to a row, in the operations of a message."""

import math
from typing import Any

import torch
from torch import Tensor

# These are compiled in, since they simplify. Any other number may differ in the next call.
_CONSTANTS = frozenset((0, 1, -1, 2, 0.5, math.inf, -math.inf))


class NoRuleError(Exception):
    """The call is not one that a message can express. It completes "…, which"."""


def require(condition: object, reason: str = "is not fused with these arguments") -> None:
    if not condition:
        raise NoRuleError(reason)


class Term:
    """An expression in a row's features. Its axes leave out the rows."""

    __slots__ = ("attributes", "op", "operands")

    def __init__(self, op: str, *operands: "Term | float", attributes: tuple[Any, ...] = ()) -> None:
        self.op = op
        self.operands: tuple[Term, ...] = tuple(x if isinstance(x, Term) else constant(x) for x in operands)
        self.attributes = attributes

    def __neg__(self) -> "Term":
        return Term("neg", self)

    def __add__(self, other: "Term | float") -> "Term":
        return Term("add", self, other)

    def __sub__(self, other: "Term | float") -> "Term":
        return Term("sub", self, other)

    def __mul__(self, other: "Term | float") -> "Term":
        return Term("mul", self, other)

    def __truediv__(self, other: "Term | float") -> "Term":
        return Term("div", self, other)

    def __rtruediv__(self, other: float) -> "Term":
        return Term("div", other, self)

    def __lt__(self, other: "Term | float") -> "Term":
        return Term("lt", self, other)

    def __le__(self, other: "Term | float") -> "Term":
        return Term("le", self, other)

    def __gt__(self, other: "Term | float") -> "Term":
        return Term("gt", self, other)

    def __ge__(self, other: "Term | float") -> "Term":
        return Term("ge", self, other)

    def then(self, op: str, *attributes: Any) -> "Term":
        return Term(op, self, attributes=attributes)


class Slot(Term):
    """A tensor among a call's arguments. Unless it `has_rows`, all rows share it."""

    __slots__ = ("dtype", "has_rows", "position", "shape")

    def __init__(self, position: int, tensor: Tensor) -> None:
        super().__init__("slot")
        self.position = position
        self.shape: tuple[int, ...] = tuple(tensor.shape)
        self.dtype = tensor.dtype
        self.has_rows = False

    def axis(self, dim: object, added: int = 0) -> int:
        """The axis of the features that is torch's `dim`."""
        require(self.has_rows and isinstance(dim, int))
        assert isinstance(dim, int)
        axis = dim % (len(self.shape) + added) - 1
        require(axis >= 0, "works across the rows")
        return axis


def constant(value: float) -> Term:
    require(isinstance(value, int | float))
    return Term("constant", attributes=(float(value),))


def operand(value: Any) -> Term:
    """A tensor or a number that the user has given."""
    if isinstance(value, Term):
        return value
    require(isinstance(value, int | float))
    return constant(value) if value in _CONSTANTS else Term("number", attributes=(float(value),))


def where(condition: Term, chosen: Term | float, other: Term | float) -> Term:
    return Term("where", condition, chosen, other)


def name_of_cast(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def cast(x: Term, dtype: torch.dtype) -> Term:
    return x.then(name_of_cast(dtype))
