"""Each of torch's operations that `fuse` has a rule for, against torch."""

import math

import pytest
import torch
from fusing import EDGES, NODES, check, floats, some_edges, total
from torch.nn import functional


def each(pattern, names):
    return map(pattern.format, names.split())


# `a` and `b` are [edges, 3, 4], and `p` holds parameters.
OPERATIONS = [
    *each(
        "a.{}()", "abs exp exp2 expm1 sin cos tanh erf sigmoid neg relu floor ceil trunc round square sign"
    ),
    *each("a.{}()", "clone reciprocal isnan isinf contiguous"),
    *each("(a * a + 1).{}()", "sqrt rsqrt log log2 log1p"),
    *each("F.{}(a)", "silu mish logsigmoid softsign relu6 selu elu gelu softplus"),
    *each("a {} b", "+ - * / == != < <= > >="),
    *each("3.5 {0} a {0} 1.25", "+ - * /"),
    *each("(a > 0) {} (b > 0)", "& | ^ + *"),
    *each("(a * a + 1) ** {}", "-2 -1 -0.5 0.5 1 2 3 1.7 b"),
    *each("torch.{}(a, b)", "minimum maximum min max atan2"),
    "a.fmod(0.7)",
    "torch.atan2(a * 0, b * 0)",
    "a[..., :1] * a.new_ones(4) + a @ a.new_full((4, 4), 0.5)",
    "torch.full((EDGES, 3, 4), 0.1, device=a.device).add(0).le(0.1) * a",
    "~(a > 0)",
    "-a.detach() * b",
    "torch.add(a, b, alpha=3) - a.sub(b, alpha=0.3)",
    "torch.addcmul(a, a, b, value=3) + a.lerp(b, 0.3)",
    "torch.where(a > b, a, 3.0) + a.where(b > 0, p[4])",
    "a.masked_fill(b > 0, -2)",
    "a.clamp(-0.5, 0.7) + a.clamp(min=0) + b.clamp_max(0.3) + b.clamp_min(-0.1)",
    "a.to(b) + a.type_as(b).double() * (a > 0).float()",
    "F.leaky_relu(a, 0.3) + F.elu(b, 0.5) + F.hardtanh(a, -0.3, 0.4)",
    "F.gelu(a, approximate='tanh') + F.softplus(b, 3, 2)",
    "F.prelu(a, p[3])",
    "F.dropout(a, 0.4) + F.dropout(b, 0.4, training=False)",
    "a * p[4] + p[12].view(1, 3, 4)",
    "a.sum(1) + b.amax(-2) + a.amin(dim=1)",
    "a.mean((1, 2), keepdim=True) * b",
    "(a - b).norm(dim=-1) + a.norm(1, 2) + torch.linalg.vector_norm(b, dim=2)",
    "F.normalize(a, dim=-1)",
    "F.cosine_similarity(a, b, dim=2)",
    "a.softmax(1) + F.softmax(b, dim=-1) + F.log_softmax(a, dim=2)",
    "F.layer_norm(a, [4], p[4], p[4] * 2) + F.layer_norm(b, [3, 4])",
    "F.batch_norm(a, p[3].detach(), p[3].detach().exp(), p[3], p[3] * 2)",
    "torch.cat([a, b[:, :2]], 1)",
    "torch.stack([a[:, 0], b[:, 2]], dim=-1)",
    "a[:, :1].repeat(1, 3, 2)",
    "F.linear(a, p[24].view(6, 4), p[6])",
    "a.flatten(1) @ p[24].view(12, 2)",
    "a @ p[4]",
    "torch.bmm(a, b.transpose(1, 2))",
    "a.view(-1, 3, 2, 2).permute(0, 3, 1, 2).sum(-1)",
    "a.view(-1, 3, 2, 2).transpose(1, 2).sum(1)",
    "a.mT.reshape(-1, 2, 6)",
    "a[:, 1:, None, 2] * b[..., 1:3].unsqueeze(1).select(2, 0)",
    "a.chunk(2, -1)[1] * b.split([1, 3], 2)[0]",
    "torch.unbind(a, 1)[2].unsqueeze(1).expand_as(b) * b.narrow(2, 1, 1).squeeze(2)[..., None]",
    "a * torch.ones_like(b) + a.new_full((EDGES, 1, 1), 0.3)"
    " + torch.full((4,), 2.5, dtype=a.dtype, device=a.device)",
]


def on_edges(*expressions):
    def model(x, y, parameters, edges):
        names = {"a": x[edges[0]], "b": y.index_select(0, edges[1]), "p": parameters}
        names |= {"torch": torch, "F": functional, "EDGES": EDGES}
        values = [eval(text, names).reshape(EDGES, -1) * names["a"][:, 0, :1] for text in expressions]
        messages = torch.cat(values, 1)
        del values
        names.clear()
        return total(messages.repeat(1, 4), edges[1])

    return model


