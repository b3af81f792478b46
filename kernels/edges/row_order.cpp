#include "kernels/edges/row_order.hpp"

#include "kernels/primitives/radix_sort.hpp"
#include "kernels/primitives/scan.hpp"
#include "kernels/support/check_indices.hpp"
#include "kernels/support/copy.hpp"
#include "kernels/support/counts.hpp"
#include "kernels/support/own_block.hpp"
#include "kernels/tuning/gpu.hpp"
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

// The short groups get one key, if they are to keep their order.
void make_degree_keys(Indices sizes, std::optional<Indices> order, tl::Scalar<int64_t> limit,
                      tl::Scalar<bool> is_local, tl::View<int64_t> keys, tl::Ptr<int64_t> long_groups) {
  auto rank = own_block(kEdgeBlock);
  auto size = tl::load(sizes(order ? tl::Tile<int64_t, 1>(tl::load((*order)(rank), true, -1)) : rank));
  tl::store(keys(rank), tl::where(is_local && size <= limit, 0, size));
  tl::atomic_add(long_groups, tl::sum(size > limit), tl::relaxed);
}

// The windows start at the first short group.
void list_groups(Indices ranks, std::optional<Indices> order, Indices row_ptr,
                 tl::Scalar<int64_t> long_groups, tl::Scalar<int> chunk_bits, tl::Constexpr<bool> is_local,
                 tl::View<int32_t> table, tl::View<int64_t> partials) {
  constexpr int kWindow = tuning::gpu::kDegreeWindow;
  const auto group_at = [&](const tl::Tile<int64_t, 1>& rank) {
    const tl::Tile<int64_t, 1> listed = tl::load(ranks(rank), true, -2);
    return order ? tl::Tile<int64_t, 1>(tl::load((*order)(listed), true, -2)) : listed;
  };
  const auto size_of = [&](const auto& group) {
    return tl::load(row_ptr(group + 1)) - tl::load(row_ptr(group));
  };
  auto slot = tl::arange(0, kWindow);
  auto first = long_groups % kWindow + (tl::program_id(0) - 1) * kWindow;
  auto rank = first + slot;
  tl::Var from = rank;
  if (is_local) {
    tl::if_(first >= long_groups, [&] {
      from = first + (tl::sort(tl::cast<int32_t>(-size_of(group_at(rank)) * kWindow + slot)) & (kWindow - 1));
    });
  }
  const tl::Tile group = group_at(from.get());
  tl::store(table(int{DegreeOrder::kGroup}, rank), group);
  tl::store(table(int{DegreeOrder::kBegin}, rank), tl::load(row_ptr(group)));
  tl::store(table(int{DegreeOrder::kSize}, rank), size_of(group));
  tl::store(partials(rank), tl::maximum(size_of(group) - 1, 0) >> chunk_bits);
}

void gather_sizes(Indices sizes, Indices order, tl::View<int64_t> ordered) {
  auto rank = own_block(kEdgeBlock);
  tl::store(ordered(rank), tl::load(sizes(tl::load(order(rank), true, -1))));
}

void move_rows(Indices row_ptr, std::optional<Indices> edges, Indices col, Indices order, Indices moved_ptr,
               Out<int64_t> moved_edges, Out<int64_t> moved_col) {
  constexpr int kStep = 16;
  auto first = tl::program_id(0) * kEdgeBlock;
  for (auto rank : tl::range(first, tl::minimum(first + kEdgeBlock, order.size(0)))) {
    auto from = tl::load(row_ptr.at(tl::load(order.at(rank))));
    auto to = tl::load(moved_ptr.at(rank));
    auto size = tl::load(moved_ptr.at(rank + 1)) - to;
    for (auto done : tl::range(0, size, kStep)) {
      auto n = done + tl::arange(0, kStep);
      tl::store(moved_col.at(to + n), tl::load(col.at(from + n), n < size), n < size);
      tl::store(moved_edges.at(to + n),
                edges ? tl::Tile<int64_t, 1>(tl::load(edges->at(from + n), n < size))
                      : tl::Tile<int64_t, 1>(from + n),
                n < size);
    }
  }
}

