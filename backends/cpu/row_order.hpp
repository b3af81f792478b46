// The records of one bin, put in the order of their rows by a counting sort. A flush then adds up a row's
// updates in registers, and goes over the row once for all of them.
#pragma once

#include "backends/cpu/box.hpp"
#include "backends/cpu/update_site.hpp"
#include "backends/runtime/host_memory.hpp"

namespace tilewright::detail::cpu {

// One thread's room for that.
class RowOrder {
 public:
  // Flushes a list of boxes from one bin, and orders them first where that pays.
  void flush(const UpdateSite& site, Box* boxes, const BinSpan& span);

 private:
  KeptMemory memory_;
};

}  // namespace tilewright::detail::cpu
