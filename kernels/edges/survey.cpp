#include "kernels/edges/survey.hpp"

#include "kernels/support/check_indices.hpp"
#include "kernels/support/copy.hpp"
#include "kernels/support/own_block.hpp"
#include "tilewright/kernel.hpp"
#include "tilewright/ops/ordering.hpp"
#include "tilewright/precompile.hpp"

namespace tilewright::detail {
namespace {

constexpr int kBlock = 1024;

void count_moved(Indices edges, tl::Ptr<int64_t> count) {
  auto position = own_block(kBlock);
  tl::atomic_add(count, tl::sum(position < edges.size(0) && tl::load(edges(position)) != position),
                 tl::relaxed);
}

void list_groups(Indices order, Indices starts, tl::Scalar<int64_t> limit, tl::Scalar<int> chunk_bits,
                 tl::View<int32_t> table, tl::View<int64_t> parts, tl::Ptr<int64_t> long_groups) {
  auto rank = own_block(kBlock);
  auto group = tl::load(order(rank), true, -2);
  auto begin = tl::load(starts(group));
  auto size = tl::load(starts(group + 1)) - begin;
  tl::store(table(int{Ranking::kGroup}, rank), group);
  tl::store(table(int{Ranking::kBegin}, rank), begin);
  tl::store(table(int{Ranking::kSize}, rank), size);
  tl::store(parts(rank), tl::maximum(size - 1, 0) >> chunk_bits);
  tl::atomic_add(long_groups, tl::sum(size > limit), tl::relaxed);
}

// Launches a kernel whose last parameter is a count, and returns that.
template <class... Arguments>
int64_t counted(const Call& call, const Kernel& kernel, int64_t items, const Arguments&... arguments) {
  const Tensor count = Tensor::zeros<int64_t>({1}, call.stream());
  kernel.launch(call.stream(), cdiv(items, kBlock), arguments..., count);
  return count.to_vector<int64_t>(call.stream())[0];
}

Ranking rank_groups(const Call& call, const Groups& groups, const Tensor& sizes, int64_t edges) {
  static const Kernel kernel{"list_groups", list_groups};
  const int64_t nodes = sizes.size(0);
  const Tensor order =
      ops::sort(sizes, {.descending = true, .key_limit = groups.longest + 1, .stream = call.stream()})
          .indices;
  // A lane goes through its group alone, and must be done well before the rest of the launch.
  const int64_t limit = std::clamp<int64_t>(edges >> 14, 32, 256);
  // One program combines all parts of a group, so their number grows no faster than their size.
  const int chunk_bits = std::max(8, bits_of(groups.longest) / 2);
  // Rows that are always aligned, so that no kernel is compiled for another number of nodes.
  const Tensor table = call.empty(DType::I32, {int{Ranking::kFields}, cdiv(nodes, 4) * 4}).slice(1, 0, nodes);
  const Tensor parts = Tensor::zeros<int64_t>({nodes + 1}, call.stream());
  const int64_t long_groups =
      counted(call, kernel, nodes, order, groups.starts, limit, chunk_bits, table, parts);

  const Tensor firsts = ops::cumsum(parts, {.exclusive = true, .stream = call.stream()});
  copy(call.stream(), table.select(0, Ranking::kFirstPart), firsts.slice(0, 0, nodes));
  return {table, long_groups, firsts.select(0, nodes).to_vector<int64_t>(call.stream())[0], chunk_bits};
}

}  // namespace

void survey_groups(const Call& call, End& end, int64_t edges) {
  static const Kernel kernel{"count_moved", count_moved};
  Groups& groups = *end.groups;
  const Tensor sizes = count_degrees(call, end);
  groups.longest = count_indexed(call, sizes, "building a Graph") - 1;
  // Ahead of time, each of the following would double the kernels.
  if (uses_general_tiles() || edges == 0) return;
  if (counted(call, kernel, edges, *groups.edges) == 0) groups.edges.reset();
  if (call.on_gpu() && index_type_for(std::max(end.nodes, edges)) == DType::I32)
    groups.ranking = rank_groups(call, groups, sizes, edges);
}

}  // namespace tilewright::detail
