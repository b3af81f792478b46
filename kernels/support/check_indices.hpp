// Passes over indices, which come before any output changes. On a GPU they do not stop the call, so the
// kernels that follow must still not follow a bad index.
#pragma once

#include "kernels/support/index_errors.hpp"

namespace tilewright::detail {

// That the entries of a vector lie from 0 up to the limit.
void check_indices(const Call& call, Named index, Limit limit);

// That `ptr` is a vector of indices, and has an entry.
void expect_pointer_vector(const Call& call, Named ptr);

// The same, and that it never falls, and stays from 0 to the limit.
void check_pointers(const Call& call, Named ptr, Limit limit);

// The launches of those two. A GPU may check last of all, and then leave NaN in the `result` if that fails.
void launch_index_check(const Stream& stream, ErrorId error_id, const Tensor& index, int64_t limit,
                        const std::optional<Tensor>& result = {});
void launch_pointer_check(const Stream& stream, ErrorId error_id, const Tensor& ptr, int64_t limit,
                          const std::optional<Tensor>& result = {});

// The largest entry plus one, or 0. It waits for the call's stream, and must come before its other launches.
int64_t count_indexed(const Call& call, const Tensor& index, std::string_view purpose);

}  // namespace tilewright::detail
