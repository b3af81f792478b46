#include "backends/runtime/arguments.hpp"

#include "backends/runtime/lists.hpp"
#include "dsl/trace/tracer.hpp"

namespace tilewright::detail {
namespace {

using Form = Argument::Form;
using Role = ir::Parameter::Role;
using Target = ir::Parameter::Target;

// Checks one argument, and words the error.
struct ArgumentChecker {
  void expect_form(Form form) const {
    constexpr std::array kWords{"a number", "a tensor", "a list of tensors", "a list of integers"};
    if (argument.form == form) return;
    reject(ErrorKind::Type, "is {}, but must be {}{}", kWords[static_cast<size_t>(argument.form)],
           kWords[static_cast<size_t>(form)],
           form == Form::Indices ? "" : format(form == Form::Number ? " of type {}" : " of {}", expected));
  }

  void expect_tensor(Device device, bool of_any_type) const {
    expect_form(Form::Tensor);
    if (argument.tensor->dtype() != expected && !of_any_type) {
      reject(ErrorKind::Type, "is a tensor of {}, but must be one of {}", argument.tensor->dtype(), expected);
    }
    if (argument.tensor->device() != device) {
      reject(ErrorKind::Value, "is on {}, but the launch is on {}", argument.tensor->device(), device);
    }
  }

  // Returns the first of them.
  const Tensor& expect_tensors(Device device, bool of_any_type) const {
    expect_form(Form::Tensors);
    const std::span<const Tensor> tensors = argument.tensors();
    if (tensors.empty()) reject(ErrorKind::Value, "is an empty list, whose rank cannot be known");
    const DType type = of_any_type ? tensors[0].dtype() : expected;
    for (size_t n = 0; n < tensors.size(); ++n) {
      const Tensor& own = tensors[n];
      if (own.dtype() != type)
        reject(ErrorKind::Type, "has a tensor of {} at index {}, but must have only ones of {}", own.dtype(),
               n, type);
      if (own.device() != device)
        reject(ErrorKind::Value, "has a tensor on {} at index {}, but the launch is on {}", own.device(), n,
               device);
      if (own.rank() != tensors[0].rank())
        reject(ErrorKind::Value, "has a tensor of rank {} at index {}, but the first has rank {}", own.rank(),
               n, tensors[0].rank());
    }
    return tensors[0];
  }

  Word number() const {
    expect_form(Form::Number);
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
    fail(kind, "{}: {} {}", kernel.name, ir::describe_argument(kernel.argument_names, position),
         format(pattern, values...));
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
    if (arguments[position].form == Form::Absent) {
      if (!optional) checker.reject(ErrorKind::Type, "is left out, but is not a std::optional parameter");
      bindings_[position] = kAbsent;
    } else if (kind == ParameterKind::Constexpr) {
      bindings_[position] = checker.number();
    } else if (kind == ParameterKind::Scalar) {
      numbers_[position] = checker.number();
      if (is_floating(element))
        write_word(element, &numbers_[position], static_cast<Word>(numbers_[position]));
    } else if (kind == ParameterKind::TensorList) {
      const Tensor& first = checker.expect_tensors(device, converts);
      read_only_ |= uint64_t{std::ranges::any_of(arguments[position].tensors(), &Tensor::is_read_only)}
                    << position;
      table_starts_[position] = table_.size();
      const PackedList list = pack_list(arguments[position].tensors(), first.dtype(), first.rank(), table_);
      std::tie(numbers_[position], ranges_[position], bindings_[position]) =
          std::tie(list.origin, list.hull, list.binding);
    } else if (kind == ParameterKind::IndexList) {
      checker.expect_form(Form::Indices);
      table_starts_[position] = table_.size();
      table_.insert(table_.end(), arguments[position].indices,
                    arguments[position].indices + arguments[position].word);
      bindings_[position] = tensor_binding(DType::I64, 1, 1);
    } else {
      checker.expect_tensor(device, converts);
      const Tensor& tensor = *arguments[position].tensor;
      read_only_ |= uint64_t{tensor.is_read_only()} << position;
      ranges_[position] = byte_range(tensor);
      bindings_[position] = kind == ParameterKind::View ? binding_of(tensor) : tensor_binding(tensor.dtype());
    }
  }
}

std::vector<Word> BoundArguments::general_bindings(const KernelSource& kernel) const {
  std::vector<Word> general(bindings_.begin(), bindings_.begin() + static_cast<int64_t>(count_));
  for (size_t position = 0; position < count_; ++position) {
    const ParameterKind kind = kernel.parameters[position].kind;
    Word& binding = general[position];
    if ((kind == ParameterKind::View || kind == ParameterKind::TensorList) && binding != kAbsent)
      binding = tensor_binding(tensor_type(binding), view_rank(binding));
  }
  return general;
}

std::span<uint64_t> BoundArguments::pack(std::span<const ir::Parameter> parameters, const int64_t* table) {
  static_assert(std::endian::native == std::endian::little);
  for (size_t n = 0; n < parameters.size(); ++n) {
    const auto [role, element, position, dim, target] = parameters[n];
    const Argument& argument = arguments_[position];
    if (role == Role::Scalar || target == Target::TensorList) {
      packed_[n] = numbers_[position];
    } else if (role == Role::Pointer) {
      packed_[n] = reinterpret_cast<uintptr_t>(target == Target::Table ? table + table_starts_[position]
                                                                       : argument.tensor->data());
    } else if (role == Role::Size) {
      packed_[n] = argument.form == Form::Tensor ? argument.tensor->shape()[dim] : argument.word;
    } else {
      packed_[n] = argument.tensor->strides()[dim];
    }
  }
  return {packed_.data(), parameters.size()};
}

}  // namespace tilewright::detail
