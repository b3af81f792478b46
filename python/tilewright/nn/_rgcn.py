import torch
import torch_geometric
from tilewright import ops
from tilewright.nn._arithmetic import widened
from tilewright.nn._edges import (
    Edges,
    as_tensor,
    count_targets,
    for_operators,
    for_pyg,
    is_index,
    raise_for_argument,
    stated_size,
)
from tilewright.nn._fused import Fused, is_float, is_fusable, reduction_of
from torch import Tensor

_SMALL = 1 << 19  # elements of the messages, up to which all blocks share a pass
_MAX_PASSES = 8


class RGCNConv(Fused, torch_geometric.nn.RGCNConv):
    """As `torch_geometric.nn.RGCNConv`.

    It aggregates only for the pairs of a relation and a target that occur. Sorted by relation, those are
    the segments of one product. Finding them waits for the device.
    """

    _NODE_DIM = 0
    _REDUCTIONS = ("sum", "mean", "min", "max")  # those for which a pair without edges adds nothing
    _HELPERS = ("masked_edge_index",)

    def forward(
        self,
        x: Tensor | tuple[Tensor | None, Tensor] | None,
        edge_index: Edges,
        edge_type: Tensor | None = None,
    ) -> Tensor:
        sources, roots = x if isinstance(x, tuple) else (x, x)
        if not (is_fusable(self, edge_index) and _takes(self, sources, roots, edge_index, edge_type)):
            # PyG passes a small message for each relation, on which `fuse` loses more than it gains.
            return super().forward(x, for_pyg(self, edge_index), edge_type)

        edges = for_operators(edge_index)
        if sources is None:
            sources = torch.arange(self.in_channels_l, device=edges.device)
        roots = sources if roots is None else roots
        targets = roots.shape[0]
        try:
            out = _convolve(self, sources, as_tensor(edges), edge_type, targets)
        except IndexError as error:
            indices = [("edge_type", edge_type, self.num_relations, "relations")]
            if is_index(sources):
                indices.append(("x", sources, self.in_channels_l, "input channels"))
            raise_for_argument(self, error, edges, sources.shape[0], targets, *indices)

        root, bias = self.root, self.bias
        if root is not None:
            out = out + (roots @ root if roots.is_floating_point() else root[roots])
        return out if bias is None else out + bias


def _takes(
    layer: RGCNConv, sources: Tensor | None, roots: Tensor | None, edges: Edges, edge_type: Tensor | None
) -> bool:
    """Whether the sources are a matrix of features, or numbers of nodes, and the types are an index."""
    count = as_tensor(edges).shape[1]
    if edge_type is None or edge_type.shape != (count,):
        raise ValueError(
            f"{type(layer).__name__}: edge_type must have an entry for each of the {count} edges"
        )
    rows = layer.in_channels_l if sources is None else sources.shape[0]
    count_targets(layer, edges, rows, rows if roots is None else roots.shape[0], stated_size(edges))
    if sources is None or is_index(sources):
        return is_index(edge_type) and layer.num_blocks is None and (sources is None or sources.dim() == 1)
    return is_index(edge_type) and is_float(sources) and sources.dim() == 2


def _convolve(layer: RGCNConv, sources: Tensor, edges: Tensor, edge_type: Tensor, targets: int) -> Tensor:
    source, target = edges.unbind()
    reduce, weights, device = reduction_of(layer), layer.weight, edges.device
    if layer.num_bases is not None:
        weights = (layer.comp @ weights.flatten(1)).unflatten(1, weights.shape[1:])

    # These look-ups check both numbers, which one key could no longer tell apart.
    starts = torch.arange(weights.shape[0] + 1, device=device) * targets
    keys = ops.index_select(starts[: layer.num_relations], 0, edge_type)
    keys = keys + ops.index_select(torch.arange(targets, device=device), 0, target)
    if not sources.is_floating_point():
        rows = ops.index_select(torch.arange(weights.shape[1], device=device), 0, sources)
        source = edge_type.long() * weights.shape[1] + ops.index_select(rows, 0, source)
    pairs, pair = keys.unique(return_inverse=True)
    to_pairs, pair_targets = torch.stack([source, pair]), pairs % targets

    def reduced(rows: Tensor) -> Tensor:
        return ops.gather_scatter(rows, to_pairs, None, reduce, pairs.shape[0])

    def summed(messages: Tensor, dim: int = 0) -> Tensor:
        """PyG adds the relations up in at least the default type."""
        return ops.scatter(widened(messages, torch.get_default_dtype()), pair_targets, dim, targets)

    if not sources.is_floating_point():
        return summed(reduced(weights.flatten(0, 1)))
    ptr = torch.searchsorted(pairs, starts)
    if layer.num_blocks is None:
        return summed(ops.segment_matmul(reduced(sources), ptr, weights))

    # A large call takes a few blocks in each pass, so that it holds only their messages.
    blocks = weights.shape[1]
    is_small = (
        not torch.compiler.is_compiling() and edges.shape[1] * blocks * max(weights.shape[2:]) <= _SMALL
    )
    step = blocks if is_small else -(-blocks // _MAX_PASSES)
    parts = zip(sources.unflatten(1, (blocks, -1)).split(step, 1), weights.split(step, 1), strict=True)
    sums = [summed(_block_products(reduced(rows), ptr, own), 1).transpose(0, 1) for rows, own in parts]
    return torch.cat(sums, 1).flatten(1)


def _block_products(rows: Tensor, ptr: Tensor, weights: Tensor) -> Tensor:
    """[blocks, pairs, out], from [pairs, blocks, in] and [relations, blocks, in, out].

    Each block of each relation is a segment of its own, so the zeros between blocks are never multiplied.
    """
    pairs, blocks = rows.shape[:2]
    if blocks > 1:
        offsets = torch.arange(blocks, device=ptr.device).unsqueeze(1) * pairs
        ptr = torch.cat([ptr[:1], (offsets + ptr[1:]).flatten()])
    products = ops.segment_matmul(
        rows.transpose(0, 1).flatten(0, 1), ptr, weights.transpose(0, 1).flatten(0, 1)
    )
    return products.view(blocks, pairs, weights.shape[3])
