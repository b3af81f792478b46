"""`fuse` under torch.compile: the same deferral, as a pass over the captured graph.

Torch traces and guards the user's code as ever. A node that is put off then either sinks to its first use,
or is absorbed by a message.
"""

import inspect
import operator
from collections.abc import Sequence
from typing import Any

import torch
from tilewright._fuse.arithmetic import functions_named
from tilewright._fuse.captured import (
    SYMBOLIC,
    CapturedGraph,
    call_of,
    is_on_tensors,
    is_same,
    is_torchs,
    memory_of,
)
from tilewright._fuse.deferral import CONVERSIONS, MODELS, Deferral, without_inplace
from tilewright._fuse.deferred import METADATA, Deferred
from tilewright._fuse.indexing import FILLS
from tilewright._fuse.nodes import Call, End, Kind, Node, Operation, Place, Recipe, cone
from tilewright._fuse.operator import compiled_message, describe
from tilewright._fuse.recipes import FUNCTIONS
from tilewright._fuse.regions import REUSE, Planner, Region, has_product
from tilewright._fuse.report import Report, name_of
from tilewright._fuse.terms import NoRuleError, require
from tilewright._fuse.writes import MAY_BE_PURE, out_of_place, written_by
from tilewright._kinds import FLOATS
from tilewright._nested import leaves
from tilewright._torch_internals import example_of, hint_of, is_fake, make_wrapper
from torch import Tensor, fx
from torch.nn import functional

# These take their result's sizes.
_SIZED = frozenset((*FILLS, *functions_named("view reshape expand broadcast_to")))
_ARITHMETIC = frozenset(functions_named("add sub mul div __rsub__ __rdiv__ __rtruediv__"))
_SHAPE_NAMES = set(map(name_of, (*METADATA, *FILLS)))
_FUSABLE_NAMES = set(map(name_of, (*FUNCTIONS, *MODELS, *CONVERSIONS, functional.dropout, operator.iadd)))


