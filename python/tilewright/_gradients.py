"""Autograd's rules for `torch.ops.tilewright`."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from tilewright import _formulas, _native
from tilewright._dispatch import DIFFERENTIATED, call
from tilewright._library import LIBRARY
from tilewright._nested import leaves, map_leaves
from tilewright._recompute import pull_back
from torch import Tensor

Arguments = Sequence[Any]
# Takes the gradient of the result, whether each argument needs one, and what `keep` has returned.
Rule = Callable[..., tuple[Any, ...]]


def _differentiates(
    name: str, keep: Callable[..., Arguments], fills_unused: bool = True
) -> Callable[[Rule], Rule]:
    """`keep` takes the operator's result and arguments. A rule may leave out trailing Nones.

    The gradient of an unused result is zeros if `fills_unused`, and else None.
    """

    def register(rule: Rule) -> Rule:
        def remember(ctx: Any, inputs: Arguments, output: Any) -> None:
            kept = keep(output, *inputs)
            ctx.save_for_backward(*(value if isinstance(value, Tensor) else None for value in kept))
            ctx.others = [None if isinstance(value, Tensor) else value for value in kept]
            ctx.count = len(inputs)
            if not fills_unused:
                ctx.set_materialize_grads(False)

        def backward(ctx: Any, grad: Any) -> tuple[Any, ...]:
            kept = [
                other if saved is None else saved
                for saved, other in zip(ctx.saved_tensors, ctx.others, strict=True)
            ]
            gradients = rule(grad, ctx.needs_input_grad, *kept)
            return gradients + (None,) * (ctx.count - len(gradients))

        torch.library.register_autograd(f"tilewright::{name}", backward, setup_context=remember, lib=LIBRARY)
        DIFFERENTIATED[name] = _as_function(name, remember, backward)
        return rule

    return register


def _as_function(
    name: str, remember: Callable[..., None], backward: Callable[..., Any]
) -> Callable[..., Any]:
    native = getattr(_native, name)

    def forward(ctx: Any, *arguments: Any) -> Any:
        result = native(*arguments)
        remember(ctx, arguments, result)
        ctx.gives_list = isinstance(result, list)
        return tuple(result) if ctx.gives_list else result

    def unpack(ctx: Any, *grads: Tensor) -> Any:
        return backward(ctx, grads if ctx.gives_list else grads[0])

    methods = {"forward": staticmethod(forward), "backward": staticmethod(unpack)}
    function: Any = type(name, (torch.autograd.Function,), methods)
    return function.apply


def _spread(gradients: Iterable[Tensor], needs: Iterable[bool]) -> tuple[Tensor | None, ...]:
    """Puts None back where a native function has left a gradient out."""
    rest = iter(gradients)
    return tuple(next(rest) if is_needed else None for is_needed in needs)


def _for_reduction(
    result: Tensor, source: Tensor, reduce: str, is_read: bool = False
) -> tuple[Tensor, Tensor | None]:
    """Sums and means need only their source's shape, so its memory is not held."""
    if reduce in ("sum", "add", "mean"):
        return (source if is_read else source.new_empty(()).expand(source.shape)), None
    return source, (None if reduce == "mul" else result)


def _keep_messages(
    result: Tensor, x: Tensor, edges: Tensor, weight: Tensor | None, reduce: str, _: int | None
) -> Arguments:
    return (
        *_for_reduction(result, x, reduce, weight is not None and weight.requires_grad),
        edges,
        weight,
        reduce,
    )


def _message_gradients(
    grad: Tensor, needs: tuple[bool, bool], x: Tensor, result: Tensor | None, *rest: Any
) -> tuple[Any, ...]:
    return _spread(call("gather_scatter_backward", grad, x, *rest, result, *needs), needs)


@_differentiates("gather_scatter", _keep_messages)
def _gather_scatter(grad: Tensor, needs: Sequence[bool], *kept: Any) -> tuple[Any, ...]:
    to_x, to_weight = _message_gradients(grad, (needs[0], needs[2]), *kept)
    return to_x, None, to_weight


@_differentiates(
    "spmm_atomic", lambda result, edges, x, weight, n: _keep_messages(result, x, edges, weight, "sum", n)
)
def _spmm_atomic(grad: Tensor, needs: Sequence[bool], *kept: Any) -> tuple[Any, ...]:
    return None, *_message_gradients(grad, (needs[1], needs[2]), *kept)


@_differentiates(
    "scatter",
    lambda result, src, index, dim, _, reduce: (*_for_reduction(result, src, reduce), index, dim, reduce),
)
def _scatter(grad: Tensor, _: Any, src: Tensor, result: Tensor | None, *rest: Any) -> tuple[Any, ...]:
    return (call("scatter_backward", grad, src, *rest, result),)


@_differentiates(
    "segment_reduce", lambda result, src, ptr, reduce: (*_for_reduction(result, src, reduce), ptr, reduce)
)
def _segment_reduce(grad: Tensor, _: Any, src: Tensor, result: Tensor | None, *rest: Any) -> tuple[Any, ...]:
    return (call("segment_reduce_backward", grad, src, *rest, result),)


