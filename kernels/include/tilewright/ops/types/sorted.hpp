#pragma once

#include "tilewright/tensor.hpp"

namespace tilewright::ops {

struct Sorted {
  Tensor values;
  Tensor indices;  // i64: values[n] is keys[indices[n]]
};

}  // namespace tilewright::ops
