#include "kernels/support/call.hpp"

#include <cmath>

#include "kernels/support/overlap.hpp"

namespace tilewright::detail {

Call::Call(std::string_view name, Named first, const std::optional<Stream>& stream, Output output)
    : name_(name),
      first_name_(first.name),
      first_type_(first.tensor.dtype()),
      stream_(stream.value_or(first.tensor.device())),
      target_(tuning::Target::of(stream_.device())),
      output_(output) {
  if (stream_.device() != first.tensor.device()) {
    reject(ErrorKind::Value, "the stream is on {}, but {} is on {}", stream_.device(), first.name,
           first.tensor.device());
  }
  expect_device(first);
  if (!on_gpu() || stream_.on_failure() != OnFailure::Raise) return;  // an operator within another has looked
  raise_earlier_failure(stream_, name);
  stream_ = stream_.with(!poisons() && stream_.is_capturing() ? OnFailure::Trap : OnFailure::Defer);
}

Call::~Call() {
  if (read_) read_->record_use(stream_);
}

void Call::expect_device(Named argument) const {
  if (is_fp8(argument.tensor.dtype()))
    reject(ErrorKind::Type, "{} holds {}, but operators take no floats of 8 bits", argument.name,
           argument.tensor.dtype());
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

void Call::expect_index_vector(Named index) const {
  expect_index(index);
  if (index.tensor.rank() != 1)
    reject(ErrorKind::Value, "{} has shape {}, but must be a vector", index.name, index.tensor.shape());
}

void Call::expect_floats(Named argument) const {
  expect_device(argument);
  if (!is_floating(argument.tensor.dtype()))
    reject(ErrorKind::Type, "{} holds {}, but must hold f32, f64, f16 or bf16", argument.name,
           argument.tensor.dtype());
}

void Call::expect_numbers(Named argument) const {
  expect_device(argument);
  if (argument.tensor.dtype() == DType::Bool)
    reject(ErrorKind::Type, "{} holds bool, but must hold numbers", argument.name);
}

void Call::expect_like(MaybeNamed argument, DType type, const Shape& shape) const {
  if (argument.tensor == nullptr) return;
  const Tensor& tensor = *argument.tensor;
  expect_device({argument.name, tensor});
  if (tensor.dtype() != type && type == first_type_)
    reject(ErrorKind::Type, "{} holds {}, but {} holds {}", argument.name, tensor.dtype(), first_name_, type);
  if (tensor.dtype() != type)
    reject(ErrorKind::Type, "{} holds {}, but must hold {}", argument.name, tensor.dtype(), type);
  if (tensor.shape() != shape)
    reject(ErrorKind::Value, "{} has shape {}, but must have shape {}", argument.name, tensor.shape(), shape);
}

void Call::expect_vector(Named argument) const {
  expect_device(argument);
  if (argument.tensor.rank() != 1)
    reject(ErrorKind::Value, "{} has shape {}, but must have one dimension", argument.name,
           argument.tensor.shape());
}

int Call::expect_dim(std::string_view name, const Shape& shape, int dim) const {
  if (dim < -shape.size() || dim >= shape.size())
    reject(ErrorKind::Index, "dim is {}, but {} has shape {}", dim, name, shape);
  return dim < 0 ? dim + shape.size() : dim;
}

void Call::expect_rows(Named argument) const {
  if (argument.tensor.rank() == 0)
    reject(ErrorKind::Value, "{} has shape [], but must have at least one dimension", argument.name);
}

void Call::expect_size(std::string_view name, int64_t size) const {
  constexpr int64_t kLargest = int64_t{1} << 56;
  if (size < 0) reject(ErrorKind::Value, "{} is {}, but cannot be negative", name, size);
  if (size > kLargest) reject(ErrorKind::Value, "{} is {}, which no memory can hold", name, size);
}

void Call::expect_in_range(std::string_view name, double number, DType type) const {
  if (type != DType::F64 && std::isfinite(number) && std::isinf(static_cast<float>(number)))
    reject(ErrorKind::Value, "{} is {}, which does not fit in f32", name, number);
}

void Call::expect_apart(Named output, Inputs inputs) const {
  if (output.tensor.is_read_only()) reject(ErrorKind::Value, "{} is read-only", output.name);
  if (overlaps_itself(output.tensor)) {
    reject(ErrorKind::Value, "{} overlaps itself: it has shape {} and strides {}", output.name,
           output.tensor.shape(), output.tensor.strides());
  }
  for (const MaybeNamed& input : inputs) {
    if (input.tensor != nullptr && overlap(output.tensor, *input.tensor))
      reject(ErrorKind::Value, "{} overlaps {} in memory", output.name, input.name);
  }
}

void Call::expect_not_capturing(std::string_view what) const {
  if (stream_.is_capturing())
    reject(ErrorKind::Value,
           "{} waits for the device, which cannot be done while the stream is being captured", what);
}

Tensor Call::output(const std::optional<Tensor>& out, DType type, const Shape& shape, Inputs inputs) const {
  if (!out) return result(type, shape);
  expect_like({"out", *out}, type, shape);
  expect_apart({"out", *out}, inputs);
  return *out;
}

}  // namespace tilewright::detail
