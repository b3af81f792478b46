"""Trains a GCN or a GAT twice from the same weights, with PyG's layers and with Tilewright's."""

import argparse
import sys
from types import ModuleType

import tilewright.nn
import torch
import torch_geometric
from communities import CLASSES, FEATURES, generate
from comparison import Training, report, train
from torch import Tensor


class Model(torch.nn.Module):
    def __init__(self, nn: ModuleType, kind: str) -> None:
        super().__init__()
        if kind == "gcn":
            self.first, self.last = nn.GCNConv(FEATURES, 128), nn.GCNConv(128, CLASSES)
        else:
            self.first, self.last = nn.GATConv(FEATURES, 16, heads=8), nn.GATConv(128, CLASSES)

    def forward(self, x: Tensor, edges: Tensor | tilewright.Graph) -> Tensor:
        return self.last(torch.nn.functional.elu(self.first(x, edges)), edges)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=["gcn", "gat"])
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--nodes", type=int, default=20_000)
    parser.add_argument("--epochs", type=int, default=30)
    arguments = parser.parse_args()
    if min(arguments.nodes, arguments.epochs) < 1:
        parser.error("--nodes and --epochs must be positive")

    x, edge_index, labels = (tensor.to(arguments.device) for tensor in generate(arguments.nodes))
    torch.manual_seed(0)
    theirs, ours = (
        Model(nn, arguments.model).to(arguments.device) for nn in (torch_geometric.nn, tilewright.nn)
    )
    ours.load_state_dict(theirs.state_dict())
    graph = tilewright.Graph(edge_index, len(x), len(x))

    def trained(name: str, model: Model, edges: Tensor | tilewright.Graph) -> Training:
        def loss_of(model: torch.nn.Module, _: int) -> Tensor:
            return torch.nn.functional.cross_entropy(model(x, edges), labels)

        return train(name, model, loss_of, arguments.epochs, learning_rate=0.01)

    return report(trained("PyG", theirs, edge_index), trained("Tilewright", ours, graph), tolerance=1e-3)


if __name__ == "__main__":
    sys.exit(main())
