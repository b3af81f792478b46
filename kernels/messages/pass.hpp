// A step, ready to run.
#pragma once

#include "kernels/edges/edge_set.hpp"
#include "kernels/messages/step.hpp"
#include "kernels/support/seeds.hpp"
#include "tilewright/kernel.hpp"

namespace tilewright::detail::message {

// The state of one call.
struct Execution {
  int64_t count(Place place) const;
  // The tensor of `x`, which is made unless it is there.
  const Tensor& allocate(Expr x);
  // For the parameters of evaluator.hpp. `partial_totals` stand in for the step's totals.
  MoreArguments arguments(const Step& step, const std::optional<Tensor>& states,
                          const std::vector<Tensor>& partial_totals = {});

  const Call& call;
  EdgeSet& edges;
  Seed seed = {};
  std::map<Expr, Tensor> tensors = {};  // each as [rows, width]
  std::map<Expr, Argument> scalars = {};
  std::map<Expr, Tensor> chunks = {};  // of the present pass, if its products are not fused
};

constexpr Side side_of(Place end) { return end == Place::Source ? Side::Source : Side::Target; }

using Runner = std::function<void(Execution&)>;

// Thrown by a pass whose matrices do not fit on the device.
struct ProductsDoNotFit {};

// Each refers to its step.
Runner group_pass(const Step& step, const std::string& name, bool allows_tf32);
Runner block_pass(const Step& step, const std::string& name, bool allows_tf32);
Runner chunked_pass(const Step& step, const std::string& name, const tuning::Target& target,
                    bool allows_tf32);
Runner library_call(const Step& step, bool allows_tf32);

// An operand of a product, from the tensor of its stored_form. All but its last axis become rows.
Tensor matrix_of(const Call& call, Expr operand, const Tensor& stored);

// Adds the step's parameters to those of its engine.
Kernel step_kernel(KernelSource engine, const Step& step);

}  // namespace tilewright::detail::message
