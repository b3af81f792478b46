// A message function, fused with its gathers and reductions, and its derivatives.
#pragma once

#include <tuple>

#include "tilewright/kernel.hpp"
#include "tilewright/messages.hpp"
#include "tilewright/ops/types/graph.hpp"

namespace tilewright {

struct MessageOptions {
  // Without a Graph, where no tensor has a row for each of them. By default, as many as at the other end.
  std::optional<int64_t> num_sources = {};
  std::optional<int64_t> num_targets = {};
  bool allow_tf32 = false;  // in products of f32 with a Parameter
  // Of dropout. A derivative that is called by itself needs the seed of its forward.
  std::optional<uint64_t> rng_seed = {};
  std::optional<Tensor> rng_offset = {};
  std::optional<Stream> stream = {};
};

namespace detail::message {

class KernelState;
struct Recording;

struct ParameterType {
  enum class Form : uint8_t { Tensor, Scalar, Constant };

  Form form;
  Place place = Place::Shared;
  std::optional<DType> type = {};
};

// What a message gets for a parameter while it is traced: a node, or a constant of the parameter's type.
struct Binding {
  Value node;
  Word constant;
};

// A message with its C++ types erased.
struct MessageSource {
  std::string name;
  std::vector<ParameterType> parameters;
  int results;
  std::function<std::vector<messages::Value>(std::span<const Binding>)> body;
};

template <class P>
struct Parameter {
  static_assert(Element<Underlying<P>>,
                "tilewright: a message's parameters are mp::Source<T>, mp::Target<T>, mp::Edge<T>, "
                "mp::Parameter<T>, mp::Scalar or C++ numbers");
  static constexpr ParameterType type{ParameterType::Form::Constant, Place::Shared, dtype_of<Underlying<P>>};
  static P bind(const Binding& given) {
    if constexpr (std::floating_point<P>) {
      return static_cast<P>(real_of(given.constant));
    } else {
      return static_cast<P>(given.constant);
    }
  }
};

template <Place Where, class T>
struct Parameter<Placed<Where, T>> {
  static constexpr ParameterType type{ParameterType::Form::Tensor, Where, kDeclaredType<T>};
  static Placed<Where, T> bind(const Binding& given) { return Placed<Where, T>(given.node); }
};

template <>
struct Parameter<messages::Scalar> {
  static constexpr ParameterType type{ParameterType::Form::Scalar};
  static messages::Scalar bind(const Binding& given) { return messages::Scalar(given.node); }
};

template <class Result>
auto as_tuple(const Result& result) {
  if constexpr (std::derived_from<Result, messages::Value>) {
    return std::tuple(result);
  } else {
    static_assert(
        requires { std::tuple_size<Result>::value; },
        "tilewright: a message returns a value, or a tuple of values");
    return result;
  }
}

template <class Result, class... Parameters>
MessageSource erase_message(std::string name, std::function<Result(Parameters...)> body) {
  const auto call = [body = std::move(body)]<size_t... Positions>(std::span<const Binding> given,
                                                                  std::index_sequence<Positions...>) {
    return std::apply([](const auto&... results) { return std::vector<messages::Value>{results...}; },
                      as_tuple(body(Parameter<std::remove_cvref_t<Parameters>>::bind(given[Positions])...)));
  };
  return {std::move(name),
          {Parameter<std::remove_cvref_t<Parameters>>::type...},
          std::tuple_size_v<decltype(as_tuple(std::declval<Result>()))>,
          [call](std::span<const Binding> given) {
            return call(given, std::index_sequence_for<Parameters...>{});
          }};
}

}  // namespace detail::message

// A forward that has kept what its backward needs: the sorted edges, the seed, and some rows for each node.
// It shares the arguments, which must not change meanwhile.
class MessageRecord {
 public:
  const std::vector<Tensor>& results() const;
  // The only one.
  const Tensor& result() const;
  // The rows that it has kept, which MessageKernel::backward_from takes.
  std::vector<Tensor> residuals() const;

  // Takes the gradient of each result, and gives that of each tensor.
  std::vector<Tensor> backward(const std::vector<Tensor>& grads,
                               const std::optional<Stream>& stream = {}) const;
  std::vector<Tensor> backward(const Tensor& grad, const std::optional<Stream>& stream = {}) const {
    return backward(std::vector{grad}, stream);
  }

 private:
  friend class MessageKernel;

