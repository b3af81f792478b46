#include "tilewright/message_kernel.hpp"

#include <algorithm>

#include "kernels/messages/arguments.hpp"
#include "kernels/messages/differentiate.hpp"
#include "kernels/messages/lower.hpp"
#include "kernels/messages/plan.hpp"
#include "kernels/messages/simplify.hpp"
#include "tilewright/detail/plugin.hpp"

namespace tilewright::detail::message {

// All that is made for one signature and kind of device. A recording also has its backward.
struct Specialisation {
  Specialisation(const std::string& name, DType floats) : flow(name, floats) {}

  Dataflow flow;
  std::optional<Plan> forward;
  std::optional<Plan> backward;
  Exprs residuals;
};

// A message, or a chain of derivatives of it.
class KernelState {
 public:
  explicit KernelState(MessageSource source)
      : name(source.name),
        results(source.results),
        source_(std::make_shared<const MessageSource>(std::move(source))) {}

  KernelState(const KernelState& parent, const Derivative& derivative)
      : name(parent.name + (derivative.mode == Derivative::Mode::Reverse ? "_vjp" : "_jvp")),
        results(derivative.mode == Derivative::Mode::Reverse ? static_cast<int>(derivative.varied.size())
                                                             : parent.results),
        source_(parent.source_),
        chain_(parent.chain_),
        leading_(parent.leading_ +
                 (derivative.mode == Derivative::Mode::Reverse ? parent.results : derivative.varied.size())) {
    chain_.push_back(derivative);
  }

  bool is_derivative() const { return !chain_.empty(); }

  std::vector<int> tensor_positions() const {
    std::vector<int> positions;
    for (size_t n = 0; n < leading_ + source_->parameters.size(); ++n) {
      if (n < leading_ || source_->parameters[n - leading_].form == ParameterType::Form::Tensor)
        positions.push_back(static_cast<int>(n));
    }
    return positions;
  }

  std::shared_ptr<KernelState> derived(const Derivative& derivative) {
    if (derivative.varied.empty()) fail(ErrorKind::Value, "{}: has no tensor to differentiate for", name);
    const std::lock_guard lock(mutex_);
    std::shared_ptr<KernelState>& known = derived_[derivative];
    if (!known) known = std::make_shared<KernelState>(*this, derivative);
    return known;
  }

  // With `recorded`, there is also a backward for the arguments at those positions.
  std::shared_ptr<const Specialisation> specialise(const Call& call, std::span<const Argument> arguments,
                                                   bool allows_tf32, const std::vector<int>& recorded = {}) {
    check_parameters(call, *source_, arguments, leading_);
    std::vector<int64_t> key = signature_of(*source_, arguments.subspan(leading_));
    key.insert(key.end(), {call.on_gpu(), call.target().properties.shared_memory, allows_tf32});
    key.insert(key.end(), recorded.begin(), recorded.end());
    {
      const std::lock_guard lock(mutex_);
      if (specialisations_.contains(key)) return specialisations_.at(key);
    }
    auto made = make(call.target(), arguments.subspan(leading_), allows_tf32, recorded);
    const std::lock_guard lock(mutex_);
    return specialisations_.emplace(std::move(key), std::move(made)).first->second;
  }

  const std::string name;
  const int results;

 private:
  std::shared_ptr<const Specialisation> make(const tuning::Target& target,
                                             std::span<const Argument> arguments, bool allows_tf32,
                                             const std::vector<int>& recorded) const {
    const auto simplified = [](Function function) {
      function.results = simplify(function.results);
      return function;
    };
    auto made = std::make_shared<Specialisation>(name, common_floats(arguments));
    Function forward = trace_message(made->flow, *source_, arguments);
    forward.results =
        set_zero_factors_apart(forward.results, static_cast<int>(chain_.size()) + (recorded.empty() ? 0 : 1));
    forward = simplified(std::move(forward));
    for (const Derivative& derivative : chain_) forward = simplified(derive(forward, derivative));
    if (!recorded.empty()) {
      Function backward = simplified(derive(forward, {Derivative::Mode::Reverse, recorded}));
      backward.results = lower(backward.results);
      made->residuals = find_residuals(backward.results, std::span(backward.inputs).first(results));
      made->backward.emplace(std::move(backward), Exprs(),
                             ExprSet(made->residuals.begin(), made->residuals.end()), target, allows_tf32);
    }
    forward.results = lower(forward.results);
    made->forward.emplace(std::move(forward), made->residuals, ExprSet(), target, allows_tf32);
    return made;
  }

