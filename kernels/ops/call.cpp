#include "kernels/ops/call.hpp"

#include "kernels/ops/overlap.hpp"

namespace tilewright::detail {

Call::Call(std::string_view name, Named first, const std::optional<Stream>& stream)
    : name_(name), first_name_(first.name), stream_(stream.value_or(first.tensor.device())) {
  if (stream_.device() != first.tensor.device()) {
    reject(ErrorKind::Value, "the stream is on {}, but {} is on {}", stream_.device(), first.name,
           first.tensor.device());
  }
}

void Call::expect_device(Named argument) const {
  if (argument.tensor.device() != stream_.device()) {
    reject(ErrorKind::Value, "{} is on {}, but {} is on {}", argument.name, argument.tensor.device(),
           first_name_, stream_.device());
  }
}

void Call::expect_index(Named index) const {
  expect_device(index);
  const DType type = index.tensor.dtype();
  if (type != DType::I32 && type != DType::I64)
    reject(ErrorKind::Type, "{} holds {}, but must hold i32 or i64", index.name, type);
}

void Call::expect_like(Named argument, DType type, const Shape& shape) const {
  expect_device(argument);
  if (argument.tensor.dtype() != type) {
    reject(ErrorKind::Type, "{} holds {}, but {} holds {}", argument.name, argument.tensor.dtype(),
           first_name_, type);
  }
  if (argument.tensor.shape() != shape) {
    reject(ErrorKind::Value, "{} has shape {}, but must have shape {}", argument.name,
           argument.tensor.shape(), shape);
  }
}

void Call::expect_vector(Named argument) const {
  expect_device(argument);
  if (argument.tensor.rank() != 1)
    reject(ErrorKind::Value, "{} has shape {}, but must have one dimension", argument.name,
           argument.tensor.shape());
}

void Call::expect_apart(Named output, std::initializer_list<Named> inputs) const {
  if (overlaps_itself(output.tensor)) {
    reject(ErrorKind::Value, "{} overlaps itself: it has shape {} and strides {}", output.name,
           output.tensor.shape(), output.tensor.strides());
  }
  for (const Named& input : inputs) {
    if (overlap(output.tensor, input.tensor))
      reject(ErrorKind::Value, "{} overlaps {} in memory", output.name, input.name);
  }
}

}  // namespace tilewright::detail
