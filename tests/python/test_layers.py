"""The layers against PyG's, with its state dicts."""

import random
from functools import partial
from itertools import accumulate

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
from tilewright.nn import _rgcn
from torch.testing import assert_close
from torch_geometric import EdgeIndex


def expect_same(name, arguments, options, x, edges, *rest, targets=SOURCES, **keywords):
    theirs, ours = (
        getattr(module, name)(*arguments, **options).to(edges.device, torch.float64)
        for module in (torch_geometric.nn, tilewright.nn)
    )
    theirs(x, edges, *rest)
    for parameter in theirs.parameters():
        torch.nn.init.normal_(parameter)
    ours.load_state_dict(theirs.state_dict())
    expected = results_of(theirs, x, edges, *rest, **keywords)
    graph = Graph(edges, SOURCES, targets)
    for form in (edges, graph, graph):
        assert_close(results_of(ours, x, form, *rest, **keywords), expected)


@pytest.mark.parametrize(
    "options",
    [{}, {"improved": True}, {"add_self_loops": False, "bias": False}, {"normalize": False, "aggr": "max"}],
    ids=str,
)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_gcn(options, is_weighted, device):
    edges, rand = inputs(device)
    expect_same("GCNConv", (4, 3), options, rand(SOURCES, 4), edges, rand(EDGES) if is_weighted else None)


def test_gcn_lazy_cached_and_batched(device):
    edges, rand = inputs(device)
    expect_same("GCNConv", (-1, 3), {"cached": True}, rand(2, SOURCES, 4), edges)


@pytest.mark.parametrize(
    "options",
    [{}, {"aggr": "max", "project": True, "normalize": True}, {"aggr": "sum", "root_weight": False}],
    ids=str,
)
def test_sage(options, device):
    edges, rand = inputs(device)
    expect_same("SAGEConv", (4, 3), options, rand(SOURCES, 4), edges)


@pytest.mark.parametrize("name", ["SAGEConv", "GATConv"])
def test_bipartite_with_size_and_lazy_channels(name, device):
    edges, rand = inputs(device, TARGETS)
    expect_same(name, ((-1, -1), 3), {}, (rand(SOURCES, 4), rand(TARGETS, 5)), edges, targets=TARGETS)
    expect_same(name, (4, 3), {}, (rand(SOURCES, 4), None), edges, targets=TARGETS, size=(SOURCES, TARGETS))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"concat": False, "residual": True, "negative_slope": 0.5},
        {"add_self_loops": False, "edge_dim": 2},
        {"edge_dim": -1},
        {"edge_dim": 2, "fill_value": 0.5},
        {"edge_dim": 2, "fill_value": torch.tensor([1.0, 2.0])},
    ],
    ids=str,
)
def test_gat(options, device):
    edges, rand = inputs(device)
    expect_same(
        "GATConv", (4, 3, 2), options, rand(SOURCES, 4), edges, rand(EDGES, 2), return_attention_weights=True
    )


def test_gat_drops_attention_only_in_training(device):
    x, edges = torch.randn(50, 4, device=device), torch.randint(50, (2, 2000), device=device)
    layer = tilewright.nn.GATConv(4, 3, 2, dropout=0.25).to(device)
    dropped, whole = (
        layer.train(mode)(x, edges, return_attention_weights=True)[1][1] for mode in (True, False)
    )
    assert 0.2 < dropped.eq(0).float().mean() < 0.3 and whole.all()
    assert_close(dropped, dropped.ne(0) * whole / 0.75)


@pytest.mark.parametrize(
    "options", [{}, {"num_bases": 2, "aggr": "max"}, {"num_blocks": 2, "root_weight": False}], ids=str
)
def test_rgcn(options, device):
    edges, rand = inputs(device, TARGETS)
    types = torch.randint(4, (EDGES,), device=device)
    expect_same(
        "RGCNConv",
        ((4, 5), 6, 5),
        options,
        (rand(SOURCES, 4), rand(TARGETS, 5)),
        edges,
        types,
        targets=TARGETS,
    )


def test_rgcn_without_features(device):
    edges, _ = inputs(device)
    expect_same(
        "RGCNConv", (SOURCES, 3, 4), {"num_bases": 2}, None, edges, torch.randint(4, (EDGES,), device=device)
    )


