"""While a fused call runs, this sees each of torch's functions, and puts off those that work on edges."""

import contextlib
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from weakref import WeakValueDictionary, ref

import torch
from tilewright._fuse import regions
from tilewright._fuse.arithmetic import RULES, functions_named
from tilewright._fuse.deferral import PLAIN, TOO_FEW_EDGES, Deferral, plain
from tilewright._fuse.deferred import METADATA, Deferred, computed, deferred_in, is_put_off
from tilewright._fuse.indexing import FILLS, GATHERS, SCATTERS
from tilewright._fuse.nodes import End, Kind, Node, Operation, Place, Recipe, pending, viewed_by
from tilewright._fuse.preparation import Preparation, address_of
from tilewright._fuse.recipes import FUNCTIONS
from tilewright._fuse.report import Report, name_of
from tilewright._fuse.stand_ins import pin, renew_stand_ins
from tilewright._fuse.terms import NoRuleError
from tilewright._fuse.writes import out_of_place, written_by
from tilewright._nested import leaves
from tilewright._torch_internals import (
    is_in_autograd_function,
    is_in_checkpoint,
    may_be_transformed,
    not_compiled,
    with_autograd,
    without_functions,
    without_transforms,
)
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

# Putting a layer's operations off costs the host about a millisecond. Torch takes as long to compute so many
# numbers on edges, forward and backward.
LEAST_WORK = {"cpu": 1 << 19, "cuda": 1 << 26}
# For each edge, until a layer has shown how many it computes.
ASSUMED_WORK = 1 << 10

# The position of the argument of which each reads only the shape, type and device.
_MODELS = dict.fromkeys(functions_named("expand_as view_as reshape_as type_as to"), 1) | dict.fromkeys(
    functions_named(
        "new_zeros new_ones new_full new_empty new_tensor "
        "zeros_like ones_like full_like empty_like rand_like randn_like"
    ),
    0,
)
_DRAWS = (torch.rand_like, torch.randn_like)
_CONVERSIONS = frozenset(functions_named("to type_as float double half bfloat16", [Tensor]))
_ASK_FOR_GRADIENTS = (torch.autograd.grad, torch.autograd.backward, Tensor.register_hook, Tensor.retain_grad)

_threads = threading.local()


def active_scope() -> "Scope | None":
    return getattr(_threads, "scope", None)


