// A merged atomic in one launch: what its threads agree on.
#pragma once

#include <span>
#include <type_traits>

#include "backends/cpu/prelude/abi.hpp"
#include "tilewright/tensor.hpp"

namespace tilewright::detail::cpu {

namespace abi = tw::abi;

struct UpdateSite : abi::Site {
  // Enough that threads seldom want the same one.
  static int lock_count(int threads);

  // A thread holds locks for one buffer at a time, so buffers share their `table`.
  UpdateSite(const abi::Site& site, ByteRange buffer, int threads, std::span<abi::Locks::Lock> table);

  int64_t bytes() const { return static_cast<int64_t>(buffer.end - buffer.begin); }

  // Calls `use` with the size of a record. The usual sizes come as constants, which make a copy a few moves.
  template <class Use>
  auto with_record_bytes(const Use& use) const {
    switch (record_bytes) {
      case 16: return use(std::integral_constant<size_t, 16>());
      case 24: return use(std::integral_constant<size_t, 24>());
      case 32: return use(std::integral_constant<size_t, 32>());
      default: return use(static_cast<size_t>(record_bytes));
    }
  }

  // Flushes records whose targets are close together, and takes their locks once.
  void flush_together(const char* begin, const char* end) const;
  // The same, where it is known which locks those are.
  void flush_within(ByteRange cells, const char* begin, const char* end) const;

  ByteRange buffer;
  int threads;
  abi::Locks locks;
};

}  // namespace tilewright::detail::cpu
