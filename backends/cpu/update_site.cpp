#include "backends/cpu/update_site.hpp"

#include <algorithm>
#include <bit>

#include "backends/cpu/tuning.hpp"

namespace tilewright::detail::cpu {
namespace {

abi::Locks partition_buffer(ByteRange buffer, std::span<abi::Locks::Lock> table) {
  const auto bits = static_cast<int>(std::bit_width((buffer.end - buffer.begin) / table.size()));
  return {table.data(), static_cast<int>(table.size()), buffer.begin, std::max(bits, kLeastPartitionBits)};
}

}  // namespace

int UpdateSite::lock_count(int threads) {
  return std::min(kMostPartitions, static_cast<int>(std::bit_ceil(16U * threads)));
}

UpdateSite::UpdateSite(const abi::Site& site, ByteRange buffer, int threads,
                       std::span<abi::Locks::Lock> table)
    : abi::Site(site), buffer(buffer), threads(threads), locks(partition_buffer(buffer, table)) {}

void UpdateSite::flush_together(const char* begin, const char* end) const {
  uintptr_t low = abi::target_of(begin);
  uintptr_t high = low;
  for (const char* record = begin; record != end; record += record_bytes) {
    low = std::min(low, abi::target_of(record));
    high = std::max(high, abi::target_of(record));
  }
  flush_within({low, high + row_bytes}, begin, end);
}

void UpdateSite::flush_within(ByteRange cells, const char* begin, const char* end) const {
  const abi::Locks::Guard guard(&locks, cells.begin, cells.end);
  flush(begin, (end - begin) / record_bytes, nullptr);
}

}  // namespace tilewright::detail::cpu
