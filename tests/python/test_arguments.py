"""Arrays that cannot be written or used where they lie, and numbers that do not fit."""

import numpy as np
import pytest
import torch
from samples import NAMES, samples
from tilewright import Graph, _native, ops
from torch.testing import assert_close
from torch.utils._pytree import tree_map_only

INDEX = np.array([2, 0, 2])


class OnlyDlpack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def read_only(array):
    array.flags.writeable = False
    return array


def field(array):
    records = np.zeros(array.shape, [("before", "u1"), ("own", array.dtype), ("after", "u2")])
    records["own"] = array
    return records["own"]


def unaligned(array):
    view = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    view[...] = array
    return view


@pytest.mark.parametrize(
    "wrap",
    [bytes, lambda a: memoryview(a).toreadonly(), read_only, lambda a: OnlyDlpack(read_only(a))],
    ids=["bytes", "memoryview", "numpy", "dlpack"],
)
def test_what_is_read_only_is_read_and_not_written(wrap):
    fixed = wrap(np.arange(3, dtype=np.uint8))
    with pytest.raises(ValueError, match="input is read-only"):
        ops.index_add_(fixed, 0, INDEX, np.ones(3, np.uint8))
    assert ops.index_select(fixed, 0, INDEX).tolist() == [2, 0, 2]


@pytest.mark.parametrize("update", [ops.index_add_, _native.index_add_], ids=["operator", "any extension"])
def test_an_inference_tensor_is_only_updated_in_inference_mode(update, device):
    index, ones = torch.tensor(INDEX, device=device), torch.ones(3, device=device)
    with torch.inference_mode():
        x = torch.zeros(3, device=device)
        update(x, 0, index, ones, 1)
    with pytest.raises(ValueError, match="read-only"):
        update(x[:], 0, index, ones, 1)
    assert ops.index_select(x, 0, index).tolist() == [2, 1, 2]


@pytest.mark.parametrize("name", NAMES)
def test_each_operator_reads_read_only_fields(name):
    ours, formula, arguments = samples("cpu")[name]
    results = ours(*tree_map_only(torch.Tensor, lambda t: read_only(field(t.numpy())), arguments))
    assert_close(tree_map_only(np.ndarray, torch.from_numpy, results), formula(*arguments))


@pytest.mark.parametrize("place", [field, unaligned])
def test_a_field_or_an_unaligned_view_is_updated(place):
    x = place(np.arange(6.0).reshape(3, 2))
    view = x[::-1, 1:]
    assert ops.index_add_(view, 0, place(INDEX), place(np.ones((3, 1)))) is view
    assert x.tolist() == [[0, 3], [2, 3], [4, 6]]
    with pytest.raises(ValueError, match="input is read-only"):
        ops.index_add_(read_only(x), 0, INDEX, np.ones((3, 2)))
    assert Graph(place(np.array([[0], [1]])), 2, 2).edge_index.tolist() == [[0], [1]]


def test_an_update_of_a_field_leaves_the_others():
    records = np.array([(1, 0.5), (2, 1.5), (3, 2.5)], [("id", "i1"), ("score", "f4")])
    ops.index_add_(records["score"], 0, INDEX, records["score"].copy())
    assert records.tolist() == [(1, 2.0), (2, 1.5), (3, 5.5)]


def test_an_unaligned_tensor_is_updated():
    memory = bytearray(13)
    x = torch.frombuffer(memory, dtype=torch.float32, offset=1)
    ops.index_add_(x, 0, torch.tensor(INDEX), torch.ones(3))
    assert np.frombuffer(memory, np.float32, offset=1).tolist() == [1, 0, 2]


def test_an_input_in_protected_pages_is_not_written_back(run):
    script = """
import mmap, warnings, torch, tilewright
warnings.simplefilter("ignore")
x = torch.frombuffer(mmap.mmap(-1, 13, prot=mmap.PROT_READ), dtype=torch.float32, offset=1)
print(tilewright.ops.index_select(x, 0, torch.tensor([1])).tolist())
"""
    assert run("python", "-c", script) == "[0.0]\n"


def test_the_imaginary_part_of_a_conjugate_is_updated(device):
    z = torch.tensor([1 + 1j, 2 + 2j, 3 + 3j], device=device)
    ops.index_add_(z.conj().imag, 0, torch.tensor(INDEX, device=device), torch.ones(3, device=device))
    assert z.tolist() == [1 + 0j, 2 + 2j, 3 + 1j]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.int64])
def test_a_lazy_negation_of_any_type_is_read_and_updated(dtype, device):
    base = torch.arange(3, device=device).to(dtype)
    index = torch._neg_view(-torch.tensor(INDEX, device=device))
    ops.index_add_(torch._neg_view(base), 0, index, torch._neg_view(torch.ones_like(base)))
    assert base.tolist() == [1, 1, 4]


def with_numbers(device):
    """A call of each operator that takes a float, by the name of that."""
    x, index = torch.ones(2, 2, 2, device=device), torch.arange(2, device=device)
    gat = x, x[0], x[0], torch.stack([index, index])
    walk = torch.arange(3, device=device), index, index, 2
    return {
        "alpha": lambda value: ops.index_add(x, 0, index, x, value),
        "in-place alpha": lambda value: ops.index_add_(x.clone(), 0, index, x, value),
        "negative_slope": lambda value: ops.gat_aggregate(*gat, negative_slope=value),
        "dropout": lambda value: ops.gat_aggregate(*gat, dropout=value, rng_seed=1),
        "eps": lambda value: ops.group_norm(x, 1, eps=value),
        "p": lambda value: ops.random_walk(*walk, p=value),
        "q": lambda value: ops.random_walk(*walk, q=value),
    }


@pytest.mark.parametrize("name", with_numbers("cpu"))
def test_a_tensor_stands_for_a_number_unless_it_requires_a_gradient(name, device):
    call = with_numbers(device)[name]
    value = torch.tensor(0.5, device=device, requires_grad=True)
    refusal = f"{name.split()[-1]} requires a gradient"
    with pytest.raises(TypeError, match=refusal):
        call(value)
    with pytest.raises(TypeError, match=refusal), torch.autograd.forward_ad.dual_level():
        call(torch.autograd.forward_ad.make_dual(value.detach(), value.detach()))
    with torch.no_grad():
        assert_close(call(value), call(0.5))


@pytest.mark.parametrize("name", ["alpha", "in-place alpha", "negative_slope", "eps"])
def test_a_float_beyond_f32_is_refused(name, device):
    with pytest.raises(ValueError, match=f"{name.split()[-1]} is 1e.39, which does not fit in f32"):
        with_numbers(device)[name](1e39)


def test_an_integer_is_exact_or_refused():
    def added(dtype, alpha, dim=0):
        return ops.index_add(np.zeros(1, dtype), dim, np.array([0]), np.ones(1, dtype), alpha).item()

    assert added(np.uint64, 2**64 - 1) == 2**64 - 1
    assert added(np.int32, np.array(-(2**31))) == -(2**31)
    for dtype, alpha in (np.int32, 2**40), (np.int64, 2**63), (np.uint8, 256):
        with pytest.raises(ValueError, match=f"alpha is {alpha}, which does not fit"):
            added(dtype, alpha)
    with pytest.raises(ValueError, match="dim is 4294967296, which does not fit in i32"):
        added(np.int32, 1, 2**32)
