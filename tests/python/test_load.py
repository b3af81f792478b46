"""tilewright.load. Most derivatives are checked in the interpreter, which compiles nothing."""

import ctypes
import os
import threading
from pathlib import Path

import numpy as np
import pytest
import tilewright
import torch
from torch.autograd import gradcheck, gradgradcheck

SOURCE = """
const tw::Kernel axpy{"axpy", {"a", "x", "y", "BLOCK"},
    [](tl::Scalar<float> a, tl::View<const float> x, tl::View<float> y, tl::Constexpr<int> BLOCK) {
      auto i = tl::program_id(0) * BLOCK + tl::arange(0, BLOCK);
      tl::store(y(i), a * tl::load(x(i)) + tl::load(y(i)));
    }};

const tw::Kernel number{"number", [](tl::Ptr<int64_t> out) {
  auto id = (tl::program_id(0) * 3 + tl::program_id(1)) * 2 + tl::program_id(2);
  tl::store(out + id, id);
}};

const tw::Kernel pick{"pick",
    [](tl::TensorList<const float> xs, tl::IndexList at, std::optional<tl::Ptr<const float>> bias,
       tl::Constexpr<bool> negates, tl::Ptr<float> out) {
      auto n = tl::program_id(0);
      tl::Scalar<float> value = tl::load(xs[n](tl::load(at(n)))) * (negates ? -1 : 1);
      if (bias) tl::store(out + n, value + tl::load(*bias)); else tl::store(out + n, value);
    }};

const tw::Kernel increment{"increment", {"x", "BLOCK"}, [](tl::View<float> x, tl::Constexpr<int> BLOCK) {
  auto i = tl::program_id(0) * BLOCK + tl::arange(0, BLOCK);
  tl::store(x(i), tl::load(x(i)) + 1);
}};
const tw::Autotuner tuned{increment, {{32}, {128}}};

const tw::MessageKernel gated{"gated", [](mp::Target<> k, mp::Scalar scale, mp::Source<> q, mp::Edge<> e) {
  return mp::aggregate(mp::sigmoid(scale * k + q) * e);
}};

const tw::MessageKernel attention{"attention", [](mp::Source<> x, mp::Parameter<> w, int power) {
  auto weight = mp::edge_softmax(mp::sum(x * w, 0, mp::keep_dims));
  return std::tuple(mp::aggregate(weight * (power == 2 ? x * x : x)), weight);
}};

// Its backward reads its result.
const tw::MessageKernel pooled{"pooled", [](mp::Source<> x) {
  return mp::aggregate(mp::edge_softmax(x) * x);
}};

const tw::MessageKernel largest{"largest", [](mp::Source<> x) { return mp::aggregate(x, mp::Reduce::Max); }};
const tw::MessageKernel dropped{"dropped", [](mp::Edge<> e) { return mp::dropout(e, 0.5); }};
"""

FILL = """#include "value.hpp"
const tw::Kernel fill{"fill", [](tl::Ptr<int64_t> out) { tl::store(out, kValue + EXTRA); }};
"""


@pytest.fixture(scope="module")
def compiled():
    return tilewright.load(SOURCE)


@pytest.fixture(scope="module")
def interpreted():
    return tilewright.load(SOURCE, interpret=True)


def bipartite(dtype=torch.float64, device="cpu"):
    """Seven edges from four sources to three targets, and the tensors of `gated`."""
    edges = torch.tensor([[0, 1, 2, 3, 3, 0, 1], [0, 0, 1, 1, 2, 2, 2]], device=device)
    return edges, *(
        torch.randn(rows, 2, dtype=dtype, device=device, requires_grad=True) for rows in (3, 4, 7)
    )


def gated_in_torch(edges, k, scale, q, e):
    return torch.zeros_like(k).index_add(0, edges[1], torch.sigmoid(scale * k[edges[1]] + q[edges[0]]) * e)


def test_a_kernel_is_launched_as_in_triton(compiled, device):
    x, y = torch.randn(1000, device=device), torch.zeros(1000, device=device)
    compiled.axpy[(tilewright.cdiv(1000, 256),)](2.0, x, y, 256)
    compiled.axpy[lambda meta: tilewright.cdiv(len(meta[1]), meta["BLOCK"])](
        1, x, BLOCK=256, y=y, num_warps=2
    )
    torch.testing.assert_close(y, 3 * x)


