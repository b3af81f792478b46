// The seed of an operator that draws random numbers: a part from the host, and perhaps one that the device
// holds.
#pragma once

#include "kernels/support/call.hpp"

namespace tilewright::detail {

struct Seed {
  uint64_t value = 0;
  std::optional<Tensor> offset = {};
};

// What the caller has given. Without either part the seed is new for each call, and in each replay of one
// that is captured.
Seed take_seed(const Call& call, std::optional<uint64_t> value, const std::optional<Tensor>& offset);

inline void expect_offset(const Call& call, const std::optional<Tensor>& offset) {
  call.expect_like({"rng_offset", offset}, DType::I64, {1});
}

inline tl::Scalar<uint64_t> whole_seed(const tl::Scalar<uint64_t>& seed,
                                       const std::optional<Indices>& offset) {
  return offset ? tl::Scalar<uint64_t>(seed + tl::cast<uint64_t>(tl::load(offset->data()))) : seed;
}

}  // namespace tilewright::detail
