#pragma once

#include <optional>

#include "tilewright/tensor.hpp"

namespace tilewright::ops {

struct GroupNormOptions {
  std::optional<Tensor> weight = {};  // [channels], of x's type
  std::optional<Tensor> bias = {};
  double eps = 1e-5;
  std::optional<Tensor> out = {};
  std::optional<Stream> stream = {};
};

// Normalises each group of channels in each sample of `x`, which is [samples, channels, ...]. The result is
// channels-last if `x` is, and else contiguous.
Tensor group_norm(const Tensor& x, int64_t num_groups, const GroupNormOptions& options = {});

struct GroupNormBackwardOptions {
  std::optional<Tensor> weight = {};
  double eps = 1e-5;
  std::optional<Stream> stream = {};
};

// Without a weight, they are those at a weight of 1.
struct GroupNormGradients {
  Tensor x;
  Tensor weight;
  Tensor bias;
};

GroupNormGradients group_norm_backward(const Tensor& grad, const Tensor& x, int64_t num_groups,
                                       const GroupNormBackwardOptions& options = {});

}  // namespace tilewright::ops
