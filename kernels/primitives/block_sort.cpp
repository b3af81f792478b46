#include "kernels/primitives/block_sort.hpp"

namespace tilewright::detail {

namespace tl = lang;

BlockSort::BlockSort(const tl::Tile<int32_t, 1>& keys, const tl::Tile<bool, 1>& present, int bins)
    : present_(present), bins_(count(keys, present, bins)) {}

BlockSort::Bins BlockSort::count(const tl::Tile<int32_t, 1>& keys, const tl::Tile<bool, 1>& present,
                                 int bins) {
  auto counters = tl::scratch<int32_t>(bins);
  auto place = tl::atomic_add(counters + keys, 1, present, tl::relaxed);
  auto all = counters + tl::arange(0, bins);
  auto counts = tl::load(all);
  auto starts = tl::cumsum(counts) - counts;
  tl::store(all, starts);
  return {counts, starts, tl::load(counters + keys, present) + place};
}

tl::Tile<int32_t, 1> BlockSort::reserve(const tl::Ptr<int64_t>& cursors,
                                        const tl::Tile<int32_t, 1>& sorted_keys) const {
  const int64_t bins = bins_.counts.shape()[0];
  auto bin = tl::arange(0, bins);
  auto distances = tl::scratch<int32_t>(bins);
  tl::store(distances + bin,
            tl::atomic_add(cursors + bin, bins_.counts, bins_.counts > 0, tl::relaxed) - bins_.starts);
  return own_slots() + tl::load(distances + sorted_keys, present_);
}

}  // namespace tilewright::detail
