import torch
import torch_geometric
from tilewright import ops
from tilewright._graph import Graph
from tilewright.nn._fused import Edges, Fused, Size, add_bias, as_tensor
from tilewright.nn._loops import with_loops
from torch import Tensor


class GATConv(Fused, torch_geometric.nn.GATConv):
    """As `torch_geometric.nn.GATConv`. Its dropout is as random as PyG's, but drops other edges."""

    AGGREGATIONS = ("add", "sum")

    def forward(
        self,
        x: Tensor | tuple[Tensor, Tensor | None],
        edge_index: Edges,
        edge_attr: Tensor | None = None,
        size: Size = None,
        return_attention_weights: bool | None = None,
    ) -> Tensor | tuple[Tensor, tuple[Tensor, Tensor]]:
        edges = self.take(edge_index)
        sources, roots = (x, x) if isinstance(x, Tensor) else x
        if sources.dim() != 2:
            self.refuse(f"x of shape {list(sources.shape)}: as in PyG, it must be a matrix")
        targets = self.count_targets(edges, sources.shape[0], None if roots is None else roots.shape[0], size)
        self.expect_nodes(edges, sources.shape[0], targets)
        self.expect_by_edge("edge_attr", edge_attr, edges)
        features, alpha_src, alpha_dst = self._project(sources, roots, targets)

        if edge_attr is not None and self.lin_edge is not None:
            edge_attr = edge_attr.view(-1, 1) if edge_attr.dim() == 1 else edge_attr
        else:
            edge_attr = None
        if self.add_self_loops:
            edges, edge_attr = self._add_loops(edges, edge_attr, min(sources.shape[0], targets))
        alpha_edge = None if edge_attr is None else self._score_edges(edge_attr)

        result = ops.gat_aggregate(
            features.view(-1, self.heads, self.out_channels),
            alpha_src,
            alpha_dst,
            edges,
            self.negative_slope,
            alpha_edge,
            self.dropout if self.training else 0,
            return_attention=bool(return_attention_weights),
        )
        out = result[0] if isinstance(result, tuple) else result
        out = out.flatten(1) if self.concat else out.mean(1)
        if self.res is not None and roots is not None:
            out = out + self.res(roots)
        if self.bias is not None:
            out = add_bias(out, self.bias)
        elif out.requires_grad:
            out = out.clone()  # the backward reads it, and the caller may change it in place
        if isinstance(result, tuple):
            return out, (edges.edge_index if isinstance(edges, Graph) else edges, result[1])
        return out

    def _by_head(self, att: Tensor) -> Tensor:
        """[heads, heads * channels]. A product with it makes no array of the features' size."""
        return (torch.eye(self.heads, dtype=att.dtype, device=att.device).unsqueeze(2) * att).flatten(1)

    def _project(self, sources: Tensor, roots: Tensor | None, targets: int) -> tuple[Tensor, Tensor, Tensor]:
        linear = torch.nn.functional.linear
        features = (self.lin_src if self.lin is None else self.lin)(sources)
        if roots is sources and self.lin is not None:
            both = linear(features, torch.cat([self._by_head(self.att_src), self._by_head(self.att_dst)]))
            alpha_src, alpha_dst = both.chunk(2, 1)
            return features, alpha_src, alpha_dst
        alpha_src = linear(features, self._by_head(self.att_src))
        if roots is None:
            return features, alpha_src, alpha_src.new_zeros(targets, self.heads)
        return (
            features,
            alpha_src,
            linear((self.lin_dst if self.lin is None else self.lin)(roots), self._by_head(self.att_dst)),
        )

    def _score_edges(self, edge_attr: Tensor) -> Tensor:
        self.lin_edge(edge_attr[:0])  # a lazy one learns its width
        return torch.nn.functional.linear(edge_attr, self._by_head(self.att_edge) @ self.lin_edge.weight)

    def _add_loops(self, edges: Edges, edge_attr: Tensor | None, count: int) -> tuple[Edges, Tensor | None]:
        edges, kept = with_loops(edges, count)
        if edge_attr is None:
            return edges, None
        edge_attr = edge_attr.index_select(0, kept)
        if isinstance(self.fill_value, str):
            # Targets beyond the last loop share a spare row.
            target = as_tensor(edges)[1].narrow(0, 0, kept.shape[0]).clamp(max=count)
            filling = ops.scatter(edge_attr, target, 0, count + 1, self.fill_value)[:count]
        else:
            value = 1 if self.fill_value is None else self.fill_value
            filling = torch.as_tensor(value, dtype=edge_attr.dtype, device=edge_attr.device).expand(
                count, edge_attr.shape[1]
            )
        return edges, torch.cat([edge_attr, filling])
