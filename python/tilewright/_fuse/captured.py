"""Reads and edits a graph that torch.compile has captured, in which sizes may be symbolic."""

import operator
from collections.abc import Callable
from typing import Any, NoReturn

import torch
from tilewright._fuse.nodes import Call
from tilewright._fuse.terms import require
from tilewright._fuse.views import is_permuted
from tilewright._nested import leaves
from tilewright._torch_internals import example_of, hint_of, is_fake, set_example, with_functions
from torch import Tensor, fx
from torch.overrides import TorchFunctionMode, resolve_name

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


def memory_of(*nodes: fx.Node) -> set[Any]:
    """The examples of two values share a storage if the values do."""
    examples = leaves([example_of(node) for node in nodes])
    return {x.untyped_storage() for x in examples if is_fake(x) and x.layout is torch.strided}


def is_same(first: Any, second: Any) -> bool:
    """For sizes, whatever values their symbols take. Unlike `==`, it adds no guard."""
    return str(first) == str(second)


class CapturedGraph:
    """Its nodes are visited in order, and new ones go before the `cursor`."""

    cursor: fx.Node

    def __init__(self, graph: fx.Graph) -> None:
        self.graph = graph
        self.assumed: list[Any] = []  # the symbols that new nodes take for constants
        # By the name of a symbolic size: the first node that has it, and in which dimension.
        self._sizes: dict[str, tuple[fx.Node, int | None]] = {}
        self._estimates: dict[str, int] = {}
        self._largest = 2
        self._first_in: dict[Any, fx.Node] = {}  # by storage

    def advance_to(self, node: fx.Node) -> None:
        self.cursor, example = node, example_of(node)
        if isinstance(example, torch.SymInt):
            self._sizes.setdefault(str(example), (node, None))
        for dim, size in enumerate(example.shape if is_fake(example) else ()):
            self._sizes.setdefault(str(size), (node, dim))
            self._largest = max(self._largest, hint_of(size) or 0)
        for storage in memory_of(node):
            self._first_in.setdefault(storage, node)

    # Reading.

    def concrete(self, x: Any) -> Any:
        """A symbol's value in the example. One that depends on data is taken to be about the largest size."""
        if not isinstance(x, SYMBOLIC):
            return x
        if (hint := hint_of(x)) is not None:
            return hint
        require(isinstance(x, torch.SymInt), "takes a number that depends on data")
        return self._estimates.setdefault(str(x), self._largest + len(self._estimates) + 1)

    def shape_of(self, node: fx.Node) -> tuple[int, ...]:
        return tuple(map(self.concrete, example_of(node).shape))

    def is_permuted(self, node: fx.Node) -> bool:
        strides = list(map(self.concrete, example_of(node).stride()))
        return is_permuted(torch.empty_strided(self.shape_of(node), strides, device="meta"))

    def placeholder_for(self, node: fx.Node) -> Tensor:
        """A real tensor with concrete sizes, and next to no memory. Its `source` is the node."""
        x = example_of(node)
        require(is_fake(x) and x.layout is torch.strided and not x.is_nested, "takes no plain tensor")
        strides = [int(dim > 0 and not is_same(stride, 0)) for dim, stride in enumerate(x.stride())]
        made = torch.empty_strided(
            self.shape_of(node), strides, dtype=x.dtype, device=x.device, requires_grad=x.requires_grad
        )
        made.source = node
        return made

    def row_of(self, node: fx.Node) -> tuple[fx.Node, int | None]:
        """The first value in an index's memory. If that is an edge_index, also the row that the index is."""
        index = example_of(node)
        base = self._first_in[index.untyped_storage()]
        whole = example_of(base)
        if is_fake(whole) and whole.dtype is index.dtype and is_same(tuple(whole.shape), (2, index.shape[0])):
            for row in (0, 1):
                offset = whole.storage_offset() + row * whole.stride(0)
                if is_same((index.storage_offset(), index.stride(0)), (offset, whole.stride(1))):
                    return base, row
        return base, None

    # Editing.

    def emit(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> fx.Node:
        with self.graph.inserting_before(self.cursor):
            node = self.graph.call_function(function, args, kwargs)
        args, kwargs = fx.map_arg((args, kwargs), example_of)
        set_example(node, lambda: function(*args, **kwargs))
        return node

    def size(self, size: Any) -> fx.Node | int:
        if str(size).isdigit():
            return int(size)
        node, dim = self._sizes[str(size)]
        return node if dim is None else self.emit(torch.ops.aten.sym_size.int, node, dim)

    def made_like(self, make: Callable[..., Tensor], node: fx.Node) -> fx.Node:
        """A new tensor with the node's shape, type and device, which does not depend on that node."""
        x = example_of(node)
        self.assumed += x.shape[1:]
        return self.emit(
            make, [self.size(x.shape[0]), *self.shape_of(node)[1:]], dtype=x.dtype, device=x.device
        )

    def guard(self) -> None:
        """Torch compiles again if one of the assumed symbols has another value."""
        for x in self.assumed:
            (float if isinstance(x, torch.SymFloat) else int)(x)


def is_on_tensors(node: fx.Node) -> bool:
    return any(isinstance(example_of(x), Tensor) for x in (node, *node.all_input_nodes))


def is_torchs(node: fx.Node) -> bool:
    """Whether it is one of torch's own functions, of which it is known what they change."""
    if node.op != "call_function":
        return bool(node.op == "call_method")
    return node.target in (getattr, *vars(operator).values()) or resolve_name(node.target) is not None


class _SeenError(Exception):
    pass


class _Probe(TorchFunctionMode):
    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> NoReturn:
        raise _SeenError(Call(function, args, kwargs or {}))


def call_of(node: fx.Node, value_of: Callable[[fx.Node], Any]) -> Call | None:
    """The node's call as `__torch_function__` sees it, which is how the rules know it. It does not run."""
    args, kwargs = fx.map_arg((node.args, node.kwargs), value_of)
    args = [list(x) if isinstance(x, list) else x for x in args]
    kwargs = {name: list(x) if isinstance(x, list) else x for name, x in kwargs.items()}
    try:
        with with_functions(), _Probe():
            if node.op == "call_method":
                getattr(args[0], node.target)(*args[1:], **kwargs)
            else:
                node.target(*args, **kwargs)
    except _SeenError as seen:
        return seen.args[0]
    except (TypeError, RuntimeError):  # of the few that `__torch_function__` does not see
        pass
    return None
