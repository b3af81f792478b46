#include "kernels/edges/degree_statistics.hpp"

#include "kernels/primitives/radix_sort.hpp"
#include "kernels/primitives/scan.hpp"
#include "kernels/support/check_indices.hpp"
#include "kernels/support/copy.hpp"
#include "kernels/support/own_block.hpp"
#include "kernels/tuning/common.hpp"
#include "kernels/tuning/tiles.hpp"
#include "tilewright/kernel.hpp"

namespace tilewright::detail {
namespace {

using tuning::kEdgeBlock;

void count_moved(Indices edges, tl::Ptr<int64_t> count) {
  auto position = own_block(kEdgeBlock);
  tl::atomic_add(count, tl::sum(position < edges.size(0) && tl::load(edges(position)) != position),
                 tl::relaxed);
}

void list_groups(Indices order, Indices row_ptr, tl::Scalar<int64_t> limit, tl::Scalar<int> chunk_bits,
                 tl::View<int32_t> table, tl::View<int64_t> partials, tl::Ptr<int64_t> long_groups) {
  auto rank = own_block(kEdgeBlock);
  auto group = tl::load(order(rank), true, -2);
  auto begin = tl::load(row_ptr(group));
  auto size = tl::load(row_ptr(group + 1)) - begin;
  tl::store(table(int{DegreeOrder::kGroup}, rank), group);
  tl::store(table(int{DegreeOrder::kBegin}, rank), begin);
  tl::store(table(int{DegreeOrder::kSize}, rank), size);
  tl::store(partials(rank), tl::maximum(size - 1, 0) >> chunk_bits);
  tl::atomic_add(long_groups, tl::sum(size > limit), tl::relaxed);
}

// Launches a kernel whose last parameter is a count, and returns that.
template <class... Arguments>
int64_t counted(const Call& call, const Kernel& kernel, int64_t items, const Arguments&... arguments) {
  const Tensor count = Tensor::zeros<int64_t>({1}, call.stream());
  kernel.launch(call.stream(), cdiv(items, kEdgeBlock), arguments..., count);
  return count.to_vector<int64_t>(call.stream())[0];
}

DegreeOrder sort_by_degree(const Call& call, const Csr& csr, const Tensor& sizes, int64_t edges) {
  static const Kernel kernel{"list_groups", list_groups};
  const int64_t nodes = sizes.size(0);
  const Tensor order = radix_sort(call, sizes, csr.max_degree + 1, true).indices;
  const int64_t limit = tuning::max_degree_of_a_lane(edges);
  const int chunk_bits = tuning::chunk_bits_by_degree(csr.max_degree);
  // Rows that are always aligned, so that no kernel is compiled for another number of nodes.
  const Tensor table =
      call.empty(DType::I32, {int{DegreeOrder::kFields}, cdiv(nodes, 4) * 4}).slice(1, 0, nodes);
  const Tensor partials = Tensor::zeros<int64_t>({nodes + 1}, call.stream());
  const int64_t long_groups =
      counted(call, kernel, nodes, order, csr.row_ptr, limit, chunk_bits, table, partials);

  const Tensor firsts = exclusive_sum(call, partials);
  copy(call.stream(), table.select(0, DegreeOrder::kFirstPartial), firsts.slice(0, 0, nodes));
  return {table, long_groups, firsts.select(0, nodes).to_vector<int64_t>(call.stream())[0], chunk_bits};
}

}  // namespace

void add_degree_statistics(const Call& call, End& end, int64_t edges) {
  static const Kernel kernel{"count_moved", count_moved};
  Csr& csr = *end.csr;
  const Tensor sizes = count_degrees(call, end);
  csr.max_degree = count_indexed(call, sizes, "building a Graph") - 1;
  // Ahead of time, each of the following would double the kernels.
  if (call.target().is_shape_generic || edges == 0) return;
  if (counted(call, kernel, edges, *csr.edges) == 0) csr.edges.reset();
  if (call.on_gpu() && index_type_for(std::max(end.nodes, edges)) == DType::I32)
    csr.by_degree = sort_by_degree(call, csr, sizes, edges);
}

}  // namespace tilewright::detail
