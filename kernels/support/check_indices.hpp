// Passes over indices, which come before any output changes. On a GPU they do not stop the call, so the
// kernels that follow must still not follow a bad index.
#pragma once

#include "kernels/support/call.hpp"

namespace tilewright::detail {

struct Limit {
  int64_t size;
  std::string_view reason;  // as in "x has {} rows"
};

// The reason "dimension 1 of input has size {}".
inline std::string size_of_dimension(int dim, std::string_view name) {
  return format("dimension {} of {} has size {}", dim, name);
}

struct BoundedIndex {
  MaybeNamed index;
  Limit limit;
};

// That the entries of one or two vectors lie from 0 up to their limits.
void check_indices(const Call& call, const BoundedIndex& first,
                   const std::optional<BoundedIndex>& second = {});

// That `ptr` has an entry, never falls, and stays from 0 to the limit.
void check_pointers(const Call& call, Named ptr, Limit limit);

// The largest entry plus one, or 0. It waits for the call's stream.
int64_t count_indexed(const Call& call, const Tensor& index, std::string_view purpose);

}  // namespace tilewright::detail
