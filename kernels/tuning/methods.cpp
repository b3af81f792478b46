#include "kernels/tuning/methods.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

#include "kernels/tuning/cpu.hpp"
#include "kernels/tuning/gpu.hpp"

namespace tilewright::detail::tuning {
namespace {

bool fits_i32(int64_t count) { return count <= std::numeric_limits<int32_t>::max(); }

IndexAddMethod choose_for_cpu(const Target& target, const IndexAddSizes& sizes) {
  const int64_t plane_bytes = sizes.size * sizes.width * (sizes.type == DType::F64 ? 8 : 4);
  if (sizes.width <= cpu::kWidestStaged && has_fixed_width(target, sizes.width, sizes.is_last_dimension) &&
      sizes.is_contiguous && plane_bytes <= cpu::kLargeStageBytes) {
    // Threads share out the planes, of which there is only one along dimension 0.
    const bool keeps_threads_busy = sizes.planes >= target.threads || sizes.entries <= cpu::kWorkOfAProgram;
    return sizes.dim > 0 && keeps_threads_busy ? IndexAddMethod::InStages : IndexAddMethod::Atomics;
  }
  // Long chains wait for memory at each link.
  const bool is_wide = sizes.width >= cpu::kWidestStaged &&
                       (!sizes.is_last_dimension || sizes.planes * sizes.width >= cpu::kLeastElementsOfALink);
  const bool chains_win = sizes.entries <= kMostEntriesForASlice * sizes.size && is_wide &&
                          (!sizes.is_in_place || is_half(sizes.type));
  return chains_win ? IndexAddMethod::AlongChains : IndexAddMethod::Atomics;
}

// Dimension 0 has a batch size, for which no kernel is compiled. In place, wider floats have one launch as it
// is.
bool should_use_scratch(const Target& target, const IndexAddSizes& sizes) {
  if (sizes.dim == 0 || (sizes.is_in_place && !is_half(sizes.type)) || sizes.scratch_programs == 0)
    return false;
  return sizes.entries <= gpu::kMostScratchEntriesForASlice * sizes.size ||
         sizes.scratch_programs >= target.scaled(gpu::kProgramsThatFillAGpu);
}

bool should_use_inverse(const IndexAddSizes& sizes) {
  constexpr int64_t kMostSlices = 1 << 29;  // whose claims fit in 32 bits
  if (sizes.entries > kMostEntriesForASlice * sizes.size || sizes.size >= kMostSlices) return false;
  const int64_t slice = sizes.planes * sizes.width;
  return is_half(sizes.type) || (!sizes.is_in_place && slice >= gpu::kNarrowestSliceForInverse &&
                                 slice * sizes.size >= gpu::kLeastElementsForInverse);
}

}  // namespace

bool should_use_buckets(const Target& target, const EdgeSizes& sizes) {
  return target.is_gpu && !target.is_deterministic && !target.is_shape_generic &&
         fits_i32(std::max({sizes.edges, sizes.nodes, sizes.other_nodes}));
}

bool should_use_runs(const Target& target, const EdgeSizes& sizes, int64_t batches, int64_t width,
                     bool keeps_numbers) {
  if (!should_use_buckets(target, sizes) || width < gpu::kNarrowestSortedRow) return false;
  const int cost = keeps_numbers ? gpu::kNumberedSortCost : gpu::kSortCost;
  return sizes.edges >= gpu::kLeastMergedDegree * sizes.nodes &&
         sizes.edges * (batches * width - cost) >= gpu::kLeastSavedColumns;
}

bool should_use_edge_blocks(const Target& target, const EdgeSizes& sizes, int64_t max_degree,
                            bool is_sorted_by_degree, int64_t width) {
  // A hub's atomics would be too many to stay accurate.
  if (!target.is_gpu || max_degree > kLongestSum) return false;
  const int64_t atomics = width / std::gcd(width, 4);
  const bool has_short_rows = sizes.edges <= gpu::kShortRowDegree * sizes.nodes;
  return !is_sorted_by_degree ||
         (width <= gpu::kWidestEdgeBlockRow &&
          atomics <= (has_short_rows ? gpu::kMostAtomicsOfShortRows : gpu::kMostAtomics));
}

HubMethod choose_hub_method(const Target& target, const EdgeSizes& sizes, DType type) {
  if (!is_floating(type) || type == DType::F64 || sizes.edges == 0) return HubMethod::None;
  // Ahead of time, the smallest call must reach the kernels of the largest.
  if (target.is_shape_generic) return HubMethod::Sampled;
  if (sizes.nodes > 0 && sizes.edges / sizes.nodes >= kShortestHub) return HubMethod::All;
  return sizes.edges >= target.pick(gpu::kFewestEdgesForHubs, kLongestSum) ? HubMethod::Sampled
                                                                           : HubMethod::None;
}

IndexAddMethod choose_index_add_method(const Target& target, const IndexAddSizes& sizes) {
  // Owners visit every slice, whether or not it changes.
  if (!is_floating(sizes.type) || (sizes.is_in_place && kMostSlicesForAnEntry * sizes.entries < sizes.size))
    return IndexAddMethod::Atomics;
  if (!target.is_gpu) return choose_for_cpu(target, sizes);
  if (target.is_shape_generic) return IndexAddMethod::Atomics;
  if (should_use_scratch(target, sizes)) return IndexAddMethod::InScratch;
  return should_use_inverse(sizes) ? IndexAddMethod::ByInverse : IndexAddMethod::Atomics;
}

// A batch size may be any size but the last.
bool has_fixed_width(const Target& target, int64_t width, bool is_last_dimension) {
  return width == 1 || (is_last_dimension && !target.is_shape_generic);
}

bool should_use_partition(const Target& target, int64_t entries, int64_t size) {
  return target.is_gpu && !target.is_shape_generic && !target.is_deterministic &&
         size >= gpu::kLeastPartitionedSize && fits_i32(std::max(size, entries)) &&
         gpu::kMostElementsForAnUpdate * entries >= size;
}

}  // namespace tilewright::detail::tuning
