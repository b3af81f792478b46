"""Each operator against its formula, and under each part of PyTorch."""

import numpy as np
import pytest
import torch
from samples import NAMES, samples
from tilewright import Graph, ops
from tilewright._nested import leaves, map_leaves
from torch.autograd import forward_ad
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only, tree_unflatten

each_operator = pytest.mark.parametrize("name", NAMES)


def is_float(value):
    return isinstance(value, torch.Tensor) and value.is_floating_point()


def with_gradients(function, arguments):
    """The results, and the gradients of a fixed sum of them."""
    arguments = tree_map_only(torch.Tensor, lambda t: t.detach().requires_grad_(is_float(t)), arguments)
    results = tree_leaves(function(*arguments))
    total = sum(
        (result * torch.arange(result.numel(), device=result.device).cos().view(result.shape)).sum()
        for result in results
    )
    return results, torch.autograd.grad(total, list(filter(is_float, tree_leaves(arguments))))


@each_operator
def test_results_and_gradients_match_the_formula(name, device):
    ours, formula, arguments = samples(device)[name]
    assert_close(ours(*arguments), formula(*arguments))
    assert_close(with_gradients(ours, arguments), with_gradients(formula, arguments))


@each_operator
def test_halves_are_close_to_the_formula_on_the_same_numbers(name, device):
    dtype = (torch.float16, torch.bfloat16)[NAMES.index(name) % 2]
    ours, formula, arguments = samples(device, dtype)[name]
    found = tree_leaves(with_gradients(ours, arguments))
    exact = tree_map_only(torch.Tensor, lambda t: t.double() if is_float(t) else t, arguments)
    for value, expected in zip(found, tree_leaves(with_gradients(formula, exact)), strict=True):
        assert value.dtype == dtype
        largest = max(expected.abs().flatten().tolist(), default=0)
        assert_close(value.double(), expected, rtol=0, atol=4 * torch.finfo(dtype).eps * largest)


@each_operator
def test_gradcheck(name, device):
    ours, _, arguments = samples(device)[name]
    leaves, structure = tree_flatten(arguments)

    def function(*floats):
        rest = iter(floats)
        return tuple(
            tree_leaves(ours(*tree_unflatten([next(rest) if is_float(v) else v for v in leaves], structure)))
        )

    floats = [value.requires_grad_() for value in leaves if is_float(value)]
    assert torch.autograd.gradcheck(function, floats, fast_mode=True, nondet_tol=1e-12)


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        if operator.namespace == "tilewright":
            self.calls.append((operator, arguments))
        return operator(*arguments, **keywords or {})


@each_operator
def test_opcheck(name, device):
    ours, _, arguments = samples(device)[name]
    with Recorder() as recorder:
        with_gradients(ours, arguments)
    assert len(recorder.calls) == 2
    for is_backward, (operator, recorded) in enumerate(recorder.calls):
        leaves = tree_map_only(
            torch.Tensor,
            lambda t, wanted=not is_backward: t.detach().requires_grad_(wanted and is_float(t)),
            recorded,
        )
        assert set(torch.library.opcheck(operator, leaves).values()) == {"SUCCESS"}


def test_opcheck_without_gradients(device):
    rowptr, col = torch.tensor([[0, 2, 3], [0, 1, 0]], device=device)
    with Recorder() as recorder:
        ops.random_walk(rowptr, col, col.int(), 4)
        ops.index_add_(torch.zeros(2, device=device), 0, col, torch.ones(3, device=device))
        ops.scatter(rowptr, col, dim_size=2, reduce="mean")
    assert len(recorder.calls) == 3
    for operator, arguments in recorder.calls:
        assert set(torch.library.opcheck(operator, arguments).values()) == {"SUCCESS"}


@each_operator
def test_numpy_in_gives_numpy_out(name):
    ours, formula, arguments = samples("cpu")[name]
    results = ours(*tree_map_only(torch.Tensor, torch.Tensor.numpy, arguments))
    assert {type(result) for result in tree_leaves(results)} == {np.ndarray}
    assert_close(tree_map_only(np.ndarray, torch.from_numpy, results), formula(*arguments))


