"""`tilewright.torch_scatter` against loops that follow that package's documentation."""

import itertools
import math

import pytest
import tilewright
import torch
from fusing import NODES, check, floats, some_edges
from tilewright import torch_scatter as ts
from torch.testing import assert_close

SIZE = 5  # The last group is empty.
REDUCTIONS = {
    "sum": lambda terms, start: terms.sum() + (start or 0),
    "mul": lambda terms, start: terms.prod() * (1 if start is None else start),
    "mean": lambda terms, start: (terms.sum() + (start or 0)) / max(len(terms), 1),
}
# The shapes of src and of the index, and `dim`.
LAYOUTS = [
    ((9,), (9,), 0),
    ((9, 3), (9,), 0),
    ((9, 3), (9, 1), 0),
    ((9, 3), (9, 3), 0),
    ((2, 9), (9,), -1),
    ((2, 9, 3), (9,), 1),
    ((2, 9, 3), (2, 9), 1),
    ((2, 9, 3), (1, 9), -2),
    ((0, 3), (0,), 0),
]


def case(layout, device):
    shape, index_shape, dim = layout
    return floats(*shape, device=device), torch.randint(SIZE - 1, index_shape, device=device), dim


def groups_of(src, index, dim):
    """For each cell of the result, its place and the places of its terms."""
    dim %= src.dim()
    cells = ts.broadcast(index, src, dim).cpu()
    shape = [SIZE if d == dim else size for d, size in enumerate(src.shape)]
    for place in itertools.product(*map(range, shape)):
        line = [(*place[:dim], n, *place[dim + 1 :]) for n in range(src.shape[dim])]
        yield shape, place, [own for own in line if cells[own] == place[dim]]


def by_loops(src, index, dim, reduce, dtype=None):
    """`reduce` takes the terms, their positions along `dim`, and the place in the result."""
    values = []
    for shape, place, own in groups_of(src, index, dim):  # noqa: B007
        terms = torch.stack([src[x] for x in own]) if own else src.new_zeros(0)
        values.append(
            torch.as_tensor(reduce(terms, [x[dim] for x in own], place)).to(src.device, dtype or src.dtype)
        )
    return torch.stack(values).view(shape)


def assert_same(found, expected, src):
    assert_close(found, expected)
    if src.numel() > 0:
        assert_close(*(torch.autograd.grad(x.sin().sum(), src) for x in (found, expected)))


def start_for(src, dim, is_given):
    return (
        torch.randn([SIZE if d == dim % src.dim() else n for d, n in enumerate(src.shape)]).to(src)
        if is_given
        else None
    )


