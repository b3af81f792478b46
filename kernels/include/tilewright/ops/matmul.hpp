// Many matrix products in one launch. Operands may have any strides. 16-bit floats are added up in f32.
#pragma once

#include <optional>
#include <vector>

#include "tilewright/tensor.hpp"

namespace tilewright::ops {

struct SegmentMatmulOptions {
  std::optional<Tensor> bias = {};  // [groups, N]
  bool allow_tf32 = false;  // lets a GPU cut f32 operands to 11 significant bits, for its tensor cores
  std::optional<Tensor> out = {};
  std::optional<Stream> stream = {};
};

// Rows ptr[g] up to ptr[g + 1] of `inputs`, [rows, K], times other[g], [K, N], plus bias[g]. Rows outside
// every segment give 0.
Tensor segment_matmul(const Tensor& inputs, const Tensor& ptr, const Tensor& other,
                      const SegmentMatmulOptions& options = {});

struct SegmentMatmulBackwardOptions {
  bool needs_inputs = true;
  bool needs_other = true;
  bool needs_bias = false;
  bool allow_tf32 = false;
  std::optional<Stream> stream = {};
};

// Each is there if it was asked for.
struct SegmentMatmulGradients {
  std::optional<Tensor> inputs;
  std::optional<Tensor> other;
  std::optional<Tensor> bias;
};

SegmentMatmulGradients segment_matmul_backward(const Tensor& grad, const Tensor& inputs, const Tensor& ptr,
                                               const Tensor& other,
                                               const SegmentMatmulBackwardOptions& options = {});

struct GroupedMatmulOptions {
  std::vector<Tensor> biases = {};  // none, or a vector for each group
  bool allow_tf32 = false;
  std::optional<Stream> stream = {};
};

// inputs[g] times others[g], plus biases[g]. The results are contiguous, and share one allocation.
std::vector<Tensor> grouped_matmul(const std::vector<Tensor>& inputs, const std::vector<Tensor>& others,
                                   const GroupedMatmulOptions& options = {});

struct GroupedMatmulBackwardOptions {
  bool needs_inputs = true;
  bool needs_others = true;
  bool needs_biases = false;
  bool allow_tf32 = false;
  std::optional<Stream> stream = {};
};

// Each is empty unless it was asked for.
struct GroupedMatmulGradients {
  std::vector<Tensor> inputs;
  std::vector<Tensor> others;
  std::vector<Tensor> biases;
};

GroupedMatmulGradients grouped_matmul_backward(const std::vector<Tensor>& grads,
                                               const std::vector<Tensor>& inputs,
                                               const std::vector<Tensor>& others,
                                               const GroupedMatmulBackwardOptions& options = {});

}  // namespace tilewright::ops