def test_all_compile_into_one_graph(device):
    calls = samples(device)
    arguments = [own for _, _, own in calls.values()]
    functions = [ours for ours, _, _ in calls.values()]

    def everything(*lists):
        return [ours(*own) for ours, own in zip(functions, lists, strict=True)]

    compiled = torch.compile(everything, fullgraph=True)
    assert_close(with_gradients(compiled, arguments), with_gradients(everything, arguments))


def test_a_compiled_function_takes_new_sizes_and_graphs(device):
    def function(x, graph):
        return ops.index_add_(ops.gather_scatter(x, graph, reduce="mean"), 0, graph.edge_index[1, :2], x[:2])

    compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
    for nodes in range(4, 16):
        x, edges = torch.randn(nodes, 3, device=device), torch.randint(3, (2, 2 * nodes), device=device)
        graph = Graph(edges, nodes, nodes - 1)
        assert_close(compiled(x, graph), function(x, graph))


@pytest.mark.parametrize("name", ["gather_scatter-max", "scatter-sum", "gat_aggregate", "segment_matmul"])
def test_strided_inputs_and_gradients_with_zero_strides(name, device):
    ours, formula, arguments = samples(device)[name]
    arguments = tree_map_only(
        torch.Tensor, lambda t: torch.stack([t, t], -1)[..., 1].requires_grad_(is_float(t)), arguments
    )
    floats = list(filter(is_float, arguments))
    assert_close(*(torch.autograd.grad(function(*arguments).sum(), floats) for function in (ours, formula)))


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("segment_matmul", torch.bfloat16), ("spmm_atomic", torch.float32), ("group_norm-last", torch.float32)],
)
def test_autocast_brings_floats_to_one_type(name, dtype, device):
    ours, formula, arguments = samples(device, torch.float32)[name]
    floats = [value.requires_grad_() for value in arguments if is_float(value)]
    mixed = [value.bfloat16() if value is floats[0] else value for value in arguments]
    with torch.autocast(device.type, torch.bfloat16):
        result = ours(*mixed)
    assert result.dtype == dtype
    assert_close(result.float(), formula(*arguments), atol=0.05, rtol=0.03)
    assert {grad.dtype for grad in torch.autograd.grad(result.float().square().sum(), floats)} == {
        torch.float32
    }


def test_in_place_updates_are_seen_by_autograd(device):
    index = torch.tensor([1, 1], device=device)
    x, source = torch.ones(2, 2, device=device, requires_grad=True).unbind()
    updated = x * 3
    assert ops.index_add_(updated, 0, index, source, alpha=2) is updated
    assert updated.tolist() == [3, 7]
    assert [grad.tolist() for grad in torch.autograd.grad(updated.sum(), [x, source])] == [[3, 3], [2, 2]]

    factor = torch.ones(2, device=device)
    product = x * factor
    ops.index_add_(factor, 0, index, source.detach())
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.sum().backward()


