#include "kernels/messages/pass.hpp"

#include "kernels/messages/evaluator.hpp"

namespace tilewright::detail::message {

int64_t Execution::count(Place place) const {
  return place == Place::Shared ? 1 : place == Place::Edge ? edges.count : edges[side_of(place)].nodes;
}

const Tensor& Execution::allocate(Expr x) {
  if (!tensors.contains(x)) tensors.emplace(x, call.empty(x->type, {count(x->place), x->width()}));
  return tensors.at(x);
}

MoreArguments Execution::arguments(const Step& step, const std::optional<Tensor>& states,
                                   const std::vector<Tensor>& partial_totals) {
  MoreArguments all{to_argument(seed.value), to_argument(seed.offset), to_argument(states)};
  for (const Expr x : step.stores()) {
    const auto total = std::ranges::find(step.totals, x);
    all.push_back(to_argument(total != step.totals.end() ? partial_totals[total - step.totals.begin()]
                              : step.fills               ? chunks.at(x)
                                                         : allocate(x)));
  }
  for (const Expr x : step.reads) {
    if (x->kind == Kind::Scalar) {
      all.push_back(scalars.at(x));
    } else if (x->kind == Kind::Degree) {
      all.push_back(to_argument(csr_of(call, edges, side_of(x->place)).row_ptr));
    } else {
      all.push_back(to_argument((step.chunked.contains(x) ? chunks : tensors).at(x)));
    }
  }
  return all;
}

Kernel step_kernel(KernelSource engine, const Step& step) {
  for (const detail::ParameterType& type : parameters_of(step)) engine.parameters.push_back(type);
  return {std::move(engine), {}};
}

}  // namespace tilewright::detail::message
