"""Whatever a user changes on a layer, it gives what PyG's gives after the same change."""

import copy
import functools
import pickle
import sys

import pytest
import tilewright.nn
import torch
import torch_geometric
from layers import (
    EDGES,
    LAYERS,
    PACKAGES,
    SOURCES,
    TARGETS,
    Stack,
    arguments_for,
    build,
    inputs,
    is_fused,
    results_of,
)
from tilewright import Graph
from tilewright._fuse import regions
from tilewright._fuse.program import Message
from torch.nn.utils import parametrize, prune
from torch.testing import assert_close
from torch_geometric.explain import Explainer, GNNExplainer
from torch_geometric.explain.algorithm.utils import clear_masks, set_masks
from torch_geometric.nn import MessagePassing, aggr

each_layer = pytest.mark.parametrize("name", LAYERS)


def expect_same(theirs, ours, x, edges, *rest):
    expected = results_of(theirs, x, edges, *rest)
    for form in (edges, Graph(edges, SOURCES, SOURCES)):
        assert_close(results_of(ours, x, form, *rest), expected)
    return expected[0][0]


def expect_honoured(name, change, device="cpu", **options):
    """The change alters PyG's result, and ours alike."""
    arguments = arguments_for(name, device)
    theirs, ours = (build(getattr(nn, name), device, **options) for nn in PACKAGES)
    before = expect_same(theirs, ours, *arguments)
    change(theirs)
    change(ours)
    assert not torch.allclose(expect_same(theirs, ours, *arguments), before)


def tenfold(function):
    return functools.wraps(function)(lambda *arguments, **keywords: 10 * function(*arguments, **keywords))


def double_result(module, arguments, result):
    return 2 * result


def test_an_overridden_message(device):
    class Tenfold(tilewright.nn.SAGEConv):
        def message(self, x_j):
            return 10 * x_j

    layer = Tenfold(1, 1, root_weight=False, bias=False).to(device)
    torch.nn.init.ones_(layer.lin_l.weight)
    x, edges = torch.tensor([[1.0], [2]], device=device), torch.tensor([[0, 1], [1, 0]], device=device)
    assert layer(x, edges).tolist() == [[20], [10]]


@each_layer
@pytest.mark.parametrize("method", ["message", "aggregate", "update", "propagate"])
def test_a_method_of_a_subclass(name, method):
    theirs, ours = (
        build(
            type(
                f"{name}_{method}_{n}",
                (base,),
                {
                    method: tenfold(getattr(base if method == "message" else MessagePassing, method)),
                    "__module__": __name__,
                },
            )
        )
        for n, base in enumerate(getattr(nn, name) for nn in PACKAGES)
    )
    arguments = arguments_for(name)
    expect_same(theirs, ours, *arguments)
    assert not is_fused(ours, *arguments)


def test_a_message_that_takes_other_arguments():
    class Differences:
        def message(self, x_i, x_j):
            return x_j - x_i

    class Theirs(Differences, torch_geometric.nn.SAGEConv):
        pass

    class Ours(Differences, tilewright.nn.SAGEConv):
        pass

    expect_same(build(Theirs), build(Ours), *arguments_for("SAGEConv"))


def test_a_base_between_our_layer_and_pygs():
    class Negated(torch_geometric.nn.SAGEConv):
        def forward(self, x, edge_index, size=None):
            return -super().forward(x, edge_index, size)

    class Both(tilewright.nn.SAGEConv, Negated):
        pass

    expect_same(build(Negated), build(Both), *arguments_for("SAGEConv"))


@each_layer
@pytest.mark.parametrize("method", ["message", "aggregate", "update", "propagate", "_index_select"])
def test_a_method_of_an_instance(name, method):
    expect_honoured(name, lambda layer: setattr(layer, method, tenfold(getattr(layer, method))))


@each_layer
@pytest.mark.parametrize("method", ["message", "propagate", "forward"])
def test_a_method_patched_on_the_class(name, method, monkeypatch):
    def patch(layer):
        # Ours inherits all but its generated methods from PyG's class.
        if method == "propagate" or not isinstance(layer, getattr(tilewright.nn, name)):
            monkeypatch.setattr(type(layer), method, tenfold(getattr(type(layer), method)))

    expect_honoured(name, patch)
    monkeypatch.undo()
    assert is_fused(build(getattr(tilewright.nn, name)), *arguments_for(name))


@pytest.mark.parametrize(
    ("name", "owner", "attribute"),
    [
        ("SAGEConv", MessagePassing, "update"),
        ("SAGEConv", aggr.MeanAggregation, "forward"),
        ("GATConv", torch_geometric.nn.GATConv, "edge_update"),
        ("GATConv", sys.modules[torch_geometric.nn.GATConv.__module__], "softmax"),
    ],
)
def test_a_patch_elsewhere_in_pyg(name, owner, attribute, monkeypatch):
    patched = tenfold(getattr(owner, attribute))
    expect_honoured(name, lambda _: monkeypatch.setattr(owner, attribute, patched))


