// Operators that read or update the slices that an index names.
#pragma once

#include <optional>

#include "tilewright/ops/types/number.hpp"
#include "tilewright/tensor.hpp"

namespace tilewright::ops {

struct IndexAddOptions {
  Number alpha = 1;
  std::optional<Tensor> out = {};
  std::optional<Stream> stream = {};
};

struct IndexAddInPlaceOptions {
  Number alpha = 1;
  std::optional<Stream> stream = {};
};

// A copy of `input`, with alpha times slice i of `source` along `dim` added to slice index[i].
Tensor index_add(const Tensor& input, int dim, const Tensor& index, const Tensor& source,
                 const IndexAddOptions& options = {});

// The same, into `input` itself, which it returns.
Tensor index_add_(const Tensor& input, int dim, const Tensor& index, const Tensor& source,
                  const IndexAddInPlaceOptions& options = {});

struct IndexAddBackwardOptions {
  Number alpha = 1;
  std::optional<Stream> stream = {};
};

struct IndexAddGradients {
  Tensor input;  // `grad` itself
  Tensor source;
};

IndexAddGradients index_add_backward(const Tensor& grad, int dim, const Tensor& index,
                                     const IndexAddBackwardOptions& options = {});

struct IndexSelectOptions {
  std::optional<Tensor> out = {};
  std::optional<Stream> stream = {};
};

// Slice i of the result along `dim` is slice index[i] of `input`.
Tensor index_select(const Tensor& input, int dim, const Tensor& index,
                    const IndexSelectOptions& options = {});

struct IndexSelectBackwardOptions {
  std::optional<Stream> stream = {};
};

Tensor index_select_backward(const Tensor& grad, const Shape& input_shape, int dim, const Tensor& index,
                             const IndexSelectBackwardOptions& options = {});

enum class Arithmetic : uint8_t { Add, Sub, Mul, Div };

// "add", "sub", "mul" or "div".
std::string_view to_string(Arithmetic op);
Arithmetic parse_arithmetic(std::string_view name);

struct SampledOpOptions {
  std::optional<Tensor> left_index = {};  // without one, row e is taken
  std::optional<Tensor> right_index = {};
  Arithmetic op = Arithmetic::Add;
  std::optional<Tensor> out = {};
  std::optional<Stream> stream = {};
};

// Row e of the result is left[left_index[e]] op right[right_index[e]].
Tensor sampled_op(const Tensor& left, const Tensor& right, const SampledOpOptions& options = {});

struct SampledOpBackwardOptions {
  std::optional<Tensor> left_index = {};
  std::optional<Tensor> right_index = {};
  Arithmetic op = Arithmetic::Add;
  std::optional<Stream> stream = {};
};

struct SampledOpGradients {
  Tensor left;
  Tensor right;
};

SampledOpGradients sampled_op_backward(const Tensor& grad, const Tensor& left, const Tensor& right,
                                       const SampledOpBackwardOptions& options = {});

}  // namespace tilewright::ops
