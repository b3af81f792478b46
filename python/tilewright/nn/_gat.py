import torch
import torch_geometric
from tilewright import ops
from tilewright._graph import Graph
from tilewright._torch_internals import count_forward_pre_hooks
from tilewright.nn._arithmetic import add_bias, head_scores, widened
from tilewright.nn._edges import (
    Edges,
    Size,
    as_tensor,
    count_targets,
    for_operators,
    for_pyg,
    has_row_per_edge,
    raise_for_argument,
    size_for_pyg,
    stated_size,
)
from tilewright.nn._fused import Fused, can_inline, is_float, is_fusable
from tilewright.nn._loops import with_loops
from torch import Tensor
from torch_geometric import EdgeIndex

_MAX_CHANNELS = 16_384  # of gat_aggregate
_FILLINGS = ("add", "sum", "mean", "min", "max", "mul")
# Before 2.8, PyG returns the attention for `return_attention_weights=False` too.
_FALSE_RETURNS_ATTENTION = tuple(map(int, torch_geometric.__version__.split(".")[:2])) < (2, 8)


class GATConv(Fused, torch_geometric.nn.GATConv):
    """As `torch_geometric.nn.GATConv`. Its dropout is as random as PyG's, but drops other edges."""

    _NODE_DIM = 0
    _REDUCTIONS = ("sum",)
    _HELPERS = ("add_self_loops", "remove_self_loops", "softmax")

    def forward(
        self,
        x: Tensor | tuple[Tensor, Tensor | None],
        edge_index: Edges,
        edge_attr: Tensor | None = None,
        size: Size = None,
        return_attention_weights: bool | None = None,
    ) -> Tensor | tuple[Tensor, tuple[Tensor, Tensor]]:
        is_pair = isinstance(x, tuple | list)
        sources, roots = x if is_pair else (x, x)
        if not (is_fusable(self, edge_index) and _takes(self, sources, roots, edge_index, edge_attr)):
            size = size_for_pyg(edge_index, size)
            return self._pygs_forward(x, edge_index, edge_attr, size, return_attention_weights)

        res = self.res
        residual = None if res is None or roots is None else res(roots)
        features, alpha_src, alpha_dst = _project(self, sources, roots, is_pair)
        given, rows = for_operators(edge_index), None if alpha_dst is None else alpha_dst.shape[0]
        loops = _count_loops(given, features.shape[0], rows, size) if self.add_self_loops else 0
        size = stated_size(edge_index, size)
        if size is not None and isinstance(edge_index, EdgeIndex):  # It grows to hold its loops.
            size = tuple(None if count is None else max(count, loops) for count in size)  # type: ignore[assignment]
        targets = count_targets(self, given, features.shape[0], rows, size)
        if alpha_dst is None:
            alpha_dst = alpha_src.new_zeros(targets, self.heads)
        if edge_attr is None or self.lin_edge is None:
            edge_attr = None
        elif edge_attr.dim() == 1:
            edge_attr = edge_attr.unsqueeze(1)
        returns_attention = bool(return_attention_weights) or (
            _FALSE_RETURNS_ATTENTION and return_attention_weights is False
        )

        try:
            edges, edge_attr = (
                _add_loops(self, given, edge_attr, loops) if self.add_self_loops else (given, edge_attr)
            )
            result = ops.gat_aggregate(
                features,
                alpha_src,
                alpha_dst,
                edges,
                self.negative_slope,
                None if edge_attr is None else _score_edges(self, edge_attr, features.dtype),
                self.dropout if self.training else 0,
                return_attention=returns_attention,
            )
        except IndexError as error:
            raise_for_argument(self, error, given, features.shape[0], targets)

        out, bias = result[0] if isinstance(result, tuple) else result, self.bias
        out = out.flatten(1) if self.concat else out.mean(1)
        if residual is not None:
            out = out + residual
        elif bias is None and out.requires_grad:
            out = out.clone()  # The backward reads it, and the caller may change it in place.
        out = add_bias(out, bias)
        if not isinstance(result, tuple):
            return out
        if isinstance(edge_index, EdgeIndex):
            edges = EdgeIndex(edges, sparse_size=size) if self.add_self_loops else edge_index
        return out, (for_pyg(self, edges), result[1])