def arguments(device="cpu"):
    parameters = {size: floats(size, device=device) for size in (3, 4, 6, 12, 24)}
    return (
        floats(NODES, 3, 4, device=device),
        floats(NODES, 3, 4, device=device),
        parameters,
        some_edges(device),
    )


@pytest.mark.parametrize("expression", OPERATIONS)
def test_operation(expression, in_torch):
    check(on_edges(expression), *arguments(), order=2)


@pytest.mark.parametrize("part", range(8))
def test_operations_compile(part, device):
    check(on_edges(*OPERATIONS[part::8]), *arguments(device))


def test_steps_pass_zeros_back_as_in_torch(device):
    steps = [*each("m[:, {{}}].{}()", "sign floor ceil trunc round"), "m[:, {}] ** 0"]

    def model(x, scale, edges):
        m = x[edges[0]] / scale
        values = torch.stack([eval(step.format(n), {"m": m}) for n, step in enumerate(steps)], 1)
        del m
        return total(values.clamp(-2, 2).repeat(1, 2), edges[1])

    x, edges = floats(NODES, len(steps), device=device), some_edges(device)
    scale = (edges[0, :, None] != 0).double()
    (gradient,) = torch.autograd.grad(check(model, x, scale, edges)(x, scale, edges).sum(), x)
    assert gradient[0].isnan().all() and not gradient[1:].any()


@pytest.mark.parametrize(
    "expression",
    [
        "a.flip(1)",
        "a.cumsum(0)",
        "a.max(1)[0]",
        "a - a.mean(0)",
        "a.softmax(0)",
        "a[:, ::2]",
        "a.roll(1, 0)",
        "a * a.long()",
        "a[:, [1, 2, 0]]",
        "a[..., (3, 2, 1, 0)]",
        "F.dropout(a.mT.sin()) + torch.rand_like(b.mT)",
    ],
)
def test_any_other_operation_runs_in_torch(expression, in_torch):
    check(on_edges(expression), *arguments(), order=2, verdict=None)


STARTS = {
    "zeros": lambda x, messages: messages.new_zeros(x.shape),
    "ones": lambda x, messages: torch.ones_like(x),
    "lowest": lambda x, messages: torch.full(x.shape, -math.inf, dtype=x.dtype),
    "real": lambda x, messages: x.cos(),
}


@pytest.mark.filterwarnings("ignore:index_reduce")
@pytest.mark.parametrize("start", STARTS)
@pytest.mark.parametrize("include_self", [False, True])
@pytest.mark.parametrize("reduce", ["sum", "mean", "prod", "amin", "amax"])
@pytest.mark.parametrize("name", ["scatter_reduce", "scatter_reduce_", "index_reduce_"])
def test_reductions(name, reduce, include_self, start, in_torch):
    def model(x, weight, edges):
        messages = x[edges[0]] * weight
        out = STARTS[start](x, messages)
        if name == "index_reduce_" and reduce == "sum":
            return out.index_put_((edges[1],), messages, accumulate=True)
        index = edges[1] if name == "index_reduce_" else edges[1, :, None].expand_as(messages)
        return getattr(out, name)(0, index, messages, reduce, include_self=include_self)

    # An infinite product has no derivative.
    order = 0 if reduce == "prod" and start == "lowest" else 1
    shares_ties = include_self and reduce in ("amin", "amax") and (reduce, start) != ("amax", "lowest")
    arguments = floats(NODES, 12), floats(EDGES, 1), some_edges()
    check(model, *arguments, order=order, verdict=None if shares_ties else "fused")
    with torch.no_grad():
        check(model, *arguments, order=0)


def test_a_softmax_that_is_written_out_has_torchs_infinities(device):
    def attend(x, bias, edges):
        score = x[edges[0]].sum(1) + bias
        peak = score.new_zeros(NODES).scatter_reduce_(0, edges[1], score.detach(), "amax", include_self=False)
        weight = (score - peak[edges[1]]).exp()
        return total(x[edges[0]] * (weight / total(weight, edges[1])[edges[1]])[:, None], edges[1])

    edges = some_edges(device)
    bias = torch.zeros(EDGES, dtype=torch.float64, device=device)
    bias[edges[1] == 0] = bias[::7] = -math.inf
    bias[(edges[1] == 1).nonzero()[0]] = math.inf
    fused = check(attend, floats(NODES, 12, device=device), bias, edges, order=0)
    assert fused(floats(NODES, 12, device=device), bias, edges)[:2].isnan().all()