@pytest.mark.parametrize("has_out", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_sums_products_and_means(reduce, layout, has_out, device):
    src, index, dim = case(layout, device)
    start = start_for(src, dim, has_out)
    out = start.clone() if has_out else None
    found = ts.scatter(src, index, dim, out, SIZE, reduce)
    assert found is out or not has_out
    expected = by_loops(
        src, index, dim, lambda x, _, at: REDUCTIONS[reduce](x, start[at] if has_out else None)
    )
    assert_same(found, expected, src)


@pytest.mark.parametrize("has_out", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
@pytest.mark.parametrize(("function", "sign"), [(ts.scatter_max, 1), (ts.scatter_min, -1)])
def test_extremes_have_their_first_position(function, sign, layout, has_out, device):
    src, index, dim = case(layout, device)
    src = src.detach().round().requires_grad_()  # with ties
    start = start_for(src, dim, has_out)

    def winner(terms, positions, place):
        best = max(range(len(terms)), key=lambda n: sign * terms[n], default=None)
        if best is None or (has_out and sign * terms[best] <= sign * start[place]):
            return start[place] if has_out else 0, src.shape[dim]
        return terms[best], positions[best]

    values, arg = function(src, index, dim, start.clone() if has_out else None, SIZE)
    assert_close(arg, by_loops(src, index, dim, lambda *x: winner(*x)[1], torch.int64))
    assert_same(values, by_loops(src, index, dim, lambda *x: winner(*x)[0]), src)
    assert_close(ts.scatter(src, index, dim, start, SIZE, "max" if sign > 0 else "min"), values)


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_composites(layout, device):
    src, index, dim = case(layout, device)
    logs = by_loops(src, index, dim, lambda x, *_: x.logsumexp(0) if len(x) else 0)
    assert_same(ts.scatter_logsumexp(src, index, dim, dim_size=SIZE), logs, src)
    for function, last in ((ts.scatter_log_softmax, torch.clone), (ts.scatter_softmax, torch.exp)):
        logs = by_loops(src, index, dim, lambda x, *_: x.logsumexp(0) if len(x) else 0)
        assert_same(
            function(src, index, dim), last(src - logs.gather(dim, ts.broadcast(index, src, dim))), src
        )
    for unbiased in (False, True):
        expected = by_loops(src, index, dim, lambda x, *_: x.std(unbiased) if len(x) > 1 else 0)  # noqa: B023
        assert_close(ts.scatter_std(src, index, dim, None, SIZE, unbiased), expected, atol=1e-5, rtol=1e-5)
    start = start_for(src, dim, True)
    expected = by_loops(src, index, dim, lambda x, _, at: torch.cat([x, start[at][None]]).logsumexp(0))
    assert_close(ts.scatter_logsumexp(src, index, dim, start.clone()), expected)


@pytest.mark.parametrize("reduce", ["sum", "mean", "min", "max"])
@pytest.mark.parametrize("bounds", [[1, 3, 3, 8], [[0, 2, 5, 9], [2, 2, 3, 7]], [[0, 4, 4, 9]]])
def test_segments(bounds, reduce, device):
    indptr = torch.tensor(bounds, device=device)
    src = floats(*[2] * (indptr.dim() - 1), 9, 3, device=device)
    lines = zip(src.view(-1, 9, 3), itertools.cycle(indptr.view(-1, 4).tolist()))
    pieces = [(line[a:b], a) for line, own in lines for a, b in itertools.pairwise(own)]
    shape = *src.shape[:-2], 3, 3
    name = reduce if reduce in ("sum", "mean") else f"a{reduce}"
    expected = torch.stack([getattr(x, name)(0) if len(x) else src.new_zeros(3) for x, _ in pieces]).view(
        shape
    )
    assert_same(ts.segment_csr(src, indptr, src.new_ones(shape), reduce), expected, src)
    if reduce in ("min", "max"):
        arg = [getattr(x, f"arg{reduce}")(0) + a if len(x) else indptr.new_full([3], 9) for x, a in pieces]
        assert_close(
            getattr(ts, f"segment_{reduce}_csr")(src, indptr), (expected, torch.stack(arg).view(shape))
        )


def test_sorted_indices_and_gathers(device):
    src = torch.arange(12.0, device=device).view(2, 3, 2)
    index = torch.tensor([[0, 0, 2, 2], [1, 1, 1, 2]], device=device)
    indptr = torch.tensor([[0, 2, 2, 4], [0, 0, 3, 4]], device=device)
    expected = torch.stack([src[0, index[0]], src[1, index[1]]])
    assert_close((ts.gather_coo(src, index), ts.gather_csr(src, indptr)), (expected, expected))
    assert_close(
        (ts.gather_coo(src[0], index[0]), ts.gather_csr(src[0], indptr[0])), (expected[0], expected[0])
    )
    assert_close(ts.segment_sum_coo(expected, index), src * indptr.diff()[..., None])
    assert_close(ts.segment_max_coo(expected, index), ts.segment_max_csr(expected, indptr))
    out = src.new_full([5], -1)
    assert ts.gather_csr(src[0, :2, 1], indptr.new_tensor([1, 2, 4]), out).tolist() == [-1, 1, 3, 3, -1]


def test_integers_keep_their_type(device):
    src, index = torch.tensor([[-3, 0, 2**60 + 1, 7], [0, 0, 1, 3]], device=device)
    assert ts.scatter_mean(src, index).tolist() == [-2, 2**60 + 1, 0, 7]
    assert [x.tolist() for x in ts.scatter_min(src, index)] == [[-3, 2**60 + 1, 0, 7], [0, 2, 4, 3]]
    assert ts.segment_mean_csr(src, index.new_tensor([0, 2])).tolist() == [-1]


def test_bad_input_is_refused():
    src, index = torch.ones(2, 3), torch.tensor([[0, 1, 2], [0, 1, 1]])
    with pytest.raises(IndexError):
        ts.scatter_sum(src, index, dim_size=2)
    with pytest.raises(IndexError, match="dim is 2"):
        ts.scatter_sum(src, index, 2)
    with pytest.raises(ValueError, match="reduce is 'median'"):
        ts.scatter(src, index, reduce="median")
    with pytest.raises(ValueError, match="must hold floats"):
        ts.scatter_softmax(index, index)


def test_large_calls_give_the_same(device):
    src, index = torch.randn(40_000, 32, device=device).round(), torch.randint(900, [40_000], device=device)
    src[index == 3] = -math.inf
    for function in (ts.scatter_max, ts.scatter_log_softmax, ts.scatter_logsumexp, ts.scatter_std):
        narrow = function(src[:, :2], index, 0)
        wide = tilewright._nested.map_leaves(lambda x: x[:, :2], function(src, index, 0))
        assert_close(wide, narrow, equal_nan=True)


def test_it_is_fused_with_a_message(in_torch):
    def attend(x, edges):
        messages = x[edges[0]] * x[edges[1]]
        weights = ts.scatter_softmax(messages.sum(1, keepdim=True), edges[1], 0, NODES)
        return ts.scatter(weights * messages, edges[1], 0, dim_size=NODES, reduce="max")

    check(attend, floats(NODES, 12), some_edges(), order=2)
