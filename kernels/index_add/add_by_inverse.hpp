// index_add on a GPU through the inverse of the index: each slice of the result gathers one entry that names
// it, and is written once. Only further entries take atomics, so a hub costs no more than it does with
// atomics alone.
#pragma once

#include "kernels/index_add/slice_update.hpp"

namespace tilewright::detail {

// It checks the index. `input` is as Planes takes it.
void add_by_inverse(const Call& call, const SliceUpdate& update, const std::optional<Tensor>& input);

}  // namespace tilewright::detail
