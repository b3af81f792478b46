"""Functions of `x`, `w` and `edges` that make it hard to put an operation off."""

import torch
from fusing import EDGES, NODES, floats, some_edges, total
from torch.utils.checkpoint import checkpoint


def arguments(device="cpu"):
    return floats(NODES, 12, device=device), floats(12, 12, device=device), some_edges(device)


def conv(x, w, edges):
    source, target = edges
    return total(((x[source] - x[target]) @ w).tanh() * x[source], target)


class Doubled(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(x):
        return x * 3

    @staticmethod
    def setup_context(ctx, inputs, output):
        pass

    @staticmethod
    def backward(ctx, grad):
        return grad * 2


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x

    @staticmethod
    def backward(ctx, grad):
        return -grad


def residual_in_place(x, w, edges):
    h = x * 2
    h += total(h[edges[0]].sin(), edges[1])
    return h


def source_changes_later(x, w, edges):
    h = x * 2
    before = h[edges[0]]
    h[:, 0] = 7
    return total(before * h[edges[0]], edges[1])


def source_changes_through_numpy(x, w, edges):
    h = x.detach().clone()
    before = h[edges[0]]
    h.numpy()[:] += 1
    return total(before * x[edges[1]], edges[1])


def index_changes_later(x, w, edges):
    own = edges.clone()
    before = x.detach()[own[0]]
    own.data[0] = own[1]
    return total(before * x[own[0]], own[1])


def views_share_memory(x, w, edges):
    m = x[edges[0]] * 2
    half = m[:, :6]
    half.mul_(3)
    m += 1
    return total(m, edges[1]), total(half, edges[0])


def updates_in_place(x, w, edges):
    m = x[edges[0]]
    earlier = m + 1
    m.mul_(3).add_(x[edges[1]])
    torch.nn.functional.relu(m, inplace=True)
    return total(m * earlier, edges[1])


def reduces_into_a_real_tensor(x, w, edges):
    out = torch.zeros_like(x)
    alias = out.view(-1)
    out.index_add_(0, edges[1], x[edges[0]].sin())
    return alias


def negative_indices(x, w, edges):
    return total(x[edges[0] - NODES].sin(), edges[1])


def three_indices(x, w, edges):
    return total(x[edges[0]] * x[edges[1]] * w[edges[0] % 12], edges[1])


def result_read_at_both_ends(x, w, edges):
    h = total(x[edges[0]].sin(), edges[1])
    own = h[edges[1]]
    return total(own * h[edges[0]], edges[1])


def two_hops(x, w, edges):
    return total(total(x[edges[0]].sin(), edges[1])[edges[0]].cos(), edges[1])


def both_ends(x, w, edges):
    m = (x[edges[0]] - x[edges[1]]).sin()
    return total(m, edges[0]) - total(m, edges[1])


def without_gradient_for_a_while(x, w, edges):
    with torch.no_grad():
        gate = (x[edges[1]] @ w).sigmoid()
    m = gate * x[edges[0]]
    with torch.no_grad():
        size = m.abs().max()
    return total(m, edges[1]) / size


def gradient_for_an_inner_value(x, w, edges):
    difference = x[edges[0]] - x[edges[1]]
    energy = total((difference @ w).tanh() * difference, edges[1]).square().sum()
    return torch.autograd.grad(energy, difference, create_graph=True)


def gradient_for_an_inner_view(x, w, edges):
    first, second = x[edges[0]].sin().chunk(2, 1)
    return torch.autograd.grad(total(first * second, edges[1]).square().sum(), second, create_graph=True)


def view_updated_after_its_hook(x, w, edges):
    m = x[edges[0]].sin()
    half = m[:, :6]
    out = total(half * 2, edges[1]) @ w[:6]
    half.register_hook(lambda grad: grad * 5)
    half[:, 1:].mul_(x[edges[1], :5])
    return out, total(m, edges[1])


def base_updated_after_the_gradient_of_its_view(x, w, edges):
    m = x[edges[0]].sin()
    heads = m.view(-1, 3, 4)
    (slope,) = torch.autograd.grad(total(heads * 2, edges[1]).square().sum(), heads, create_graph=True)
    m.mul_(x[edges[1]])
    return slope, total(heads, edges[1])


def gradient_for_a_view_that_was_stored(x, w, edges):
    first, second = x[edges[0]].sin().chunk(2, 1)
    energy = total(first * second, edges[1]).square().sum() + second.cumsum(0).sin().sum()
    return torch.autograd.grad(energy, second, create_graph=True)


def a_reshape_that_copies(x, w, edges):
    m = x[edges[0]].sin()
    turned = m.view(-1, 3, 4).mT.reshape(-1, 12)
    out = total(turned * 2, edges[1]) @ w
    turned.register_hook(lambda grad: grad * 5)
    turned.mul_(3)
    return out, m, turned


def hook_after_use(x, w, edges):
    m = x[edges[0]].sin()
    out = total(m * m, edges[1]) @ w
    m.register_hook(lambda grad: grad * 5)
    return out


def autograd_functions(x, w, edges):
    m = x[edges[0]] @ w
    m += x[edges[1]]
    return total(Doubled.apply(m.sin()) * Reversed.apply(m), edges[1])


def autograd_function_after_a_write(x, w, edges):
    m = x[edges[0]] @ w
    m[:, :3].zero_()
    return total(Doubled.apply(m), edges[1])


def gradient_beside_an_autograd_function(x, w, edges):
    difference = x[edges[0]] - x[edges[1]]
    energy = total(Doubled.apply(difference.cos()) * difference.sin(), edges[1]).square().sum()
    return torch.autograd.grad(energy, difference, create_graph=True)


def hook_before_an_autograd_function(x, w, edges):
    m = x[edges[0]].sin()
    later = m.cos().exp()
    m.register_hook(lambda grad: grad * 5)
    return total(Doubled.apply(m) * Doubled.apply(later), edges[1])


def conversions_alias_as_in_torch(x, w, edges):
    real = x.new_ones(EDGES, 12).cumsum(0)
    m = x[edges[0]]
    real.to(real.dtype).add_(m)
    m.to(m.dtype, copy=True)[:, 0] = 0
    return real, m


def parameter_made_on_the_way(x, w, edges):
    m = x[edges[0]]
    return total(m * torch.nn.Parameter(torch.ones(12, dtype=x.dtype), requires_grad=False), edges[1])


def transform_of_a_value_on_edges(x, w, edges):
    m = x[edges[0]] * x[edges[1]]
    return torch.vmap(lambda row: m * row)(w)


def checkpoints(x, w, edges):
    m = x[edges[0]].sin()
    m = checkpoint(lambda m: (m * x[edges[1]]).tanh(), m, use_reentrant=False)
    return checkpoint(conv, total(m, edges[1]), w, edges, use_reentrant=False)


def edge_state(x, w, edges):
    e = x[edges[0]]
    for _ in range(4):
        e = e + (e * x[edges[1]] @ w).tanh()
        x = total(e, edges[1]).tanh() @ w
    return x


def long_chain(x, w, edges):
    m = x[edges[0]]
    for _ in range(700):
        m = m.sin()
    return total(m, edges[1])


def _permuted(x, edges):
    return (x[edges[0]] * x[edges[1]]).view(-1, 3, 4).transpose(1, 2) * 2


def a_permuted_value_keeps_its_layout(x, w, edges):
    m = _permuted(x, edges)
    m.contiguous().mul_(3)  # which is a copy
    return total(m.transpose(1, 2).view(-1, 12), edges[1])


def fills_and_gathers_keep_a_layout(x, w, edges):
    ones = torch.ones_like(_permuted(x, edges)).transpose(1, 2).view(-1, 12)
    rows = x.view(-1, 3, 4).transpose(1, 2)[edges[0]].transpose(1, 2).view(-1, 12)
    start = torch.zeros_like(x.t().contiguous().t())
    return start.index_add_(0, edges[1], rows * ones).t().view(-1)


def autograd_function_after_a_reshape_in_place(x, w, edges):
    score = (x[edges[0]] * x[edges[1]]).sum(1)
    score.unsqueeze_(1)
    return total(Doubled.apply(score) * x[edges[0]], edges[1])


def parameter_made_like_a_message(x, w, edges):
    m = x[edges[0]] * x[edges[1]]
    return total(m + torch.nn.Parameter(m.new_ones(12)), edges[1])


PROGRAMS = [
    residual_in_place,
    source_changes_later,
    source_changes_through_numpy,
    index_changes_later,
    views_share_memory,
    updates_in_place,
    reduces_into_a_real_tensor,
    negative_indices,
    three_indices,
    result_read_at_both_ends,
    two_hops,
    both_ends,
    without_gradient_for_a_while,
    gradient_for_an_inner_value,
    gradient_for_an_inner_view,
    view_updated_after_its_hook,
    base_updated_after_the_gradient_of_its_view,
    gradient_for_a_view_that_was_stored,
    a_reshape_that_copies,
    hook_after_use,
    autograd_functions,
    autograd_function_after_a_write,
    gradient_beside_an_autograd_function,
    hook_before_an_autograd_function,
    conversions_alias_as_in_torch,
    parameter_made_on_the_way,
    transform_of_a_value_on_edges,
    checkpoints,
    edge_state,
    long_chain,
    a_permuted_value_keeps_its_layout,
    fills_and_gathers_keep_a_layout,
    autograd_function_after_a_reshape_in_place,
    parameter_made_like_a_message,
]


class Dice:
    """A linear congruential generator, which torch.compile can trace."""

    def __init__(self, seed):
        self.state = seed * 2654435761

    def randrange(self, stop):
        self.state = (self.state * 1103515245 + 12345) % 2**31
        return (self.state >> 12) % stop

    def choice(self, options):
        return options[self.randrange(len(options))]


def random_program(seed, inner_gradients=True):
    """Mixes work on edges, views, reductions and writes. It returns some of its values."""

    def model(x, w, edges):
        rng = Dice(seed)
        nodes, on_edges = [x * 1], []

        def edge():
            return rng.choice(on_edges) if on_edges and rng.randrange(5) < 4 else gather()

        def gather():
            return rng.choice(nodes)[edges[rng.randrange(2)]]

        def node():
            return rng.choice(nodes)

        def end():
            return edges[rng.randrange(2)]

        def hook(value):
            # Torch 2.10 crashes unless a view's stale history is renewed first, which reading it does.
            if value.grad_fn is not None:
                value.register_hook(lambda grad: grad if grad is None else grad / 2)

        steps = [
            lambda: on_edges.append(gather()),
            lambda: on_edges.append(edge() + edge().clone().sin()),
            lambda: on_edges.append(edge().clone() * edge().clone().cos()),
            lambda: on_edges.append(edge().clone() @ w / 4),
            lambda: on_edges.append(edge().view(-1, 3, 4).flatten(1)),
            lambda: on_edges.append(edge().view(-1, 3, 4).mT.reshape(-1, 12)),
            lambda: on_edges.append(edge()[:, None][:, 0].contiguous()),
            lambda: inner_gradients and hook(edge()),
            lambda: nodes.append(total(edge() * 2, end()) @ w / 128),
            lambda: on_edges.append(edge().detach().clone()),
            lambda: on_edges.append(edge().flip(0)),
            lambda: on_edges.append(Doubled.apply(edge())),
            lambda: on_edges and on_edges.pop(rng.randrange(len(on_edges))),
            lambda: edge().mul_(0.7),
            lambda: edge()[:, 2:5].add_(1),
            lambda: nodes.append(total(edge().clone(), end()) / 8),
            lambda: nodes.append(node() - node().clone().sin()),
            lambda: node().index_add_(0, end(), edge().clone().sin() / 4),
            lambda: node().mul_(0.9),
        ]
        for _ in range(16):
            rng.choice(steps)()
        values = [value for value in nodes + on_edges if rng.randrange(5) < 3]
        # Half of the programs also ask for the gradient of a value on the way.
        varied = [value for value in values if value.requires_grad]
        if seed % 2 == 0 or len(varied) < 2 or not inner_gradients:
            return values
        loss = sum(value.sin().sum() for value in varied) / 8
        return torch.autograd.grad(loss, rng.choice(varied), create_graph=True)

    return model