  std::shared_ptr<const MessageSource> source_;
  std::vector<Derivative> chain_;
  size_t leading_ = 0;  // the cotangents and tangents before the lambda's own arguments
  std::mutex mutex_;
  std::map<Derivative, std::shared_ptr<KernelState>> derived_;
  std::map<std::vector<int64_t>, std::shared_ptr<const Specialisation>> specialisations_;
};

struct Recording {
  Recording(std::shared_ptr<const Specialisation> made, ops::Edges given, MessageOptions chosen)
      : plans(std::move(made)), edges(std::move(given)), options(std::move(chosen)) {}

  std::shared_ptr<const Specialisation> plans;
  ops::Edges edges;
  MessageOptions options;
  std::vector<Tensor> results = {};
  // Of the forward.
  std::optional<EdgeSet> sorted = {};
  Seed seed = {};
  std::map<Expr, Tensor> residuals = {};
  std::vector<Argument> arguments = {};
  std::deque<Tensor> tensors = {};  // that those point to
};

namespace {

Seed seed_for(const Call& call, bool draws, const MessageOptions& options, bool is_derivative) {
  expect_offset(call, options.rng_offset);
  if (!draws) return {};
  if (is_derivative && !options.rng_seed)
    call.reject(
        ErrorKind::Value,
        "the message has dropout, so its derivative needs the rng_seed of its forward, or a record of that");
  return take_seed(call, options.rng_seed, options.rng_offset);
}

MoreArguments after_gradients(const std::string& name, const std::vector<Tensor>& grads, size_t results,
                              std::span<const Argument> arguments) {
  if (grads.size() != results)
    fail(ErrorKind::Value, "{}: has {} results, but the backward was given {} gradients", name, results,
         grads.size());
  MoreArguments all;
  for (const Tensor& grad : grads) all.push_back(to_argument(grad));
  all.insert(all.end(), arguments.begin(), arguments.end());
  return all;
}

}  // namespace
}  // namespace tilewright::detail::message

