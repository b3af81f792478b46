"""The layers round, overflow and spread NaN no more than PyG's."""

import pytest
import tilewright.nn
import torch
from layers import LAYERS, PACKAGES, SOURCES, arguments_for, build, results_of
from tilewright import Graph, ops
from torch.testing import assert_close


def filled(layer, **values):
    for name, value in values.items():
        torch.nn.init.constant_(layer.get_parameter(name.replace("__", ".")), value)
    return layer


def test_autocast_keeps_wide_edge_weights(device):
    layer = filled(tilewright.nn.GCNConv(1, 1, normalize=False), lin__weight=1).to(device)
    x, edges = torch.tensor([[0.01], [0.02]], device=device), torch.tensor([[0, 1], [1, 0]], device=device)
    with torch.autocast(device.type, torch.float16):
        out = layer(x, edges, torch.full((2,), 1e5, device=device))
    assert_close(out.cpu(), torch.tensor([[2000.0], [1000]]), rtol=1e-3, atol=0)


def test_autocast_narrows_no_input_of_an_operator(device):
    x, edges = torch.full((2, 1), 0.5, device=device).half(), torch.tensor([[0, 1], [1, 0]], device=device)
    large = torch.full((2, 1), 1e6, device=device)
    with torch.autocast(device.type, torch.float16):
        results = [
            ops.gather_scatter(x, edges, large[:, 0]),
            ops.spmm_atomic(edges, x, large[:, 0]),
            ops.index_add(x * 0, 0, edges[0], large / 2),
            ops.gat_aggregate(x[..., None], large, large, edges)[..., 0] * 1e6,
        ]
    assert_close(results, [large / 2] * 4)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_the_attentions_gradient_is_not_from_a_rounded_result(dtype, device):
    layer = tilewright.nn.GATConv(1, 1, add_self_loops=False).to(device)
    filled(layer, lin__weight=1, att_src=0, att_dst=1 / 64)
    x, edges = torch.tensor([[200.0], [201]], device=device), torch.tensor([[0, 1], [0, 0]], device=device)
    with torch.autocast(device.type, dtype):
        out = layer(x, edges)
    gradients = torch.autograd.grad(out[0].sum(), [layer.att_src, layer.att_dst])
    assert [grad.item() for grad in gradients] == pytest.approx([0.25, 0], abs=1e-3)


@pytest.mark.parametrize("compiled", [False, True])
def test_nor_is_that_of_the_operator_in_16_bits(compiled, device):
    x = torch.tensor([200, 201], dtype=torch.bfloat16, device=device).view(2, 1, 1)
    alpha_src, alpha_dst = x.new_zeros(2, 1).requires_grad_(), x.new_ones(1, 1).requires_grad_()
    attend = tilewright.ops.gat_aggregate
    attend = torch.compile(attend, fullgraph=True, backend="aot_eager") if compiled else attend
    attend(x, alpha_src, alpha_dst, torch.tensor([[0, 1], [0, 0]], device=device)).sum().backward()
    assert (alpha_src.grad.tolist(), alpha_dst.grad.tolist()) == ([[-0.25], [0.25]], [[0]])


@pytest.mark.parametrize("name", LAYERS)
def test_autocast_gives_pygs_type_and_digits(name, device):
    x, edges, *rest = (
        t.detach().float() if t.is_floating_point() else t for t in arguments_for(name, device)
    )
    # PyG rounds the product with the edges' attributes, which we never make.
    rest = [] if name == "GATConv" else rest
    theirs, ours = (build(getattr(nn, name), device, torch.float32, bias=False) for nn in PACKAGES)
    with torch.autocast(device.type, torch.bfloat16):
        expected = theirs(x, edges, *rest)
        for form in (edges, Graph(edges, SOURCES, SOURCES)):
            assert_close(ours(x, form, *rest), expected, rtol=1e-4, atol=1e-4)


def test_autocast_keeps_the_edges_scores_finite(device):
    x, edges, edge_attr = (
        t.float() if t.is_floating_point() else t for t in arguments_for("GATConv", device)
    )
    theirs, ours = (filled(build(nn.GATConv, device, torch.float32), att_edge=1e5) for nn in PACKAGES)
    with torch.autocast(device.type, torch.float16):
        assert_close(
            ours(x, edges, edge_attr.round()).isfinite(), theirs(x, edges, edge_attr.round()).isfinite()
        )


@pytest.mark.parametrize("normalize", [False, True])
def test_wider_edge_weights_widen_the_result(normalize, device):
    x, edges, weight = arguments_for("GCNConv", device)
    layers = (build(nn.GCNConv, device, torch.float32, normalize=normalize) for nn in PACKAGES)
    assert_close(*(layer(x.float(), edges, weight) for layer in layers))


@pytest.mark.parametrize("parameter", ["lin.weight", "att_src", "att_dst", "lin_edge.weight", "att_edge"])
def test_an_infinity_stays_in_its_head(parameter, device):
    arguments, layer = arguments_for("GATConv", device), build(tilewright.nn.GATConv, device)

    def second_head():
        (out,), gradients = results_of(layer, *(value.detach() for value in arguments))
        return out[:, 2:], [grad.reshape(2, -1)[1] for grad in gradients]

    expected = second_head()
    layer.get_parameter(parameter).detach().view(-1)[0] = torch.inf
    assert not layer(*arguments)[:, :2].isfinite().all()
    assert_close(second_head(), expected)


def test_an_infinity_stays_in_its_block(device):
    x, *rest = arguments_for("RGCNConv", device)
    layer = build(tilewright.nn.RGCNConv, device, num_blocks=2, root_weight=False)
    expected = layer(x, *rest)[:, 2:]
    x.detach()[:, 0] = layer.weight.detach()[:, 0] = torch.inf
    assert_close(layer(x, *rest)[:, 2:], expected)