def test_a_kernel_takes_numpys_arrays_and_numbers(compiled):
    x, y = np.arange(5, dtype=np.float32), np.ones(5, np.float32)
    compiled.axpy[np.int64(1)](np.float32(0.5), x, y, np.int32(256))
    assert y.tolist() == [1, 1.5, 2, 2.5, 3]


def test_a_grid_has_three_axes(interpreted):
    out = np.zeros(24, np.int64)
    interpreted.number[4, 3, 2](out)
    assert out.tolist() == list(range(24))


def test_lists_and_optional_tensors(compiled, device):
    xs, out = [torch.arange(n, 9.0, device=device) for n in (0, 5)], torch.zeros(2, device=device)
    compiled.pick[2](xs, [3, 1], None, True, out)
    assert out.tolist() == [-3, -6]
    compiled.pick[2](xs, (3, 1), xs[1], False, out)
    assert out.tolist() == [8, 11]


def test_an_autotuner_takes_the_place_of_its_kernel(compiled, device):
    x = torch.zeros(1000, device=device)
    compiled.increment[lambda meta: tilewright.cdiv(len(meta["x"]), meta["BLOCK"])](x=x)
    assert (x == 1).all()
    with pytest.raises(ZeroDivisionError):
        compiled.increment[lambda _: 1 // 0](x)


ONES = np.ones(4, np.float32)


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda m: m.axpy(1, ONES, ONES, 4), TypeError, r"axpy\[grid\]"),
        (lambda m: m.axpy[1.5](1, ONES, ONES, 4), TypeError, "the grid is 1.5"),
        (lambda m: m.axpy[1, 1, 1, 1](1, ONES, ONES, 4), TypeError, "one to three integers"),
        (lambda m: m.axpy[-1](1, ONES, ONES, 4), ValueError, r"axpy: the grid is \(-1, 1, 1\)"),
        (lambda m: m.axpy[1](1, ONES, ONES), TypeError, "takes 4 arguments, but 3"),
        (lambda m: m.axpy[1](1, ONES, ONES, block=4), TypeError, r"takes \['BLOCK'\], but got \['block'\]"),
        (lambda m: m.number[1](out=ONES), TypeError, "does not name its arguments"),
        (lambda m: m.axpy[1]("1", ONES, ONES, 4), TypeError, "axpy: argument 1 is of type str"),
        (lambda m: m.axpy[1](1, np.ones(4), ONES, 4), TypeError, r"argument 2 \(x\) is a tensor of f64"),
        (lambda m: m.axpy[1](1, ONES, torch.ones(4), 4), TypeError, "argument 3 is a torch tensor"),
        (lambda m: m.axpy[1](1, ONES, np.broadcast_to(ONES, 4), 4), ValueError, "read-only"),
        (lambda m: m.axpy[1](1, ONES, ONES, 2**70), ValueError, "does not fit"),
        (lambda m: m.axpy[1](1, ONES, ONES, 4, num_warps=3), ValueError, "warps is 3"),
        (lambda m: m.axpy[1](1, ONES, ONES, 4, occupancy=33), ValueError, "occupancy is 33"),
        (lambda m: m.largest(np.array([[9], [0]]), ONES), IndexError, r"largest: edge_index\[0\]\[0\] is 9"),
        (lambda m: m.largest(np.array([[0], [0]]), 1.0), TypeError, "largest: argument 1 must be a tensor"),
        (lambda m: m.largest([[0], [0]], ONES), TypeError, "largest: edge_index is of type list"),
        (lambda m: m.axpi, AttributeError, "no 'axpi', only axpy, number"),
    ],
)
def test_a_bad_call_names_its_cause(interpreted, call, kind, words):
    with pytest.raises(kind, match=words):
        call(interpreted)


def test_the_interpreter_stops_at_the_users_line(interpreted):
    with pytest.raises(IndexError, match=r"^source.cpp:10: in kernel number, program \(1, 0, 0\)"):
        interpreted.number[2](torch.zeros(6, dtype=torch.int64))


