"""The state of a fused call: what is put off, and which memory that has yet to read."""

import contextlib
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any
from weakref import WeakValueDictionary, ref

import torch
from tilewright._fuse import regions
from tilewright._fuse.deferral import PLAIN
from tilewright._fuse.deferred import Deferred
from tilewright._fuse.nodes import End, Kind, Node, Operation, Place, viewed_by
from tilewright._fuse.preparation import Preparation, address_of
from tilewright._fuse.report import Report
from tilewright._fuse.stand_ins import renew_stand_ins
from tilewright._nested import leaves
from tilewright._torch_internals import (
    may_be_transformed,
    with_autograd,
    without_functions,
    without_transforms,
)
from torch import Tensor

# Putting a layer's operations off costs the host about a millisecond. Torch takes as long to compute so many
# numbers on edges, forward and backward.
LEAST_WORK = {"cpu": 1 << 19, "cuda": 1 << 26}
# For each edge, until a layer has shown how many it computes.
ASSUMED_WORK = 1 << 10

_threads = threading.local()


def active_scope() -> "Scope | None":
    return getattr(_threads, "scope", None)


class Scope:
    def __init__(self, min_edges: int | None) -> None:
        self.min_edges = min_edges
        # A plain tensor with so many rows is taken to have one for each edge.
        self.edge_counts: set[int] = set()
        self.preparation = Preparation()
        self.report = Report(ASSUMED_WORK)
        self._cause = ""  # of what is being computed
        self._deferred: list[ref[Deferred]] = []
        self._readers: dict[int, list[ref[Node]]] = defaultdict(list)  # by the address of their memory
        self._ends: WeakValueDictionary[tuple[Any, ...], End] = WeakValueDictionary()

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        _threads.scope = self
        try:
            yield
            if held := self.held():
                self.force(held, "a use after the call")
        finally:
            _threads.scope = None
            self.preparation.close()

    # What is worth fusing.

    def may_gain(self, edges: int, device: torch.device, work: int | None = None) -> bool:
        if self.min_edges is not None:
            return edges >= max(self.min_edges, 2)
        work = self.report.assumed_work if work is None else work
        return edges > 1 and edges * work >= LEAST_WORK.get(device.type, 0)

    def gains(self, edges: int, work: int, device: torch.device) -> bool:
        """For a message that computes so many numbers for each edge."""
        self.report.work = max(self.report.work, work)
        gains = self.may_gain(edges, device, work)
        if not gains:
            self.report.left(f"{edges:,} edges, which are too few to gain")
        return gains

    # Nodes.

    def node_of(self, tensor: Tensor) -> Node:
        node = Node(tensor)
        self.watch(node)
        return node

    def watch(self, node: Node) -> None:
        readers = self._readers[address_of(node.tensor)]
        if readers and readers[-1]() is None:
            readers[:] = [x for x in readers if x() is not None]
        readers.append(ref(node))

    def end_of(self, index: Tensor, count: int) -> End:
        storage, edges = index.untyped_storage(), index.shape[0]
        key = storage.data_ptr(), index.storage_offset(), edges, index.stride(0), index.dtype, count
        end = self._ends.get(key)
        if end is None:
            if storage.nbytes() == 2 * edges * index.element_size():  # It is half of an edge_index.
                self.edge_counts.add(edges)
            end = self._ends[key] = End(self.node_of(index.as_strided(key[2:3], key[3:4])), count)
        return end

    def has_end_with(self, rows: int) -> bool:
        """So many nodes, or so many edges."""
        return any(rows in (end.count, len(end.index.tensor)) for end in self._ends.values())

    def hand_out(self, node: Operation) -> Deferred:
        made = Deferred.of(self, node)
        self._deferred.append(ref(made))
        return made

    def _living(self) -> list[Deferred]:
        living = [x for own in self._deferred if (x := own()) is not None]
        self._deferred = list(map(ref, living))
        return living

    def held(self) -> list[Operation]:
        """Those that are put off, and that the user's code can still reach."""
        return [x.node for x in self._living() if x.node is not None]

    def force(self, nodes: Sequence[Node], cause: str) -> None:
        outer, self._cause = self._cause, cause
        try:
            with without_functions(), without_transforms(), with_autograd():
                regions.force(self, nodes)
                if not outer:
                    renew_stand_ins(self)
        finally:
            self._cause = outer

    def settle(self, node: Operation, tensor: Tensor) -> None:
        recipe = node.recipe
        if (
            recipe.place is Place.EDGE
            and recipe.shape[0] in self.edge_counts
            and recipe.kind is not Kind.VIEW
        ):
            self.report.stored(recipe.shape, self._cause)
        if node.absorbed_in is not None:
            node.absorbed_in[0].reused.add(node.absorbed_in[1])
        if node.is_tapped and node.stand_in is not None:
            if node.has_views and recipe.alias is None:
                tensor = tensor.contiguous()
            node.stand_in.data, tensor = tensor.detach(), node.stand_in
        node.is_done, node.operands, node.awaited, node.stand_in = True, [], (), None
        node.hold(tensor)
        self.watch(node)
        if (holder := node.holder()) is not None:
            holder.node, holder.result = None, tensor
            if not node.is_tapped:
                holder.refollow(tensor)

    # Writes.

    def let_go(self, value: Any) -> None:
        """The caller may update these activations in place, as it could after a gather."""
        with without_functions():
            for x in leaves(value):
                if has_memory(x) and not x.is_leaf and x.dim() > 0 and len(x) not in self.edge_counts:
                    self.before_write(x)

    def before_write(self, tensor: Tensor) -> int:
        """Views of its memory are taken, and all else that has yet to read it gets a copy."""
        address = address_of(tensor)
        self.preparation.forget(address)
        if address not in self._readers:
            return address
        if views := [x for x in self.held() if ref(viewed_by(x)) in self._readers[address]]:
            self.force(views, "an update in place")
        del views
        for key in [key for key in self._ends if key[0] == address]:
            self._ends.pop(key, None)
        readers = [(x, x.tensor) for own in self._readers.pop(address) if (x := own()) is not None]
        copies: dict[int, Tensor] = {}
        with torch.enable_grad(), with_autograd():
            for node, old in readers:
                if id(old) not in copies:
                    copies[id(old)] = _copy_of(old)
                node.hold(copies[id(old)])
        return address

    def after_write(self, addresses: list[int]) -> None:
        for x in self._living() if addresses else ():
            if x.node is None and address_of(x.result) in addresses:
                with without_functions():
                    x.follow(x.result)


def has_memory(x: Any) -> bool:
    return type(x) in PLAIN and x.layout is torch.strided and not x.is_nested and not may_be_transformed()


def _copy_of(x: Tensor) -> Tensor:
    """An index that was expanded stays so."""
    distinct = tuple(slice(1) if stride == 0 else slice(None) for stride in x.stride())
    return x.clone() if x.requires_grad else x[distinct].clone().expand(x.shape)
