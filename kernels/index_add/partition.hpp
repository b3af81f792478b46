// For a vector far larger than a GPU's cache, where each update would wait for memory: the entries are sorted
// by ranges of the vector, so that any other method then works within the cache.
#pragma once

#include "kernels/index_add/slice_update.hpp"

namespace tilewright::detail {

struct Partitioned {
  Tensor index;  // -1 for a bad entry, which has been reported
  Tensor from;
};

Partitioned partition(const Call& call, const SliceUpdate& update);

}  // namespace tilewright::detail
