#include "kernels/edges/edge_set.hpp"

#include "kernels/edges/buckets.hpp"
#include "kernels/support/check_indices.hpp"
#include "kernels/support/own_block.hpp"
#include "tilewright/kernel.hpp"
#include "tilewright/ops/ordering.hpp"

namespace tilewright::detail {
namespace {

constexpr int kBlock = 1024;

void make_keys(Indices index, tl::Scalar<int64_t> nodes, Out<int64_t> keys) {
  auto edge = own_block(kBlock);
  tl::store(keys(edge), node_or_first(tl::load(index(edge)), nodes));
}

void arrange_edges(Indices order, Indices keys, Indices index, std::optional<Indices> others,
                   tl::Scalar<int64_t> other_nodes, Out<int64_t> edges_out,
                   std::optional<Out<int64_t>> others_out, tl::Constexpr<bool> may_be_bad) {
  auto position = own_block(kBlock);
  auto edge = tl::load(order(position));
  const tl::Tile<int64_t, 1> other = others ? tl::load((*others)(edge)) : edge;
  // A bad end has the key 0, and differs from it.
  auto own_is_bad = tl::load(index(edge), tl::load(keys(position), true, -1) == 0) != 0;
  auto is_bad = may_be_bad && (own_is_bad || other < 0 || other >= other_nodes);
  auto marked = tl::where(is_bad, ~node_or_first(other, other_nodes), other);
  if (others) tl::store(edges_out(position), edge);
  tl::store((others ? *others_out : edges_out)(position), marked);
}

void count_entries(Indices index, tl::View<int64_t> counts) {
  tl::atomic_add(counts(tl::load(index(own_block(kBlock)), true, -1)), 1, tl::relaxed);
}

void measure_groups(Indices starts, tl::View<int64_t> sizes) {
  auto group = own_block(kBlock);
  tl::store(sizes(group), tl::load(starts(group + 1)) - tl::load(starts(group)));
}

// The running sum of `steps` is the group.
void mark_starts(Indices starts, tl::View<int64_t> steps) {
  auto group = own_block(kBlock);
  tl::atomic_add(steps(tl::load(starts(group), true, -1)), 1, tl::relaxed);
  tl::atomic_add(steps(0), -1, tl::program_id(0) == 0, tl::relaxed);
}

}  // namespace

End checked_end(const Call& call, MaybeNamed index, Limit nodes) {
  if (index.tensor == nullptr) return {nodes.size};
  if (call.on_gpu()) return {nodes.size, *index.tensor, {}, complain_of(call, index.name, nodes), true};
  check_indices(call, {index.name, *index.tensor}, nodes);
  return {nodes.size, *index.tensor};
}

End checked_segments(const Call& call, Named ptr, Limit edges) {
  expect_pointer_vector(call, ptr);
  if (!call.on_gpu()) check_pointers(call, ptr, edges);
  return {ptr.tensor.size(0) - 1,
          {},
          Groups{ptr.tensor},
          call.on_gpu() ? complain_of(call, ptr.name, edges) : Complaint::None,
          call.on_gpu()};
}

void launch_pending_checks(const Call& call, EdgeSet& edges) {
  for (End* end : {&edges.source, &edges.target}) {
    if (end->unchecked == Complaint::None) continue;
    end->index ? launch_index_check(call.stream(), end->unchecked, *end->index, end->nodes)
               : launch_pointer_check(call.stream(), end->unchecked, end->groups->starts, edges.count);
    end->unchecked = Complaint::None;
  }
}

EdgeSet in_group_order(const EdgeSet& edges, Side side) {
  const Groups& groups = *edges[side].groups;
  EdgeSet ordered{edges.count, {edges.source.nodes}, {edges.target.nodes}, groups.edges};
  ordered[side].index = groups.owners;
  ordered[opposite(side)].index = groups.others;
  return ordered;
}

Groups sort_edges(const Call& call, EdgeSet& edges, Side side) {
  static const Kernel keys_kernel{"make_keys", make_keys};
  static const Kernel arrange_kernel{"arrange_edges", arrange_edges};
  const End& end = edges[side];
  launch_pending_checks(call, edges);
  const End& other = edges[opposite(side)];
  const Stream& stream = call.stream();
  const Grid grid = cdiv(edges.count, kBlock);

  const Tensor keys = call.empty(index_type_for(end.nodes), {edges.count});
  keys_kernel.launch(stream, grid, end.index, end.nodes, keys);
  const ops::Sorted sorted = ops::sort(keys, {.key_limit = end.nodes + 1, .stream = stream});

  Groups groups{
      ops::cumsum(count_degrees(call, {end.nodes + 1, sorted.values}), {.exclusive = true, .stream = stream}),
      call.empty(index_type_for(edges.count), {edges.count})};
  if (other.index) groups.others = call.empty(index_type_for(other.nodes), {edges.count});
  if (other.index) groups.owners = sorted.values;
  arrange_kernel.launch(stream, grid, sorted.indices, sorted.values, end.index, other.index, other.nodes,
                        groups.edges, groups.others, edges.bad_edges(call) != BadEdges::None);
  return groups;
}

const Groups& group_by(const Call& call, EdgeSet& edges, Side side) {
  End& end = edges[side];
  if (end.groups) return *end.groups;
  if (!can_bucket(call, edges)) return end.groups.emplace(sort_edges(call, edges, side));
  const Buckets buckets = bucket_edges(call, edges, side);
  return end.groups.emplace(
      Groups{buckets.starts, buckets.field(Buckets::kEdge), buckets.field(Buckets::kOther)});
}

Tensor count_degrees(const Call& call, const End& end) {
  static const Kernel count_kernel{"count_entries", count_entries};
  static const Kernel measure_kernel{"measure_groups", measure_groups};
  if (end.groups) {
    Tensor sizes = call.empty(DType::I64, {end.nodes});
    measure_kernel.launch(call.stream(), cdiv(end.nodes, kBlock), end.groups->starts, sizes);
    return sizes;
  }
  Tensor counts = Tensor::zeros<int64_t>({end.nodes}, call.stream());
  count_kernel.launch(call.stream(), cdiv(end.index->size(0), kBlock), end.index, counts);
  return counts;
}

Tensor expand_starts(const Call& call, const Tensor& starts, int64_t count) {
  static const Kernel kernel{"mark_starts", mark_starts};
  const Tensor steps = Tensor::zeros<int64_t>({count}, call.stream());
  kernel.launch(call.stream(), cdiv(starts.size(0), kBlock), starts, steps);
  return ops::cumsum(steps, {.stream = call.stream()});
}

}  // namespace tilewright::detail