def test_integers_stay_exact(device):
    big = torch.tensor([2**60 + 1], device=device)
    assert ops.index_add(big, 0, big * 0, big // big, alpha=2**60 + 1).item() == 2**61 + 2


def of_floats(function, arguments):
    """The function of its floating tensors alone, with a tuple for a result, and those tensors."""

    def is_float(x):
        return isinstance(x, torch.Tensor) and x.is_floating_point()

    def call(*floats):
        rest = iter(floats)
        return tuple(leaves(function(*map_leaves(lambda x: next(rest) if is_float(x) else x, arguments))))

    return call, tuple(filter(is_float, leaves(arguments)))


@pytest.mark.parametrize("name", NAMES)
def test_derivatives_of_higher_order(name, device):
    ours, formula, arguments = samples(device)[name]
    found = []
    for function in (ours, formula):
        call, floats = of_floats(function, arguments)
        floats = [x.detach().requires_grad_() for x in floats]
        values = call(*floats)
        for _ in range(2 if "mul" in name or "norm" in name else 3):
            values = torch.autograd.grad(sum(x.sin().sum() for x in values), floats, create_graph=True)
        found.append(values)
    assert_close(*found)


@pytest.mark.filterwarnings("ignore:There is a performance drop", "ignore:.*torch.jit")
@pytest.mark.parametrize("name", NAMES)
def test_forward_mode_and_transforms(name, device):
    ours, formula, arguments = samples(device)[name]
    (ours, floats), (formula, _) = (of_floats(function, arguments) for function in (ours, formula))
    tangents = tuple(x.cos() for x in floats)
    expected = torch.autograd.functional.jvp(formula, floats, tangents)
    assert_close(torch.func.jvp(ours, floats, tangents), expected)
    with forward_ad.dual_level():
        duals = ours(*map(forward_ad.make_dual, floats, tangents))
        assert_close(tuple(forward_ad.unpack_dual(x).tangent for x in duals), expected[1])
    assert_close(
        torch.func.vjp(ours, *floats)[1](expected[0]), torch.func.vjp(formula, *floats)[1](expected[0])
    )
    batched = torch.vmap(ours)(*map(torch.stack, zip(floats, tangents, strict=True)))
    assert_close(batched, tuple(map(torch.stack, zip(expected[0], formula(*tangents), strict=True))))


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_the_tangent_of_a_product_with_zeros(device):
    x = torch.tensor([2.0, 0, 0, 3, 0, 5], device=device)
    index = torch.tensor([3, 3, 0, 3, 0, 2], device=device)
    found = torch.func.jvp(lambda x: ops.scatter(x, index, 0, 4, "mul"), (x,), (torch.ones_like(x),))
    assert [own.tolist() for own in found] == [[0, 1, 5, 0], [0, 0, 1, 6]]


def test_every_derivative_has_the_same_dropout(device):
    _, _, (x, alpha_src, *rest, _) = samples(device)["gat_aggregate"]

    def attend(x, alpha_src):
        return ops.gat_aggregate(x, alpha_src, *rest, dropout=0.4, rng_seed=5)

    assert_close(torch.func.jvp(attend, (x, alpha_src), (x, alpha_src))[0], attend(x, alpha_src))
    assert torch.autograd.gradgradcheck(
        attend, (x.requires_grad_(), alpha_src.requires_grad_()), nondet_tol=1e-9
    )


def test_an_onnx_export_sees_plain_operations(monkeypatch):
    class Model(torch.nn.Module):
        def forward(self, x, edges):
            return ops.gather_scatter(x, edges, None, "max", 5)

    arguments = samples("cpu")["gather_scatter-max"][2][:2]
    assert "tilewright" in torch.export.export(Model(), arguments).graph_module.code
    monkeypatch.setattr(torch.onnx, "is_in_onnx_export", lambda: True)
    exported = torch.export.export(Model(), arguments)
    assert "tilewright" not in exported.graph_module.code
    assert_close(exported.module()(*arguments), Model()(*arguments))


def test_random_numbers_follow_torchs_generator_or_the_seed(device):
    _, _, (*gat, _) = samples(device)["gat_aggregate"]
    rowptr, col = torch.tensor([0, 2, 4], device=device), torch.tensor([0, 1, 0, 1], device=device)

    def draw(**options):
        attention = ops.gat_aggregate(*gat, dropout=0.5, return_attention=True, **options)[1]
        return attention.eq(0).tolist(), ops.random_walk(rowptr, col, col, 20, **options).tolist()

    torch.manual_seed(1)
    first, second = draw(), draw()
    assert first[0] != second[0] and first[1] != second[1]
    torch.manual_seed(1)
    assert draw() == first
    assert draw(rng_seed=2**64 - 1) == draw(rng_seed=2**64 - 1) != draw(rng_seed=3)


def test_dropout_has_the_same_mask_in_the_backward(device):
    _, _, (x, *gat, _) = samples(device)["gat_aggregate"]
    out, attention = ops.gat_aggregate(x.requires_grad_(), *gat, dropout=0.5, return_attention=True)
    assert_close(torch.autograd.grad(out.sum(), x)[0][..., 0], ops.scatter(attention, gat[2][0], dim_size=6))


@pytest.mark.parametrize(("alias", "name"), [("add", "sum"), ("amin", "min"), ("amax", "max")])
def test_a_reduction_also_has_pygs_name(alias, name):
    arguments = (torch.arange(8.0).view(4, 2).cos(), torch.tensor([0, 1, 0, 1]), 0, 2)
    assert_close(
        with_gradients(ops.scatter, (*arguments, alias)), with_gradients(ops.scatter, (*arguments, name))
    )
