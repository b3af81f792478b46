// A message with its inputs and results, and its derivatives as functions of their own.
#pragma once

#include "kernels/messages/dataflow.hpp"
#include "tilewright/message_kernel.hpp"

namespace tilewright::detail::message {

struct Function {
  Exprs inputs;  // for each argument; null for a constant
  Exprs results;
  std::vector<DType> types;  // of the results
};

struct Derivative {
  enum class Mode : uint8_t { Reverse, Forward };

  Mode mode;
  std::vector<int> varied;  // the positions of the arguments that it is for

  friend auto operator<=>(const Derivative&, const Derivative&) = default;
};

// The type in which the tensors among the arguments meet.
DType common_floats(std::span<const Argument> arguments);

// The shape of a row of a tensor of that place.
Shape features_of(const Tensor& tensor, Place place);

// The arguments must have the forms of the parameters.
Function trace_message(Dataflow& flow, const MessageSource& source, std::span<const Argument> arguments);

// Its first inputs are the cotangents or the tangents, and the others are those of `function`.
Function derive(const Function& function, const Derivative& derivative);

}  // namespace tilewright::detail::message
