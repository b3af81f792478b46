// What a message means: its dataflow as traced, with no rewriting, evaluated one node at a time in f64, with
// every array on edges stored.
#pragma once

#include "kernels/messages/function.hpp"
#include "tests/support/operators.hpp"

namespace tilewright::testing {

struct MessageGraph {
  int64_t count(detail::message::Place place) const;

  Doubles sources;
  Doubles targets;
  int64_t num_sources;
  int64_t num_targets;
};

// `inputs` has the elements of each argument. Dropout draws from `seed`.
std::vector<Doubles> evaluate_message(const detail::message::Function& function, const MessageGraph& graph,
                                      const std::vector<Doubles>& inputs, uint64_t seed);

}  // namespace tilewright::testing
