"""`fuse` on PyG's layers and models."""

import copy
import io
import pickle

import pyg_layers
import pytest
import tilewright
import torch
import torch_geometric
from fusing import NODES, check, derivatives, floats, some_edges
from pyg_layers import LAYERS, METADATA, Inputs, mlp
from torch.utils._python_dispatch import TorchDispatchMode
from torch_geometric import nn as pyg
from torch_geometric.explain import Explainer, GNNExplainer
from torch_geometric.nn.models.schnet import GaussianSmearing, InteractionBlock
from torch_geometric.utils import to_torch_csr_tensor

VERDICTS = {
    "ARMAConv": "not fused",  # whose nodes lie along the second axis
    "FastRGCNConv": "partly fused",  # which gathers a matrix for each edge
    "MeshCNNConv": "not fused",  # which takes every fourth edge
    "RGATConv": "partly fused",
}
# Between them, these have each kind of pass.
COMPILED = ["EGConv", "GATConv", "GCNConv", "GENConv", "NNConv", "PointNetConv"]


def layer_and_arguments(name, device):
    make, arguments = LAYERS[name]
    return make().to(device, torch.float64), arguments(Inputs(torch.device(device)))


@pytest.mark.parametrize("name", LAYERS)
def test_each_layer_gives_pygs_values_and_gradients(name, in_torch):
    layer, arguments = layer_and_arguments(name, "cpu")
    check(layer, *arguments, order=2, verdict=VERDICTS.get(name, "fused"))


# PyG's MeshCNNConv makes its messages on the CPU, wherever its inputs are.
@pytest.mark.parametrize("name", [name for name in LAYERS if name != "MeshCNNConv"])
def test_each_layer_compiles_for_a_gpu(name, gpu):
    layer, arguments = layer_and_arguments(name, gpu)
    check(layer, *arguments, verdict=VERDICTS.get(name, "fused"))


class WidestOnEdges(TorchDispatchMode):
    """Sees the tensors that torch makes. The edges are over four times as many as the nodes."""

    width = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        is_dense = type(result) is torch.Tensor and not result.is_meta and 0 not in result.stride()
        if is_dense and result.shape[:1] > (4 * pyg_layers.NODES,):
            self.width = max(self.width, result[0].numel())
        return result


@pytest.mark.parametrize("name", COMPILED)
def test_compiled_layers_make_no_array_of_edges_and_features(name, device):
    layer, arguments = layer_and_arguments(name, device)
    widths = []
    for model in (layer, check(layer, *arguments)):
        with WidestOnEdges() as widest:
            derivatives(model, arguments)
        widths.append(widest.width)
    assert widths[1] < pyg_layers.WIDTH <= widths[0]


