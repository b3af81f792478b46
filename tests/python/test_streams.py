"""A Graph, and what the layers derive from it, on other CUDA streams and under capture."""

import subprocess
import sys

import pytest
import tilewright
import torch
import torch_geometric
from tilewright import Graph, ops
from torch.testing import assert_close

NODES = 500
BUSY = 300_000_000  # cycles


@pytest.fixture(params=[{"add_self_loops": False}, {}, {"cached": True}], ids=["plain", "loops", "cached"])
def gcn(request, gpu):
    """Our layer, its inputs, and PyG's result. The kernels are compiled."""
    theirs = torch_geometric.nn.GCNConv(8, 8, **request.param).to(gpu).requires_grad_(False)
    ours = tilewright.nn.GCNConv(8, 8, **request.param).to(gpu).requires_grad_(False)
    x, edges = torch.randn(NODES, 8, device=gpu), torch.randint(NODES, (2, 4000), device=gpu)
    ours(x, Graph(edges.flip(0), NODES, NODES))
    ours.reset_parameters()
    ours.load_state_dict(theirs.state_dict())
    return ours, x, edges, theirs(x, edges)


def test_a_layer_is_first_called_under_capture(gcn):
    layer, x, edges, expected = gcn
    graph, recording = Graph(edges, NODES, NODES), torch.cuda.CUDAGraph()
    with torch.cuda.graph(recording):
        captured = layer(x, graph)
    assert_close(layer(x, graph), expected)
    del graph
    layer._cached_edge_index = None
    others = [Graph(edges.flip(0), NODES, NODES) for _ in range(40)]
    for other in others:
        layer(x, other)
        layer._cached_edge_index = None
    recording.replay()
    assert_close(captured, expected)


def test_a_layer_is_first_called_on_a_busy_stream(gcn):
    layer, x, edges, expected = gcn
    graph, results = Graph(edges, NODES, NODES), []
    for cycles in (BUSY, 0):
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(cycles)
            results.append(layer(x, graph))
    torch.cuda.synchronize()
    assert_close(results, [expected, expected])


@pytest.mark.parametrize(
    "read", [lambda graph, x: ops.spmm_atomic(graph, x), lambda graph, _: graph.edge_index]
)
def test_a_graph_is_dropped_while_another_stream_waits_to_read_it(read, gpu):
    x, edges = torch.randn(NODES, 64, device=gpu), torch.randint(NODES, (2, 4000), device=gpu)
    graph = Graph(edges, NODES, NODES)
    expected = read(graph, x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(BUSY)
        result = read(graph, x)
    del graph
    held = [torch.zeros(size, dtype=torch.int32, device=gpu) for size in [8000, 4000, 2000, 501] * 20]
    torch.cuda.synchronize()
    assert_close(result, expected)
    assert not any(tensor.any() for tensor in held)


def test_a_dropped_graph_gives_its_memory_back(gcn):
    layer, x, edges, _ = gcn

    def in_use():
        layer._cached_edge_index = None
        torch.cuda.synchronize()
        tilewright.synchronize()
        return torch.cuda.memory_allocated()

    before = in_use()
    for _ in range(5):
        layer(x, Graph(edges, NODES, NODES))
    assert in_use() <= before


def test_an_error_that_nothing_raised_fails_the_process(gpu):
    code = (
        "import torch, tilewright; x = torch.ones(3, device='cuda');"
        "print(tilewright.ops.index_select(x, 0, torch.tensor([8], device='cuda')).cpu().tolist())"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (1, "[nan]\n")
    assert "index[0] is 8" in done.stderr
