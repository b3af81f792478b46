#include "backends/cuda/shared_memory.hpp"

#include <algorithm>

namespace tilewright::detail::cuda {
namespace {

nest::Allocation allocation_for(const nest::Buffer& tile) {
  constexpr int kSwizzlePeriod = 1024;  // bytes: wgmma and TMA take the permutation from the address
  constexpr int kCopyAlignment = 128;
  const SharedTile* const staged = shared_tile(tile);
  nest::Allocation allocation = nest::allocation_of(tile, staged != nullptr ? staged->stages : 1);
  if (staged != nullptr) allocation.alignment = staged->swizzle > 0 ? kSwizzlePeriod : kCopyAlignment;
  return allocation;
}

}  // namespace

void allocate_shared_memory(const nest::Program& program, Plan& plan, std::vector<Exchange> others) {
  std::set<int> scanned;
  nest::for_each<nest::Scan>(
      program.body, [&](const nest::Scan& scan) { scanned.insert(scan.tiles.begin(), scan.tiles.end()); });
  std::vector<int> tiles;
  for (auto& [number, home] : plan.tiles) {
    if (home.registers) continue;
    nest::Allocation& own = plan.allocations.emplace_back(allocation_for(program.buffers[number]));
    // A scan has a spare cell for each warp.
    if (scanned.contains(number))
      own.bytes += int64_t{plan.threads / kWarp} * size_of(program.buffers[number].element);
    home.shared_bytes = own.bytes;
    tiles.push_back(number);
  }
  for (auto& [number, ring] : plan.rings)
    others.push_back({{int64_t{16} * ring.first.stages, "the mbarriers of a pipeline", {}}, &ring.second});
  for (const Exchange& other : others) plan.allocations.push_back(other.allocation);
  // A wide access may reach past the last element.
  for (nest::Allocation& own : plan.allocations)
    own.bytes = cdiv(own.bytes, nest::kTileAlignment) * nest::kTileAlignment;

  plan.shared_bytes = nest::assign_offsets(plan.allocations);
  if (plan.shared_bytes > kFreeSharedBytesForAThread * plan.threads) {
    std::map<int, nest::LiveRange> live = nest::find_live_ranges(program.body, touched_buffers);
    for (size_t n = 0; n < tiles.size(); ++n) plan.allocations[n].live = live[tiles[n]];
    plan.shared_bytes = nest::assign_offsets(plan.allocations);
  }
  for (size_t n = 0; n < plan.allocations.size(); ++n)
    *(n < tiles.size() ? &plan.tiles[tiles[n]].shared_offset : others[n - tiles.size()].offset) =
        plan.allocations[n].offset;
}

}  // namespace tilewright::detail::cuda
