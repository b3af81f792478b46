#include "messages.hpp"

#include <nanobind/stl/tuple.h>

#include <map>

#include "operators.hpp"
#include "tilewright/detail/format.hpp"

namespace tilewright::python {
namespace {

namespace mp = messages;
namespace ir = tilewright::detail::message;
using tilewright::detail::MoreArguments;

// The operation, the earlier instructions that are its operands, and its attributes.
using Instruction = std::tuple<std::string, std::vector<int>, std::vector<double>>;

// One instruction, while it is traced.
struct Traced {
  const mp::Operand& operator[](size_t n) const { return operands.at(n); }
  int integer(size_t n) const { return static_cast<int>(attributes.at(n)); }
  mp::End end() const { return static_cast<mp::End>(integer(0)); }
  Shape shape() const { return std::vector<int64_t>(attributes.begin(), attributes.end()); }

  std::vector<mp::Operand> operands;
  const std::vector<double>& attributes;
  std::span<const ir::Binding> arguments;
};

mp::Value elementwise(std::string_view name, const Traced& x) {
  using tilewright::detail::kOps;
  const auto* const found = std::ranges::find(kOps, name, &tilewright::detail::OpInfo::name);
  if (found == kOps.end())
    tilewright::detail::fail(ErrorKind::Internal, "a message has no operation {}", name);
  const auto op = static_cast<tilewright::detail::Op>(found - kOps.begin());
  if (found->arity == 1) return ir::elementwise(op, {x[0]});
  return found->arity == 2 ? ir::elementwise(op, {x[0], x[1]}) : ir::elementwise(op, {x[0], x[1], x[2]});
}

mp::Operand trace(std::string_view name, const Traced& instruction) {
#define OPERATION(name, result)                                  \
  {                                                              \
    #name, [](const Traced& x) -> mp::Operand { return result; } \
  }
  static const std::map<std::string_view, mp::Operand (*)(const Traced&)> operations{
      OPERATION(tensor, mp::Value(x.arguments[x.integer(0)].node)),
      OPERATION(number, mp::Value(x.arguments.end()[-1 - x.integer(0)].node)),
      OPERATION(constant, x.attributes.at(0)),
      OPERATION(place, ir::declared(x[0], static_cast<ir::Place>(x.integer(0)), std::nullopt)),
      OPERATION(bool, mp::cast<bool>(x[0])),
      OPERATION(float16, mp::cast<f16>(x[0])),
      OPERATION(bfloat16, mp::cast<bf16>(x[0])),
      OPERATION(float32, mp::cast<float>(x[0])),
      OPERATION(float64, mp::cast<double>(x[0])),
      OPERATION(detach, mp::detach(x[0])),
      OPERATION(relu, mp::relu(x[0])),
      OPERATION(elu, mp::elu(x[0])),
      OPERATION(silu, mp::silu(x[0])),
      OPERATION(gelu, mp::gelu(x[0])),
      OPERATION(softplus, mp::softplus(x[0])),
      OPERATION(sum, mp::sum(x[0], x.integer(0), mp::keep_dims)),
      OPERATION(amin, mp::min(x[0], x.integer(0), mp::keep_dims)),
      OPERATION(amax, mp::max(x[0], x.integer(0), mp::keep_dims)),
      OPERATION(reshape, mp::reshape(x[0], x.shape())),
      OPERATION(broadcast, mp::broadcast_to(x[0], x.shape())),
      OPERATION(transpose, mp::trans(x[0])),
      OPERATION(slice, mp::slice(x[0], x.integer(0), x.integer(1), x.integer(2))),
      OPERATION(cat, mp::cat(x.operands, x.integer(0))),
      OPERATION(matmul, mp::matmul(x[0], x[1])),
      OPERATION(degree, mp::degree(x.end())),
      OPERATION(aggregate_sum, mp::aggregate(x[0], mp::Reduce::Sum, x.end())),
      OPERATION(aggregate_prod, mp::aggregate(x[0], mp::Reduce::Mul, x.end())),
      OPERATION(aggregate_amin, mp::aggregate(x[0], mp::Reduce::Min, x.end())),
      OPERATION(aggregate_amax, mp::aggregate(x[0], mp::Reduce::Max, x.end())),
  };
#undef OPERATION
  const auto found = operations.find(name);
  return found != operations.end() ? found->second(instruction) : elementwise(name, instruction);
}

MessageKernel make_message(const std::vector<Instruction>& instructions, const std::vector<int>& results) {
  using Form = ir::ParameterType::Form;
  std::vector<ir::ParameterType> parameters;
  size_t numbers = 0;
  for (const auto& [name, operands, attributes] : instructions) {
    if (name == "number") ++numbers;
    if (name != "tensor") continue;
    const Traced x{{}, attributes, {}};
    parameters.resize(std::max<size_t>(parameters.size(), x.integer(0) + 1));
    parameters[x.integer(0)] = {Form::Tensor, static_cast<ir::Place>(x.integer(1)),
                                x.integer(2) != 0 ? std::optional(DType::Bool) : std::nullopt};
  }
  parameters.insert(parameters.end(), numbers, {Form::Scalar});
  const auto body = [instructions, results](std::span<const ir::Binding> arguments) {
    std::vector<mp::Operand> values;
    for (const auto& [name, operands, attributes] : instructions) {
      Traced instruction{{}, attributes, arguments};
      for (const int operand : operands) instruction.operands.push_back(values.at(operand));
      values.push_back(trace(name, instruction));
    }
    std::vector<mp::Value> returned;
    returned.reserve(results.size());
    for (const int result : results) returned.push_back(std::get<mp::Value>(values.at(result).value));
    return returned;
  };
  return MessageKernel({"fused", parameters, static_cast<int>(results.size()), body});
}

// The numbers of sources and targets, and whether products may use tf32.
using Settings = const std::tuple<int64_t, int64_t, bool>&;
using Numbers = const std::vector<double>&;

MessageKernel configured(const MessageKernel* message, const Stream& stream, Settings settings) {
  const auto [sources, targets, allow_tf32] = settings;
  return message->with(
      {.num_sources = sources, .num_targets = targets, .allow_tf32 = allow_tf32, .stream = stream});
}

// The numbers count from the end, so that a message can be given more tensors.
MoreArguments joined(Arrays tensors, Numbers numbers) {
  MoreArguments all;
  for (const Tensor& tensor : tensors) all.push_back(tilewright::detail::to_argument(tensor));
  for (size_t n = numbers.size(); n-- > 0;) all.push_back(tilewright::detail::to_argument(numbers[n]));
  return all;
}

std::vector<Tensor> run_message(const Stream& stream, const MessageKernel* message, Array edge_index,
                                Settings settings, Arrays tensors, Numbers numbers) {
  return configured(message, stream, settings).forward(edges_of(edge_index), joined(tensors, numbers));
}

auto record_message(const Stream& stream, const MessageKernel* message, Array edge_index, Settings settings,
                    Arrays tensors, Numbers numbers) {
  const MessageRecord pass =
      configured(message, stream, settings).record(edges_of(edge_index), joined(tensors, numbers));
  return std::tuple(pass.results(), pass.residuals());
}

std::vector<Tensor> message_backward(const Stream& stream, const MessageKernel* message, Array edge_index,
                                     Settings settings, Arrays tensors, Numbers numbers, Arrays residuals,
                                     Arrays grads) {
  return configured(message, stream, settings)
      .backward_from(residuals, grads, edges_of(edge_index), joined(tensors, numbers));
}

}  // namespace

void define_messages(nanobind::module_& module) {
  // Caches and autograd's graphs may hold messages until the process ends.
  nanobind::set_leak_warnings(false);
  nanobind::class_<MessageKernel>(module, "Message")
      .def("with_respect_to", &MessageKernel::with_respect_to)
      .def("vjp", &MessageKernel::vjp);
  module.def("make_message", make_message);
  def(module, "run_message", run_message, "message", "edge_index", "settings", "tensors", "numbers");
  def(module, "record_message", record_message, "message", "edge_index", "settings", "tensors", "numbers");
  def(module, "message_backward", message_backward, "message", "edge_index", "settings", "tensors", "numbers",
      "residuals", "grads");
}

}  // namespace tilewright::python