class Scope(TorchFunctionMode):
    def __init__(self, min_edges: int | None) -> None:
        super().__init__()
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
            with self:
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
                for node in pending(nodes):
                    self._untap_if_aliased(node)
                regions.force(self, nodes)
                if not outer:
                    renew_stand_ins(self)
        finally:
            self._cause = outer

    def _untap_if_aliased(self, node: Operation) -> None:
        """Autograd would not know that a stand-in shares the memory of another tensor."""
        base = viewed_by(node)
        if node.is_tapped and not node.is_pinned and base is not node:
            node.is_tapped = bool(pending([base])) and [x for x in self.held() if viewed_by(x) is base] == [
                node
            ]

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
            node.stand_in.data, tensor = tensor.detach(), node.stand_in
        node.is_done, node.operands, node.awaited, node.stand_in = True, [], (), None
        node.hold(tensor)
        self.watch(node)
        if (holder := node.holder()) is not None:
            holder.node, holder.result = None, tensor
            if not node.is_tapped:
                holder.refollow(tensor)

    # Calls.

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if Deferred not in types and (function in METADATA or torch.compiler.is_dynamo_compiling()):
            return function(*args, **kwargs or {})
        return self._intercept(function, types, args, kwargs or {})

    @not_compiled
    def _intercept(self, function: Callable[..., Any], types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if function in METADATA and args and is_put_off(args[0]):
            with without_functions():
                return function(*args, **kwargs)
        writes = bool(written_by(function, args, kwargs))
        has_deferred = Deferred in types or (writes and type(args[-1] if args else None) is Deferred)
        if not (has_deferred or writes or self._may_start(function, args)):
            return function(*args, **kwargs)

        with without_functions():
            reason = "is not fused"
            if has_deferred and function in _MODELS and len(args) > _MODELS[function]:
                args = _without_data(args, _MODELS[function], function in _DRAWS)
            try:
                if (result := self._defer(function, args, kwargs, writes)) is not None:
                    return result
            except NoRuleError as error:
                reason = str(error)
                if reason == TOO_FEW_EDGES:
                    self.report.left(f"{name_of(function)}, which {reason}")
            if has_deferred:
                if function in _ASK_FOR_GRADIENTS:
                    pin([x.node for x in deferred_in((args, kwargs)) if x.node is not None])
                args, kwargs = computed((args, kwargs), f"{name_of(function)}, which {reason}")
            written = leaves(written_by(function, args, kwargs)) if writes else ()
            addresses = [self._before_write(x) for x in map(plain, written) if _has_memory(x)]
        result = function(*args, **kwargs)
        self._after_write(addresses)
        return result

    def _may_start(self, function: Callable[..., Any], args: tuple[Any, ...]) -> bool:
        """A quick look at a call on real tensors."""
        if function is Tensor.__getitem__:
            return isinstance(args[1][0] if type(args[1]) is tuple and args[1] else args[1], Tensor)
        if function in FILLS:
            return any(node.recipe.place is Place.EDGE for node in self.held())
        if function in RULES and self.edge_counts:
            shapes = [x.shape for x in leaves(args[:2]) if type(x) in PLAIN and not x.is_nested]
            return any(shape and shape[0] in self.edge_counts for shape in shapes)
        return function in GATHERS

    def _defer(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any], writes: bool) -> Any:
        """The call's result, or None."""
        if may_be_transformed():
            self.report.left("all under forward mode or torch.func")
            return None
        # The former's results get a history of their own, and the latter runs again without this scope.
        if is_in_autograd_function() or is_in_checkpoint():
            return None
        node = args[0].node if args and type(args[0]) is Deferred else None
        if writes and function is not functional.batch_norm and function is not functional.embedding:
            return self._defer_write(function, args, kwargs, node)
        if node is not None and function is functional.dropout:
            return self._drop_out(args[0], node.recipe, **kwargs)
        if function in _CONVERSIONS:
            sample = torch.empty(0, dtype=args[0].dtype, device=args[0].device)
            if (converted := function(sample, *args[1:], **kwargs)) is sample:
                return None if node is None else args[0]
            if converted.device != sample.device or converted.dtype is sample.dtype:
                return None
            function, args, kwargs = Tensor.to, (args[0], converted.dtype), {}
        if function not in FUNCTIONS:
            return None
        deferral = Deferral(self, function, args, _without_inplace(kwargs))
        if function in FILLS and not self._may_be_start(deferral):
            return None
        if isinstance(deferral.recipes, Recipe):
            return self._wrap(deferral, deferral.recipes)
        return tuple(self._wrap(deferral, recipe) for recipe in deferral.recipes)

    def _may_be_start(self, fill: Deferral) -> bool:
        """Whether it may be for a reduction or on edges, rather than a new parameter, say."""
        assert isinstance(fill.recipes, Recipe)
        return bool(fill.tensors) or any(fill.recipes.shape[0] in (key[2], key[-1]) for key in self._ends)

    def _wrap(self, deferral: Deferral, recipe: Recipe) -> Deferred:
        made = Deferred.of(self, deferral.operation(recipe))
        self._deferred.append(ref(made))
        return made

    def _drop_out(self, x: Deferred, recipe: Recipe, p: float, training: bool, inplace: bool) -> Any:
        """Torch draws the mask now, so that the same seed drops the same entries."""
        if not training or p == 0:
            return x
        if recipe.place is not Place.EDGE or recipe.is_permuted:
            return None
        mask = functional.dropout(torch.ones(recipe.shape, dtype=recipe.dtype, device=recipe.device), p)
        return self._defer(Tensor.mul, (x, mask), {}, False)

    # Writes.

    def _defer_write(
        self, function: Callable[..., Any], args: Any, kwargs: Any, node: Operation | None
    ) -> Any:
        """An update in place of a Deferred gives it a new node, unless another may share its memory."""
        pure = function if kwargs.get("inplace") else out_of_place(function)
        if pure is None or not (pure in RULES or pure in SCATTERS):
            return None
        if node is None:
            return self._add_messages(pure, args, kwargs) if pure in SCATTERS else None
        old = node.recipe
        if old.kind is Kind.VIEW or node.has_views or (old.requires_grad and not torch.is_grad_enabled()):
            return None
        deferral = Deferral(self, pure, args, _without_inplace(kwargs))
        new = deferral.recipes
        if not isinstance(new, Recipe) or (new.shape, new.dtype) != (old.shape, old.dtype):
            return None
        args[0].rebind(deferral.operation(new))
        return args[0]

    def _add_messages(self, pure: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        """A reduction into a real tensor, which must happen now."""
        if not any(x.node is not None for x in deferred_in((args, kwargs))):
            return None
        out = computed(args[0])
        is_sum = name_of(pure) in ("scatter_add", "index_add", "index_put")
        start = self._defer(torch.zeros_like, (out,), {}, False) if is_sum else out
        reduced = self._defer(pure, (start, *args[1:]), kwargs, False)
        del start
        address = self._before_write(out)
        (out.add_ if is_sum else out.copy_)(computed(reduced, name_of(pure)))
        self._after_write([address])
        return out

    def let_go(self, value: Any) -> None:
        """The caller may update these activations in place, as it could after a gather."""
        with without_functions():
            for x in leaves(value):
                if _has_memory(x) and not x.is_leaf and x.dim() > 0 and len(x) not in self.edge_counts:
                    self._before_write(x)

    def _before_write(self, tensor: Tensor) -> int:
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

    def _after_write(self, addresses: list[int]) -> None:
        for x in self._living() if addresses else ():
            if x.node is None and address_of(x.result) in addresses:
                with without_functions():
                    x.follow(x.result)


def _has_memory(x: Any) -> bool:
    return type(x) in PLAIN and x.layout is torch.strided and not x.is_nested and not may_be_transformed()


def _copy_of(x: Tensor) -> Tensor:
    """An index that was expanded stays so."""
    distinct = tuple(slice(1) if stride == 0 else slice(None) for stride in x.stride())
    return x.clone() if x.requires_grad else x[distinct].clone().expand(x.shape)


def _without_inplace(kwargs: dict[str, Any]) -> dict[str, Any]:
    return {name: x for name, x in kwargs.items() if name != "inplace"} if "inplace" in kwargs else kwargs


def _without_data(args: tuple[Any, ...], position: int, draws: bool) -> tuple[Any, ...]:
    """Random numbers are drawn in the order of the memory."""
    x = args[position]
    if type(x) is not Deferred or x.node is None or (draws and x.node.recipe.is_permuted):
        return args
    return (*args[:position], x.node.recipe.without_data(), *args[position + 1 :])
