// What an operator says about a bad index. A check's text is fixed in the trace, so kernels that serve
// several operators take it as a Constexpr.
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

// Equal messages have one id.
enum class ErrorId : int32_t { None };  // NOLINT(performance-enum-size): the other values have no names.

ErrorId error_id_of(const Call& call, std::string_view index, const Limit& limit);

// In a kernel: that these entries of a vector, where they exist, lie from 0 up to the limit.
void expect_indices(ErrorId error_id, const Indices& index, const tl::Tile<int64_t, 1>& entry,
                    const tl::Scalar<int64_t>& limit);

// That they never fall, and lie from 0 to the limit, which is included.
void expect_pointers(ErrorId error_id, const Indices& ptr, const tl::Tile<int64_t, 1>& entry,
                     const tl::Scalar<int64_t>& limit);

// Where those two checks would fail.
tl::Tile<bool, 1> are_bad_indices(const Indices& index, const tl::Tile<int64_t, 1>& entry,
                                  const tl::Scalar<int64_t>& limit);
tl::Tile<bool, 1> are_bad_pointers(const Indices& ptr, const tl::Tile<int64_t, 1>& entry,
                                   const tl::Scalar<int64_t>& limit);

}  // namespace tilewright::detail
