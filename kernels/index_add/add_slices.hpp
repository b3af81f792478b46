// index_add with an atomic for each element of the source.
#pragma once

#include "kernels/index_add/slice_update.hpp"

namespace tilewright::detail {

// Both tensors hold the same type, which is no 16-bit float. Or `index` holds i64, one of them holds f32 and
// the other a 16-bit float; if that is `to`, no index may repeat.
void add_slices(const Call& call, const SliceUpdate& update, Stage stage);

// Only checks the index. If the call poisons, so does this, which must then come last.
void check_slices(const Call& call, const SliceUpdate& update);

}  // namespace tilewright::detail
