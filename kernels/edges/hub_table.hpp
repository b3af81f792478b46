// The heavy hitters of a sample of an index, in a hash table with linear probing.
#pragma once

#include "kernels/support/types.hpp"
#include "kernels/tuning/common.hpp"

namespace tilewright::detail {

// A node is a hub if at least kHits of at most kMostSamples samples are it.
inline constexpr int kHits = tuning::kHitsOfAHub;
inline constexpr int kMostSamples = tuning::kMostHubSamples;

// The layout of a table, in i64. All but the count are written only if that may be positive.
struct HubTable {
  static constexpr int kSlots = 4096;
  static constexpr int kCount = 0;
  static constexpr int kKeys = 1;                   // by slot: a node, or -1
  static constexpr int kNumbers = kKeys + kSlots;   // by slot: its number among the hubs, or -1
  static constexpr int kNodes = kNumbers + kSlots;  // by that number
  static constexpr int kSize = kNodes + kMostSamples / kHits;
};

// In a kernel: one program fills the table from so many entries of the index, which lie below `nodes`. If it
// may have found any hubs, it calls `with_hubs` with their number.
void find_hubs(const Indices& index, const tl::Scalar<int64_t>& nodes, const tl::Scalar<int64_t>& samples,
               const tl::Ptr<int64_t>& table,
               const std::function<void(const tl::Scalar<int64_t>&)>& with_hubs);

// In a kernel: the number of each node among the hubs, or -1.
tl::Tile<int64_t, 1> look_up_hubs(const tl::Ptr<const int64_t>& table, const tl::Tile<int64_t, 1>& node,
                                  const tl::Tile<bool, 1>& present);

}  // namespace tilewright::detail