def test_to_hetero(device):
    x = {"paper": torch.randn(SOURCES, 4, device=device), "author": torch.randn(TARGETS, 5, device=device)}
    edges = inputs(device, TARGETS)[0]
    relations = {("paper", "by", "author"): edges, ("author", "wrote", "paper"): edges.flip(0)}
    theirs, ours = (
        torch_geometric.nn.to_hetero(
            Stack(nn.SAGEConv((-1, -1), 6), nn.GATConv((-1, -1), 3, add_self_loops=False)),
            (list(x), list(relations)),
        ).to(device)
        for nn in (torch_geometric.nn, tilewright.nn)
    )
    expected = theirs(x, relations)
    ours(x, relations)
    ours.load_state_dict(theirs.state_dict())
    graphs = {key: Graph(own, len(x[key[0]]), len(x[key[2]])) for key, own in relations.items()}
    for form in (relations, graphs):
        assert_close(ours(x, form), expected)


def test_a_result_may_be_changed_in_place():
    edges, rand = inputs("cpu")
    layer, x = tilewright.nn.GATConv(4, 4, bias=False).double(), rand(SOURCES, 4)
    assert_close(*(torch.autograd.grad(relu(layer(x, edges)).sum(), x) for relu in (torch.relu_, torch.relu)))


def test_sizes_that_disagree_are_named():
    nn, x, edges = tilewright.nn, torch.ones(2, 2), torch.tensor([[0], [1]])
    for layer in (nn.GCNConv(2, 2), nn.GATConv(2, 2, edge_dim=1), nn.RGCNConv(2, 2, 2)):
        with pytest.raises(ValueError, match="1 edges"):
            layer(x, edges, torch.ones(3))
        with pytest.raises(ValueError, match="the Graph has 9 sources"):
            layer(x, Graph(edges, 9, 9), torch.ones(1))
        with pytest.raises(TypeError, match="from a torch tensor"):
            layer(x, Graph(edges.numpy(), 2, 2), torch.ones(1))


def test_a_size_that_disagrees_with_x_is_named():
    layer, x, edges = tilewright.nn.SAGEConv(2, 2), torch.ones(2, 2), torch.tensor([[0], [1]])
    for form, size in ((edges, (2, 3)), (EdgeIndex(edges, sparse_size=(2, 3)), None)):
        with pytest.raises(ValueError, match="size gives 3 targets, but x has 2"):
            layer(x, form, size=size)


@pytest.mark.parametrize(
    ("name", "options"),
    [("SAGEConv", {}), ("GATConv", {"add_self_loops": False}), ("GCNConv", {"normalize": False})],
)
def test_an_edge_index_keeps_its_size(name, options, device):
    x = torch.rand(6, 4, dtype=torch.float64, device=device)
    edges = EdgeIndex([[0, 5, 3], [1, 0, 0]], sparse_size=(6, 2), device=device)
    expected, out = (
        build(getattr(nn, name), device, **options)(x if name == "GCNConv" else (x, None), edges)
        for nn in PACKAGES
    )
    assert len(out) == 2
    assert_close(out, expected)


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize(("end", "value"), [(0, SOURCES), (1, SOURCES + 5), (1, -1)])
def test_a_bad_index_names_the_argument(name, end, value, device):
    x, edges, *rest = arguments_for(name, device)
    edges[end, 30] = value
    # A GPU reports it after the layer has returned, in the words of an operator with the same argument.
    message = rf"edge_index\[{end}\]\[\d+\] is {value}, but"
    if device.type == "cpu":
        message = rf"^{name}: edge_index\[{end}\]\[30\] is {value}, but there are 9 \w+ nodes$"
    for by_edge in (rest, rest if name == "RGCNConv" else []):
        with pytest.raises(IndexError, match=message):
            build(getattr(tilewright.nn, name), device)(x, edges, *by_edge)
            tilewright.synchronize(device)


def test_rgcn_names_a_bad_type_or_node_number(device):
    layer, edges = tilewright.nn.RGCNConv(2, 2, 3).to(device), torch.tensor([[0], [1]], device=device)
    with pytest.raises(IndexError, match=r"RGCNConv: edge_type\[0\] is 3, but there are 3 relations"):
        layer(torch.ones(2, 2, device=device), edges, edges[1] * 3)
    with pytest.raises(IndexError, match=r"RGCNConv: x\[1\] is 2, but there are 2 input channels"):
        layer(edges[:, 0] * 2, edges, edges[0])


