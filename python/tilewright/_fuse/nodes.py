"""The tensors of a fused call: those that exist, and the operations that are put off."""

import contextlib
import enum
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from tilewright._fuse.terms import Slot, Term
from tilewright._nested import map_leaves
from tilewright._torch_internals import version_of, without_modes
from torch import Tensor

if TYPE_CHECKING:
    from weakref import ref

    from tilewright._fuse.program import Program

# So few numbers for each edge, such as a score for each head, are not worth a message by themselves.
NARROW = 8

_serials = itertools.count()


class Place(enum.IntEnum):
    """What a value has a row for, numbered as in C++."""

    SHARED = 0
    SOURCE = 1
    TARGET = 2
    EDGE = 3
    END = 4  # the nodes of an End, until a message makes those its sources or its targets


class Kind(enum.IntEnum):
    FILL = enum.auto()  # one number throughout, so its rows may be anything's
    GATHER = enum.auto()
    VIEW = enum.auto()  # may share the memory of its first operand
    MAP = enum.auto()
    PRODUCT = enum.auto()
    AGGREGATE = enum.auto()


class Modes(NamedTuple):
    """Torch's settings when an operation was put off."""

    grad: bool
    inference: bool
    autocast: torch.dtype | None

    @staticmethod
    def now(device: str) -> "Modes":
        autocast = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None
        return Modes(torch.is_grad_enabled(), torch.is_inference_mode_enabled(), autocast)

    def restored(self, device: str) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext() if self == Modes.now(device) else self._set(device)

    @contextlib.contextmanager
    def _set(self, device: str) -> Iterator[None]:
        with (
            torch.inference_mode(self.inference),
            torch.set_grad_enabled(self.grad),
            torch.autocast(device, self.autocast, enabled=self.autocast is not None),
        ):
            yield


class Call(NamedTuple):
    """A call of torch's function, with a Slot for each tensor. `pick` chooses among several results."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    pick: int | None = None

    def __call__(self, tensors: Sequence[Tensor]) -> Any:
        args, kwargs = map_leaves(lambda x: tensors[x.position] if type(x) is Slot else x, self[1:3])
        result = self.function(*args, **kwargs)
        return result if self.pick is None else result[self.pick]


class Indexing(NamedTuple):
    """How a gather or a reduction finds its End."""

    slot: int
    nodes: int  # the slot into whose rows the index points
    may_be_negative: bool = False  # as in x[index]


class Alias(NamedTuple):
    """How a view shares its operand's memory, given that the first of a chain of views is contiguous."""

    call: Call  # which takes the view, whatever the strides
    layout: Tensor  # on the meta device


@dataclass(frozen=True, eq=False)
class Recipe:
    """One of torch's operations on tensors of certain kinds: as torch runs it, and as a term of a message."""

    kind: Kind
    call: Call
    modes: Modes
    term: Term
    reads: dict[int, Place]  # the slots that the term reads, and on whose rows
    place: Place
    shape: tuple[int, ...]
    dtype: torch.dtype
    device: torch.device
    requires_grad: bool
    indexing: Indexing | None = None
    fill: float | None = None
    is_permuted: bool = False  # if torch may not lay its axes out in order
    alias: Alias | None = None

    @cached_property
    def width(self) -> int:
        return math.prod(self.shape[1:])

    def without_data(self) -> Tensor:
        return torch.empty_strided(self.shape, [0] * len(self.shape), dtype=self.dtype, device=self.device)

    @cached_property
    def blank(self) -> Tensor:
        with without_modes():
            return self.without_data()

    def run(self, tensors: Sequence[Tensor]) -> Tensor:
        with self.modes.restored(self.device.type):
            return self.call(tensors)


class End:
    """An index with an entry for each edge, and the number of nodes that it points into."""

    def __init__(self, index: "Node", count: int, may_be_negative: bool = False) -> None:
        self.index = index
        self.count = count
        self.may_be_negative = may_be_negative


class Node:
    """A tensor that exists. It never changes: a write to its memory first gives the node a copy."""

    def __init__(self, tensor: Tensor) -> None:
        self.hold(tensor)

    def hold(self, tensor: Tensor) -> None:
        self.tensor, self.version = tensor, version_of(tensor)


class Operation(Node):
    """One that is put off. It has a tensor once it `is_done`."""

    is_done = False
    has_views = False
    deferred: "ref[Any] | None" = None  # the tensor by which the user's code knows it
    # If a message has computed it on the way, while the user's code still held it:
    absorbed_in: "tuple[Program, int] | None" = None
    # See stand_ins.py. The operands that are `awaited` were put off too, when the stand-in was made.
    stand_in: Tensor | None = None
    awaited: Sequence["Operation"] = ()
    is_tapped = False

    def __init__(self, recipe: Recipe, operands: list[Node], end: End | None, depth: int) -> None:
        self.recipe = recipe
        self.operands = operands
        self.end = end  # by which it gathers or reduces, or on whose nodes it works
        self.depth = depth
        self.serial = next(_serials)

    @property
    def rows(self) -> Place | End | None:
        return self.end if self.recipe.place is Place.END else self.recipe.place

    def holder(self) -> Any:
        return None if self.deferred is None else self.deferred()


def pending(nodes: Sequence[Node]) -> list[Operation]:
    return [x for x in nodes if type(x) is Operation and not x.is_done]


def cone(roots: Sequence[Node]) -> list[Operation]:
    """The operations that are put off among the roots and below them, operands first."""
    found: set[Operation] = set()
    left = list(roots)
    while left:
        x = left.pop()
        if type(x) is Operation and not x.is_done and x not in found:
            found.add(x)
            left += x.operands
    return sorted(found, key=attrgetter("serial"))


def expect_unchanged(nodes: Sequence[Node]) -> None:
    """Against a write that no fused call has seen."""
    for x in nodes:
        if x.version != version_of(x.tensor):
            raise RuntimeError(
                f"A tensor of shape {list(x.tensor.shape)} that a fused message still needs has been "
                "modified by an inplace operation, after the fused call or in TorchScript. Write that "
                "operation out of place, or fuse the module that contains it."
            )


def viewed_by(x: Node) -> Node:
    """The node whose memory this one shares, which may be itself."""
    while type(x) is Operation and not x.is_done and x.recipe.kind is Kind.VIEW:
        x = x.operands[0]
    return x
