// A value is normally computed again by each nest that uses it. This gives storage to those for which that
// would cost more than keeping them, such as the exponentials of a softmax.
#pragma once

#include "dsl/ir/ir.hpp"

namespace tilewright::detail {

// What storage is worth on a device.
struct KeepPolicy {
  int64_t bytes = 0;   // for all that is kept
  bool loads = false;  // whether reading it is cheaper than loading the same from an argument
};

void keep_shared_values(ir::Function& function, const KeepPolicy& policy);

}  // namespace tilewright::detail
