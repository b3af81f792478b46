"""`fuse` under torch.compile and the exporters."""

import copy

import programs
import pytest
import tilewright
import torch
from fusing import NODES, derivatives, floats, some_edges, total
from programs import PROGRAMS, arguments, conv, random_program
from pyg_layers import LAYERS, Inputs
from tilewright._fuse import preparation
from torch._dynamo.backends.common import aot_autograd
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
from torch.testing import assert_close
from torch_geometric import nn as pyg


class Recorder:
    """A back end that keeps the forward and backward graphs of ATen operations."""

    def __init__(self):
        self.graphs = []
        self.backend = aot_autograd(fw_compiler=self.keep)

    def keep(self, module, _):
        self.graphs.append(module.graph)
        return torch._functorch.aot_autograd.make_boxed_func(module)

    def messages(self):
        return [sum("tilewright.message" in str(node.target) for node in x.nodes) for x in self.graphs]


def compiled(model, backend="aot_eager", fullgraph=True, **options):
    fused = tilewright.fuse(copy.deepcopy(model), min_edges=0)
    return fused, torch.compile(fused, backend=backend, fullgraph=fullgraph, **options)


def expect_same(ours, model, given, order=1, **tolerances):
    assert_close(derivatives(ours, given, order), derivatives(model, given, order), **tolerances)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("name", ["EdgeConv", "GATConv", "GCNConv", "SAGEConv"])
def test_a_layer_is_one_message_each_way(name, dynamic, in_torch):
    make, given = LAYERS[name]
    layer, recorder = make().double(), Recorder()
    fused, ours = compiled(layer, recorder.backend, dynamic=dynamic)
    for _ in range(3 if dynamic else 1):  # Each has another number of edges.
        expect_same(ours, layer, given(Inputs(torch.device("cpu"))))
    assert recorder.messages() == [1, 1]
    assert tilewright.explain(fused).startswith(f"{name}: fused\n  one message")


def test_inductor_runs_the_kernels_on_any_sizes(device):
    model = pyg.GAT(16, 16, 2, heads=2, v2=True).to(device, torch.float64)
    fused, ours = compiled(model, "inductor", dynamic=True)
    for step, (nodes, edges) in enumerate([(23, 150), (40, 333), (31, 2)]):
        given = floats(nodes, 16, device=device), torch.randint(nodes, (2, edges), device=device)
        with torch.compiler.set_stance("fail_on_recompile" if step else "default"):
            expect_same(ours, model, given)
    assert tilewright.explain(fused).count("(GATv2Conv): fused") == 2


def test_messages_run_in_compiled_cuda_graphs(gpu):
    _, ours = compiled(conv, "inductor", mode="reduce-overhead")
    for _ in range(4):
        torch.compiler.cudagraph_mark_step_begin()
        expect_same(ours, conv, arguments(gpu))


@pytest.mark.parametrize("flow", ["source_to_target", "target_to_source"])
def test_a_graph_is_not_prepared_again(flow, device, monkeypatch):
    layer = pyg.SimpleConv(flow=flow)
    _, ours = compiled(layer, "inductor", dynamic=flow == "source_to_target")
    monkeypatch.setattr(preparation.Preparation, "edges_between", None)
    for _ in range(2):
        x, edges = floats(NODES, 16, device=device), some_edges(device)
        found = derivatives(ours, (x, tilewright.Graph(edges, NODES, NODES)))
        assert_close(found, derivatives(layer, (x, edges)))


# One is slow to trace. The other needs an autograd function's second derivative, which torch may not compile.
LEFT_OUT = programs.long_chain, programs.gradient_beside_an_autograd_function


@pytest.mark.parametrize("model", [x for x in PROGRAMS if x not in LEFT_OUT])
def test_it_gives_torchs_result(model, in_torch):
    expect_same(compiled(model, "eager", fullgraph=False)[1], model, arguments())


def test_a_backward_can_be_differentiated(in_torch):
    expect_same(compiled(conv, "eager")[1], conv, arguments(), order=3)


@pytest.mark.parametrize("seed", range(12))
def test_random_programs(seed, in_torch):
    model = random_program(seed, inner_gradients=False)
    expect_same(compiled(model, "eager")[1], model, arguments())


def test_other_features_and_numbers_are_seen(in_torch):
    def model(x, edges, scale, slope):
        m = torch.nn.functional.leaky_relu(x[edges[0]] - x[edges[1]], slope)
        return total(m * scale / len(x) + m.mean(1, keepdim=True), edges[1])

    recorder = Recorder()
    _, ours = compiled(model, recorder.backend, dynamic=True)
    for width, scale, slope in [(12, 3, 0.1), (12, 5, 0.1), (14, 5, 0.1), (14, 5, 0.3)]:
        expect_same(ours, model, (floats(NODES, width), some_edges(), scale, slope))
    assert recorder.messages() == [1, 1] * 3