class Energy(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.smearing = GaussianSmearing(0, 3, 10)
        self.blocks = torch.nn.ModuleList(InteractionBlock(16, 10, 16, 5.0) for _ in range(2))

    def forward(self, h, pos, edges):
        distance = (pos[edges[0]] - pos[edges[1]]).norm(dim=-1)
        gaussians = self.smearing(distance)
        for block in self.blocks:
            h = h + block(h, edges, distance, gaussians)
        (forces,) = torch.autograd.grad(h.sum(), pos, create_graph=True)
        return h, forces


def test_schnet_trains_on_forces(device):
    edges = some_edges(device)
    arguments = (
        floats(NODES, 16, device=device),
        floats(NODES, 3, device=device),
        edges[:, edges[0] != edges[1]],
    )
    check(Energy().to(device, torch.float64), *arguments, verdict=None)


def gat():
    return pyg.GAT(16, 16, 2, heads=2, v2=True).double()


@pytest.mark.parametrize(
    "form",
    [
        lambda edges: tilewright.Graph(edges, NODES, NODES),
        lambda edges: torch_geometric.EdgeIndex(edges.contiguous(), sparse_size=(NODES, NODES)),
        lambda edges: to_torch_csr_tensor(edges.flip(0), size=NODES),
    ],
    ids=["Graph", "EdgeIndex", "sparse"],
)
@pytest.mark.parametrize("name", ["GCNConv", "ResGatedGraphConv", "TransformerConv"])
def test_edges_come_in_any_form(form, name, in_torch):
    layer, x, edges = getattr(pyg, name)(16, 16), floats(NODES, 16).float(), some_edges().unique(dim=1)
    fused = tilewright.fuse(copy.deepcopy(layer), min_edges=0)
    given = form(edges)
    expected = derivatives(layer, (x, edges if isinstance(given, tilewright.Graph) else given))
    torch.testing.assert_close(derivatives(fused, (x, given)), expected)
    is_spmm = name == "GCNConv" and getattr(given, "is_sparse_csr", False)
    assert is_spmm or tilewright.explain(fused).startswith(f"{name}: fused"), tilewright.explain(fused)


def test_a_graph_is_not_prepared_again(device, monkeypatch):
    edges = some_edges(device)
    graph, x = tilewright.Graph(edges, NODES, NODES), floats(NODES, 16, device=device)
    layer = pyg.SimpleConv(flow="target_to_source")
    expected = derivatives(layer, (x, edges))
    monkeypatch.setattr(torch, "stack", None)
    torch.testing.assert_close(derivatives(tilewright.fuse(layer, min_edges=0), (x, graph)), expected)


def test_operators_and_bundled_layers_get_the_graph_back():
    class Mixed(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = tilewright.nn.SAGEConv(4, 4)

        def forward(self, x, graph):
            return self.conv((x, None), graph), tilewright.ops.spmm_atomic(graph, x) / graph.num_edges

    model, arguments = Mixed(), (torch.randn(NODES, 4), tilewright.Graph(some_edges(), NODES, NODES + 5))
    expected = model(*arguments)
    torch.testing.assert_close(tilewright.fuse(model, min_edges=0)(*arguments), expected)


def test_bipartite_and_heterogeneous_models(in_torch):
    edges = some_edges()
    x = {"a": floats(NODES, 16), "b": floats(NODES + 3, 16)}
    check(pyg.TransformerConv(16, 8, heads=2).double(), (x["a"], x["b"]), edges)
    model = pyg.to_hetero(pyg.GraphSAGE(16, 16, 2), METADATA).double()
    check(model, x, dict(zip(METADATA[1], (edges, edges.flip(0)), strict=True)))


def test_copies_and_state_dicts_keep_working(in_torch):
    model, arguments = gat(), (floats(NODES, 16), some_edges())
    keys, expected = list(model.state_dict()), derivatives(model, arguments)
    assert tilewright.fuse(model, min_edges=0) is model
    model(*arguments)
    assert list(model.state_dict()) == keys
    file = io.BytesIO()
    torch.save(model, file)
    file.seek(0)
    copies = [copy.deepcopy(model), pickle.loads(pickle.dumps(model)), torch.load(file, weights_only=False)]
    with torch.no_grad():
        model.convs[0].att.zero_()
    for own in copies:
        torch.testing.assert_close(derivatives(own, arguments), expected)
        assert "convs.1 (GATv2Conv): fused" in tilewright.explain(own)


def test_each_call_follows_the_layer_as_it_is_then(in_torch):
    layers = [pyg.GATConv(16, 8, heads=2, dropout=0.5).double()]
    layers.append(tilewright.fuse(copy.deepcopy(layers[0]), min_edges=0))
    arguments = floats(NODES, 16), some_edges()
    changes = [
        lambda layer: layer.eval(),
        lambda layer: setattr(layer, "negative_slope", 0.7),
        lambda layer: setattr(layer, "att_src", torch.nn.Parameter(layer.att_dst.detach() * 2)),
        lambda layer: layer.register_message_forward_hook(lambda _, __, out: out.flip(0)),
        lambda layer: layer.register_edge_update_forward_hook(lambda _, __, alpha: alpha * alpha),
        lambda layer: setattr(layer, "aggr_module", pyg.MeanAggregation()),
    ]
    for change in changes:
        for layer in layers:
            change(layer)
        torch.testing.assert_close(*(derivatives(layer, arguments) for layer in layers))


def test_an_explainer_learns_the_same_masks(in_torch):
    model, x, edges = pyg.GraphSAGE(16, 16, 2), torch.randn(NODES, 16), some_edges()
    masks = []
    for own in (model, tilewright.fuse(copy.deepcopy(model), min_edges=0)):
        torch.manual_seed(0)
        config = {"mode": "regression", "task_level": "node", "return_type": "raw"}
        explainer = Explainer(own, GNNExplainer(epochs=3), "model", config, edge_mask_type="object")
        masks.append(explainer(x, edges, index=0).edge_mask)
    torch.testing.assert_close(*masks)


def test_attention_weights_have_their_gradient(device):
    layer = pyg.GATConv(16, 8, heads=2).to(device, torch.float64)
    fused = tilewright.fuse(copy.deepcopy(layer), min_edges=0)
    x, edges = floats(NODES, 16, device=device), some_edges(device)
    found = []
    for own in (layer, fused, fused):  # The second call knows that the weights will be needed.
        out, (_, alpha) = own(x, edges, return_attention_weights=True)
        assert type(alpha) is torch.Tensor
        found.append((out, alpha, torch.autograd.grad(out.sin().sum() + alpha.square().sum(), (x, alpha))))
    torch.testing.assert_close(found[1:], [found[0]] * 2)


def test_a_cached_normalisation_lasts(in_torch):
    fused = check(pyg.GCNConv(16, 16, cached=True).double(), floats(NODES, 16), some_edges())
    arguments = floats(NODES, 16), some_edges()
    torch.testing.assert_close(pickle.loads(pickle.dumps(fused))(*arguments), fused(*arguments))


def test_a_new_mini_batch_compiles_nothing(device):
    model = tilewright.fuse(pyg.GINEConv(mlp(16, 16), edge_dim=6).to(device), min_edges=0)
    # A GPU also knows the alignment of each row of edge_index, which these cover.
    first = [(400, 3000 + extra) for extra in range(1 if device.type == "cpu" else 4)]
    stats = []
    for nodes, edges in (*first, (570, 4110), (512, 4096), (1001, 7003)):
        x, attr = torch.randn(nodes, 16, device=device), torch.randn(edges, 6, device=device)
        model(
            x.requires_grad_(), torch.randint(nodes, (2, edges), device=device), attr
        ).square().sum().backward()
        stats.append(tilewright.compile_stats())
    assert stats[len(first) - 1] == stats[-1]


@pytest.mark.parametrize("name", ["EdgeConv", "GINEConv", "TransformerConv"])
def test_autocast_gives_pygs_types(name, in_torch):
    make, arguments = LAYERS[name]
    layer, given = make(), arguments(Inputs(torch.device("cpu"), torch.float32))
    with torch.autocast("cpu"):
        check(layer, *given, order=0, atol=0.1, rtol=0.1)


def test_small_graphs_are_left_alone():
    model = tilewright.fuse(gat())
    assert "not called yet" in tilewright.explain(model)
    model(floats(NODES, 16), some_edges())
    assert (
        "convs.0 (GATv2Conv): not fused\n  left to torch: 150 edges, which are too few"
        in tilewright.explain(model)
    )
