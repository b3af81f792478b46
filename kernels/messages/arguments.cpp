#include "kernels/messages/arguments.hpp"

#include "kernels/edges/graph.hpp"
#include "kernels/messages/evaluator.hpp"
#include "kernels/support/rows.hpp"

namespace tilewright::detail::message {
namespace {

using Form = ParameterType::Form;

// As the user counts them, after the edges.
std::string name_at(size_t position) { return format("argument {}", position + 1); }

const Tensor& expect_tensor(const Call& call, std::span<const Argument> arguments, size_t position) {
  if (arguments[position].form != Argument::Form::Tensor)
    call.reject(ErrorKind::Type, "{} must be a tensor", name_at(position));
  return *arguments[position].tensor;
}

void check_tensor(const Call& call, const ParameterType& parameter, Named given) {
  const Tensor& tensor = given.tensor;
  if (!parameter.type) call.expect_floats(given);
  if (parameter.type && tensor.dtype() != *parameter.type)
    call.reject(ErrorKind::Type, "{} holds {}, but the message takes {}", given.name, tensor.dtype(),
                *parameter.type);
  if (parameter.place != Place::Shared) call.expect_rows(given);
  const Shape features = features_of(tensor, parameter.place);
  if (features.size() > kMaxFeatureRank || features.product() == 0) {
    call.reject(ErrorKind::Value,
                "{} has features of shape {}, but they may have up to {} axes, none of them empty",
                given.name, features, kMaxFeatureRank);
  }
}

void check_number(const Call& call, const ParameterType& parameter, const Argument& argument,
                  const std::string& name) {
  if (argument.form != Argument::Form::Number) call.reject(ErrorKind::Type, "{} must be a number", name);
  if (parameter.form == Form::Scalar || is_floating(*parameter.type)) return;
  if (is_floating(argument.type) || !is_representable(argument.word, argument.type, *parameter.type))
    call.reject(ErrorKind::Value, "{} is {}, which does not fit in {}", name,
                word_text(argument.type, argument.word), *parameter.type);
}

// A number of nodes, and the sentence that says where it comes from.
struct NodeCount {
  int64_t size;
  std::string reason;
};

std::optional<NodeCount> count_nodes(const Call& call, const ops::Edges& edges, const Exprs& inputs,
                                     std::span<const Argument> arguments, Place end,
                                     std::optional<int64_t> option) {
  if (option) {
    call.expect_size(format("num_{}s", end), *option);
    return NodeCount{*option, format("num_{}s is {}", end)};
  }
  for (size_t n = 0; n < inputs.size(); ++n) {
    if (inputs[n] && inputs[n]->place == end && arguments[n].tensor->rank() > 0)
      return NodeCount{arguments[n].tensor->size(0), format("{} has {} rows", name_at(n))};
  }
  const Graph* graph = edges.graph();
  if (graph == nullptr) return std::nullopt;
  return NodeCount{end == Place::Source ? graph->num_sources() : graph->num_targets(), ""};
}

}  // namespace

void check_parameters(const Call& call, const MessageSource& source, std::span<const Argument> arguments,
                      size_t first) {
  if (arguments.size() != first + source.parameters.size())
    call.reject(ErrorKind::Value, "takes {} arguments after the edges, but was given {}",
                first + source.parameters.size(), arguments.size());
  for (size_t n = 0; n < arguments.size(); ++n) {
    if (n < first) {
      expect_tensor(call, arguments, n);
    } else if (const ParameterType& parameter = source.parameters[n - first];
               parameter.form == Form::Tensor) {
      check_tensor(call, parameter, {name_at(n), expect_tensor(call, arguments, n)});
    } else {
      check_number(call, parameter, arguments[n], name_at(n));
    }
  }
}

std::vector<int64_t> signature_of(const MessageSource& source, std::span<const Argument> arguments) {
  std::vector<int64_t> words;
  for (size_t n = 0; n < arguments.size(); ++n) {
    const ParameterType& parameter = source.parameters[n];
    if (parameter.form == Form::Constant)
      words.push_back(convert_word(arguments[n].word, arguments[n].type, *parameter.type));
    if (parameter.form != Form::Tensor) continue;
    const Shape features = features_of(*arguments[n].tensor, parameter.place);
    words.insert(words.end(), {static_cast<int64_t>(arguments[n].tensor->dtype()), features.size()});
    words.insert(words.end(), features.begin(), features.end());
  }
  return words;
}

EdgeSet take_arguments(const Call& call, const ops::Edges& edges, const Exprs& inputs,
                       std::span<const Argument> arguments, const MessageOptions& options) {
  const std::optional sources =
      count_nodes(call, edges, inputs, arguments, Place::Source, options.num_sources);
  const std::optional targets =
      count_nodes(call, edges, inputs, arguments, Place::Target, options.num_targets);
  if (!sources && !targets)
    call.reject(ErrorKind::Value,
                "no tensor has a row for each node, so it needs a Graph, num_sources or num_targets");
  const NodeCount& of_sources = sources ? *sources : *targets;
  const NodeCount& of_targets = targets ? *targets : *sources;
  const Limit source_limit{of_sources.size, of_sources.reason};
  const Limit target_limit{of_targets.size, of_targets.reason};
  EdgeSet taken = take_edges(call, edges, source_limit, target_limit);
  const Execution sizes{call, taken};
  for (size_t n = 0; n < inputs.size(); ++n) {
    const Expr x = inputs[n];
    if (!x || x->kind != Kind::Input) continue;
    const Tensor& tensor = *arguments[n].tensor;
    const std::string name = name_at(n);
    if (x->place != Place::Shared && tensor.rank() > 0 && tensor.size(0) != sizes.count(x->place))
      call.reject(ErrorKind::Value, "{} has {} rows, but there are {} {}s", name, tensor.size(0),
                  sizes.count(x->place), x->place);
    call.expect_like({name, tensor}, x->type,
                     x->place == Place::Shared ? x->shape : with_rows(sizes.count(x->place), x->shape));
  }
  check_edges(call, taken, source_limit, target_limit);
  return taken;
}

void bind_arguments(Execution& run, const Exprs& inputs, std::span<const Argument> arguments) {
  for (size_t n = 0; n < inputs.size(); ++n) {
    if (!inputs[n]) continue;
    if (inputs[n]->kind == Kind::Scalar) {
      run.scalars[inputs[n]] = arguments[n];
      continue;
    }
    Tensor tensor = *arguments[n].tensor;
    if (inputs[n]->place == Place::Shared) {
      tensor = Tensor::wrap(tensor.data(), tensor.dtype(), with_rows(1, tensor.shape()),
                            with_rows(0, tensor.strides()), tensor.device());
    }
    run.tensors.emplace(inputs[n], as_rows(run.call, tensor));
  }
}

}  // namespace tilewright::detail::message