def test_a_change_to_the_layer_is_seen(in_torch):
    layer = pyg.GATConv(16, 8, heads=2, dropout=0.5, add_self_loops=False).double()
    fused, ours = compiled(layer)
    for is_training in (True, False):
        layer.train(is_training)
        fused.train(is_training)
        expect_same(ours, layer, (floats(NODES, 16), some_edges()))


def test_autocast_gives_pygs_types(in_torch):
    make, given = LAYERS["EdgeConv"]
    layer = make()
    fused, ours = compiled(layer)
    with torch.autocast("cpu"):
        expect_same(ours, layer, given(Inputs(torch.device("cpu"), torch.float32)), 0, atol=0.1, rtol=0.1)
    assert tilewright.explain(fused).startswith("EdgeConv: fused")


def test_only_the_fused_call_is_changed(in_torch):
    fused, recorder = tilewright.fuse(conv, min_edges=0), Recorder()
    ours = torch.compile(lambda x, *rest: conv(fused(x, *rest), *rest), backend=recorder.backend)
    expect_same(ours, lambda x, *rest: conv(conv(x, *rest), *rest), arguments())
    assert recorder.messages() == [1, 1]


def test_a_layer_that_breaks_the_graph_is_fused_eagerly(in_torch):
    model = pyg.GCN(16, 16, 2).double()
    fused, ours = compiled(model, fullgraph=False)
    for _ in range(2):
        expect_same(ours, model, (floats(NODES, 16), some_edges()))
    assert tilewright.explain(fused).count("(GCNConv): fused") == 2


def test_edges_that_depend_on_data_may_be_none(device):
    def model(x, edges):
        source, target = edges[:, edges[0] > edges[1]]
        return total(x[source] * 2, target)

    recorder = Recorder()
    _, ours = compiled(model, recorder.backend)
    for edges in (some_edges(device), some_edges(device) * 0):
        expect_same(ours, model, (floats(NODES, 12, device=device), edges))
    assert recorder.messages() == [1, 1]


def test_small_graphs_are_left_alone():
    fused, recorder = tilewright.fuse(conv), Recorder()
    expect_same(torch.compile(fused, backend=recorder.backend), conv, arguments())
    assert recorder.messages() == [0, 0] and "too few" in tilewright.explain(fused)


@pytest.mark.parametrize("strict", [False, True])
def test_an_export_has_plain_operations(strict):
    layer, x, edges = pyg.GraphConv(16, 16), torch.randn(NODES, 16), some_edges()
    expected = layer(x, edges)
    exported = torch.export.export(tilewright.fuse(layer, min_edges=0), (x, edges), strict=strict)
    assert_close(exported.module()(x, edges), expected)
    assert not any("tilewright" in str(node.target) for node in exported.graph.nodes)


@pytest.mark.parametrize("is_compiled", [False, True])
def test_ddp_reduces_the_gradient_of_each_parameter(is_compiled, in_torch, tmp_path):
    model, given = pyg.GraphSAGE(256, 256, 3).double(), (floats(NODES, 256), some_edges())
    fused, recorder, reduced = tilewright.fuse(copy.deepcopy(model), min_edges=0), Recorder(), []

    def count(group, bucket):
        reduced.extend(bucket.parameters())
        return allreduce_hook(group, bucket)

    model(*given).square().sum().backward()
    torch.distributed.init_process_group("gloo", (tmp_path / "store").as_uri(), rank=0, world_size=1)
    try:
        # Under torch.compile, small buckets cut the graph between the layers.
        shared = torch.nn.parallel.DistributedDataParallel(fused, bucket_cap_mb=1)
        shared.register_comm_hook(None, count)
        forward = torch.compile(shared, backend=recorder.backend) if is_compiled else shared
        for _ in range(2):
            fused.zero_grad()
            forward(*given).square().sum().backward()
    finally:
        torch.distributed.destroy_process_group()
    assert len(reduced) == 2 * len(list(model.parameters()))
    assert_close([x.grad for x in fused.parameters()], [x.grad for x in model.parameters()])
    assert tilewright.explain(fused).count(": fused") == 3
    assert (len(recorder.graphs) > 2, sum(recorder.messages())) == ((True, 6) if is_compiled else (False, 0))