def test_rgcn_takes_its_blocks_in_several_passes(monkeypatch, device):
    monkeypatch.setattr(_rgcn, "_SMALL", 0)
    edges, rand = inputs(device)
    for blocks in (2, 9):
        arguments = (2 * blocks, 2 * blocks, 3)
        expect_same(
            "RGCNConv", arguments, {"num_blocks": blocks}, rand(SOURCES, 2 * blocks), edges, edges[0] % 3
        )


def peak_bytes(function):
    with torch.profiler.profile(
        activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True
    ) as profile:
        function()
    events = [event for event in profile.profiler.kineto_results.events() if event.name() == "[memory]"]
    return max(accumulate(event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())))


def test_rgcn_with_blocks_takes_about_pygs_memory():
    arguments = torch.randn(500, 500), torch.randint(500, (2, 4000)), torch.randint(60, (4000,))
    with torch.no_grad():
        theirs, ours = (
            peak_bytes(partial(nn.RGCNConv(500, 500, 60, num_blocks=5), *arguments)) for nn in PACKAGES
        )
    assert ours < 1.5 * theirs


def draw_call(name, pick, device):
    """A layer's options, and a call's arguments. It keeps to a few widths, each of which compiles kernels."""
    flag = partial(pick, [False, True])
    targets = SOURCES if name == "GCNConv" else pick([SOURCES, TARGETS])
    edges, rand = inputs(device, targets)
    edges = edges[:, : pick([EDGES, EDGES, EDGES, 0])]
    count, x = edges.shape[1], rand(SOURCES, 4)
    options, keywords = {"bias": flag(), "aggr": pick(["sum", "sum", "mean", "max", "std"])}, {}
    if name != "GCNConv":
        x = pick([(x, rand(targets, 4)), (x, None), *([x, (x, x)] if targets == SOURCES else [])])
    if name == "GCNConv":
        options |= {"improved": flag(), "cached": flag(), "normalize": pick([True, True, False])}
        options["add_self_loops"] = options["normalize"] and flag()
        keywords["edge_weight"] = pick([None, rand(count)])
    elif name == "SAGEConv":
        options |= {"normalize": flag(), "root_weight": flag(), "project": flag()}
    elif name == "GATConv":
        options |= {
            "concat": flag(),
            "residual": flag(),
            "add_self_loops": flag(),
            "edge_dim": pick([None, 1]),
        }
        options |= {"aggr": pick(["sum"] * 5 + ["mean"]), "fill_value": pick(["mean", "max", 0.5, rand(1)])}
        keywords["edge_attr"] = pick([None, rand(count), rand(count, 1)])
        keywords["return_attention_weights"] = pick([None, False, True])
    else:
        options |= {"root_weight": flag()} | pick([{}, {"num_bases": 2}, {"num_blocks": 2}])
        keywords["edge_type"] = edges.sum(0) % 3
    if name in ("SAGEConv", "GATConv"):
        keywords["size"] = pick([None, (SOURCES, targets)])
    return options, x, edges, targets, keywords


@pytest.mark.parametrize("name", LAYERS)
def test_random_options_and_calls(name, device):
    pick, compared = random.Random(name).choice, 0
    for _ in range(60):
        options, x, edges, targets, keywords = draw_call(name, pick, device)
        form = pick(["tensor", "Graph", "EdgeIndex", "sized EdgeIndex"])
        if form.endswith("EdgeIndex"):
            edges = EdgeIndex(edges, sparse_size=(SOURCES, targets) if "sized" in form else (None, None))
        ours = Graph(edges, SOURCES, targets) if form == "Graph" else edges
        sized = (
            keywords | {"size": (SOURCES, targets)} if form == "Graph" and "size" in keywords else keywords
        )
        layers = [build(getattr(nn, name), device, **options) for nn in PACKAGES]
        if name == "RGCNConv" and isinstance(x, tuple) and (x[1] is None or form == "EdgeIndex"):
            continue  # PyG cannot count the targets.
        expected = results_of(layers[0], x, edges, **sized)
        found = results_of(layers[1], x, ours, **keywords)
        case = f"{options}, {form}, {keywords}"
        assert list(map(type, found[0])) == list(map(type, expected[0])), case
        assert_close(found, expected, msg=lambda message, case=case: f"{message}\n{case}")
        compared += is_fused(layers[1], x, ours, **keywords)
    assert compared > 20
