"""Memory, threads, streams, errors and processes."""

import copy
import gc
import io
import os
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tilewright
import torch
import torch_geometric
from tilewright import Graph, ops
from torch.testing import assert_close

EDGES = [[0, 1, 2, 2], [1, 0, 0, 1]]
X = torch.ones(3, 2)


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (
            IndexError,
            r"index_select: index\[1\] is 3, but",
            lambda x: ops.index_select(x, 0, torch.tensor([0, 3])),
        ),
        (ValueError, "reduce", lambda x: ops.scatter(x, torch.arange(3), reduce="median")),
        (ValueError, r"edge_index has shape \[3\]", lambda x: ops.spmm_atomic(torch.arange(3), x)),
        (
            ValueError,
            "the Graph has 4 sources",
            lambda x: ops.spmm_atomic(Graph(torch.tensor(EDGES), 4, 2), x),
        ),
        (ValueError, "rank 9", lambda x: ops.index_select(x.view(3, 2, *[1] * 7), 0, torch.arange(1))),
        (ValueError, "cpu and meta", lambda x: ops.index_select(x, 0, torch.arange(2, device="meta"))),
        (ValueError, "rng_seed is -1", lambda x: ops.random_walk(x, x, x, 1, rng_seed=-1)),
        (ValueError, "in group 1", lambda x: ops.grouped_matmul([x, x], [x.T, x])),
        (TypeError, "index", lambda x: ops.index_select(x, 0, torch.ones(1))),
        (TypeError, "index.*list", lambda x: ops.index_select(x, 0, [0])),
        (TypeError, "index.*None", lambda x: ops.index_select(x, 0, None)),
        (TypeError, "index", lambda x: ops.index_select(x, 0, np.arange(2))),
        (TypeError, "dim.*str", lambda x: ops.index_select(x, "0", torch.arange(2))),
        (TypeError, "complex64", lambda x: ops.index_select(x * 1j, 0, torch.arange(2))),
        (TypeError, "dense tensor", lambda x: ops.index_select(x.detach().to_sparse(), 0, torch.arange(2))),
    ],
)
@pytest.mark.parametrize("requires_grad", [False, True])
def test_bad_input_is_named(error, message, call, requires_grad):
    with pytest.raises(error, match=message):
        call(X.clone().requires_grad_(requires_grad))


def test_numpy_arrays_of_every_kind():
    x = np.arange(6.0).reshape(3, 2)
    assert ops.index_select(x[::-1].T, 1, np.array([0], np.int32)).tolist() == [[4], [5]]
    assert ops.index_select(x, 0, np.arange(0)).shape == (0, 2)
    assert ops.index_add_(x, 0, np.array([2, 2]), np.broadcast_to(1.0, (2, 2))) is x
    assert x[2].tolist() == [6, 7]
    with pytest.raises(ValueError, match="read-only"):
        ops.index_add_(np.broadcast_to(x, x.shape), 0, np.arange(3), x + 1)
    for odd in (x.astype(">f8"), x.astype(object), x.astype(str), x.astype(np.longdouble)):
        with pytest.raises(TypeError, match="index_select: input is"):
            ops.index_select(odd, 0, np.arange(1))


def test_numpys_scalars_and_pygs_edge_index_are_taken():
    index = torch.arange(3)
    assert (
        ops.index_add(X.clone().requires_grad_(), 0, index, X, np.float32(0.5)).tolist() == [[1.5, 1.5]] * 3
    )
    assert ops.random_walk(index, index[:2], index[:1], 1, rng_seed=np.uint64(2**63 + 1)).tolist() == [[0, 0]]
    assert Graph(torch_geometric.EdgeIndex(EDGES), 3, 2).edge_index.tolist() == EDGES


def test_a_lazy_negation_is_applied():
    negated = torch.tensor([1 + 2j, 3 + 4j]).conj().imag
    assert ops.index_select(negated, 0, torch.tensor([1])).item() == -4


