// Running sums and sorting.
#pragma once

#include <optional>

#include "tilewright/ops/types/sorted.hpp"

namespace tilewright::ops {

struct CumsumOptions {
  bool exclusive = false;  // each sum then stops before its own element
  std::optional<Tensor> out = {};
  std::optional<Stream> stream = {};
};

// The running sums of a vector: i64 for integers and bools, else of its own type.
Tensor cumsum(const Tensor& input, const CumsumOptions& options = {});

struct SortOptions {
  bool descending = false;
  // Integer keys lie from 0 up to this, which saves passes. It is checked.
  std::optional<int64_t> key_limit = {};
  std::optional<Stream> stream = {};
};

// Sorts a vector, and keeps equal keys in their order. NaN counts as the largest, and -0.0 as 0.0.
Sorted sort(const Tensor& keys, const SortOptions& options = {});

}  // namespace tilewright::ops
