"""Putting an operation off must not show, whatever the code does meanwhile."""

import copy
import gc
import weakref

import pytest
import tilewright
import torch
from fusing import EDGES, NODES, check, derivatives, some_edges, total
from programs import (
    PROGRAMS,
    arguments,
    autograd_functions,
    both_ends,
    conv,
    hook_after_use,
    negative_indices,
    random_program,
    residual_in_place,
    views_share_memory,
)
from tilewright._fuse.program import program_of
from tilewright._fuse.translation import translate
from torch.utils.checkpoint import checkpoint
from torch_geometric.data import Data


def forget_programs():
    translate.cache_clear()
    program_of.cache_clear()


@pytest.mark.parametrize("model", PROGRAMS)
def test_it_gives_torchs_result(model, in_torch):
    forget_programs()
    for _ in range(2):  # The second call stores what the first had to compute twice.
        check(model, *arguments(), order=2, verdict=None)


@pytest.mark.parametrize("model", [conv, negative_indices, hook_after_use])
def test_kernels_give_torchs_result(model, device):
    forget_programs()
    check(model, *arguments(device), order=3 if model is conv else 1, verdict=None)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_torchscript_gets_values_and_gives_gradients(in_torch):
    swish = torch.jit.CompilationUnit("def swish(x):\n  return x * x.sigmoid()\n").swish
    check(lambda x, w, edges: total(swish(x[edges[0]] @ w), edges[1]), *arguments(), order=2, verdict=None)


def test_a_reentrant_checkpoint(in_torch):
    def model(x, w, edges):
        return total(
            checkpoint(lambda m: m.sin() * x.detach()[edges[1]], x[edges[0]] @ w, use_reentrant=True),
            edges[1],
        )

    x, w, edges = arguments()
    found = []
    for own in (model, tilewright.fuse(model, min_edges=0)):
        x.grad = w.grad = None
        own(x, w, edges).square().sum().backward()
        found.append((x.grad, w.grad))
    torch.testing.assert_close(*found)


@pytest.mark.parametrize("seed", range(150))
def test_random_programs(seed, in_torch):
    check(random_program(seed), *arguments(), order=2, verdict=None)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_without_autograd(mode, in_torch):
    with mode():
        for model in (conv, residual_in_place, views_share_memory):
            check(model, *arguments(), order=0, verdict=None)


def test_edges_that_change_between_calls_are_seen():
    x, w, edges = arguments()
    fused = tilewright.fuse(both_ends, min_edges=0)
    for _ in range(2):
        torch.testing.assert_close(fused(x, w, edges), both_ends(x, w, edges))
        edges.numpy()[0, 17] = NODES - 1


def test_mistakes_get_torchs_errors(in_torch):
    x, w, edges = arguments()
    with pytest.raises(IndexError, match="out of bounds"):
        tilewright.fuse(conv, min_edges=0)(x, w, edges + 5)
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        tilewright.fuse(conv, min_edges=0)(x, w[:5], edges)
    with pytest.raises(TypeError, match="takes a module or a function, not int"):
        tilewright.fuse(3)
    with pytest.raises(ValueError, match="min_edges is -1"):
        tilewright.fuse(conv, min_edges=-1)
    with pytest.raises(ValueError, match="what `fuse` has returned"):
        tilewright.explain(conv)


def test_an_unused_result_adds_nothing_to_a_gradient(device):
    def model(x, w, edges):
        difference = x[edges[0]] - x[edges[1]]
        return difference.sin(), (difference @ w).square().sqrt()

    x, w, edges = arguments(device)
    edges[0, 0] = edges[1, 0]
    found = []
    for own in (model, tilewright.fuse(model, min_edges=0)):
        found.append(torch.autograd.grad(own(x, w, edges)[0].square().sum(), (x, w), allow_unused=True))
    torch.testing.assert_close(*found)


def test_batched_gradients():
    x, w, edges = arguments()
    found = []
    for own in (both_ends, tilewright.fuse(both_ends, min_edges=0)):
        found.append(
            torch.autograd.functional.jacobian(lambda x, own=own: own(x, w, edges), x, vectorize=True)
        )
    torch.testing.assert_close(*found)


def test_a_shallow_copy_runs_with_its_own_attributes(in_torch):
    class Scaled(torch.nn.Module):
        factor = 1

        def forward(self, *arguments):
            return conv(*arguments) * self.factor

    given, original = arguments(), tilewright.fuse(Scaled(), min_edges=0)
    other = copy.copy(original)
    other.factor = 2
    torch.testing.assert_close([other(*given), other(*given)], [original(*given) * 2] * 2)


