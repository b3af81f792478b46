"""Each of PyG's layers that needs no other package, with its arguments."""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import nn
from torch_geometric import nn as pyg

NODES, EDGES, WIDTH, EDGE_WIDTH, RELATIONS = 41, 300, 16, 6, 3
METADATA = ["a", "b"], [("a", "to", "b"), ("b", "to", "a")]


@dataclass
class Inputs:
    device: torch.device
    dtype: torch.dtype = torch.float64

    def __post_init__(self):
        # Node 0 is a hub, and the last one has no edges.
        self.edges = torch.randint(NODES - 1, (2, EDGES), device=self.device)
        self.edges[1, : EDGES // 3] = 0
        self.edges = self.edges[:, self.edges[0] != self.edges[1]].unique(dim=1)
        self.edges = self.edges[:, torch.randperm(self.edges.shape[1])]
        self.count = self.edges.shape[1]
        self.x, self.pos = self.floats(NODES, WIDTH), self.floats(NODES, 3)
        self.attr, self.weight = self.floats(self.count, EDGE_WIDTH), self.floats(self.count).detach().abs()
        self.types = torch.randint(RELATIONS, (self.count,), device=self.device)

    def floats(self, *shape):
        return torch.randn(shape, dtype=self.dtype, device=self.device, requires_grad=True)


def mlp(*widths):
    layers = [module for pair in pairwise(widths) for module in (nn.Linear(*pair), nn.Tanh())]
    return nn.Sequential(*layers[:-1])


def plain(given):
    return given.x, given.edges


def weighted(given):
    return given.x, given.edges, given.weight.requires_grad_()


def attributed(given):
    return given.x, given.edges, given.attr


def typed(given):
    return given.x, given.edges, given.types


def placed(given):
    return given.x, given.pos, given.edges


def initial(given):
    return given.x, given.floats(NODES, WIDTH), given.edges


def heterogeneous(given):
    edges = dict(zip(METADATA[1], (given.edges, given.edges.flip(0)), strict=True))
    return {"a": given.x, "b": given.floats(NODES + 2, WIDTH)}, edges


def mesh(given):
    rows = torch.arange(NODES, device=given.device).repeat_interleave(4)
    return given.x, torch.stack([torch.randint_like(rows, NODES), rows])


W = WIDTH
LAYERS = {
    "AGNNConv": (lambda: pyg.AGNNConv(), plain),
    "APPNP": (lambda: pyg.APPNP(2, 0.1), plain),
    "ARMAConv": (lambda: pyg.ARMAConv(W, W, num_stacks=2), plain),
    "CGConv": (lambda: pyg.CGConv(W, EDGE_WIDTH), attributed),
    "ChebConv": (lambda: pyg.ChebConv(W, W, 3), plain),
    "ClusterGCNConv": (lambda: pyg.ClusterGCNConv(W, W), plain),
    "DNAConv": (lambda: pyg.DNAConv(W, heads=2), lambda g: (g.floats(NODES, 3, W), g.edges)),
    "EGConv": (lambda: pyg.EGConv(W, W, ["symnorm", "max", "std"], num_heads=2), plain),
    "EdgeConv": (lambda: pyg.EdgeConv(mlp(2 * W, W, W)), plain),
    "FAConv": (lambda: pyg.FAConv(W, dropout=0.3), initial),
    "FastRGCNConv": (lambda: pyg.FastRGCNConv(W, W, RELATIONS), typed),
    "FeaStConv": (lambda: pyg.FeaStConv(W, W, heads=2), plain),
    "FiLMConv": (lambda: pyg.FiLMConv(W, W, RELATIONS), typed),
    "GATConv": (lambda: pyg.GATConv(W, 8, heads=2, dropout=0.3, edge_dim=EDGE_WIDTH), attributed),
    "GATv2Conv": (lambda: pyg.GATv2Conv(W, 8, heads=2), plain),
    "GCN2Conv": (lambda: pyg.GCN2Conv(W, 0.1), initial),
    "GCNConv": (lambda: pyg.GCNConv(W, W), weighted),
    "GENConv": (lambda: pyg.GENConv(W, W, learn_t=True), plain),
    "GINConv": (lambda: pyg.GINConv(mlp(W, W), train_eps=True), plain),
    "GINEConv": (lambda: pyg.GINEConv(mlp(W, W), edge_dim=EDGE_WIDTH), attributed),
    "GMMConv": (lambda: pyg.GMMConv(W, W, EDGE_WIDTH, 3), attributed),
    "GatedGraphConv": (lambda: pyg.GatedGraphConv(W, 2), plain),
    "GeneralConv": (lambda: pyg.GeneralConv(W, W, EDGE_WIDTH, heads=2, attention=True), attributed),
    "GraphConv": (lambda: pyg.GraphConv(W, W), weighted),
    "HANConv": (lambda: pyg.HANConv(W, W, METADATA, heads=2), heterogeneous),
    "HEATConv": (
        lambda: pyg.HEATConv(W, 8, 2, RELATIONS, 4, EDGE_WIDTH, 4, heads=2),
        lambda g: (g.x, g.edges, torch.arange(NODES, device=g.device) % 2, g.types, g.attr),
    ),
    "HGTConv": (lambda: pyg.HGTConv(W, W, METADATA, heads=2), heterogeneous),
    "HypergraphConv": (lambda: pyg.HypergraphConv(W, W), plain),
    "LEConv": (lambda: pyg.LEConv(W, W), weighted),
    "LGConv": (lambda: pyg.LGConv(), plain),
    "MFConv": (lambda: pyg.MFConv(W, W), plain),
    "MeshCNNConv": (lambda: pyg.MeshCNNConv(W, W), mesh),
    "MixHopConv": (lambda: pyg.MixHopConv(W, W), plain),
    "NNConv": (lambda: pyg.NNConv(W, 8, mlp(EDGE_WIDTH, 8, 8 * W)), attributed),
    "PDNConv": (lambda: pyg.PDNConv(W, W, EDGE_WIDTH, 8), attributed),
    "PNAConv": (
        lambda: pyg.PNAConv(
            W,
            W,
            ["mean", "min", "max", "std"],
            ["identity", "amplification"],
            torch.tensor([1, 5, 9]),
            towers=2,
        ),
        plain,
    ),
    "PPFConv": (lambda: pyg.PPFConv(mlp(W + 4, W)), lambda g: (g.x, g.pos, g.floats(NODES, 3), g.edges)),
    "PointGNNConv": (lambda: pyg.PointGNNConv(mlp(W, 3), mlp(W + 3, W), mlp(W, W)), placed),
    "PointNetConv": (lambda: pyg.PointNetConv(mlp(W + 3, W, W)), placed),
    "PointTransformerConv": (lambda: pyg.PointTransformerConv(W, W), placed),
    "RGATConv": (lambda: pyg.RGATConv(W, 8, RELATIONS, heads=2), typed),
    "RGCNConv": (lambda: pyg.RGCNConv(W, W, RELATIONS), typed),
    "ResGatedGraphConv": (lambda: pyg.ResGatedGraphConv(W, W), plain),
    "SAGEConv": (lambda: pyg.SAGEConv(W, W), plain),
    "SGConv": (lambda: pyg.SGConv(W, W, K=2), plain),
    "SSGConv": (lambda: pyg.SSGConv(W, W, 0.1, K=2), plain),
    "SignedConv": (lambda: pyg.SignedConv(W, W, True), lambda g: (g.x, g.edges, g.edges.flip(0))),
    "SimpleConv": (lambda: pyg.SimpleConv("max"), plain),
    "SuperGATConv": (lambda: pyg.SuperGATConv(W, 8, heads=2).eval(), plain),
    "TAGConv": (lambda: pyg.TAGConv(W, W, K=2), plain),
    "TransformerConv": (lambda: pyg.TransformerConv(W, 8, heads=2, edge_dim=EDGE_WIDTH), attributed),
    "WLConvContinuous": (lambda: pyg.WLConvContinuous(), weighted),
}
