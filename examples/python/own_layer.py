"""A layer that no library has, fused: each edge is gated by how much its two ends differ."""

import sys

import tilewright.nn  # noqa: F401
import torch
from communities import CLASSES, FEATURES, generate
from comparison import compare, parse_arguments
from torch import Tensor, nn
from torch_geometric.nn import MessagePassing


class ContrastConv(MessagePassing):
    def __init__(self, width: int) -> None:
        super().__init__(aggr="mean")
        self.sharpness = nn.Parameter(torch.ones(width))

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        return x + self.propagate(edge_index, x=x)

    def message(self, x_i: Tensor, x_j: Tensor) -> Tensor:
        return torch.exp(-self.sharpness * (x_i - x_j).square()) * x_j


class Model(nn.Module):
    def __init__(self, width: int = 64) -> None:
        super().__init__()
        self.encode, self.decode = nn.Linear(FEATURES, width), nn.Linear(width, CLASSES)
        self.convs = nn.ModuleList(ContrastConv(width) for _ in range(2))

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        x = self.encode(x)
        for conv in self.convs:
            x = conv(x, edge_index)
        return self.decode(x)


def main() -> int:
    arguments = parse_arguments(__doc__, nodes=20_000)
    x, edge_index, labels = (tensor.to(arguments.device) for tensor in generate(arguments.nodes))

    def loss_of(model: nn.Module, _: int) -> Tensor:
        return nn.functional.cross_entropy(model(x, edge_index), labels)

    return compare(Model().to(arguments.device), loss_of, arguments.steps)


if __name__ == "__main__":
    sys.exit(main())
