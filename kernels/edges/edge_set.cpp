#include "kernels/edges/edge_set.hpp"

#include "kernels/edges/buckets.hpp"
#include "kernels/primitives/radix_sort.hpp"
#include "kernels/primitives/scan.hpp"
#include "kernels/support/check_indices.hpp"
#include "kernels/support/own_block.hpp"
#include "kernels/tuning/common.hpp"
#include "tilewright/kernel.hpp"

namespace tilewright::detail {
namespace {

using tuning::kEdgeBlock;

void make_keys(Indices index, tl::Scalar<int64_t> nodes, Out<int64_t> keys) {
  auto edge = own_block(kEdgeBlock);
  tl::store(keys(edge), node_or_first(tl::load(index(edge)), nodes));
}

void arrange_edges(Indices order, Indices keys, Indices index, std::optional<Indices> col,
                   tl::Scalar<int64_t> other_nodes, Out<int64_t> edges_out,
                   std::optional<Out<int64_t>> col_out, tl::Constexpr<bool> may_be_bad) {
  auto position = own_block(kEdgeBlock);
  auto edge = tl::load(order(position));
  const tl::Tile<int64_t, 1> other = col ? tl::load((*col)(edge)) : edge;
  // A bad end has the key 0, and differs from it.
  auto own_is_bad = tl::load(index(edge), tl::load(keys(position), true, -1) == 0) != 0;
  auto is_bad = may_be_bad && (own_is_bad || other < 0 || other >= other_nodes);
  auto marked = tl::where(is_bad, ~node_or_first(other, other_nodes), other);
  if (col) tl::store(edges_out(position), edge);
  tl::store((col ? *col_out : edges_out)(position), marked);
}

void count_entries(Indices index, tl::View<int64_t> counts) {
  tl::atomic_add(counts(tl::load(index(own_block(kEdgeBlock)), true, -1)), 1, tl::relaxed);
}

void measure_groups(Indices row_ptr, tl::View<int64_t> sizes) {
  auto group = own_block(kEdgeBlock);
  tl::store(sizes(group), tl::load(row_ptr(group + 1)) - tl::load(row_ptr(group)));
}

// The running sum of `steps` is the group.
void mark_row_starts(Indices row_ptr, tl::View<int64_t> steps) {
  auto group = own_block(kEdgeBlock);
  tl::atomic_add(steps(tl::load(row_ptr(group), true, -1)), 1, tl::relaxed);
  tl::atomic_add(steps(0), -1, tl::program_id(0) == 0, tl::relaxed);
}

}  // namespace

End checked_end(const Call& call, MaybeNamed index, Limit nodes) {
  if (index.tensor == nullptr) return {nodes.size};
  if (call.on_gpu()) return {nodes.size, *index.tensor, {}, error_id_of(call, index.name, nodes), true};
  check_indices(call, {index.name, *index.tensor}, nodes);
  return {nodes.size, *index.tensor};
}

End checked_segments(const Call& call, Named ptr, Limit edges) {
  expect_pointer_vector(call, ptr);
  if (!call.on_gpu()) check_pointers(call, ptr, edges);
  return {ptr.tensor.size(0) - 1,
          {},
          Csr{ptr.tensor},
          call.on_gpu() ? error_id_of(call, ptr.name, edges) : ErrorId::None,
          call.on_gpu()};
}

void launch_pending_checks(const Call& call, EdgeSet& edges) {
  for (End* end : {&edges.source, &edges.target}) {
    if (end->unchecked == ErrorId::None) continue;
    end->index ? launch_index_check(call.stream(), end->unchecked, *end->index, end->nodes)
               : launch_pointer_check(call.stream(), end->unchecked, end->csr->row_ptr, edges.count);
    end->unchecked = ErrorId::None;
  }
}

EdgeSet in_csr_order(const EdgeSet& edges, Side side) {
  const Csr& csr = *edges[side].csr;
  EdgeSet ordered{edges.count, {edges.source.nodes}, {edges.target.nodes}, csr.edges};
  ordered[side].index = csr.row;
  ordered[opposite(side)].index = csr.col;
  return ordered;
}

Csr sort_edges(const Call& call, EdgeSet& edges, Side side) {
  static const Kernel keys_kernel{"make_keys", make_keys};
  static const Kernel arrange_kernel{"arrange_edges", arrange_edges};
  const End& end = edges[side];
  launch_pending_checks(call, edges);
  const End& other = edges[opposite(side)];
  const Stream& stream = call.stream();
  const Grid grid = cdiv(edges.count, kEdgeBlock);

  const Tensor keys = call.empty(index_type_for(end.nodes), {edges.count});
  keys_kernel.launch(stream, grid, end.index, end.nodes, keys);
  const ops::Sorted sorted = radix_sort(call, keys, end.nodes + 1);

  Csr csr{exclusive_sum(call, count_degrees(call, {end.nodes + 1, sorted.values})),
          call.empty(index_type_for(edges.count), {edges.count})};
  if (other.index) csr.col = call.empty(index_type_for(other.nodes), {edges.count});
  if (other.index) csr.row = sorted.values;
  arrange_kernel.launch(stream, grid, sorted.indices, sorted.values, end.index, other.index, other.nodes,
                        csr.edges, csr.col, edges.bad_edges(call) != BadEdges::None);
  return csr;
}

const Csr& csr_of(const Call& call, EdgeSet& edges, Side side) {
  End& end = edges[side];
  if (end.csr) return *end.csr;
  if (!should_use_buckets(call.target(), edges.sizes(side)))
    return end.csr.emplace(sort_edges(call, edges, side));
  const Buckets buckets = bucket_edges(call, edges, side);
  return end.csr.emplace(Csr{buckets.row_ptr, buckets.field(Buckets::kEdge), buckets.field(Buckets::kOther)});
}

Tensor count_degrees(const Call& call, const End& end) {
  static const Kernel count_kernel{"count_entries", count_entries};
  static const Kernel measure_kernel{"measure_groups", measure_groups};
  if (end.csr) {
    Tensor sizes = call.empty(DType::I64, {end.nodes});
    measure_kernel.launch(call.stream(), cdiv(end.nodes, kEdgeBlock), end.csr->row_ptr, sizes);
    return sizes;
  }
  Tensor counts = Tensor::zeros<int64_t>({end.nodes}, call.stream());
  count_kernel.launch(call.stream(), cdiv(end.index->size(0), kEdgeBlock), end.index, counts);
  return counts;
}

Tensor expand_row_ptr(const Call& call, const Tensor& row_ptr, int64_t count) {
  static const Kernel kernel{"mark_starts", mark_row_starts};
  const Tensor steps = Tensor::zeros<int64_t>({count}, call.stream());
  kernel.launch(call.stream(), cdiv(row_ptr.size(0), kEdgeBlock), row_ptr, steps);
  return inclusive_sum(call, steps);
}

}  // namespace tilewright::detail
