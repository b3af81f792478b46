#include "kernels/messages/function.hpp"

#include "kernels/messages/differentiate.hpp"
#include "kernels/messages/language.hpp"

namespace tilewright::detail::message {
namespace {

Expr input_like(Expr model, DType type) {
  return model->flow->add_distinct(
      {.kind = Kind::Input, .place = model->place, .shape = model->shape, .type = type});
}

}  // namespace

DType common_floats(std::span<const Argument> arguments) {
  std::optional<DType> common;
  for (const Argument& argument : arguments) {
    if (argument.form != Argument::Form::Tensor || !is_floating(argument.tensor->dtype())) continue;
    common = common_type({common.value_or(argument.tensor->dtype())}, {argument.tensor->dtype()});
  }
  return common.value_or(DType::F32);
}

Shape features_of(const Tensor& tensor, Place place) {
  Shape shape = tensor.shape();
  if (place != Place::Shared) shape.erase(0);
  return shape;
}

Function trace_message(Dataflow& flow, const MessageSource& source, std::span<const Argument> arguments) {
  const Tracing tracing(flow);
  Function function;
  std::vector<Binding> bindings;
  for (size_t n = 0; n < arguments.size(); ++n) {
    const ParameterType& parameter = source.parameters[n];
    const Argument& argument = arguments[n];
    Expr& input = function.inputs.emplace_back();
    if (parameter.form == ParameterType::Form::Constant) {
      bindings.push_back({{}, convert_word(argument.word, argument.type, *parameter.type)});
      continue;
    }
    input = flow.add_distinct(parameter.form == ParameterType::Form::Scalar
                                  ? Node{Kind::Scalar}
                                  : Node{.kind = Kind::Input,
                                         .place = parameter.place,
                                         .shape = features_of(*argument.tensor, parameter.place),
                                         .type = argument.tensor->dtype()});
    bindings.push_back({tracing.value_of(input), 0});
  }
  for (const messages::Value& value : source.body(bindings)) {
    const Expr result = tracing.node_of(value.node());
    function.results.push_back(result);
    function.types.push_back(result->kind == Kind::Convert ? result->type : flow.floats());
  }
  return function;
}

Function derive(const Function& function, const Derivative& derivative) {
  Exprs varied;
  for (const int position : derivative.varied) varied.push_back(function.inputs[position]);
  Function derived;
  if (derivative.mode == Derivative::Mode::Reverse) {
    for (size_t n = 0; n < function.results.size(); ++n)
      derived.inputs.push_back(input_like(function.results[n], function.types[n]));
    derived.results = pull_back(function.results, derived.inputs, varied);
    for (const Expr input : varied) derived.types.push_back(input->type);
  } else {
    for (const Expr input : varied) derived.inputs.push_back(input_like(input, input->type));
    derived.results = push_forward(function.results, varied, derived.inputs);
    derived.types = function.types;
  }
  derived.inputs.insert(derived.inputs.end(), function.inputs.begin(), function.inputs.end());
  return derived;
}

}  // namespace tilewright::detail::message
