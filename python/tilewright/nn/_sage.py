import torch
import torch_geometric
from tilewright.nn._arithmetic import aggregate
from tilewright.nn._edges import (
    Edges,
    Size,
    count_targets,
    for_operators,
    raise_for_argument,
    size_for_pyg,
    stated_size,
)
from tilewright.nn._fused import Fused, is_float, is_fusable, reduction_of
from torch import Tensor


class SAGEConv(Fused, torch_geometric.nn.SAGEConv):
    """As `torch_geometric.nn.SAGEConv`."""

    _NODE_DIM = -2

    def forward(
        self, x: Tensor | tuple[Tensor, Tensor | None], edge_index: Edges, size: Size = None
    ) -> Tensor:
        sources, roots = x if isinstance(x, tuple | list) else (x, x)
        if not (is_fusable(self, edge_index) and is_float(sources)):
            return self._pygs_forward(x, edge_index, size_for_pyg(edge_index, size))

        if self.project and hasattr(self, "lin"):
            sources = self.lin(sources).relu()
        edges, size = for_operators(edge_index), stated_size(edge_index, size)
        targets = count_targets(
            self, edges, sources.shape[-2], None if roots is None else roots.shape[-2], size
        )
        try:
            out = aggregate(sources, edges, None, reduction_of(self), targets)
        except IndexError as error:
            raise_for_argument(self, error, edges, sources.shape[-2], targets)
        out = self.lin_l(out)
        if self.root_weight and roots is not None:
            out = out + self.lin_r(roots)
        return torch.nn.functional.normalize(out, dim=-1) if self.normalize else out
