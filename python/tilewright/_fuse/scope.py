"""The state of a fused call: what is put off, and which memory that has yet to read."""

import contextlib
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any
from weakref import WeakValueDictionary, ref

import torch
from tilewright._fuse.application import Application
from tilewright._fuse.deferred import Deferred
from tilewright._fuse.nodes import End, Kind, Node, Operation, cone, expect_unchanged, pending, viewed_by
from tilewright._fuse.preparation import Preparation, address_of
from tilewright._fuse.program import Edges
from tilewright._fuse.regions import REUSE, Planner, Region
from tilewright._fuse.stand_ins import renew_stand_ins, tap
from tilewright._kinds import PLAIN_TENSORS
from tilewright._nested import leaves
from tilewright._torch_internals import (
    may_be_transformed,
    with_autograd,
    without_functions,
    without_transforms,
)
from torch import Tensor

_threads = threading.local()


def active_scope() -> "Scope | None":
    return getattr(_threads, "scope", None)


class Scope(Planner):
    is_transformed = False

    def __init__(self, min_edges: int | None) -> None:
        super().__init__(min_edges)
        self.preparation = Preparation()
        self._is_forcing = False
        self._gathered: list[ref[Node]] = []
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

    def is_at_home(self) -> bool:
        """Whether the transforms that are at work are those of the fused call."""
        return not may_be_transformed()

    def may_start_again(self) -> bool:
        """Whether the call has failed for being fused, and can run again as it is."""
        return False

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

    def end_of(self, index: Tensor, nodes: Tensor) -> End:
        edges, count = index.shape[0], nodes.shape[0]
        key = address_of(index), index.storage_offset(), edges, index.stride(0), index.dtype, count
        end = self._ends.get(key)
        if end is None:
            storage = torch.func.debug_unwrap(index).untyped_storage()
            if storage.nbytes() == 2 * edges * index.element_size():  # It is half of an edge_index.
                self.edge_counts.add(edges)
            end = self._ends[key] = End(self.node_of(index[(slice(None), *[0] * (index.dim() - 1))]), count)
        return end

    def has_end_with(self, rows: int) -> bool:
        """So many nodes, or so many edges."""
        return any(rows in (end.count, end.index.tensor.shape[0]) for end in self._ends.values())

    def hand_out(self, node: Operation) -> Deferred:
        if node.recipe.kind is Kind.GATHER:
            self._gathered += (ref(node.operands[slot]) for slot in node.recipe.reads)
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

    # Computing.

    def force(self, nodes: Sequence[Node], cause: str) -> None:
        if self._is_forcing:
            super().force(nodes, cause)
            return
        self._is_forcing = True
        try:
            with without_functions(), self._at_home(), with_autograd():
                super().force(nodes, cause)
                renew_stand_ins(self)
        finally:
            self._is_forcing = False

    def bypass(self, nodes: list[Operation]) -> None:
        """Autograd has taken their stand-ins for their history."""
        tap(cone(nodes))

    def _at_home(self) -> contextlib.AbstractContextManager[None]:
        return without_transforms()

    def _replay(self, node: Operation) -> None:
        expect_unchanged(node.operands)
        self._settle(node, node.recipe.run([x.tensor for x in node.operands]))

    def _pass_message(self, results: list[Operation], nodes: list[Operation], ends: list[End]) -> bool:
        try:
            edges, sides = self.preparation.edges_between(ends)
        except IndexError:
            return False  # Torch has its own words for it.
        region = Region(results, nodes, sides)
        held = [x for x in nodes if x.holder() is not None and x not in results]
        if reused := [x for x in held if region.position_of(x) in region.program.reused]:
            self.force(reused, REUSE)
            return True
        model = results[-1].recipe
        with model.modes._replace(grad=model.requires_grad).restored(model.device.type):
            for node in held:
                node.absorbed_in = region.program, region.position_of(node)
            if held:
                renew_stand_ins(self)
                tap(held)
            expect_unchanged(region.inputs)
            values = Application.of(region, edges).apply()
        self._settle_message(region, edges, values)
        return True

    def _settle_message(self, region: Region, edges: Edges, values: Sequence[Tensor]) -> None:
        self.report.fused([x.recipe for x in region.nodes], region.program.message, edges.edge_index.shape[1])
        for node, value in zip(region.results, values, strict=True):
            self._settle(node, value)

    def _settle(self, node: Operation, tensor: Tensor) -> None:
        if node.absorbed_in is not None:
            node.absorbed_in[0].reused.add(node.absorbed_in[1])
        if node.is_tapped and node.stand_in is not None:
            if node.has_views and node.recipe.alias is None:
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
        """Torch's gather copies its rows, so the caller may go on to change them, even through `.data`.

        What a backward has yet to read gets a copy if the caller can reach it: as a leaf, or through `value`.
        """
        with without_functions():
            tables = [x.tensor for own in self._gathered if (x := own()) is not None and not pending([x])]
            node_counts = {x.shape[0] for x in tables}
            given = leaves(value)
            given += [x for data in given for store in getattr(data, "stores", ()) for x in store.values()]
            for x in (*given, *(x for x in tables if x.is_leaf)):
                is_float = has_memory(x) and x.is_floating_point() and x.dim() > 0
                if is_float and (x.shape[0] in node_counts or not self.is_on_edges(x.shape)):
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
        with torch.enable_grad(), self._at_home(), with_autograd():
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
    is_plain = type(x) in PLAIN_TENSORS and type(torch.func.debug_unwrap(x)) in PLAIN_TENSORS
    return is_plain and x.layout is torch.strided and not x.is_nested


def _copy_of(x: Tensor) -> Tensor:
    """An index that was expanded stays so."""
    distinct = tuple(slice(1) if stride == 0 else slice(None) for stride in x.stride())
    return x.clone() if x.requires_grad else x[distinct].clone().expand(x.shape)
