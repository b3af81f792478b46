// A function, scheduled for one kind of device, with a kernel for each pass.
#pragma once

#include <atomic>
#include <mutex>

#include "kernels/messages/function.hpp"
#include "kernels/messages/pass.hpp"

namespace tilewright::detail::message {

class Plan {
 public:
  // The function is lowered. A forward also stores the values that are `kept`, and its backward is `given`
  // them.
  Plan(Function function, Exprs kept, ExprSet given, const tuning::Target& target, bool allows_tf32);

  const Function& function() const { return function_; }
  bool draws_random_numbers() const { return draws_; }
  std::string text() const;

  // `run` has the inputs and what is given. Afterwards it also has what is kept.
  std::vector<Tensor> run(Execution& run) const;

 private:
  struct Passes {
    std::vector<Step> steps;
    std::vector<Runner> runners;
    std::vector<Exprs> last_reads;  // by step
  };

  Runner runner_for(const Step& step, const std::string& name, bool fuses_products) const;
  const Passes& passes(bool fuses_products) const;
  void run_passes(const Passes& passes, Execution& run) const;

  Function function_;
  Exprs outputs_;  // the node that is stored in each result
  Exprs kept_;
  ExprSet given_;
  tuning::Target target_;
  bool allows_tf32_;
  bool draws_ = false;
  bool tags_edges_ = false;
  mutable std::atomic<bool> products_fit_ = true;
  mutable std::mutex mutex_;
  mutable std::map<bool, Passes> passes_;
};

// What the forward should keep for a backward with these cotangents: the aggregates and the products on nodes
// that do not depend on them.
Exprs find_residuals(const Exprs& gradients, std::span<const Expr> cotangents);

}  // namespace tilewright::detail::message
