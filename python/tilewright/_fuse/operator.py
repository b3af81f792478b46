"""A message as a pure function of its tensors, for torch.compile and for the transforms of `torch.func`."""

import json
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from tilewright._fuse.nodes import End, Node
from tilewright._fuse.preparation import Preparation
from tilewright._fuse.program import Arguments, Edges, Instruction, Message, program_of
from tilewright._fuse.regions import Region
from tilewright._graph import Graph
from tilewright._torch_internals import with_autograd
from torch import Tensor

# It keeps the edges that the last calls have sorted.
_PREPARATION = Preparation()


class Description(NamedTuple):
    """All that a call needs but its tensors and its counts of nodes."""

    instructions: Sequence[Instruction]
    results: Sequence[int]
    layouts: Sequence[tuple[int, Sequence[int]]]  # the Place and the features of each result
    numbers: Sequence[float]
    allows_tf32: bool
    may_be_negative: Sequence[bool]  # the sources, and the targets
    # The program's vjp is taken for the first list of tensors, that one's for the next, and so on.
    derivatives: Sequence[Sequence[int]] = ()

    def text(self) -> str:
        """A compiled graph holds this, so torch's caches can store the graph and tell it from others."""
        return json.dumps(self)

    def narrowed(self, kept: Sequence[int]) -> "Description":
        """With some of its results."""
        if self.derivatives:
            *earlier, varied = self.derivatives
            return self._replace(derivatives=[*earlier, [varied[n] for n in kept]])
        return self._replace(results=[self.results[n] for n in kept], layouts=[self.layouts[n] for n in kept])

    def vjp(self, varied: Sequence[int]) -> "Description":
        return self._replace(derivatives=[*self.derivatives, varied])


def describe(region: Region, may_be_negative: Sequence[bool] = (False, False)) -> str:
    program, layouts = region.program, [(region.place_of(x), x.recipe.shape[1:]) for x in region.results]
    return Description(
        program.instructions, program.results, layouts, region.numbers, region.allows_tf32(), may_be_negative
    ).text()


@lru_cache(maxsize=1024)
def _read(text: str) -> tuple[Description, Message]:
    def frozen(x: Any) -> Any:
        return tuple(map(frozen, x)) if isinstance(x, list) else x

    description = Description(*frozen(json.loads(text)))
    program = program_of(description.instructions, description.results)
    message, results = program.message, len(program.results)
    for varied in description.derivatives:
        message, results = message.vjp(tuple(varied), results), len(varied)
    return description, message


def _edges(edge_index: Tensor, counts: tuple[int, int], may_be_negative: Sequence[bool]) -> Edges:
    graph = Graph._living.get(id(edge_index))
    if graph is not None and graph._sizes == counts:
        return Edges(edge_index, *counts)
    source, target = map(End, map(Node, edge_index), counts, may_be_negative)
    return _PREPARATION.edges_between([target, source])[0]


def _run(text: str, edge_index: Tensor, sources: int, targets: int, tensors: list[Tensor]) -> list[Tensor]:
    description, own = _read(text)
    edges = _edges(edge_index, (sources, targets), description.may_be_negative)
    with torch.no_grad(), with_autograd():  # which a derivative needs if it cannot be compiled
        return own.run(Arguments(edges, description.allows_tf32, tensors, description.numbers))


def _without_data(
    text: str, edge_index: Tensor, sources: int, targets: int, tensors: list[Tensor]
) -> list[Tensor]:
    description = _read(text)[0]
    if description.derivatives:
        *earlier, varied = description.derivatives
        models = tensors[len(earlier[-1] if earlier else description.results) :]
        return [models[n].new_empty(models[n].shape) for n in varied]
    rows = None, sources, targets, edge_index.shape[1]
    types = (getattr(torch, description.instructions[n][0]) for n in description.results)
    return [
        edge_index.new_empty((rows[place], *features), dtype=dtype)
        for (place, features), dtype in zip(description.layouts, types, strict=True)
    ]


def _remember(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
    text, edge_index, *ctx.counts, tensors = inputs
    ctx.description = _read(text)[0]
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(edge_index, *tensors)


def _pull_back(
    ctx: Any, apply: Callable[..., Sequence[Tensor]], needs: Sequence[bool], grads: Sequence[Tensor | None]
) -> list[Tensor | None]:
    description, (edge_index, *tensors) = ctx.description, ctx.saved_tensors
    used = {n: grad for n, grad in enumerate(grads) if grad is not None}
    varied = [n for n, is_needed in enumerate(needs) if is_needed]
    if not (used and varied):
        return [None] * len(tensors)
    # Zeros for the unused results could meet an infinity.
    text = description.narrowed(list(used)).vjp(varied).text()
    found = apply(text, edge_index, *ctx.counts, [*used.values(), *tensors])
    return list(map(dict(zip(varied, found, strict=True)).get, range(len(tensors))))


def _backward(ctx: Any, grads: list[Tensor | None]) -> tuple[Any, ...]:
    return None, None, None, None, _pull_back(ctx, compiled_message, ctx.needs_input_grad[-1], grads)


_OPERATOR = torch.library.custom_op(
    "tilewright::message", _run, mutates_args=(), tags=[torch.Tag.flexible_layout]
)
_OPERATOR.register_fake(_without_data)
_OPERATOR.register_autograd(_backward, setup_context=_remember)
compiled_message = torch.ops.tilewright.message.default


def transformed_message(*arguments: Any) -> tuple[Tensor, ...]:
    """It takes what `compiled_message` does. An operator can have no rules for `torch.func`."""
    return _Transformed.apply(*arguments[:-1], *arguments[-1])


class _Transformed(torch.autograd.Function):
    @staticmethod
    def forward(text: str, edge_index: Tensor, sources: int, targets: int, *tensors: Tensor) -> Any:
        return tuple(_run(text, edge_index, sources, targets, list(tensors)))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        _remember(ctx, (*inputs[:4], inputs[4:]), output)
        ctx.save_for_forward(inputs[1], *output, *inputs[4:])
        ctx.results = len(output)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Any, ...]:
        return None, None, None, None, *_pull_back(ctx, transformed_message, ctx.needs_input_grad[4:], grads)

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> tuple[Tensor, ...]:
        """The vjp is linear in the gradients, so its own vjp for those is this. The results stand in."""
        given = {n: tangent for n, tangent in enumerate(tangents[4:]) if tangent is not None}
        edge_index, *tensors = ctx.saved_tensors
        tensors[: ctx.results] = (x.detach() for x in tensors[: ctx.results])
        text = ctx.description.vjp(list(given)).vjp(list(range(ctx.results))).text()
        return transformed_message(text, edge_index, *ctx.counts, [*given.values(), *tensors])

    @staticmethod
    def vmap(info: Any, dims: tuple[int | None, ...], *arguments: Any) -> tuple[Any, int]:
        """One call for each member of the batch, which may also have edges of its own."""
        members = (
            [x if dim is None else x.select(dim, n) for x, dim in zip(arguments, dims, strict=True)]
            for n in range(info.batch_size)
        )
        return tuple(map(torch.stack, zip(*(_Transformed.apply(*own) for own in members), strict=True))), 0