CHANGES = {
    "flow": lambda layer: setattr(layer, "flow", "target_to_source"),
    "aggr_module": lambda layer: setattr(layer, "aggr_module", aggr.MaxAggregation()),
    "other aggr_module": lambda layer: setattr(layer, "aggr_module", aggr.SoftmaxAggregation()),
    "method of aggr_module": lambda layer: setattr(
        layer.aggr_module, "reduce", tenfold(layer.aggr_module.reduce)
    ),
    "hook on aggr_module": lambda layer: layer.aggr_module.register_forward_hook(double_result),
    "pre-hook on aggr_module": lambda layer: layer.aggr_module.register_forward_pre_hook(
        lambda _, x: 2 * x[0]
    ),
    "hook on propagate": lambda layer: layer.register_propagate_forward_hook(double_result),
    "hook on message": lambda layer: layer.register_message_forward_hook(double_result),
    "hook on aggregate": lambda layer: layer.register_aggregate_forward_hook(double_result),
    "pre-hook on message": lambda layer: layer.register_message_forward_pre_hook(
        lambda _, given: given[0] | {"x_j": 2 * given[0]["x_j"]}
    ),
}


@each_layer
@pytest.mark.parametrize("change", CHANGES)
def test_a_change_after_construction(name, change, device):
    expect_honoured(name, CHANGES[change], device)


@pytest.mark.parametrize("name", LAYERS[:3])
@pytest.mark.parametrize("is_given_to_fuse", [False, True])
def test_what_the_operators_lack_is_a_message(name, is_given_to_fuse, in_torch, monkeypatch):
    monkeypatch.setitem(regions.LEAST_WORK, "cpu", 0)
    messages = []
    monkeypatch.setattr(Message, "_natively", lambda message, *_: messages.append(message))
    theirs, ours = (getattr(nn, name)(16, 16, aggr="std").double() for nn in PACKAGES)
    ours.load_state_dict(theirs.state_dict())
    edges, rand = inputs("cpu")
    expect_same(theirs, tilewright.fuse(ours) if is_given_to_fuse else ours, rand(SOURCES, 16), edges)
    assert messages and (b"tilewright._fuse" in pickle.dumps(ours)) == is_given_to_fuse
    assert not is_given_to_fuse or tilewright.explain(ours).startswith(f"{name}: fused")


def replace_lin_edge(layer, *more, bias):
    torch.manual_seed(2)
    lin = torch_geometric.nn.Linear(2, 4, bias=bias).double()
    layer.lin_edge = torch.nn.Sequential(lin, *more) if more else lin


@pytest.mark.parametrize(
    "change",
    [
        lambda layer: replace_lin_edge(layer, bias=True),
        lambda layer: replace_lin_edge(layer, torch.nn.Tanh(), bias=False),
        lambda layer: layer.lin_edge.register_forward_hook(double_result),
        lambda layer: layer.lin.register_forward_hook(double_result),
        lambda layer: layer.register_edge_update_forward_hook(double_result),
        lambda layer: parametrize.register_parametrization(layer.lin_edge, "weight", torch.nn.Tanh()),
        lambda layer: parametrize.register_parametrization(layer, "att_src", torch.nn.Tanh()),
        lambda layer: prune.l1_unstructured(layer.lin_edge, "weight", 0.5),
        lambda layer: setattr(layer, "att_src", torch.nn.Parameter(layer.att_src[0, 0].clone())),
        lambda layer: setattr(layer, "fill_value", "max"),
        lambda layer: setattr(layer, "lin_edge", None),
    ],
)
def test_a_change_to_the_attention(change):
    expect_honoured("GATConv", change)


def test_a_hook_on_all_modules():
    def double_aggregates(module, _, result):
        return 2 * result if isinstance(module, aggr.Aggregation) else None

    with torch.nn.modules.module.register_module_forward_hook(double_aggregates):
        expect_same(*(build(nn.SAGEConv) for nn in PACKAGES), *arguments_for("SAGEConv"))


def test_submodules_are_called_as_in_pyg():
    x, *rest = arguments_for("GATConv")
    calls = [], []
    for nn, own in zip(PACKAGES, calls, strict=True):
        layer = build(nn.GATConv, residual=True)
        for name in ("lin", "res"):
            getattr(layer, name).register_forward_hook(lambda *_, own=own, name=name: own.append(name))
        layer(x, *rest)
        layer((x, x), *rest)
    assert calls[0] == calls[1]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SAGEConv", {"aggr": ["mean", "max"]}),
        ("SAGEConv", {"aggr": "softmax", "aggr_kwargs": {"t": 3.0}}),
        ("GATConv", {"aggr": "mean"}),
        ("RGCNConv", {"aggr": "mul"}),
        ("GCNConv", {"flow": "target_to_source"}),
        ("GCNConv", {"node_dim": 0}),
        ("GCNConv", {"decomposed_layers": 2}),
    ],
    ids=str,
)
def test_options_that_only_pyg_has(name, options, device):
    expect_same(
        *(build(getattr(nn, name), device, **options) for nn in PACKAGES), *arguments_for(name, device)
    )