  explicit MessageRecord(std::shared_ptr<const detail::message::Recording> recording)
      : recording_(std::move(recording)) {}

  std::shared_ptr<const detail::message::Recording> recording_;
};

// A lambda in the language of messages.hpp. It is traced and compiled on first use, for each device, type and
// shape of features. Copies share those results, and any thread may call it. A call takes the edges, and then
// a Tensor or a number for each parameter.
class MessageKernel {
 public:
  template <class Body>
  MessageKernel(std::string name, Body body)
      : MessageKernel(detail::message::erase_message(std::move(name), std::function{std::move(body)})) {}
  explicit MessageKernel(detail::message::MessageSource source);

  const std::string& name() const;

  // The same message, to be called with other options.
  MessageKernel with(const MessageOptions& options) const;
  // The same message, whose derivatives are for the arguments at these positions alone, counted from 0.
  MessageKernel with_respect_to(const std::vector<int>& positions) const;

  // Gives the only result.
  template <class... Arguments>
  Tensor operator()(const ops::Edges& edges, const Arguments&... arguments) const {
    expect_one_result();
    return forward(edges, arguments...).front();
  }

  template <class... Arguments>
  std::vector<Tensor> forward(const ops::Edges& edges, const Arguments&... arguments) const {
    return forward_erased(edges, detail::to_arguments(arguments...));
  }

  // Takes the gradient of each result, and gives that of each tensor. It computes again what it needs of the
  // forward, which `record` saves.
  template <class... Arguments>
  std::vector<Tensor> backward(const std::vector<Tensor>& grads, const ops::Edges& edges,
                               const Arguments&... arguments) const {
    return backward_erased(grads, edges, detail::to_arguments(arguments...));
  }

  template <class... Arguments>
  std::vector<Tensor> backward(const Tensor& grad, const ops::Edges& edges,
                               const Arguments&... arguments) const {
    return backward(std::vector{grad}, edges, arguments...);
  }

  template <class... Arguments>
  MessageRecord record(const ops::Edges& edges, const Arguments&... arguments) const {
    return record_erased(edges, detail::to_arguments(arguments...));
  }

  // The backward of a record with these residuals, edges and arguments, for a caller that keeps those itself.
  template <class... Arguments>
  std::vector<Tensor> backward_from(const std::vector<Tensor>& residuals, const std::vector<Tensor>& grads,
                                    const ops::Edges& edges, const Arguments&... arguments) const {
    return backward_from_erased(residuals, grads, edges, detail::to_arguments(arguments...));
  }

  // The backward as a message of its own. It takes the gradient of each result, and then this one's
  // arguments.
  MessageKernel vjp() const { return derived(true); }
  // Forward mode. It takes a tangent for each tensor, and then this one's arguments, and gives the tangent of
  // each result.
  MessageKernel jvp() const { return derived(false); }

  // Whether a call with these arguments has dropout, and so uses a seed. It compiles and runs nothing.
  template <class... Arguments>
  bool draws_random_numbers(const ops::Edges& edges, const Arguments&... arguments) const {
    return draws_random_numbers_erased(edges, detail::to_arguments(arguments...));
  }

  // The passes that a call with these arguments runs, as text. It compiles and runs nothing.
  template <class... Arguments>
  std::string explain(const ops::Edges& edges, const Arguments&... arguments) const {
    return explain_erased(edges, detail::to_arguments(arguments...));
  }

 private:
  using Erased = std::span<const detail::Argument>;

  MessageKernel derived(bool is_reverse) const;
  void expect_one_result() const;
  std::vector<Tensor> forward_erased(const ops::Edges& edges, Erased arguments) const;
  std::vector<Tensor> backward_erased(const std::vector<Tensor>& grads, const ops::Edges& edges,
                                      Erased arguments) const;
  MessageRecord record_erased(const ops::Edges& edges, Erased arguments) const;
  std::vector<Tensor> backward_from_erased(const std::vector<Tensor>& residuals,
                                           const std::vector<Tensor>& grads, const ops::Edges& edges,
                                           Erased arguments) const;
  bool draws_random_numbers_erased(const ops::Edges& edges, Erased arguments) const;
  std::string explain_erased(const ops::Edges& edges, Erased arguments) const;

  std::shared_ptr<detail::message::KernelState> state_;
  std::vector<int> varied_;  // the arguments that derivatives are for
  MessageOptions options_;
};

}  // namespace tilewright
