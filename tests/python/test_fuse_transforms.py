"""`fuse` under `torch.func` and forward mode."""

import copy

import programs
import pytest
import tilewright
import torch
from fusing import NODES, floats, some_edges, total
from programs import arguments, conv, random_program
from pyg_layers import LAYERS, Inputs
from torch import func
from torch.autograd import forward_ad
from torch.testing import assert_close


def loss_of(function):
    return lambda x: function(x).sin().flatten().cumsum(0).mean()


def then_backward(function, x):
    return torch.autograd.grad(loss_of(func.vmap(function))(torch.stack([x, x.cos()])), x)


TRANSFORMS = {
    "grad": lambda f, x: func.grad(loss_of(f))(x),
    "vjp": lambda f, x: func.vjp(f, x)[1](f(x).detach()),
    "jvp": lambda f, x: func.jvp(f, (x,), (x.cos(),)),
    "vmap": lambda f, x: func.vmap(f, 1)(torch.stack([x, x.cos()], 1)),
    "jacrev": lambda f, x: func.jacrev(lambda x: f(x)[:2, :2])(x),
    "jacfwd": lambda f, x: func.jacfwd(lambda scale: f(x * scale[0] + scale[1]))(x[0, :2]),
    "vmap of grad": lambda f, x: func.vmap(func.grad(loss_of(f)))(torch.stack([x, x.cos()])),
    "grad of grad": lambda f, x: func.grad(loss_of(func.grad(loss_of(f))))(x),
    "jvp of grad": lambda f, x: func.jvp(func.grad(loss_of(f)), (x,), (x.cos(),)),
    "grad of jvp": lambda f, x: func.grad(loss_of(lambda x: func.jvp(f, (x,), (x.cos(),))[1]))(x),
    "jvp of jvp": lambda f, x: func.jvp(lambda x: func.jvp(f, (x,), (x.cos(),))[1], (x,), (x.sin(),)),
    "backward of vmap": then_backward,
}


def expect_same(transform, model, x, *rest):
    """It returns the verdict."""
    fused = tilewright.fuse(copy.deepcopy(model), min_edges=0)
    assert_close(*(transform(lambda x, own=own: own(x, *rest), x) for own in (fused, model)))
    return tilewright.explain(fused).partition("\n")[0].rpartition(": ")[2]


@pytest.mark.parametrize("name", ["EdgeConv", "GCNConv", "TransformerConv"])
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_a_layer_is_fused(transform, name, in_torch):
    make, given = LAYERS[name]
    assert expect_same(TRANSFORMS[transform], make().double(), *given(Inputs(torch.device("cpu")))) == "fused"


@pytest.mark.parametrize("transform", ["jvp", "vmap of grad"])
def test_kernels_give_torchs_result(transform, device):
    assert expect_same(TRANSFORMS[transform], conv, *arguments(device)) == "fused"


def flattened(model):
    def function(x, *rest):
        results = model(x, *rest)
        return torch.cat([x.flatten(), *(own.flatten() for own in results)])

    return function


@pytest.mark.parametrize("transform", ["grad", "jvp", "vmap"])
@pytest.mark.parametrize("seed", range(30))
def test_random_programs(seed, transform, in_torch, monkeypatch):
    # torch.compile cannot trace a function that has this rule.
    monkeypatch.setattr(programs.Doubled, "jvp", staticmethod(lambda _, tangent: tangent * 2))
    expect_same(TRANSFORMS[transform], flattened(random_program(seed, inner_gradients=False)), *arguments())


@pytest.mark.parametrize("transform", ["grad", "jvp"])
@pytest.mark.parametrize(
    "model",
    [
        programs.residual_in_place,
        programs.negative_indices,
        programs.without_gradient_for_a_while,
        programs.transform_of_a_value_on_edges,
    ],
)
def test_it_gives_torchs_result(model, transform, in_torch):
    expect_same(TRANSFORMS[transform], model, *arguments())


@pytest.mark.parametrize("model", [programs.gradient_for_an_inner_value, programs.hook_after_use])
def test_an_inner_value_has_its_gradient(model, in_torch):
    expect_same(TRANSFORMS["grad"], flattened(model), *arguments())


def test_each_member_of_a_batch_has_its_own_edges_and_weights(in_torch):
    fused = tilewright.fuse(conv, min_edges=0)
    given = floats(3, NODES, 12), floats(3, 12, 12), torch.stack([some_edges() for _ in range(3)])
    assert_close(func.vmap(fused)(*given), torch.stack([conv(*own) for own in zip(*given, strict=True)]))
    assert tilewright.explain(fused).startswith("conv: fused")


def test_a_graph_is_not_prepared_again(in_torch, monkeypatch):
    x, w, edges = arguments()
    fused, graph = tilewright.fuse(conv, min_edges=0), tilewright.Graph(edges, NODES, NODES)
    monkeypatch.setattr(torch, "stack", None)
    assert_close(
        *(TRANSFORMS["grad"](f, x) for f in (lambda x: fused(x, w, graph), lambda x: conv(x, w, edges)))
    )


@pytest.mark.parametrize("transform", ["grad", "jvp"])
def test_a_further_transform_takes_a_value_on_edges(transform, in_torch):
    def model(x, w, edges):
        return total(func.grad(lambda m: (m @ w).sin().sum())(x[edges[0]] - x[edges[1]]), edges[1])

    def updating(x, w, edges):
        return model(x.clone().mul_(2), w, edges)

    assert expect_same(TRANSFORMS[transform], model, *arguments()) == "not fused"
    with pytest.raises(RuntimeError, match="after an update in place"):
        expect_same(TRANSFORMS[transform], updating, *arguments())


def test_dual_tensors_are_left_to_torch():
    def with_duals(function, x):
        with forward_ad.dual_level():
            return tuple(forward_ad.unpack_dual(function(forward_ad.make_dual(x, x.cos()))))

    assert expect_same(with_duals, conv, *arguments()) == "not fused"
