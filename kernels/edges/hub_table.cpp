#include "kernels/edges/hub_table.hpp"

namespace tilewright::detail {
namespace {

using Lanes = tl::Tile<int64_t, 1>;
using Mask = tl::Tile<bool, 1>;

using tuning::kEdgeBlock;
constexpr int kCounters = 8192;

// Fibonacci hashing. `size` is a power of two.
Lanes hash(const Lanes& node, int size) {
  return tl::cast<int64_t>(tl::cast<uint64_t>(node) * uint64_t{0x9E3779B97F4A7C15} >> (65 - bits_of(size)));
}

// Calls `try_slot(slot, is_wanted)`, which gives the lanes that must go on to their next slot.
template <class Try>
void probe(const Lanes& node, const Mask& present, const Try& try_slot) {
  tl::Var is_wanted = present;
  for (auto distance : tl::range(HubTable::kSlots)) {
    tl::if_(!tl::any(is_wanted), [] { tl::break_(); });
    is_wanted = is_wanted &&
                try_slot((hash(node, HubTable::kSlots) + distance) & (HubTable::kSlots - 1), is_wanted.get());
  }
}

}  // namespace

void find_hubs(const Indices& index, const tl::Scalar<int64_t>& nodes, const tl::Scalar<int64_t>& samples,
               const tl::Ptr<int64_t>& table,
               const std::function<void(const tl::Scalar<int64_t>&)>& with_hubs) {
  // The samples are shifted at random, so that no period of the index can hide from them.
  const auto for_samples = [&](const auto& body) {
    auto gap = index.size(0) / samples;
    for (auto first : tl::range(0, samples, kEdgeBlock)) {
      auto sample = first + tl::arange(0, kEdgeBlock);
      auto shift = tl::cast<int64_t>(tl::randint(0, sample)) * gap >> 32;
      const Lanes node = tl::load(index.at(sample * gap + shift), sample < samples, -1);
      body(node, node >= 0 && node < nodes);
    }
  };
  // A count of hashes settles most calls, and leaves few nodes to be counted exactly.
  auto counters = tl::scratch<int32_t>(kCounters);
  for_samples([&](const Lanes& node, const Mask& present) {
    tl::atomic_add(counters + hash(node, kCounters), 1, present, tl::relaxed);
  });
  tl::store(table + HubTable::kCount, 0);
  tl::if_(tl::max(tl::load(counters + tl::arange(0, kCounters))) >= kHits, [&] {
    auto keys = table + HubTable::kKeys;
    auto hits = table + HubTable::kNumbers;
    tl::store(keys + tl::arange(0, HubTable::kSlots), -1);
    tl::store(hits + tl::arange(0, HubTable::kSlots), 0);
    for_samples([&](const Lanes& node, const Mask& present) {
      const Mask is_candidate = present && tl::load(counters + hash(node, kCounters)) >= kHits;
      probe(node, is_candidate, [&](const Lanes& slot, const Mask& is_wanted) -> Mask {
        auto key = tl::atomic_cas(keys + slot, -1, node, is_wanted, tl::relaxed);
        tl::atomic_add(hits + slot, 1, is_wanted && (key == -1 || key == node), tl::relaxed);
        return key != -1 && key != node;
      });
    });
    for (auto first : tl::range(0, HubTable::kSlots, kEdgeBlock)) {
      auto slot = first + tl::arange(0, kEdgeBlock);
      auto is_hub = tl::load(hits + slot) >= kHits;
      auto number = tl::atomic_add(table + HubTable::kCount, 1, is_hub, tl::relaxed);
      tl::store(table + HubTable::kNodes + number, tl::load(keys + slot), is_hub);
      tl::store(table + HubTable::kNumbers + slot, tl::where(is_hub, number, -1));
    }
    with_hubs(tl::load(table + HubTable::kCount));
  });
}

Lanes look_up_hubs(const tl::Ptr<const int64_t>& table, const Lanes& node, const Mask& present) {
  tl::Var number = tl::full<int64_t>(node.shape()[0], -1);
  probe(node, present, [&](const Lanes& slot, const Mask& is_wanted) -> Mask {
    auto key = tl::load(table + HubTable::kKeys + slot);
    number = tl::where(is_wanted && key == node, tl::load(table + HubTable::kNumbers + slot), number);
    return key != -1 && key != node;
  });
  return number;
}

}  // namespace tilewright::detail