DegreeOrder sort_by_degree(const Call& call, const Csr& csr, const Tensor& sizes, int64_t edges,
                           const Locality& locality) {
  static const Kernel keys_kernel{"make_degree_keys", make_degree_keys};
  static const Kernel kernel{"list_groups", list_groups};
  const int64_t nodes = sizes.size(0);
  const Tensor keys = call.empty_like(sizes);
  const auto [long_groups] =
      launch_and_count<1>(call, keys_kernel, cdiv(nodes, kEdgeBlock), sizes, locality.order,
                          tuning::max_degree_of_a_lane(edges), locality.exists, keys);
  const Tensor ranks = radix_sort(call, keys, csr.max_degree + 1, true).indices;
  const int chunk_bits = tuning::chunk_bits_by_degree(csr.max_degree);
  // Rows that are always aligned, so that no kernel is compiled for another number of nodes.
  const Tensor table =
      call.empty(DType::I32, {int{DegreeOrder::kFields}, cdiv(nodes, 4) * 4}).slice(1, 0, nodes);
  const Tensor partials = Tensor::zeros<int64_t>({nodes + 1}, call.stream());
  kernel.launch(call.stream(), cdiv(nodes, tuning::gpu::kDegreeWindow) + 1, ranks, locality.order,
                csr.row_ptr, long_groups, chunk_bits, locality.exists, table, partials);

  const Tensor firsts = exclusive_sum(call, partials);
  copy(call.stream(), table.select(0, DegreeOrder::kFirstPartial), firsts.slice(0, 0, nodes));
  return {table, long_groups, firsts.select(0, nodes).to_vector<int64_t>(call.stream())[0], chunk_bits,
          locality.exists};
}

Csr reorder(const Call& call, const Csr& csr, const Tensor& sizes, const Tensor& order) {
  static const Kernel sizes_kernel{"gather_sizes", gather_sizes};
  static const Kernel kernel{"move_rows", move_rows};
  const int64_t nodes = sizes.size(0);
  const Tensor ordered = Tensor::zeros<int64_t>({nodes + 1}, call.stream());
  sizes_kernel.launch(call.stream(), cdiv(nodes, kEdgeBlock), sizes, order, ordered);
  Csr moved{.row_ptr = exclusive_sum(call, ordered),
            .edges = call.empty_like(*csr.col),
            .col = call.empty_like(*csr.col),
            .max_degree = csr.max_degree,
            .nodes = order};
  kernel.launch(call.stream(), cdiv(nodes, kEdgeBlock), csr.row_ptr, csr.edges, *csr.col, order,
                moved.row_ptr, *moved.edges, *moved.col);
  return moved;
}

}  // namespace

void order_rows(const Call& call, End& end, int64_t edges, const Locality& locality) {
  static const Kernel kernel{"count_moved", count_moved};
  Csr& csr = *end.csr;
  const Tensor sizes = count_degrees(call, end);
  csr.max_degree = count_indexed(call, sizes, "building a Graph") - 1;
  // Ahead of time, each of the following would double the kernels.
  if (call.target().is_shape_generic || edges == 0) return;
  if (launch_and_count<1>(call, kernel, cdiv(edges, kEdgeBlock), *csr.edges)[0] == 0) csr.edges.reset();
  if (call.on_gpu() && index_type_for(std::max(end.nodes, edges)) == DType::I32)
    csr.by_degree = sort_by_degree(call, csr, sizes, edges, locality);
  if (!call.on_gpu() && locality.order)
    csr.reordered = std::make_shared<const Csr>(reorder(call, csr, sizes, *locality.order));
}

}  // namespace tilewright::detail