def test_node_dim_set_later():
    edges, rand = inputs("cpu")
    theirs, ours = (build(nn.SAGEConv) for nn in PACKAGES)
    theirs.node_dim = ours.node_dim = 0
    expect_same(theirs, ours, rand(SOURCES, SOURCES, 4), edges)


@pytest.mark.parametrize("name", LAYERS[:3])
@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr])
def test_a_sparse_adjacency(name, layout, device):
    x = arguments_for(name, device)[0]
    adjacency = (torch.rand(SOURCES, SOURCES, device=device) < 0.4).double().to_sparse(layout=layout)
    assert_close(*(build(getattr(nn, name), device, aggr="sum")(x, adjacency) for nn in PACKAGES))


def test_a_graph_keeps_its_size_and_edges_on_pygs_path():
    edges, rand = inputs("cpu", TARGETS)
    theirs, ours = (build(nn.SAGEConv, aggr="std") for nn in PACKAGES)
    x, graph = (rand(SOURCES, 4), None), Graph(edges, SOURCES, TARGETS)
    assert_close(ours(x, graph), theirs(x, edges, (SOURCES, TARGETS)))
    ours.register_propagate_forward_pre_hook(lambda _, given: (given[0].zero_(), *given[1:]))
    ours(x, graph)
    assert_close(graph.edge_index, edges)


@pytest.mark.parametrize("starts_fused", [False, True])
def test_both_paths_share_a_cache(starts_fused):
    x, edges, weight = arguments_for("GCNConv")
    theirs, ours = (build(nn.GCNConv, cached=True) for nn in PACKAGES)
    for step, is_hooked in enumerate([not starts_fused, starts_fused] * 2):
        hook = ours.register_message_forward_hook(lambda *_: None)
        if not is_hooked:
            hook.remove()
        arguments = (x, edges, weight.detach()) if step == 0 else (x, edges[:, :3], weight)
        assert_close(ours(*arguments), theirs(*arguments))
        assert is_fused(ours, *arguments) != is_hooked
        hook.remove()
    taller = torch.cat([x, x])
    assert_close(ours(taller, edges), theirs(taller, edges))


@pytest.mark.parametrize("name", LAYERS[:3])
def test_masks_are_applied_and_then_cleared(name, device):
    arguments, mask = arguments_for(name, device), torch.randn(EDGES, device=device)
    theirs, ours = (build(getattr(nn, name), device) for nn in PACKAGES)

    class Child(type(ours)):
        pass

    Child.__name__ = f"Child{name}"  # PyG finds generated methods by this name.
    plain = theirs(*arguments)
    set_masks(theirs, mask, arguments[1])
    for layer in (ours, build(Child, device)):
        set_masks(layer, mask, arguments[1])
        assert not torch.allclose(expect_same(theirs, layer, *arguments), plain)
        clear_masks(layer)
        assert is_fused(layer, *arguments)
        assert_close(layer(*arguments), plain)


def test_an_explainer_and_a_plain_call_after_it():
    x, edges = (value.detach() for value in arguments_for("SAGEConv"))
    results = []
    for nn in PACKAGES:
        model = Stack(*(build(getattr(nn, name)) for name in LAYERS[:3]))
        config = {"mode": "regression", "task_level": "node", "return_type": "raw"}
        explainer = Explainer(model, GNNExplainer(epochs=3), "model", config, edge_mask_type="object")
        torch.manual_seed(0)
        results.append([explainer(x, edges, index=1).edge_mask, model(x, edges)])
    assert_close(*results)
    assert all(is_fused(layer, x, edges) for layer in model.layers)


@each_layer
def test_what_changes_nothing_stays_fused(name):
    class Wrapped(getattr(tilewright.nn, name)):
        def reset_parameters(self):
            super().reset_parameters()

        def forward(self, *arguments):
            return super().forward(*arguments).relu()

    Wrapped.__name__ = f"Wrapped{name}"
    layer = build(getattr(tilewright.nn, name), aggr=aggr.SumAggregation())
    layer.register_message_forward_hook(double_result).remove()
    layers = [layer, copy.deepcopy(layer), pickle.loads(pickle.dumps(layer)), build(Wrapped)]
    layer.register_forward_hook(double_result)
    assert all(is_fused(own, *arguments_for(name)) for own in layers)


def test_tied_maxima_share_the_whole_gradient(device):
    layer = build(tilewright.nn.GCNConv, device, aggr="max", normalize=False)
    x = torch.zeros(3, 4, dtype=torch.float64, device=device, requires_grad=True)
    (grad,) = torch.autograd.grad(layer(x, torch.tensor([[0, 1], [2, 2]], device=device)).sum(), x)
    assert_close(grad[:2], layer.lin.weight.sum(0).expand(2, 4) / 2)