def test_results_are_torchs_own_tensors(device):
    x = torch.randn(2, 4, 3, 3, device=device).contiguous(memory_format=torch.channels_last)
    result = ops.group_norm(x, 2)
    assert result.stride() == x.stride() and result._base is None and result.untyped_storage().resizable()


def test_workspace_comes_from_torch_and_goes_back():
    x, edges = torch.randn(1000, 64).bfloat16(), torch.randint(1000, (2, 5000))
    with torch.profiler.profile(profile_memory=True) as profile:
        ops.spmm_atomic(edges, x)
    changes = [
        event.nbytes() for event in profile.profiler.kineto_results.events() if event.name() == "[memory]"
    ]
    assert max(changes) >= 2 * x.nbytes and sum(changes) == 0


def test_a_graph_is_pickled_copied_and_moved(device):
    edges = torch.tensor(EDGES, device=device)
    graph = Graph(edges, 3, 2)
    edges.zero_()
    graph.edge_index.zero_()
    saved = io.BytesIO()
    torch.save(graph, saved)
    saved.seek(0)
    for other in (
        pickle.loads(pickle.dumps(graph)),
        copy.deepcopy(graph),
        torch.load(saved),
        graph.to("cpu").to(device),
    ):
        assert (other.num_edges, other.num_sources, other.num_targets, other.device.type) == (
            4,
            3,
            2,
            device.type,
        )
        assert other.edge_index.tolist() == EDGES
        assert ops.spmm_atomic(other, X.to(device)).tolist() == [[2, 2], [2, 2]]


def test_a_pickle_holds_only_the_public_constructor_and_its_arguments():
    stored = b"ctilewright\nGraph\n(cnumpy\narray\n(((I0\nI2\nl(I1\nI0\nlltRI3\nI2\ntR."
    graph = pickle.loads(stored)
    assert ops.spmm_atomic(graph, np.arange(3.0)[:, None]).tolist() == [[2], [0]]
    assert pickle.dumps(graph, 0).startswith(b"ctilewright\nGraph\n")


def test_a_graph_outlives_its_object_until_the_backward(device):
    x = X.to(device).clone().requires_grad_()
    out = ops.gather_scatter(x, Graph(torch.tensor(EDGES, device=device), 3, 2))
    gc.collect()
    assert torch.autograd.grad(out.sum(), x)[0][:, 0].tolist() == [1, 1, 2]


def test_read_graph(tmp_path):
    path = tmp_path / "edges é.csv"
    path.write_bytes(b"ann,bob,0.5\nbob,c\xe9,2\n")
    edges, weights, sources, targets = file = tilewright.read_graph(path, relabel=True)
    assert (edges.tolist(), weights.tolist(), sources, targets) == ([[0, 1], [1, 2]], [0.5, 2], 3, 3)
    assert isinstance(edges, torch.Tensor) and file.labels == ["ann", "bob", "c\udce9"]
    path.write_text("0 1\n")
    assert isinstance(tilewright.read_graph(str(path), as_numpy=True).edge_index, np.ndarray)
    path.write_bytes(b"0 1\n2 \xe9\n")
    with pytest.raises(OSError, match=r"edges é\.csv.*2"):
        tilewright.read_graph(path)


def test_torchs_thread_count_is_followed():
    before = torch.get_num_threads()
    try:
        torch.set_num_threads(before + 1)
        assert tilewright.get_num_threads() == before + 1
        tilewright.set_num_threads(1)
        assert tilewright.get_num_threads() == 1
    finally:
        torch.set_num_threads(before)
    assert tilewright.get_num_threads() == before


def test_there_is_one_pool_of_threads(run):
    script = """
import os, tilewright, torch
x, edges = torch.randn(9999, 64), torch.randint(9999, (2, 99999))
x.exp()
before = len(os.listdir("/proc/self/task"))
tilewright.ops.spmm_atomic(edges, x)
print(len(os.listdir("/proc/self/task")) - before)
"""
    assert run("python", "-c", script) == "0\n"


