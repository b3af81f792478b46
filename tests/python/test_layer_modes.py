"""The layers under the rest of PyTorch: compiled, exported, in inference mode, and pickled."""

import copy
import pickle
import weakref

import pytest
import tilewright.nn
import torch
from fusing import derivatives
from layers import LAYERS, PACKAGES, SOURCES, arguments_for, build, inputs, results_of, three_layers
from tilewright import Graph
from torch.testing import assert_close


@pytest.mark.parametrize("as_graph", [False, True])
def test_a_model_compiles_whole(as_graph, device):
    edges, rand = inputs(device)
    model, x = three_layers(device), rand(SOURCES, 4)
    compiled = torch.compile(model, fullgraph=True, backend="inductor" if as_graph else "aot_eager")
    for own in (edges, edges.flip(0)):
        assert_close(
            results_of(compiled, x, Graph(own, SOURCES, SOURCES) if as_graph else own),
            results_of(model, x, own),
        )


def test_a_compiled_model_takes_graphs_of_other_sizes():
    model = three_layers("cpu")
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    for nodes in (5, 6, 7):
        x, edges = torch.randn(nodes, 4).double(), torch.randint(nodes, (2, 3 * nodes))
        assert_close(compiled(x, Graph(edges, nodes, nodes)), model(x, edges))


