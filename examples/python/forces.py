"""A pair potential in plain PyTorch, fused. It is trained on forces, through its second derivative."""

import sys

import torch
from comparison import compare, parse_arguments
from torch import Tensor, nn

CUTOFF, GAUSSIANS, WIDTH = 1.8, 32, 64


def neighbours(positions: Tensor) -> Tensor:
    def pairs_of(atoms: Tensor) -> Tensor:
        own, other = (torch.cdist(positions[atoms], positions) < CUTOFF).nonzero().T
        return torch.stack([atoms[own], other])

    blocks = torch.arange(len(positions), device=positions.device).split(1000)
    pairs = torch.cat([pairs_of(atoms) for atoms in blocks], 1)
    return pairs[:, pairs[0] != pairs[1]].contiguous()


def true_forces(positions: Tensor, edge_index: Tensor) -> Tensor:
    """Atoms repel each other, less and less up to the cut-off."""
    offset = positions[edge_index[1]] - positions[edge_index[0]]
    push = offset * (CUTOFF / offset.norm(dim=1, keepdim=True) - 1)
    return torch.zeros_like(positions).index_add_(0, edge_index[1], push) / 4


class Potential(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("centres", torch.linspace(0, CUTOFF, GAUSSIANS))
        self.filter = nn.Sequential(nn.Linear(GAUSSIANS, WIDTH), nn.SiLU())
        self.energy = nn.Linear(WIDTH, 1, bias=False)

    def forward(self, positions: Tensor, edge_index: Tensor) -> Tensor:
        source, target = edge_index
        distance = (positions[target] - positions[source]).norm(dim=1, keepdim=True)
        messages = self.filter(torch.exp(-10 * (distance - self.centres) ** 2))
        features = messages.new_zeros(len(positions), WIDTH).index_add_(0, target, messages)
        return -torch.autograd.grad(self.energy(features).sum(), positions, create_graph=True)[0]


def main() -> int:
    arguments = parse_arguments(__doc__, nodes=5_000)
    positions = (torch.rand(arguments.nodes, 3) * arguments.nodes ** (1 / 3)).to(arguments.device)
    edge_index = neighbours(positions)
    forces = true_forces(positions, edge_index)

    def loss_of(model: nn.Module, _: int) -> Tensor:
        return nn.functional.mse_loss(model(positions.requires_grad_(), edge_index), forces)

    return compare(Potential().to(arguments.device), loss_of, arguments.steps)


if __name__ == "__main__":
    sys.exit(main())