def test_torchs_deterministic_mode_is_followed(device):
    src, index = torch.randn(200_000, 3, device=device), torch.randint(5, (200_000,), device=device)
    torch.use_deterministic_algorithms(True)
    try:
        first, *others = (ops.scatter(src, index, dim_size=5) for _ in range(5))
        assert tilewright.is_deterministic()
    finally:
        torch.use_deterministic_algorithms(False)
    assert all(torch.equal(first, other) for other in others)
    assert not tilewright.is_deterministic()


def test_the_gil_is_released(tmp_path):
    """The native reader waits on a pipe, which only Python code in this process can fill."""
    path = tmp_path / "pipe"
    os.mkfifo(path)
    files = []
    reader = threading.Thread(target=lambda: files.append(tilewright.read_graph(path)))
    reader.start()
    path.write_text("0 1\n")
    reader.join()
    assert files[0].num_targets == 2


def test_threads_call_at_once(device):
    x, edges = torch.randn(50, 8, device=device), torch.randint(50, (2, 300), device=device)
    expected = ops.spmm_atomic(edges, x)
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(lambda _: ops.spmm_atomic(Graph(edges, 50, 50), x), range(100)):
            assert_close(result, expected)


class Batches(torch.utils.data.Dataset):
    def __init__(self):
        self.graph = Graph(torch.randint(5000, (2, 50_000)), 5000, 5000)

    def __len__(self):
        return 4

    def __getitem__(self, number):
        torch.set_num_threads(2)
        return ops.spmm_atomic(self.graph, torch.full((5000, 8), float(number))), self.graph


def test_forked_workers_call_and_send_graphs():
    batches = Batches()
    threads = torch.get_num_threads()
    expected = [batches[number][0] for number in range(4)]
    torch.set_num_threads(threads)
    loader = torch.utils.data.DataLoader(
        batches, None, num_workers=2, multiprocessing_context="fork", timeout=120
    )
    for (result, graph), wanted in zip(loader, expected, strict=True):
        assert_close(result, wanted)
        assert graph.num_edges == 50_000


def test_a_bad_index_on_a_gpu_surfaces_later(gpu):
    x = X.to(gpu)
    with pytest.raises(IndexError, match=r"index\[0\] is 7"):
        ops.index_select(x, 0, torch.tensor([7], device=gpu))
        tilewright.synchronize()
    assert ops.index_select(x, 0, torch.tensor([2], device=gpu)).tolist() == [[1, 1]]
    with pytest.raises(ValueError, match="cpu"):
        ops.index_select(x, 0, torch.tensor([2]))


def test_work_goes_to_the_current_stream(gpu):
    x, index = torch.zeros(4, device=gpu), torch.arange(4, device=gpu)
    ops.index_select(x, 0, index)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        assert ops.index_select(x.add_(1), 0, index).tolist() == [1] * 4


def test_a_gpu_without_room_raises_torchs_error(gpu):
    x = torch.ones(1, 1, device=gpu)
    with pytest.raises(torch.OutOfMemoryError):
        ops.spmm_atomic(torch.zeros(2, 1, dtype=torch.long, device=gpu), x, num_targets=2**40)
    with pytest.raises(torch.OutOfMemoryError):
        Graph(torch.zeros(2, 1, dtype=torch.long, device=gpu), 2**40, 1)


def test_a_cuda_graph_replays_with_new_data_and_new_dropout(gpu):
    x, alpha = torch.randn(50, 2, 4, device=gpu, requires_grad=True), torch.randn(50, 2, device=gpu)
    edges = torch.randint(50, (2, 400), device=gpu)

    def step():
        out, attention = ops.gat_aggregate(x, alpha, alpha, edges, dropout=0.5, return_attention=True)
        return attention.detach(), torch.autograd.grad(out.sum(), x)[0]

    stream, recording = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step()
    with torch.cuda.graph(recording, stream=stream):
        attention, grad = step()
    masks = []
    for _ in range(2):
        edges.random_(50)
        recording.replay()
        assert_close(grad[..., 0], ops.scatter(attention, edges[0], dim_size=50))
        masks.append(attention.eq(0))
    assert not torch.equal(*masks)
