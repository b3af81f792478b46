#include "kernels/index_add/partition.hpp"

#include "kernels/primitives/block_sort.hpp"
#include "kernels/primitives/scan.hpp"
#include "kernels/tuning/gpu.hpp"
#include "tilewright/kernel.hpp"

namespace tilewright::detail {
namespace {

constexpr int kRanges = tuning::gpu::kPartitionRanges;
using tuning::gpu::kPartitionBlock;
constexpr int kWarps = tuning::gpu::kPartitionWarps;

void count_ranges(Indices index, tl::Scalar<int64_t> size, tl::Scalar<int64_t> dim, tl::Scalar<int> shift,
                  tl::Ptr<int64_t> counts) {
  const Entries entries(index, size, tl::program_id(0) * kPartitionBlock, kPartitionBlock);
  auto range = range_of(tl::where(entries.in_range, entries.value, -1), shift);
  tl::atomic_add(counts + tl::arange(0, kRanges), tl::histogram(range, kRanges, entries.present),
                 tl::relaxed);
  entries.check(dim);
}

// The block is sorted in scratch memory first, so that it leaves in long runs.
template <class Bits>
void move_entries(Indices index, tl::View<const Bits> from, tl::Scalar<int64_t> size, tl::Scalar<int> shift,
                  tl::Ptr<int64_t> cursors, tl::Ptr<int32_t> index_out, tl::Ptr<Bits> from_out) {
  const Entries entries(index, size, tl::program_id(0) * kPartitionBlock, kPartitionBlock);
  tl::Var<int32_t, 1> entry = tl::where(entries.in_range, entries.value, -1);
  const BlockSort order(range_of(entry, shift), entries.present, kRanges);
  auto sorted = order.sorted(entry, tl::scratch<int32_t>(kPartitionBlock));
  auto values = order.sorted(tl::load(from(entries.position)), tl::scratch<Bits>(kPartitionBlock));
  auto position = order.reserve(cursors, range_of(sorted, shift));
  tl::store(index_out + position, sorted, entries.present);
  tl::store(from_out + position, values, entries.present);
}

}  // namespace

Partitioned partition(const Call& call, const SliceUpdate& update) {
  static const Kernel count_kernel{"count_ranges", count_ranges};
  const int64_t size = update.to.size(update.dim);
  const int64_t entries = update.index.size(0);
  const int shift = bits_of((size - 1) / kRanges);
  const Grid grid = cdiv(entries, kPartitionBlock);

  const Tensor counts = Tensor::zeros<int64_t>({kRanges}, call.stream());
  count_kernel.with({.warps = kWarps})
      .launch(call.stream(), grid, update.index, size, update.dim, shift, counts);
  const Tensor cursors = exclusive_sum(call, counts);
  Partitioned sorted{call.empty(DType::I32, {entries}), call.empty(update.from.dtype(), update.from.shape())};
  Tensor from = as_unsigned(update.from);
  while (from.rank() > 1) from = from.select(from.size(0) == 1 ? 0 : 1, 0);  // all other sizes are 1
  visit_dtype(unsigned_types, from.dtype(), [&]<class Bits> {
    static const Kernel kernel{"move_entries", move_entries<Bits>};
    kernel.with({.warps = kWarps})
        .launch(call.stream(), grid, update.index, from, size, shift, cursors, sorted.index,
                as_unsigned(sorted.from));
  });
  return sorted;
}

}  // namespace tilewright::detail