def _takes(
    layer: GATConv, sources: Tensor, roots: Tensor | None, edges: Edges, edge_attr: Tensor | None
) -> bool:
    """Whether the call has matrices of floats, and the layer scores the edges by a plain product."""
    shape = (1, layer.heads, layer.out_channels)
    if not (is_float(sources) and sources.dim() == 2 and (roots is None or roots.dim() == 2)):
        return False
    if not (layer.att_src.shape == shape == layer.att_dst.shape and layer.out_channels <= _MAX_CHANNELS):
        return False
    if edge_attr is None or layer.lin_edge is None:
        return True
    return (
        can_inline(layer.lin_edge)
        and layer.lin_edge.bias is None
        and (not isinstance(layer.fill_value, str) or layer.fill_value in _FILLINGS)
        and has_row_per_edge(layer, "edge_attr", edge_attr, edges)
        and is_float(edge_attr)
        and edge_attr.dim() <= 2
    )


def _project(
    layer: GATConv, sources: Tensor, roots: Tensor | None, is_pair: bool
) -> tuple[Tensor, Tensor, Tensor | None]:
    """The features by head, and the scores of both ends, in the type that PyG computes the attention in."""
    lin, att_src, att_dst = layer.lin, layer.att_src, layer.att_dst
    features = (layer.lin_src if lin is None else lin)(sources).view(-1, layer.heads, layer.out_channels)
    features = widened(widened(features, att_src.dtype), att_dst.dtype)
    if features.is_cuda and torch.is_autocast_enabled():  # It runs PyG's sums and softmax in f32.
        features = widened(features, torch.float32)
    att_src, att_dst = widened(att_src, features.dtype), widened(att_dst, features.dtype)
    if roots is None:
        return features, head_scores(features, att_src)[0], None
    if lin is not None and roots is sources and (not is_pair or can_inline(lin)):
        alpha_src, alpha_dst = head_scores(features, att_src, att_dst)
        return features, alpha_src, alpha_dst
    roots = (layer.lin_dst if lin is None else lin)(roots).view(-1, layer.heads, layer.out_channels)
    return (
        features,
        head_scores(features, att_src)[0],
        head_scores(widened(roots, features.dtype), att_dst)[0],
    )


def _score_edges(layer: GATConv, edge_attr: Tensor, dtype: torch.dtype) -> Tensor:
    """`att_edge` is folded into the weights of `lin_edge`, so there is no array of [edges, features]."""
    lin = layer.lin_edge
    if count_forward_pre_hooks(lin):
        lin(edge_attr[:0])  # A lazy one learns its width.
    with torch.autocast(edge_attr.device.type, enabled=False):
        weight = widened(lin.weight, torch.float32).view(1, layer.heads, layer.out_channels, -1)
        folded = (weight * layer.att_edge.unsqueeze(-1)).sum((0, 2))
        return torch.nn.functional.linear(widened(edge_attr, folded.dtype), folded).to(dtype)


def _count_loops(edges: Edges, sources: int, targets: int | None, size: Size) -> int:
    """Only a node that is both a source and a target gets a loop."""
    if size is not None:
        sources, targets = sources if size[0] is None else size[0], targets if size[1] is None else size[1]
    if targets is None and isinstance(edges, Graph):
        targets = edges.num_targets
    return sources if targets is None else min(sources, targets)


def _add_loops(
    layer: GATConv, edges: Edges, edge_attr: Tensor | None, count: int
) -> tuple[Edges, Tensor | None]:
    edges, kept = with_loops(edges, count)
    if edge_attr is None:
        return edges, None
    edge_attr = edge_attr.index_select(0, kept)
    if isinstance(layer.fill_value, str):
        # Targets beyond the last loop share a spare row. The attention reports those that are bad.
        target = as_tensor(edges)[1].narrow(0, 0, kept.shape[0]).clamp(0, count)
        filling = ops.scatter(edge_attr, target, 0, count + 1, layer.fill_value)[:count]
    else:
        value = 1 if layer.fill_value is None else layer.fill_value
        filling = torch.as_tensor(value, dtype=edge_attr.dtype, device=edge_attr.device).expand(
            count, edge_attr.shape[1]
        )
    return edges, torch.cat([edge_attr, filling])
