// index_add on a GPU in one launch, along a short dimension: a program holds all slices of some columns.
#pragma once

#include "kernels/index_add/slice_update.hpp"

namespace tilewright::detail {

// It gives 0 if no tile suits this view of the result, which is as in Planes.
int64_t count_scratch_programs(const Tensor& planes);

// It checks the index. `input` is as Planes takes it.
void add_in_scratch(const Call& call, const SliceUpdate& update, const std::optional<Tensor>& input);

}  // namespace tilewright::detail
