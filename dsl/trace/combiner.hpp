// The function of a reduction or a scan. It is traced once, on scalars.
#pragma once

#include "dsl/trace/nodes.hpp"

namespace tilewright::detail::trace {

struct TracedCombiner {
  // `state` gives the types of the fields.
  TracedCombiner(const Nodes& state, const Combine& combine, Location where);

  // Adds its operations to the trace, on whole tiles.
  Nodes operator()(const Nodes& earlier, const Nodes& later) const;

  ir::Combiner function;
  Nodes captured;
};

}  // namespace tilewright::detail::trace