@_differentiates("index_add", lambda _, input, dim, index, source, alpha: (dim, index, alpha, source.shape))
def _index_add(
    grad: Tensor, needs: Sequence[bool], dim: int, index: Tensor, alpha: float, shape: Sequence[int]
) -> tuple[Any, ...]:
    if not needs[3]:
        return (grad,)
    picked = call("index_select", torch.atleast_1d(grad), dim, index).view(shape)
    return grad, None, None, picked if alpha == 1 else picked * alpha


@_differentiates("index_select", lambda _, input, dim, index: (dim, index, input.shape))
def _index_select(grad: Tensor, _: Any, dim: int, index: Tensor, shape: Sequence[int]) -> tuple[Any, ...]:
    size = shape[dim] if shape else 1
    return (call("scatter", torch.atleast_1d(grad), torch.atleast_1d(index), dim, size, "sum").view(shape),)


@_differentiates("sampled_op", lambda _, *arguments: arguments)
def _sampled_op(grad: Tensor, _: Any, *arguments: Any) -> tuple[Any, ...]:
    return tuple(call("sampled_op_backward", grad, *arguments))


@_differentiates("edge_softmax", lambda result, _, index, num_nodes: (result, index, num_nodes))
def _edge_softmax(grad: Tensor, _: Any, *kept: Any) -> tuple[Any, ...]:
    return (call("edge_softmax_backward", grad, *kept),)


def _for_attention(results: list[Tensor], *arguments: Any) -> Arguments:
    out, normalizers, *rest = results
    attention = rest.pop(0) if arguments[-2] else None
    return out, normalizers, attention, rest[0] if rest else None, *arguments[:-2]


@_differentiates("gat_aggregate", _for_attention, fills_unused=False)
def _gat_aggregate(grads: list[Tensor | None], _: Any, out: Tensor, *kept: Any) -> tuple[Any, ...]:
    grad = torch.zeros_like(out) if grads[0] is None else grads[0]
    to_x, to_src, to_dst, *to_edge = call(
        "gat_aggregate_backward", grad, None if kept[1] is None else grads[2], out, *kept
    )
    return to_x, to_src, to_dst, None, None, *to_edge


@_differentiates("group_norm", lambda _, x, groups, weight, bias, eps: (x, groups, weight, eps))
def _group_norm(grad: Tensor, needs: Sequence[bool], *kept: Any) -> tuple[Any, ...]:
    to_x, to_weight, to_bias = call("group_norm_backward", grad, *kept)
    return to_x, None, to_weight if needs[2] else None, to_bias if needs[3] else None


@_differentiates("segment_matmul", lambda _, inputs, ptr, other, bias, tf32: (inputs, ptr, other, tf32))
def _segment_matmul(grad: Tensor, needs: Sequence[bool], *kept: Any) -> tuple[Any, ...]:
    wanted = needs[0], needs[2], needs[3]
    return _spread(call("segment_matmul_backward", grad, *kept[:3], *wanted, kept[3]), needs)


@_differentiates("grouped_matmul", lambda _, inputs, others, biases, tf32: (tf32, *inputs, *others))
def _grouped_matmul(
    grads: list[Tensor], needs: Sequence[Any], tf32: bool, *factors: Tensor
) -> tuple[Any, ...]:
    count = len(grads)
    wanted = [any(own) for own in needs[:3]]
    rest = iter(
        call("grouped_matmul_backward", grads, list(factors[:count]), list(factors[count:]), *wanted, tf32)
    )
    return tuple(
        [next(rest) if is_wanted else None for _ in own]
        for own, is_wanted in zip(needs[:3], wanted, strict=True)
    )


def _differentiate_formula(name: str) -> None:
    """The derivatives of a backward are those of its formula."""
    formula = getattr(_formulas, name)

    def remember(ctx: Any, inputs: Arguments, output: Any) -> None:
        ctx.save_for_backward(*(x for x in leaves(inputs) if isinstance(x, Tensor)))
        ctx.others = map_leaves(lambda x: Tensor if isinstance(x, Tensor) else x, inputs)

    def backward(ctx: Any, *grads: Any) -> tuple[Any, ...]:
        def with_tensors(tensors: Iterable[Any], others: Any = ctx.others) -> Any:
            rest = iter(tensors)
            return map_leaves(lambda x: next(rest) if x is Tensor else x, others)

        saved = ctx.saved_tensors
        varied = [n for n, x in enumerate(saved) if x.requires_grad]
        found = pull_back(lambda own: leaves(formula(*with_tensors(own))), saved, varied, leaves(grads))
        gradients = dict(zip(varied, found, strict=True))
        nones = map_leaves(lambda x: x if x is Tensor else None, ctx.others)
        return tuple(with_tensors(map(gradients.get, range(len(saved))), nones))

    torch.library.register_autograd(f"tilewright::{name}", backward, setup_context=remember, lib=LIBRARY)


for _name in (
    "gather_scatter",
    "scatter",
    "segment_reduce",
    "sampled_op",
    "edge_softmax",
    "gat_aggregate",
    "group_norm",
    "segment_matmul",
    "grouped_matmul",
):
    _differentiate_formula(f"{_name}_backward")
