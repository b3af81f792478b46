#include "backends/runtime/arguments.hpp"

#include "dsl/trace/tracer.hpp"

namespace tilewright::detail {
namespace {

// Checks one argument, and words the error.
struct ArgumentChecker {
  void expect_tensor(Device device, bool of_any_type) const {
    if (argument.tensor == nullptr)
      reject(ErrorKind::Type, "is a number, but must be a tensor of {}", expected);
    if (argument.type != expected && !of_any_type) {
      reject(ErrorKind::Type, "is a tensor of {}, but must be one of {}", argument.type, expected);
    }
    if (argument.tensor->device() != device) {
      reject(ErrorKind::Value, "is on {}, but the launch is on {}", argument.tensor->device(), device);
    }
  }

  Word number() const {
    if (argument.tensor != nullptr)
      reject(ErrorKind::Type, "is a tensor, but must be a number of type {}", expected);
    if (argument.type == expected || (expected == DType::I64 && is_signed_integer(argument.type)))
      return argument.word;
    if (is_floating(expected)) return convert_word(argument.word, argument.type, expected);
    if (is_floating(argument.type)) reject(ErrorKind::Type, "is a float, but must be of type {}", expected);
    if (!is_representable(argument.word, argument.type, expected)) {
      reject(ErrorKind::Value, "is {}, which does not fit in {}", word_text(argument.type, argument.word),
             expected);
    }
    return argument.word;
  }

  template <class... Values>
  [[noreturn]] void reject(ErrorKind kind, std::string_view pattern, const Values&... values) const {
    fail(kind, "{}: argument {} {}", kernel.name, position + 1, format(pattern, values...));
  }

  const KernelSource& kernel;
  size_t position;
  const Argument& argument;
  DType expected;
};

// Only the last stride of 1 counts. Another comes from a size that happens to be 1, as in a batch of one.
Word binding_of(const Tensor& view) {
  for (int dim = view.rank() - 1; dim >= 0; --dim) {
    if (view.strides()[dim] == 1) return tensor_binding(view.dtype(), view.rank(), 1U << dim);
  }
  return tensor_binding(view.dtype(), view.rank(), 0);
}

}  // namespace

BoundArguments::BoundArguments(const KernelSource& kernel, Device device, std::span<const Argument> arguments)
    : arguments_(arguments), count_(arguments.size()) {
  if (count_ != kernel.parameters.size()) {
    fail(ErrorKind::Type, "{}: takes {} arguments, but {} were given", kernel.name, kernel.parameters.size(),
         count_);
  }
  if (count_ > kMaxArguments) {
    fail(ErrorKind::Kernel, "{}: has {} parameters, but the limit is {}", kernel.name, count_, kMaxArguments);
  }
  for (size_t position = 0; position < count_; ++position) {
    const auto [kind, element, converts, optional] = kernel.parameters[position];
    const ArgumentChecker checker{kernel, position, arguments[position], element};
    bindings_[position] = 0;
    ranges_[position] = {};
    if (arguments[position].is_absent) {
      if (!optional) checker.reject(ErrorKind::Type, "is left out, but is not a std::optional parameter");
      bindings_[position] = kAbsent;
    } else if (kind == ParameterKind::Constexpr) {
      bindings_[position] = checker.number();
    } else if (kind == ParameterKind::Scalar) {
      numbers_[position] = checker.number();
      if (is_floating(element))
        write_word(element, &numbers_[position], static_cast<Word>(numbers_[position]));
    } else {
      checker.expect_tensor(device, converts);
      const Tensor& tensor = *arguments[position].tensor;
      ranges_[position] = byte_range(tensor);
      bindings_[position] = kind == ParameterKind::View ? binding_of(tensor) : tensor_binding(tensor.dtype());
    }
  }
}

std::span<uint64_t> BoundArguments::pack(std::span<const ir::Parameter> parameters) {
  static_assert(std::endian::native == std::endian::little);
  for (size_t n = 0; n < parameters.size(); ++n) {
    const ir::Parameter& parameter = parameters[n];
    const Tensor* tensor = arguments_[parameter.position].tensor;
    switch (parameter.role) {
      case ir::Parameter::Role::Scalar: packed_[n] = numbers_[parameter.position]; break;
      case ir::Parameter::Role::Pointer: packed_[n] = reinterpret_cast<uintptr_t>(tensor->data()); break;
      case ir::Parameter::Role::Size: packed_[n] = tensor->shape()[parameter.dim]; break;
      case ir::Parameter::Role::Stride: packed_[n] = tensor->strides()[parameter.dim]; break;
    }
  }
  return {packed_.data(), parameters.size()};
}

}  // namespace tilewright::detail