def test_the_interpreter_refuses_a_gpus_tensor(interpreted, gpu):
    with pytest.raises(ValueError, match="argument 1 is on a GPU"):
        interpreted.number[1](torch.zeros(6, dtype=torch.int64, device=gpu))


def test_a_message_has_torchs_values_and_gradients(compiled, device):
    edges, k, q, e = bipartite(torch.float32, device)
    expected = gated_in_torch(edges, k, 0.5, q, e)
    wanted = torch.autograd.grad(expected.square().sum(), (k, q, e))
    for given in (edges, tilewright.Graph(edges, 4, 3)):
        out = compiled.gated(given, k, 0.5, q, e)
        torch.testing.assert_close(out, expected)
        torch.testing.assert_close(torch.autograd.grad(out.square().sum(), (k, q, e)), wanted)


def test_a_message_takes_numpys_arrays(interpreted):
    edges, k, q, e = (x.detach() for x in bipartite())
    graph = tilewright.Graph(edges.numpy(), 4, 3)
    out = interpreted.gated(graph, k.numpy(), 2, q.numpy(), e.numpy())
    np.testing.assert_allclose(out, gated_in_torch(edges, k, 2, q, e).numpy())
    assert interpreted.largest(edges.numpy(), q.numpy(), num_targets=9).shape == (9, 2)
    assert "over the edges by target" in interpreted.gated.explain(graph, k.numpy(), 2, q.numpy(), e.numpy())


def test_a_message_has_derivatives_of_any_order(interpreted):
    edges, k, q, e = bipartite()

    def gated(k, q):
        return interpreted.gated(edges, k, 0.5, q, e.detach())

    def slope(k, q):
        return torch.autograd.grad(gated(k, q).square().sum(), q, create_graph=True)

    assert gradcheck(gated, (k, q), check_forward_ad=True)
    assert gradgradcheck(gated, (k, q), check_fwd_over_rev=True, fast_mode=True)
    assert gradgradcheck(slope, (k, q), fast_mode=True)


def test_a_message_with_two_results_and_a_constant(interpreted):
    edges, k, q, _ = bipartite()

    def attention(x, w):
        return interpreted.attention(edges, x, w, 2, num_targets=3)

    out, weight = attention(q, k[0])
    torch.testing.assert_close(out, torch.zeros_like(k).index_add(0, edges[1], weight * q[edges[0]] ** 2))
    assert gradcheck(attention, (q, k[0])) and gradgradcheck(attention, (q, k[0]), fast_mode=True)


def test_a_result_may_be_written_before_the_backward_but_not_the_edges(interpreted):
    edges, _, q, _ = bipartite()
    (expected,) = torch.autograd.grad(interpreted.pooled(edges, q).sum(), q)
    torch.testing.assert_close(
        torch.autograd.grad(interpreted.pooled(edges, q).mul_(2).sum(), q)[0], 2 * expected
    )
    out = interpreted.pooled(edges, q)
    edges[0, 0] = 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        out.sum().backward()


def test_dropout_follows_torchs_seed_and_is_the_same_in_the_backward(compiled, device):
    edges = torch.zeros(2, 200, dtype=torch.int64, device=device)
    e = torch.ones(200, device=device, requires_grad=True)

    def dropped(**options):
        return compiled.dropped(edges, e, num_targets=1, **options)

    first, second = dropped(), dropped()
    torch.manual_seed(0)
    assert torch.equal(dropped(), first) and not torch.equal(first, second)
    assert torch.equal(dropped(rng_seed=1), dropped(rng_seed=1))
    for create_graph in (False, True):
        assert torch.equal(
            torch.autograd.grad(dropped(rng_seed=1).sum(), e, create_graph=create_graph)[0],
            dropped(rng_seed=1),
        )
    assert torch.equal(torch.autograd.grad(second.sum(), e)[0], second)


def test_a_message_without_dropout_leaves_torchs_generator_alone(interpreted):
    edges, _, q, _ = bipartite()
    state = torch.get_rng_state()
    interpreted.largest(edges, q)
    assert torch.equal(torch.get_rng_state(), state)


