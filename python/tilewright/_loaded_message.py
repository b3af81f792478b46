"""A user's message as a function. Under autograd its backward is another message, so any order works."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from tilewright import _native
from tilewright._dispatch import is_tensor, seed_for
from tilewright._environment import HAS_TORCH
from tilewright._graph import Graph, graph_or

if HAS_TORCH or TYPE_CHECKING:
    import torch
    from tilewright._library import allows_tf32
    from torch.overrides import handle_torch_function, has_torch_function


class Call(NamedTuple):
    """All of a call but its arguments. python/native/plugins.cpp reads the fields by name."""

    callee: tuple[str, bool]
    message: _native.Message
    edge_index: Any
    num_sources: int | None
    num_targets: int | None
    allow_tf32: bool
    rng_seed: int = 0
    rng_offset: Any = None


class Message:
    """`message(edge_index, *arguments)` gives its result, or a tuple if it has several."""

    def __init__(self, native: _native.Message, interpret: bool) -> None:
        self._native = native
        self._name = native.name
        self._callee = native.name, interpret

    def __call__(
        self,
        edge_index: Any,
        *arguments: Any,
        num_sources: int | None = None,
        num_targets: int | None = None,
        rng_seed: int | None = None,
    ) -> Any:
        """It takes an `edge_index` or a `Graph`, and then an array or a number for each parameter.

        The counts default to the Graph's, else to the rows of an array at that end, else to each other.
        Dropout follows `torch.manual_seed`, unless it has `rng_seed`.
        """
        if HAS_TORCH and has_torch_function(given := (edge_index, *arguments)):  # as under `fuse`
            options = {"num_sources": num_sources, "num_targets": num_targets, "rng_seed": rng_seed}
            return handle_torch_function(self.__call__, given, *given, **options)
        call = self._call(edge_index, num_sources, num_targets)
        if _native.draws_random_numbers(call, arguments):
            seed, offset = seed_for(self._name, call.edge_index, rng_seed)
            call = call._replace(rng_seed=seed, rng_offset=offset)
        results = _apply(call, arguments) if is_tensor(call.edge_index) else _native.forward(call, arguments)
        return results[0] if len(results) == 1 else tuple(results)

    def explain(self, edge_index: Any, *arguments: Any) -> str:
        """The passes that a call with these arguments runs. It compiles and runs nothing."""
        return _native.explain(self._call(edge_index, None, None), arguments)

    def __repr__(self) -> str:
        return f"<message {self._name}(edge_index, ...)>"

    def _call(self, edges: Any, num_sources: int | None, num_targets: int | None) -> Call:
        if isinstance(edges := graph_or(edges), Graph):
            num_sources = edges.num_sources if num_sources is None else num_sources
            num_targets = edges.num_targets if num_targets is None else num_targets
            edges = edges._edges
        elif hasattr(edges, "as_tensor"):  # PyG's EdgeIndex
            edges = edges.as_tensor()
        allow_tf32 = is_tensor(edges) and allows_tf32()
        return Call(self._callee, self._native, edges, num_sources, num_targets, allow_tf32)


def _apply(call: Call, arguments: Sequence[Any]) -> Sequence[Any]:
    """Even a call without gradients goes through autograd, which may have tangents for it."""
    varied = [n for n, x in enumerate(arguments) if is_tensor(x) and x.requires_grad]
    return _Step.apply(call, varied if torch.is_grad_enabled() else [], *arguments)


if HAS_TORCH or TYPE_CHECKING:

    class _Step(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, call: Call, varied: list[int], *arguments: Any) -> tuple[torch.Tensor, ...]:
            if varied:
                call = call._replace(message=call.message.with_respect_to(varied))
                results, residuals = _native.record(call, arguments)
            else:
                results, residuals = _native.forward(call, arguments), []
            ctx.call, ctx.varied = call._replace(edge_index=None), varied
            ctx.numbers = [None if is_tensor(x) else x for x in arguments]
            inputs = call.edge_index, *filter(is_tensor, arguments)
            ctx.save_for_backward(*inputs, *residuals)
            ctx.save_for_forward(*inputs)
            return tuple(results)

        @staticmethod
        def backward(ctx: Any, *grads: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
            call, arguments, residuals = _restore(ctx)
            if torch.is_grad_enabled():
                found = _apply(call._replace(message=call.message.vjp()), (*grads, *arguments))
            else:
                found = _native.backward_from(call, arguments, residuals, grads)
            gradients = dict(zip(ctx.varied, found, strict=True))
            return None, None, *map(gradients.get, range(len(arguments)))

        @staticmethod
        def jvp(ctx: Any, _call: None, _varied: None, *tangents: torch.Tensor | None) -> tuple[Any, ...]:
            call, arguments, _ = _restore(ctx)
            varied = [n for n, x in enumerate(arguments) if is_tensor(x) and x.is_floating_point()]
            derivative = call._replace(message=call.message.with_respect_to(varied).jvp())
            return tuple(_apply(derivative, (*(tangents[n] for n in varied), *arguments)))


def _restore(ctx: Any) -> tuple[Call, list[Any], list[Any]]:
    """The call, its arguments and its residuals."""
    saved = iter(ctx.saved_tensors)
    call = ctx.call._replace(edge_index=next(saved))
    return call, [next(saved) if number is None else number for number in ctx.numbers], list(saved)
