// Calls of each operator with each choice of options that leads to other kernels.
#pragma once

#include <string_view>
#include <vector>

#include "tilewright/tensor.hpp"

namespace tilewright::detail {

// The inputs of such calls. All of them are zeros.
struct SampleInputs {
  Tensor numbers(const Shape& shape) const { return zeros(type, shape); }
  Tensor indices(const Shape& shape) const { return zeros(index_type, shape); }
  Tensor zeros(DType of, const Shape& shape) const;

  Device device;
  DType type;
  DType index_type;
  int64_t width;
  int64_t nodes = 4;
  int64_t edges = 8;
  int64_t offset = 0;  // of each tensor in its allocation
  int64_t step = 1;    // between its elements
};

std::vector<std::string_view> sampled_operators();

void call_operator(std::string_view name, const SampleInputs& inputs);

// On a shape-generic target, this reaches all kernels that the operator has for these types.
void sample_operator(std::string_view name, Device device, DType type, DType index_type);

}  // namespace tilewright::detail