def test_a_fused_function_may_call_kernels_and_messages(compiled, device):
    edges, k, q, _ = bipartite(torch.float32, device)

    def layer(k, q, edges):
        x = q.detach()[:, 0].clone()
        before = 2 * x[edges[0]]
        compiled.axpy[1](1, x, x, 256)
        after = 3 * x[edges[0]]
        compiled.axpy[1](1, after, after, 256)
        out = compiled.gated(edges, k, 0.5, q, q[edges[0]] * k[edges[1]])
        return before + after, out, *torch.autograd.grad(out.sum(), (k, q))

    torch.testing.assert_close(tilewright.fuse(layer, min_edges=0)(k, q, edges), layer(k, q, edges))


def test_calls_can_be_captured(compiled, gpu):
    edges, k, q, e = (x.detach() for x in bipartite(torch.float32, gpu))
    graph, y = tilewright.Graph(edges, 4, 3), torch.zeros(6, device=gpu)

    def step():
        compiled.axpy[1](1.0, compiled.gated(graph, k, 0.5, q, e).view(6), y.zero_(), 256)

    step()
    with torch.cuda.graph(captured := torch.cuda.CUDAGraph()):
        step()
    q.normal_()
    captured.replay()
    torch.testing.assert_close(y.view(3, 2), gated_in_torch(edges, k, 0.5, q, e))


def test_an_edit_is_picked_up_and_a_damaged_entry_rebuilt(tmp_path, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    file, header = Path('-o "$(touch hacked)" ü.cpp'), Path("value.hpp")
    file.write_text(FILL)

    def value_and_compiles():
        before, out = tilewright.compile_stats().compiled, np.zeros(1, np.int64)
        tilewright.load(str(file), interpret=True, flags=["-DEXTRA=10"]).fill[1](out)
        return out[0], tilewright.compile_stats().compiled - before

    header.write_text("constexpr int kValue = 1;")
    assert value_and_compiles() == (11, 1) and value_and_compiles() == (11, 0)
    times = header.stat()
    header.write_text("constexpr int kValue = 2;")
    os.utime(header, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert value_and_compiles() == (12, 1)
    for entry in Path("cache").iterdir():
        entry.write_bytes(b"damaged" + entry.read_bytes()[7:])
    assert value_and_compiles() == (12, 1)
    assert {path.name for path in tmp_path.iterdir()} == {"cache", file.name, header.name}


def test_the_same_text_is_compiled_once(compiled):
    before = tilewright.compile_stats().compiled
    assert vars(tilewright.load(SOURCE)).keys() == vars(compiled).keys()
    assert tilewright.compile_stats().compiled == before


def test_a_compile_error_shows_the_users_line():
    with pytest.raises(
        RuntimeError, match=r"(?s)\nsource.cpp:2:\d+: error: .*undeclared.*int b = undeclared;"
    ):
        tilewright.load("int a;\nint b = undeclared;")


def test_a_mistake_in_the_language_is_reported_at_the_users_line():
    with pytest.raises(RuntimeError, match=r"(?s)^source.cpp:2: .*cannot be written through"):
        tilewright.load('const tw::Kernel k{"k", [](tl::Ptr<const float> x) {\n tl::store(x, 1); }};')


def test_an_exception_from_a_global_is_raised_and_leaves_the_loader_free():
    for _ in range(2):
        with pytest.raises(ValueError, match="k: has 0 parameters, but 1 names"):
            tilewright.load('const tw::Kernel k{"k", {"x"}, [] {}};')
    other = threading.Thread(target=ctypes.CDLL, args=["libm.so.6"], daemon=True)
    other.start()
    other.join(60)
    assert not other.is_alive()


@pytest.mark.parametrize(
    ("source", "kind", "words"),
    [
        ("missing.cpp", FileNotFoundError, "missing.cpp"),
        (b"int a;", TypeError, "source is of type bytes"),
        ("int a;", ValueError, "defines no global tw::Kernel"),
        ('const tw::Kernel a{"k", [] {}}, b{"k", [] {}};', ValueError, "defines 'k' twice"),
    ],
)
def test_a_bad_source_names_its_cause(source, kind, words):
    with pytest.raises(kind, match=words):
        tilewright.load(source)
