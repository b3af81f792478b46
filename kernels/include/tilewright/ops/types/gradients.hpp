// What the backward of an aggregation gives.
#pragma once

#include <optional>

#include "tilewright/tensor.hpp"

namespace tilewright::ops {

struct MessageGradients {
  std::optional<Tensor> x;
  std::optional<Tensor> edge_weight;
};

}  // namespace tilewright::ops
