"""PyG's GINEConv on mini-batches, fused. It learns whether a graph's edges mostly join like nodes."""

import sys

import tilewright.nn  # noqa: F401
import torch
from comparison import compare, parse_arguments
from torch import Tensor, nn
from torch_geometric.data import Batch, Data
from torch_geometric.nn import GINEConv, global_mean_pool

WIDTH, EDGE_FEATURES, DEGREE, MEAN_NODES, BATCHES = 64, 8, 12, 50, 5


def draw_graph(label: int) -> Data:
    """Each node has one of two colours."""
    nodes = 2 * int(torch.randint(MEAN_NODES // 4, MEAN_NODES * 3 // 4, ()))
    source, target = torch.randint(nodes, (2, nodes * DEGREE))
    is_alike = torch.rand(len(source)) < (0.8 if label else 0.2)
    target = target - target % 2 + torch.where(is_alike, source, source + 1) % 2
    colours = nn.functional.one_hot(torch.arange(nodes) % 2).float()
    return Data(colours, torch.stack([source, target]), torch.randn(len(source), EDGE_FEATURES), label)


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encode, self.decode = nn.Linear(2, WIDTH), nn.Linear(WIDTH, 2)
        self.convs = nn.ModuleList(
            GINEConv(nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.Tanh()), edge_dim=EDGE_FEATURES, aggr="mean")
            for _ in range(2)
        )

    def forward(self, batch: Batch) -> Tensor:
        x = self.encode(batch.x)
        for conv in self.convs:
            x = conv(x, batch.edge_index, batch.edge_attr)
        return self.decode(global_mean_pool(x, batch.batch))


def main() -> int:
    arguments = parse_arguments(__doc__, nodes=10_000)
    batches = [
        Batch.from_data_list([draw_graph(n % 2) for n in range(arguments.nodes // MEAN_NODES)]).to(
            arguments.device
        )
        for _ in range(BATCHES)
    ]

    def loss_of(model: nn.Module, step: int) -> Tensor:
        batch = batches[step % BATCHES]
        return nn.functional.cross_entropy(model(batch), batch.y)

    return compare(Model().to(arguments.device), loss_of, arguments.steps)


if __name__ == "__main__":
    sys.exit(main())
