"""What the tests of the layers share."""

import tilewright.nn
import torch
import torch_geometric
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

PACKAGES = torch_geometric.nn, tilewright.nn
LAYERS = "GCNConv", "SAGEConv", "GATConv", "RGCNConv"
SOURCES, TARGETS, EDGES = 9, 6, 40

# PyG writes `propagate` once for a class. It leaves the sparse path out if the first layer's `aggr` has none.
for package in PACKAGES:
    package.SAGEConv(1, 1), package.GCNConv(1, 1)


def inputs(device, targets=SOURCES):
    """Edges with duplicates, loops and a node without any, and a maker of features."""
    edges = torch.stack([torch.randint(SOURCES, (EDGES,)), torch.randint(targets - 1, (EDGES,))])
    edges[:, :2] = torch.tensor([1, 2])
    loops = (edges[0] == edges[1]).nonzero()[2:, 0]
    edges[0, loops] += 1  # PyG does not say which of a node's several loops gives its weight
    return edges.to(device), lambda *shape: torch.rand(
        shape, dtype=torch.float64, device=device
    ).requires_grad_()


def results_of(layer, x, edges, *rest, **keywords):
    results = tree_leaves(layer(x, edges, *rest, **keywords))
    floats = [value for value in tree_leaves([x, rest]) if torch.is_tensor(value) and value.requires_grad]
    total = sum(result.cos().sum() for result in results if result.is_floating_point())
    return results, torch.autograd.grad(total, [*floats, *layer.parameters()], materialize_grads=True)


class Stack(torch.nn.Module):
    def __init__(self, *layers):
        super().__init__()
        self.layers = torch.nn.ModuleList(layers)

    def forward(self, x, edge_index):
        for layer in self.layers:
            x = layer(x, edge_index).tanh()
        return x


def three_layers(device):
    nn = tilewright.nn
    return Stack(nn.GCNConv(4, 4), nn.SAGEConv(4, 4), nn.GATConv(4, 2, 2)).to(device, torch.float64)


def build(kind, device="cpu", dtype=torch.float64, **options):
    """A layer from 4 to 4 channels. Its parameters are the same for both packages, and none is zero."""
    names = {base.__name__ for base in kind.__mro__}
    own = (4, 2, 2) if "GATConv" in names else (4, 4, 3) if "RGCNConv" in names else (4, 4)
    layer = kind(*own, **({"edge_dim": 2} if "GATConv" in names else {}) | options)
    generator = torch.Generator().manual_seed(1)
    for parameter in layer.parameters():
        torch.nn.init.normal_(parameter, generator=generator)
    return layer.to(device, dtype)


def arguments_for(name, device="cpu"):
    """`x`, `edge_index`, and what else belongs to the edges."""
    edges, rand = inputs(device)
    by_edge = {"GCNConv": [rand(EDGES)], "GATConv": [rand(EDGES, 2)], "RGCNConv": [edges.sum(0) % 3]}
    return rand(SOURCES, 4), edges, *by_edge.get(name, [])


class Operators(TorchDispatchMode):
    """Notes whether any of Tilewright's operators runs."""

    have_run = False

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        self.have_run |= operator.namespace == "tilewright"
        return operator(*arguments, **keywords or {})


def is_fused(layer, *arguments, **keywords):
    with Operators() as operators:
        layer(*arguments, **keywords)
    return operators.have_run