def test_an_export_leaves_the_graph_usable():
    edges, rand = inputs("cpu")
    model, x, graph = three_layers("cpu"), rand(SOURCES, 4), Graph(edges, SOURCES, SOURCES)

    class Bound(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = model

        def forward(self, x):
            return self.model(x, graph)

    exported = torch.export.export(Bound(), (x,)).module()
    assert_close([exported(x), model(x, graph)], [model(x, edges)] * 2)


def test_rgcn_compiles_whole(device):
    edges, rand = inputs(device)
    layer, arguments = (
        tilewright.nn.RGCNConv(4, 3, 5).to(device, torch.float64),
        (rand(SOURCES, 4), edges, edges[0] % 5),
    )
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    assert_close(results_of(compiled, *arguments), results_of(layer, *arguments))


def test_a_model_runs_in_compiled_cuda_graphs(gpu):
    edges, rand = inputs(gpu)
    model, graph = three_layers(gpu), Graph(edges, SOURCES, SOURCES)
    compiled = torch.compile(model, fullgraph=True, mode="reduce-overhead")
    for _ in range(4):
        x = rand(SOURCES, 4)
        torch.compiler.cudagraph_mark_step_begin()
        assert_close(results_of(compiled, x, graph), results_of(model, x, graph))


def test_a_model_trains_under_autocast_after_inference(device):
    model, graph = three_layers(device).float(), Graph(inputs(device)[0], SOURCES, SOURCES)
    x = torch.randn(SOURCES, 4, device=device)
    with torch.inference_mode():
        expected = model(x, graph)
    with torch.autocast(device.type, torch.bfloat16):
        out = model(x, graph)
    assert_close(out.float(), expected, atol=0.05, rtol=0)
    out.sum().backward()
    assert all(parameter.grad.dtype == torch.float32 for parameter in model.parameters())


def test_a_model_is_pickled_and_copied():
    edges, rand = inputs("cpu")
    model, x = three_layers("cpu"), rand(SOURCES, 4)
    assert b"tilewright.nn._" not in pickle.dumps(model)
    for other in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert_close(other(x, edges), model(x, edges))


def test_a_new_batch_compiles_nothing(device):
    nn = tilewright.nn
    layers = [nn.SAGEConv(4, 4).to(device), nn.GATConv(4, 2, 2).to(device), nn.GCNConv(4, 4).to(device)]

    def step(sources, targets, count):
        x = torch.randn(sources, 4, device=device, requires_grad=True)
        edges = torch.stack([torch.randint(sources, (count,)), torch.randint(targets, (count,))]).to(device)
        for layer in layers:
            layer(x if layer is layers[2] else (x, x[:targets]), edges).square().sum().backward()
        return sum(tilewright.compile_stats())

    sizes = [[int(torch.randint(low, 4 * low, ())) for low in (4000, 1000, 9000)] for _ in range(40)]
    totals = [step(*own) for own in sizes]
    assert totals[19] == totals[-1]


class Recorder:
    """A back end of torch.compile that notes which of Tilewright's operators each program has."""

    def __init__(self):
        self.programs = []

    def __call__(self, module, _):
        targets = (str(node.target).split(".") for node in module.graph.nodes)
        self.programs.append([target[1] for target in targets if target[0] == "tilewright"])
        return module


@pytest.mark.parametrize("name", LAYERS)
def test_a_compiled_layer_stays_fused(name):
    layer, recorder, arguments = build(getattr(tilewright.nn, name)), Recorder(), arguments_for(name)
    assert_close(torch.compile(layer, fullgraph=True, backend=recorder)(*arguments), layer(*arguments))
    assert ("gat_aggregate" if name == "GATConv" else "gather_scatter") in recorder.programs[0]


def test_a_new_graph_is_not_compiled_for(device):
    model, recorder = three_layers(device), Recorder()
    compiled = torch.compile(model, fullgraph=True, backend=recorder)
    for loops in range(10):
        edges, rand = inputs(device)
        edges[0, :loops] = edges[1, :loops]
        x = rand(SOURCES, 4)
        assert_close(compiled(x, Graph(edges, SOURCES, SOURCES)), model(x, edges))
    assert recorder.programs == [["gather_scatter", "gather_scatter", "gat_aggregate"]]


def test_a_compiled_layer_sees_later_changes():
    x, edges = arguments_for("SAGEConv")
    theirs, ours = (build(nn.SAGEConv) for nn in PACKAGES)
    compiled, graph = torch.compile(ours, fullgraph=True, backend="eager"), Graph(edges, SOURCES, SOURCES)
    for name, value in (
        ("explain", False),
        ("flow", "target_to_source"),
        ("flow", "source_to_target"),
        ("message", lambda x_j: x_j * 10),
    ):
        for layer in (theirs, ours):
            setattr(layer, name, value)
        assert_close(compiled(x, graph), theirs(x, edges))


def test_a_graph_is_freed_with_all_that_it_remembers():
    edges, rand = inputs("cpu")
    graph = Graph(edges, SOURCES, SOURCES)
    three_layers("cpu")(rand(SOURCES, 4), graph)
    references = weakref.ref(graph), weakref.ref(graph._memo)
    del graph
    assert [reference() for reference in references] == [None, None]


@pytest.mark.parametrize("name", LAYERS)
def test_a_graph_from_inference_mode_is_trained_on(name, device):
    x, edges, *rest = arguments_for(name, device)
    theirs, ours = (build(getattr(nn, name), device) for nn in PACKAGES)
    with torch.inference_mode():
        graph = Graph(edges.clone(), SOURCES, SOURCES)
        ours(x, graph, *rest)
    assert_close(results_of(ours, x, graph, *rest), results_of(theirs, x, edges, *rest))


def test_a_cache_from_inference_mode_is_trained_on(device):
    x, edges, weight = arguments_for("GCNConv", device)
    theirs, ours = (build(nn.GCNConv, device, cached=True) for nn in PACKAGES)
    with torch.inference_mode():
        ours(x, edges, weight)
    for _ in range(2):
        assert_close(results_of(ours, x, edges), results_of(theirs, x, edges, weight.detach()))


@pytest.mark.parametrize("name", LAYERS)
def test_other_kinds_of_derivative(name):
    x, *rest = (value.detach() for value in arguments_for(name))

    def derivatives(layer):
        with torch.autograd.forward_ad.dual_level():
            dual = layer(torch.autograd.forward_ad.make_dual(x, x.cos()), *rest)
            tangent = torch.autograd.forward_ad.unpack_dual(dual).tangent
        return tangent, torch.func.grad(lambda own: layer(own, *rest).square().sum())(x)

    assert_close(*(derivatives(build(getattr(nn, name))) for nn in PACKAGES))


@pytest.mark.parametrize("name", LAYERS)
def test_a_second_derivative_is_pygs(name, device):
    arguments = arguments_for(name, device)
    layers = (build(getattr(package, name), device) for package in PACKAGES)
    assert_close(*(derivatives(layer, arguments, order=2) for layer in layers))