namespace tilewright {

using detail::Call;
using detail::EdgeSet;
using detail::message::Derivative;
using detail::message::Execution;
using detail::message::Plan;
using detail::message::seed_for;

MessageKernel::MessageKernel(detail::message::MessageSource source)
    : state_(std::make_shared<detail::message::KernelState>(std::move(source))),
      varied_(state_->tensor_positions()) {
  detail::announce(*this);
}

const std::string& MessageKernel::name() const { return state_->name; }

MessageKernel MessageKernel::with(const MessageOptions& options) const {
  MessageKernel configured = *this;
  configured.options_ = options;
  return configured;
}

MessageKernel MessageKernel::with_respect_to(const std::vector<int>& positions) const {
  const std::vector<int> tensors = state_->tensor_positions();
  for (const int position : positions) {
    if (std::ranges::count(tensors, position) == 0 || std::ranges::count(positions, position) > 1) {
      detail::fail(ErrorKind::Value,
                   "{}: with_respect_to was given position {}, but takes each of {} at most once", name(),
                   position, detail::join(tensors));
    }
  }
  MessageKernel configured = *this;
  configured.varied_ = positions;
  return configured;
}

MessageKernel MessageKernel::derived(bool is_reverse) const {
  MessageKernel derivative = *this;
  derivative.state_ =
      state_->derived({is_reverse ? Derivative::Mode::Reverse : Derivative::Mode::Forward, varied_});
  derivative.varied_ = derivative.state_->tensor_positions();
  return derivative;
}

void MessageKernel::expect_one_result() const {
  if (state_->results != 1)
    detail::fail(ErrorKind::Value, "{}: has {} results, which `forward` gives", name(), state_->results);
}

std::vector<Tensor> MessageKernel::forward_erased(const ops::Edges& edges, Erased arguments) const {
  const Call call(name(), {"edge_index", edges.edge_index()}, options_.stream);
  const auto plans = state_->specialise(call, arguments, options_.allow_tf32);
  const Plan& plan = *plans->forward;
  EdgeSet taken = take_arguments(call, edges, plan.function().inputs, arguments, options_);
  Execution run{call, taken, seed_for(call, plan.draws_random_numbers(), options_, state_->is_derivative())};
  bind_arguments(run, plan.function().inputs, arguments);
  return plan.run(run);
}

std::vector<Tensor> MessageKernel::backward_erased(const std::vector<Tensor>& grads, const ops::Edges& edges,
                                                   Erased arguments) const {
  return vjp().forward_erased(edges,
                              detail::message::after_gradients(name(), grads, state_->results, arguments));
}

MessageRecord MessageKernel::record_erased(const ops::Edges& edges, Erased arguments) const {
  if (varied_.empty()) detail::fail(ErrorKind::Value, "{}: has no tensor to differentiate for", name());
  const Call call(name(), {"edge_index", edges.edge_index()}, options_.stream);
  const auto recording = std::make_shared<detail::message::Recording>(
      state_->specialise(call, arguments, options_.allow_tf32, varied_), edges, options_);
  const Plan& plan = *recording->plans->forward;
  EdgeSet& taken =
      recording->sorted.emplace(take_arguments(call, edges, plan.function().inputs, arguments, options_));
  recording->options.num_sources = taken.source.nodes;
  recording->options.num_targets = taken.target.nodes;
  recording->seed =
      seed_for(call, plan.draws_random_numbers() || recording->plans->backward->draws_random_numbers(),
               options_, state_->is_derivative());
  Execution run{call, taken, recording->seed};
  bind_arguments(run, plan.function().inputs, arguments);
  recording->results = plan.run(run);
  for (const auto x : recording->plans->residuals) recording->residuals.emplace(x, run.tensors.at(x));
  for (detail::Argument argument : arguments) {
    if (argument.tensor != nullptr) argument.tensor = &recording->tensors.emplace_back(*argument.tensor);
    recording->arguments.push_back(argument);
  }
  return MessageRecord(recording);
}

std::vector<Tensor> MessageKernel::backward_from_erased(const std::vector<Tensor>& residuals,
                                                        const std::vector<Tensor>& grads,
                                                        const ops::Edges& edges, Erased arguments) const {
  if (varied_.empty()) detail::fail(ErrorKind::Value, "{}: has no tensor to differentiate for", name());
  const Call call(name(), {"edge_index", edges.edge_index()}, options_.stream);
  const auto plans = state_->specialise(call, arguments, options_.allow_tf32, varied_);
  if (residuals.size() != plans->residuals.size())
    call.reject(ErrorKind::Value, "was given {} residuals, but a record has {}", residuals.size(),
                plans->residuals.size());
  const Plan& plan = *plans->backward;
  const detail::MoreArguments all =
      detail::message::after_gradients(name(), grads, state_->results, arguments);
  EdgeSet taken = take_arguments(call, edges, plan.function().inputs, all, options_);
  Execution run{call, taken, seed_for(call, plan.draws_random_numbers(), options_, true)};
  for (size_t n = 0; n < residuals.size(); ++n) {
    const auto x = plans->residuals[n];
    call.expect_like({detail::format("residual {}", n + 1), residuals[n]}, x->type,
                     {run.count(x->place), x->width()});
    run.tensors.emplace(x, residuals[n]);
  }
  bind_arguments(run, plan.function().inputs, all);
  return plan.run(run);
}

bool MessageKernel::draws_random_numbers_erased(const ops::Edges& edges, Erased arguments) const {
  const Call call(name(), {"edge_index", edges.edge_index()}, options_.stream);
  return state_->specialise(call, arguments, options_.allow_tf32)->forward->draws_random_numbers();
}

std::string MessageKernel::explain_erased(const ops::Edges& edges, Erased arguments) const {
  const Call call(name(), {"edge_index", edges.edge_index()}, options_.stream);
  return state_->specialise(call, arguments, options_.allow_tf32)->forward->text();
}

const std::vector<Tensor>& MessageRecord::results() const { return recording_->results; }

const Tensor& MessageRecord::result() const {
  if (results().size() != 1) {
    detail::fail(ErrorKind::Value, "{}: has {} results, which `results` gives",
                 recording_->plans->flow.name(), results().size());
  }
  return results().front();
}

std::vector<Tensor> MessageRecord::residuals() const {
  std::vector<Tensor> kept;
  kept.reserve(recording_->residuals.size());
  for (const auto x : recording_->plans->residuals) kept.push_back(recording_->residuals.at(x));
  return kept;
}

std::vector<Tensor> MessageRecord::backward(const std::vector<Tensor>& grads,
                                            const std::optional<Stream>& stream) const {
  const detail::message::Recording& recording = *recording_;
  const std::string& name = recording.plans->flow.name();
  const Call call(name, {"edge_index", recording.edges.edge_index()},
                  stream ? stream : recording.options.stream);
  const Plan& plan = *recording.plans->backward;
  const detail::MoreArguments arguments =
      detail::message::after_gradients(name, grads, results().size(), recording.arguments);
  // An edge_index is checked again, since the other end is sorted from what it holds now.
  EdgeSet taken = take_arguments(call, recording.edges, plan.function().inputs, arguments, recording.options);
  launch_pending_checks(call, taken);
  taken.source.csr = recording.sorted->source.csr;
  taken.target.csr = recording.sorted->target.csr;
  Execution run{call, taken, recording.seed, recording.residuals};
  bind_arguments(run, plan.function().inputs, arguments);
  return plan.run(run);
}

}  // namespace tilewright
