// Checks a message and its derivatives against the oracle.
#pragma once

#include "kernels/messages/differentiate.hpp"
#include "tests/support/message_oracle.hpp"

namespace mp = tilewright::messages;

namespace tilewright::testing {

using detail::message::Derivative;
using detail::message::MessageSource;
using detail::message::Place;

class MessageTest : public OperatorTest {
 protected:
  struct Case {
    MessageSource source;
    std::vector<Shape> features;  // of each parameter
    DType type = DType::F64;
    bool is_prepared = true;
    double looser = 100;
  };

  static constexpr uint64_t kSeed = 11;

  template <class Body>
  static MessageSource source_of(Body body) {
    return detail::message::erase_message("message", std::function{body});
  }

  // At each end there are duplicates, a hub, and a node without edges.
  void use_graph(int64_t edges, int64_t sources = 7, int64_t targets = 9) {
    graph_ = {skewed_nodes(edges, sources), skewed_nodes(edges, targets), sources, targets};
  }

  Tensor rows(Place place, Shape features, DType type) {
    if (place != Place::Shared) features.insert(0, graph_.count(place));
    return normal(type, features);
  }

  static detail::MoreArguments erased(const std::vector<Tensor>& tensors) {
    detail::MoreArguments arguments;
    for (const Tensor& tensor : tensors) arguments.push_back(detail::to_argument(tensor));
    return arguments;
  }

  std::vector<Doubles> oracle(const detail::message::Function& function,
                              const std::vector<Tensor>& arguments) const {
    std::vector<Doubles> inputs;
    std::ranges::transform(arguments, std::back_inserter(inputs), doubles_of);
    return evaluate_message(function, graph_, inputs, kSeed);
  }

  std::vector<Tensor> arguments_of(const Case& tried) {
    std::vector<Tensor> arguments;
    for (size_t n = 0; n < tried.features.size(); ++n)
      arguments.push_back(rows(tried.source.parameters[n].place, tried.features[n], tried.type));
    return arguments;
  }

  // Derives `function` for all its inputs, and draws the tensors that this adds.
  void derive_for_all(detail::message::Function& function, Derivative::Mode mode,
                      std::vector<Tensor>& arguments) {
    std::vector<int> all(arguments.size());
    std::iota(all.begin(), all.end(), 0);
    function = derive(function, {mode, all});
    for (size_t n = function.inputs.size() - arguments.size(); n-- > 0;)
      arguments.insert(arguments.begin(),
                       rows(function.inputs[n]->place, function.inputs[n]->shape, function.inputs[n]->type));
  }

  // `steps` has a letter for each derivative in turn: v for vjp, j for jvp, and r for the backward of a
  // record.
  void expect_as_the_oracle(const Case& tried, std::string_view steps, std::vector<Tensor> arguments = {}) {
    if (arguments.empty()) arguments = arguments_of(tried);
    const Tensor index =
        edge_index(graph_.sources, graph_.targets, tried.is_prepared ? DType::I64 : DType::I32);
    const ops::Edges edges =
        tried.is_prepared ? ops::Edges(Graph(index, graph_.num_sources, graph_.num_targets)) : index;
    MessageKernel kernel =
        MessageKernel(tried.source).with({graph_.num_sources, graph_.num_targets, false, kSeed});
    detail::message::Dataflow flow("oracle", tried.type);
    detail::message::Function function = trace_message(flow, tried.source, erased(arguments));
    function.results = set_zero_factors_apart(function.results, static_cast<int>(steps.size()));
    const auto expect_results = [&](const std::vector<Tensor>& found, std::string_view stage) {
      const std::vector<Doubles> expected = oracle(function, arguments);
      ASSERT_EQ(found.size(), expected.size());
      for (size_t n = 0; n < found.size(); ++n) {
        EXPECT_EQ(found[n].dtype(), function.types[n]);
        EXPECT_TRUE(is_close(found[n], expected[n], tried.looser))
            << "result " << n << " after '" << stage << "'";
      }
    };
    if (!steps.starts_with('r')) expect_results(kernel.forward(edges, erased(arguments)), "");
    for (size_t n = 0; n < steps.size(); ++n) {
      std::optional<MessageRecord> record;
      if (steps[n] == 'r')
        expect_results(record.emplace(kernel.record(edges, erased(arguments))).results(), steps.substr(0, n));
      derive_for_all(function, steps[n] == 'j' ? Derivative::Mode::Forward : Derivative::Mode::Reverse,
                     arguments);
      kernel = steps[n] == 'j' ? kernel.jvp() : kernel.vjp();
      if (record) {
        expect_results(
            record->backward({arguments.begin(), arguments.begin() + std::ssize(record->results())}),
            steps.substr(0, n + 1));
      } else if (n + 1 == steps.size() || steps[n + 1] != 'r') {
        expect_results(kernel.forward(edges, erased(arguments)), steps.substr(0, n + 1));
      }
    }
  }

  // A gradient that is 0 in theory, such as that of a shift before a softmax, is the rounding of terms of the
  // order of 1.
  static ::testing::AssertionResult is_close(const Tensor& found, Doubles expected, double looser) {
    Doubles values = doubles_of(found);
    values.push_back(10);
    expected.push_back(10);
    return is_near(from_doubles(values, found.dtype(), {values.size()}, Device::interpreter()), expected,
                   looser);
  }

  MessageGraph graph_;
};

}  // namespace tilewright::testing
