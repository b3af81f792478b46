// index_add on the CPU with no atomics: each element of the result has one owner, which writes it once. So
// 16-bit floats need no workspace.
#pragma once

#include "kernels/index_add/slice_update.hpp"

namespace tilewright::detail {

// The first is for narrow slices, and the second for wide ones. The index has been checked. `input` is as
// Planes takes it.
void add_in_stages(const Call& call, const SliceUpdate& update, const std::optional<Tensor>& input);
void add_along_chains(const Call& call, const SliceUpdate& update, const std::optional<Tensor>& input);

}  // namespace tilewright::detail
