#include "kernels/ops/sorted_rows.hpp"

#include "kernels/edges/edge_set.hpp"
#include "kernels/primitives/radix_sort.hpp"
#include "kernels/support/own_block.hpp"
#include "kernels/tuning/common.hpp"
#include "tilewright/kernel.hpp"
#include "tilewright/ops/indexing.hpp"

namespace tilewright::detail {
namespace {

constexpr int kBlock = tuning::kCheckBlock;

// All falls from one entry to the next, less those at the start of a row.
void count_falls(Indices rowptr, Indices col, tl::Ptr<int64_t> falls) {
  auto begin = tl::load(rowptr.at(0));
  auto end = tl::load(rowptr.at(rowptr.size(0) - 1));
  const auto count = [&](const auto& position, const auto& mask) {
    auto counts = mask && position > begin && position < end;
    return tl::sum(tl::load(col(position), counts) < tl::load(col(position - 1), counts));
  };
  auto n = own_block(kBlock);
  tl::atomic_add(falls, count(n, true), tl::relaxed);
  tl::if_(tl::program_id(0) * kBlock < rowptr.size(0), [&] {
    auto start = tl::load(rowptr(n));
    tl::atomic_add(falls, -count(start, start < tl::load(rowptr(n + 1))), tl::relaxed);
  });
}

void expect_no_falls(tl::Ptr<const int64_t> falls) {
  auto count = tl::load(falls);
  tl::check(count == 0, "col_is_sorted is set, but col falls within a row {} times", count);
}

// Entries before the first row and after the last keep their places.
void make_pair_keys(Indices rows, Indices col, tl::Scalar<int64_t> nodes, tl::View<int64_t> keys) {
  auto n = own_block(kBlock);
  tl::store(keys(n), (tl::load(rows(n)) + 1) * nodes + tl::clamp(tl::load(col(n)), 0, nodes - 1));
}

}  // namespace

Tensor sort_rows(const Call& call, const Tensor& rowptr, const Tensor& col, bool is_promised) {
  static const Kernel count_kernel{"count_falls", count_falls};
  static const Kernel check_kernel{"random_walk", expect_no_falls};
  static const Kernel keys_kernel{"make_pair_keys", make_pair_keys};
  const Stream& stream = call.stream();
  const int64_t nodes = rowptr.size(0) - 1;
  const int64_t edges = col.size(0);
  if (nodes == 0) return col;
  if (is_promised || !call.on_gpu()) {
    const Tensor falls = Tensor::zeros<int64_t>({1}, stream);
    count_kernel.launch(stream, cdiv(std::max(edges, nodes), kBlock), rowptr, col, falls);
    if (is_promised) check_kernel.launch(stream, 1, falls);
    if (is_promised || falls.to_vector<int64_t>()[0] == 0) return col;
  }

  constexpr int64_t kMostNodes = 3'000'000'000;  // whose pairs an i64 can number
  if (nodes > kMostNodes)
    call.reject(ErrorKind::Value, "with more than {} nodes, col must be sorted", kMostNodes);
  const Tensor keys = call.empty(DType::I64, {edges});
  keys_kernel.launch(stream, cdiv(edges, kBlock), expand_row_ptr(call, rowptr, edges), col, nodes, keys);
  return ops::index_select(col, 0, radix_sort(call, keys, (nodes + 2) * nodes).indices, {.stream = stream});
}

}  // namespace tilewright::detail