@pytest.mark.parametrize("inner", [both_ends, autograd_functions])
def test_the_caller_may_update_an_activation_in_place(inner, in_torch):
    def residual(layer):
        def model(x, w, edges):
            h = x * 2
            h += layer(h, w, edges)
            return h

        return model

    given = arguments()
    layers = inner, tilewright.fuse(inner, min_edges=0)
    torch.testing.assert_close(*(derivatives(residual(layer), given, 2) for layer in layers))


@pytest.mark.parametrize("model", [conv, autograd_functions])
@pytest.mark.parametrize("write", ["detach", "data", "numpy", "assignment"])
@pytest.mark.parametrize("is_argument", [True, False])
def test_gathered_rows_may_change_before_the_backward(model, write, is_argument, in_torch):
    def gradients(wrap):
        torch.manual_seed(0)
        x, w, edges = arguments()
        out = wrap(model)(x, w, edges) if is_argument else wrap(lambda *own: model(x, *own))(w, edges)
        if write == "assignment":
            x.data = x.data + 1
        else:
            alias = x.data if write == "data" else x.detach() if write == "detach" else x.detach().numpy()
            alias += 1
        return torch.autograd.grad(out.sum(), (x, w), allow_unused=True)

    torch.testing.assert_close(gradients(lambda f: tilewright.fuse(f, min_edges=0)), gradients(lambda f: f))


@pytest.mark.parametrize("edges", [EDGES, NODES])
@pytest.mark.parametrize("in_data", [False, True])
def test_the_caller_may_update_an_activation(edges, in_data, in_torch):
    def gradient(wrap):
        torch.manual_seed(0)
        x, w, _ = arguments()
        data = Data(x=x * 2, edge_index=some_edges(count=edges))
        if in_data:
            data.x += wrap(lambda own: conv(own.x, w, own.edge_index))(data)
        else:
            data.x += wrap(conv)(data.x, w, data.edge_index)
        return torch.autograd.grad(data.x.sum(), (x, w))

    torch.testing.assert_close(gradient(lambda f: tilewright.fuse(f, min_edges=0)), gradient(lambda f: f))


def test_a_backward_never_reads_a_tensor_on_edges_that_has_changed(in_torch):
    (x, _, edges), shift = arguments(), torch.randn(EDGES, 12, dtype=torch.float64)
    fused = tilewright.fuse(lambda x, e, shift: total((x[e[0]] + shift).sin(), e[1]), min_edges=0)
    out = fused(x, edges, shift)
    shift.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        out.sum().backward()


def test_a_part_may_be_compiled(in_torch):
    swish = torch.compile(lambda x: x * x.sigmoid(), backend="aot_eager")
    check(lambda x, w, edges: total(swish(swish(x)[edges[0]] @ w), edges[1]), *arguments(), verdict=None)


def test_an_interrupt_leaves_torch_as_it_was():
    def model(x, w, edges):
        held = x[edges[0]]
        raise KeyboardInterrupt(held)

    x, w, edges = arguments()
    with pytest.raises(KeyboardInterrupt) as caught:
        tilewright.fuse(model, min_edges=0)(x, w, edges)
    assert type(x[edges[0]]) is torch.Tensor
    torch.testing.assert_close(caught.value.args[0] + 0, x[edges[0]])


def test_a_message_that_cannot_be_compiled_runs_in_torch(monkeypatch):
    def refuse(*_):
        raise RuntimeError("too large")

    for name in ("message_backward", "record_message"):
        forget_programs()
        monkeypatch.setattr(tilewright._native, name, refuse)
        fused = check(both_ends, *arguments(), verdict="not fused")
        assert "could not be compiled: too large" in tilewright.explain(fused)
    forget_programs()


def held_to_the_end(x, w, edges):
    m = x[edges[0]].sin()
    return total(m * m, edges[1]) @ w


@pytest.mark.parametrize("model", [held_to_the_end, hook_after_use, autograd_functions])
def test_a_backward_frees_what_the_forward_kept(model, in_torch):
    x, w, edges = arguments()
    forget_programs()
    gc.disable()
    try:
        inputs = []

        def layer(x):
            h = x * 2
            inputs.append(weakref.ref(h))
            return model(h, w, edges)

        out = tilewright.fuse(layer, min_edges=0)(x)
        out.sum().backward(retain_graph=True)
        assert inputs[0]() is not None
        out.sum().backward()
        assert inputs[0]() is None
    finally:
        gc.enable()
    with pytest.raises(RuntimeError, match="a second time"):
        out.sum().backward()


def test_a_method_can_be_decorated(in_torch):
    class Model:
        @tilewright.fuse
        def step(self, x, w, edges):
            return conv(x, w, edges)

    x, w, _ = arguments()
    edges = some_edges(count=200 * EDGES)
    torch.testing.assert_close(derivatives(Model().step, (x, w, edges)), derivatives(conv, (x, w, edges)))
    assert tilewright.explain(Model().step).startswith(
        "step: fused\n  one message on 30,000 edges: getitem, sub"
    )