class Rewriter(Planner):
    """The rules see each value as a tensor with concrete sizes, whose `source` is its node in the graph."""

    def __init__(self, graph: fx.Graph, owners: dict[fx.Node, tuple[Report, int | None]]) -> None:
        super().__init__(None)
        self._graph = CapturedGraph(graph)
        self._owners = owners
        self._ahead = set(graph.nodes)
        self._values: dict[fx.Node, Any] = {}
        # The nodes that are put off, in order. That of a split has no operation, since each piece has.
        self._waiting: dict[fx.Node, Operation | None] = {}
        self._sources: dict[Operation, fx.Node] = {}
        self._assumed: dict[Operation, list[Any]] = {}  # the symbols that its recipe takes for constants
        self._ends: dict[tuple[Any, ...], End] = {}
        self._counts: dict[End, Any] = {}
        self._written: set[Any] = set()

    def run(self) -> None:
        graph = self._graph.graph
        for node in list(graph.nodes):
            self._graph.advance_to(node)
            if node.op == "placeholder":
                x = example_of(node)
                if is_fake(x) and x.dim() == 2 and x.dtype not in FLOATS and hint_of(x.shape[0]) == 2:
                    self.edge_counts.add(self._graph.concrete(x.shape[1]))
            elif node not in self._waiting:
                self._visit(node)
            self._ahead.remove(node)
        for node in reversed(self._waiting):
            graph.erase_node(node)
        self._graph.guard()

    def _visit(self, node: fx.Node) -> None:
        self.report, self.min_edges = self._owners.get(node, (Report(0), None))
        call, reason = None, "is not fused" if node in self._owners else "is outside the fused call"
        try:
            call = call_of(node, self._value_of) if is_torchs(node) and is_on_tensors(node) else None
            if call is not None and node in self._owners and self._defer(node, call):
                return
        except NoRuleError as error:
            reason = str(error)
        cause = "a result" if node.op == "output" else f"{_name_of(node)}, which {reason}"
        self.force(self._operations(node.all_input_nodes), cause)

        if call is not None:
            written = [x.source for x in leaves(written_by(*call[:3])) if isinstance(x, Tensor)]
        else:
            written = [] if node.target is operator.getitem or node.op == "output" else node.all_input_nodes
        if memory := memory_of(*written):
            self._before_write(memory)
        elif node.op == "call_function" and all(example_of(x) is None for x in (node, *node.all_input_nodes)):
            self.force(self._live(), f"{_name_of(node)}, which may change torch's modes")

    def _value_of(self, node: fx.Node) -> Any:
        if node not in self._values:
            x = example_of(node)
            is_number = isinstance(x, (*SYMBOLIC, int, float))
            if isinstance(x, torch.Size):
                return torch.Size(map(self._graph.concrete, x))
            self._values[node] = self._graph.concrete(x) if is_number else self._graph.placeholder_for(node)
        return self._values[node]

    def _operations(self, nodes: Sequence[fx.Node]) -> list[Operation]:
        return [x for node in nodes if (x := self._waiting.get(node)) is not None]

    def _live(self) -> list[Operation]:
        return self._operations([x for x in self._waiting if not self._ahead.isdisjoint(x.users)])

    def _before_write(self, memory: set[Any]) -> None:
        def reads(node: Operation) -> bool:
            return any(memory & memory_of(*self._sources[x].all_input_nodes) for x in cone([node]))

        self.force([x for x in self._live() if reads(x)], "an update in place")
        # A message keeps its inputs for the backward, which a gather does not.
        for message in self._graph.graph.find_nodes(op="call_function", target=compiled_message):
            for x in message.all_input_nodes:
                if memory & memory_of(x):
                    message.replace_input_with(x, copy := self._graph.emit(torch.clone, x))
                    message.prepend(copy)
        self._ends = {key: end for key, end in self._ends.items() if key[0] not in memory}
        self._written |= memory

    # Putting off.

    def _defer(self, node: fx.Node, call: Call) -> bool:
        function, args, kwargs, _ = call
        position = MODELS.get(function, 0 if function in METADATA else len(args))
        if position < len(args) and type(model := args[position]) is Deferred:
            if self._graph.is_permuted(model.source) and name_of(function).endswith("_like"):
                return False
            blank = self._graph.made_like(torch.empty, model.source)
            node.update_arg(position, blank)
            args = (*args[:position], self._value_of(blank), *args[position + 1 :])
        first = args[0].node if args and type(args[0]) is Deferred else None
        if first is not None and function is functional.dropout and not kwargs["inplace"]:
            return self._drop_out(node, first, kwargs["training"] and kwargs["p"] != 0)
        if function in CONVERSIONS:
            if example_of(node) is example_of(args[0].source):
                return self._skip(node, args[0].source)
            if example_of(node).device != args[0].device:
                return False
            function, args, kwargs = Tensor.to, (args[0], example_of(node).dtype), {}
        if written_by(function, args, kwargs) and function not in MAY_BE_PURE:
            pure: Any = function if kwargs.get("inplace") else out_of_place(function)
            if first is None or first.has_views or first.recipe.kind is Kind.VIEW or pure not in FUNCTIONS:
                return False
            return self._put_off(node, Call(pure, args, without_inplace(kwargs)), updated=args[0].source)
        return function in FUNCTIONS and self._put_off(node, Call(function, args, without_inplace(kwargs)))

    def _skip(self, node: fx.Node, operand: fx.Node) -> bool:
        node.replace_all_uses_with(operand)
        self._waiting[node] = None
        node.args, node.kwargs = (), {}
        return True

    def _drop_out(self, node: fx.Node, operand: Operation, drops: bool) -> bool:
        """Torch draws the mask here, as it does in an eager call."""
        source = self._sources[operand]
        if not drops:
            self._graph.assumed += [example_of(x) for x in node.all_input_nodes if x is not source]
            return self._skip(node, source)
        if operand.recipe.place is not Place.EDGE:
            return False
        node.replace_input_with(source, self._graph.made_like(torch.ones, source))
        mask = self._graph.emit(node.target, *node.args, **node.kwargs)
        node.target, node.args, node.kwargs = torch.mul, (source, mask), {}
        return self._put_off(node, Call(torch.mul, (self._values[source], self._value_of(mask)), {}))

    def _put_off(self, node: fx.Node, call: Call, updated: fx.Node | None = None) -> bool:
        graph, (function, args, kwargs, _) = self._graph, call
        inputs: list[fx.Node] = []
        fx.map_arg((node.args, node.kwargs), inputs.append)
        numbers = [x for x in leaves(list(map(example_of, inputs))) if isinstance(x, SYMBOLIC)]
        if numbers and function in _ARITHMETIC and len(inputs) == len(args) == 2 and self._operations(inputs):
            # As a tensor, the number may change without another compile.
            number, like = next(x for x in inputs if example_of(x) is numbers[0]), example_of(node)
            dtype = torch.promote_types(like.dtype, torch.float32)
            scalar = graph.emit(torch.scalar_tensor, number, dtype=dtype, device=like.device)
            args, numbers = (args[0], self._value_of(scalar)), []

        examples = [x for x in leaves(list(map(example_of, [node, *inputs]))) if is_fake(x)]
        require(examples and (examples[0].is_cpu or examples[0].is_cuda), "is on another kind of device")
        types = {x.dtype for x in examples} & set(FLOATS)
        narrow = next((x for x in types if x.itemsize == 2), None) if len(types) > 1 else None
        with torch.autocast(
            examples[0].device.type, narrow, enabled=narrow is not None
        ):  # as it may have been
            deferral = Deferral(self, function, args, kwargs)
        recipes = deferral.recipes
        if isinstance(recipes, Recipe):
            pieces = {node: recipes}
        else:
            require(all(x.target is operator.getitem and type(x.args[1]) is int for x in node.users))
            pieces = {x: recipes[x.args[1]] for x in node.users}
        assumed = {x: self._assumptions(x, recipe, deferral.tensors, numbers) for x, recipe in pieces.items()}
        operations = {x: deferral.operation(recipe) for x, recipe in pieces.items()}

        if updated is not None:
            self._make_pure(node, call, updated)
        self._waiting[node] = None
        for source, operation in operations.items():
            recipe = operation.recipe
            value = make_wrapper(Deferred, recipe.shape, recipe.dtype, recipe.device, recipe.requires_grad)
            value.node, value.source = operation, source
            self._values[source], self._waiting[source] = value, operation
            self._sources[operation], self._assumed[operation] = source, assumed[source]
            self._owners.setdefault(source, self._owners[node])
        return True

    def _assumptions(
        self, node: fx.Node, recipe: Recipe, tensors: list[Tensor], numbers: list[Any]
    ) -> list[Any]:
        """A message is compiled for all sizes and numbers but the counts of its rows."""
        example = example_of(node)
        require((recipe.shape, recipe.dtype) == (self._graph.shape_of(node), example.dtype))
        rows, *assumed = example.shape
        if recipe.kind is Kind.VIEW:
            require(is_same(rows, example_of(tensors[0].source).shape[0]), "works across the rows")
        else:
            require(not self._graph.is_permuted(node), "gives a permuted layout")
        is_sized = recipe.kind is Kind.FILL or recipe.call.function in _SIZED
        assumed += numbers[1:] if is_sized and numbers and is_same(numbers[0], rows) else numbers
        for slot, place in recipe.reads.items():
            assumed += example_of(tensors[slot].source).shape[place is not Place.SHARED :]
        require(all(hint_of(x) is not None for x in assumed), "has features that depend on data")
        return assumed

    def _make_pure(self, node: fx.Node, call: Call, updated: fx.Node) -> None:
        """An update of a value without views gives a new value, which later nodes use."""
        if node.op == "call_method":
            node.target = node.target.removesuffix("_")
        elif node.target is call.function:  # which has had `inplace`
            bound = inspect.signature(call.function).bind(*node.args, **node.kwargs)
            node.args, node.kwargs = (), without_inplace(bound.arguments)
        else:
            name = node.target.__name__
            node.target = (
                getattr(operator, name[1:]) if hasattr(operator, name) else getattr(torch, name[:-1])
            )
        updated.replace_all_uses_with(node, lambda user: user in self._ahead and user is not node)

    def node_of(self, tensor: Tensor) -> Node:
        return Node(tensor)

    def end_of(self, index: Tensor, nodes: Tensor) -> End:
        x, count = example_of(index.source), example_of(nodes.source).shape[0]
        key = x.untyped_storage(), x.dtype, *map(str, (x.storage_offset(), x.shape[0], x.stride(0), count))
        if key not in self._ends:
            self._ends[key] = End(Node(index), len(nodes))
            self._counts[self._ends[key]] = count
            if self._graph.row_of(index.source)[1] is not None:
                self.edge_counts.add(len(index))
        return self._ends[key]

    # Computing.

    def force(self, nodes: Sequence[Node], cause: str) -> None:
        """The call that has gathered gets the report, and not the one that uses the result."""
        outer = self.report, self.min_edges
        if first := next((x for x in cone(nodes) if x.end is not None), None):
            self.report, self.min_edges = self._owners[self._sources[first]]
        super().force(nodes, cause)
        self.report, self.min_edges = outer

    def _replay(self, node: Operation) -> None:
        source = self._sources[node]
        splits = [x for x in source.all_input_nodes if x in self._waiting]
        for own in (*splits, source):
            self._graph.cursor.prepend(own)
            del self._waiting[own]
        self._settle(node, source)

    def _settle(self, node: Operation, source: fx.Node) -> None:
        self._values.pop(source, None)
        node.is_done = True
        node.hold(self._value_of(source))

    def _pass_message(self, results: list[Operation], nodes: list[Operation], ends: list[End]) -> bool:
        if needed := [x for x in nodes if x not in results and self._is_needed_later(x)]:
            self.force(needed, REUSE)
            return True
        edge_index, source, target = self._edges_between(ends[-1], ends[0])
        region = Region(results, nodes, {source: Place.SOURCE, target: Place.TARGET})
        self._graph.assumed += leaves([self._assumed[node] for node in nodes])
        tensors = [
            x.tensor.source if n in region.program.varied else self._graph.emit(torch.detach, x.tensor.source)
            for n, x in enumerate(region.inputs)
        ]
        values = self._graph.emit(
            compiled_message,
            describe(region, (source.may_be_negative, target.may_be_negative)),
            edge_index,
            *(self._graph.size(self._counts[end]) for end in (source, target)),
            tensors,
        )
        self.report.fused([x.recipe for x in nodes], region.program.message, len(target.index.tensor))
        for position, node in enumerate(results):
            # It stays the same node of the graph, with the same example.
            own = self._sources[node]
            own.op, own.target = "call_function", operator.getitem
            own.args, own.kwargs = (values, position), {}
            self._replay(node)
        return True

    def _is_needed_later(self, node: Operation) -> bool:
        """Another message can compute it again. Anything else may also ask for its gradient."""
        names = [_name_of(x) for x in self._sources[node].users if x in self._ahead]
        uses = [name for name in names if name not in _SHAPE_NAMES]
        return bool(uses) and (has_product(node) or not _FUSABLE_NAMES.issuperset(uses))

    def _edges_between(self, source: End, target: End) -> tuple[fx.Node, End, End]:
        """The edge_index, and its two ends in order."""
        graph, indices = self._graph, [end.index.tensor for end in (source, target)]
        (whole, row), (other, other_row) = (graph.row_of(x.source) for x in indices)
        if whole is not other or {row, other_row} != {0, 1}:
            vectors = [
                graph.emit(operator.getitem, x.source, (slice(None), *[0] * (x.dim() - 1))) for x in indices
            ]
            return graph.emit(torch.stack, vectors), source, target
        # The user's code gets a copy of a Graph's edges, but a message knows the Graph by the original.
        is_copy = whole.op == "call_method" and whole.target in ("clone", "long")
        if is_copy and self._written.isdisjoint(memory_of(whole, whole.args[0])):
            whole = whole.args[0]
        return (whole, source, target) if row == 0 else (whole, target, source)


def _name_of(node: fx.Node) -> str:
    target = node.args[1] if node.target is getattr else node.target
    return target.strip("_") if isinstance(target, str) else name_of(target)
