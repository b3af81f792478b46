// Finds two programs that touch one element in no defined order, where one writes and not both are atomic.
//
// Programs run one after another here, so an access is compared with those of earlier programs. It is ordered
// after one of them if that program has since released and this one has acquired, at whatever address: that
// errs on the side of silence.
#pragma once

#include <array>
#include <unordered_map>
#include <vector>

#include "dsl/ir/ir.hpp"

namespace tilewright::detail::interp {

class RaceFinder {
 public:
  struct Access {
    const ir::Node* node = nullptr;  // a Load, a Store or an Atomic
    int64_t lane = 0;
    int64_t program = 0;
    int64_t time = 0;
  };

  void start_program();
  void acquire() { has_acquired_ = true; }
  void release() { releases_.back() = ++now_; }

  // Returns an earlier access with which this one races, or null. Stores of the same value do not race.
  const Access* touch(const void* address, const ir::Node& node, int64_t lane, bool changes_cell);

 private:
  bool is_ordered(const Access& earlier) const;

  std::unordered_map<const void*, std::array<Access, 3>> cells_;  // a load, a store and an atomic
  std::vector<int64_t> releases_;                                 // the time of the latest, by program
  bool has_acquired_ = false;
  int64_t now_ = 0;
};

}  // namespace tilewright::detail::interp
