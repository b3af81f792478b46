"""Works out what a call of torch's means for a message. That depends on its signature alone."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from tilewright._fuse import views
from tilewright._fuse.arithmetic import PRODUCTS, RULES
from tilewright._fuse.indexing import FILLS, GATHERS, SCATTERS, scatter_term
from tilewright._fuse.nodes import NARROW, Alias, Call, Indexing, Kind, Modes, Place, Recipe
from tilewright._fuse.terms import NoRuleError, Slot, Term, cast, operand, require
from tilewright._kinds import FLOATS
from tilewright._nested import map_leaves
from torch import Tensor

FUNCTIONS = frozenset((*RULES, *views.FUNCTIONS, *GATHERS, *SCATTERS, *FILLS))

_MOST_AXES = 4
_WIDEST = 1 << 14
_BASIC_INDICES = (int, slice, type(None), type(...))


class Analysis:
    """`origins` has each tensor's recipe, or for a real one whether it may have a row for each edge."""

    def __init__(self, call: Call, tensors: Sequence[Tensor], origins: Sequence[Recipe | bool]) -> None:
        self.tensors = tensors
        self.slots = [Slot(position, x) for position, x in enumerate(tensors)]
        self.origins = dict(zip(self.slots, origins, strict=True))
        slots = iter(self.slots)
        self.call = Call(
            call.function, *map_leaves(lambda x: next(slots) if isinstance(x, Tensor) else x, call[1:3])
        )

    def recipes(self) -> Recipe | list[Recipe]:
        """A list if the function has several results. It raises a NoRuleError if torch must run it."""
        function, args, kwargs, _ = self.call
        require(all(x.is_cpu or x.is_cuda for x in self.tensors), "is on another kind of device")
        try:
            if function in FILLS:
                require(not (function.__name__.endswith("_like") and self._is_permuted(self.slots[0])))
                return self._fill(*Call(FILLS[function], args, kwargs)(self.tensors))
            if function in GATHERS and len(self.slots) == 2:
                return self._gather(*GATHERS[function](*args, **kwargs))
            if function in SCATTERS:
                return self._scatter(SCATTERS[function])
            if function in views.FUNCTIONS:
                return self._views(self.slots[0])
            require(function in RULES)
            return self._arithmetic(*RULES[function])
        except (TypeError, ValueError, IndexError, RuntimeError) as error:
            # Torch may have an overload that the rule lacks. Otherwise it will raise this itself.
            raise NoRuleError("is not fused with these arguments") from error

    def _origin(self, slot: Slot) -> Recipe | None:
        origin = self.origins[slot]
        return origin if isinstance(origin, Recipe) else None

    def _is_permuted(self, slot: Slot) -> bool:
        origin = self._origin(slot)
        return origin.is_permuted if origin else views.is_permuted(self.tensors[slot.position])

    def _recipe(
        self,
        kind: Kind,
        term: Term,
        reads: dict[Slot, Place],
        place: Place,
        shape: Sequence[int],
        model: Tensor,
        call: Call | None = None,
        **more: Any,
    ) -> Recipe:
        """`model` has the result's type and device."""
        dtype, device = model.dtype, model.device
        require(dtype in FLOATS or dtype is torch.bool, f"gives {dtype}")
        require(len(shape) <= _MOST_AXES and 0 < math.prod(shape[1:]) <= _WIDEST, "has too many features")
        read = [self.tensors[slot.position] for slot in reads]
        for x, own in zip(read, reads.values(), strict=True):
            require(x.device == device and (x.dtype in FLOATS or x.dtype is torch.bool), f"reads {x.dtype}")
            require(x.numel() > 0 and x.dim() + (own is Place.SHARED) <= _MOST_AXES)
        modes = Modes.now(device.type)
        is_flat = dtype is torch.bool or term.op == "detach" or not modes.grad
        return Recipe(
            kind,
            call or self.call,
            modes,
            cast(term, dtype) if dtype is torch.bool else term,
            {slot.position: own for slot, own in reads.items()},
            place,
            tuple(shape),
            dtype,
            device,
            not is_flat and any(x.requires_grad for x in read),
            **more,
        )

    def _fill(self, shape: Sequence[int], value: float, dtype: torch.dtype, device: Any) -> Recipe:
        require(len(shape) > 0 and all(type(size) is int and size > 0 for size in shape) and dtype in FLOATS)
        model = torch.empty(0, dtype=dtype, device=device)
        require(model.is_cpu or model.is_cuda)
        call = Call(torch.full, (tuple(shape), value), {"dtype": dtype, "device": model.device})
        term = operand(value).then("broadcast", *shape[1:])
        return self._recipe(Kind.FILL, term, {}, Place.SHARED, shape, model, call=call, fill=value)

    def _indexing(self, index: Slot, nodes: Slot) -> Indexing:
        """An index with more axes must have the same entries along them."""
        tensor = self.tensors[index.position]
        require(tensor.dtype in (torch.int64, torch.int32) and tensor.dim() > 0)
        require(nodes.dtype in FLOATS and len(nodes.shape) > 0 and nodes.shape[0] > 0)
        require(tensor.device == self.tensors[nodes.position].device)
        axes = zip(tensor.shape[1:], tensor.stride()[1:], strict=True)
        require(all(size == 1 or stride == 0 for size, stride in axes), "has an index for each feature")
        return Indexing(index.position, nodes.position)

    def _gather(self, table: Slot, index: Slot, may_be_negative: bool) -> Recipe:
        indexing = self._indexing(index, table)._replace(may_be_negative=may_be_negative)
        shape, model = (index.shape[0], *table.shape[1:]), self.tensors[table.position]
        term = table.then("place", Place.EDGE)
        # Only `x[index]` keeps the order in which a row lies in memory.
        origin = self._origin(table)
        is_permuted = may_be_negative and (origin.is_permuted if origin else views.is_permuted(model[0]))
        reads = {table: Place.END}
        return self._recipe(
            Kind.GATHER, term, reads, Place.EDGE, shape, model, indexing=indexing, is_permuted=is_permuted
        )

    def _scatter(self, rule: Callable[..., Any]) -> Recipe:
        scatter = rule(*self.call.args, **self.call.kwargs)
        start, index, messages = scatter[:3]
        of_start, of_messages = self._origin(start), self._origin(messages)
        require(of_messages is not None and of_messages.place is not Place.END)
        require(start.shape[1:] == messages.shape[1:] and start.dtype is messages.dtype)
        indexing = self._indexing(index, start)._replace(may_be_negative=scatter.may_be_negative)
        is_differentiated = torch.is_grad_enabled() and any(x.requires_grad for x in self.tensors)
        term = scatter_term(scatter, of_start.fill if of_start else None, is_differentiated)
        reads, model = {start: Place.END, messages: Place.EDGE}, self.tensors[start.position]
        return self._recipe(Kind.AGGREGATE, term, reads, Place.END, start.shape, model, indexing=indexing)

    def _views(self, slot: Slot) -> Recipe | list[Recipe]:
        origin, name = self._origin(slot), self.call.function.__name__
        require(origin is not None and origin.kind is not Kind.FILL)
        require(len(self.slots) == 1 or (name.endswith("_as") and self._origin(self.slots[1]) is None))
        assert origin is not None
        if name == "__getitem__":  # A list would pick and copy.
            key = self.call.args[1]
            require(all(type(x) in _BASIC_INDICES for x in (key if type(key) is tuple else (key,))))
        bases = [torch.empty(x.shape, dtype=x.dtype, device="meta") for x in self.slots]
        # The operand may itself be a view, with strides for which a reshape copies.
        layout = bases[0] if origin.alias is None else origin.alias.layout

        def alias(call: Call) -> Alias | None:
            view = call([layout, *bases[1:]])
            if view is layout:
                return Alias(Call(Tensor.view, (slot, slot.shape), {}), view)
            return Alias(call, view) if view.untyped_storage() is layout.untyped_storage() else None

        def recipe(view: Tensor, pick: int | None = None) -> Recipe:
            term = views.view_term(slot, bases[0], view)
            term = term.then("detach") if name == "detach" else term
            reads, call = {slot: origin.place}, self.call._replace(pick=pick)
            is_permuted = origin.is_permuted or views.is_permuted(view)
            return self._recipe(
                Kind.VIEW,
                term,
                reads,
                origin.place,
                view.shape,
                self.tensors[0],
                call,
                is_permuted=is_permuted,
                alias=alias(call),
            )

        found = self.call(bases)
        return recipe(found) if isinstance(found, Tensor) else [recipe(x, n) for n, x in enumerate(found)]

    def _rows(self) -> tuple[Place, int]:
        """What the call has a row for, and how many."""
        origins = [x for x in map(self._origin, self.slots) if x is not None and x.kind is not Kind.FILL]
        if origins:
            rows = {(x.place, x.shape[0]) for x in origins}
            require(len(rows) == 1, "mixes rows of different kinds")
            return rows.pop()
        count = next((x.shape[0] for x in self.slots if self.origins[x] is True), 0)
        require(count)
        return Place.EDGE, count

    def _arithmetic(self, formula: Callable[..., Term], is_elementwise: bool) -> Recipe:
        place, rows = self._rows()
        for slot in self.slots:
            slot.has_rows = slot.shape[:1] == (rows,)
        real = [x for slot, x in zip(self.slots, self.tensors, strict=True) if self._origin(slot) is None]
        if place is Place.END:
            # On nodes there is little to gain. This much lets a mean or a softmax go on.
            require(is_elementwise and not any(x.requires_grad for x in real), "works on nodes")
        term = formula(*self.call.args, **self.call.kwargs)

        # On no rows, torch checks the arguments and tells the result's type, at no cost.
        sample = self.call(
            [
                torch.empty((0, *x.shape[1:]) if slot.has_rows else x.shape, dtype=x.dtype, device=x.device)
                for slot, x in zip(self.slots, self.tensors, strict=True)
            ]
        )
        require(isinstance(sample, Tensor) and sample.dim() > 0 and len(sample) == 0)
        require(not is_elementwise or all(len(x.shape) == sample.dim() for x in self.slots if x.has_rows))
        require(len(real) < len(self.tensors) or math.prod(sample.shape[1:]) > NARROW)
        reads = {slot: place if slot.has_rows else Place.SHARED for slot in self.slots}
        kind = Kind.PRODUCT if formula in PRODUCTS else Kind.MAP
        # Torch's products are contiguous, whatever their operands are.
        is_permuted = kind is Kind.MAP and any(
            self._is_permuted(x) for x in self.slots if is_elementwise or self._origin(x) is not None
        )
        return self._recipe(
            kind, term, reads, place, (rows, *sample.shape[1:]), sample, is_permuted=is_permuted
        )
