// Lowering, after all derivatives are taken: what looks at other edges becomes aggregates that an engine can
// compute in one pass, and thin products become element-wise.
#pragma once

#include "kernels/messages/dataflow.hpp"

namespace tilewright::detail::message {

Exprs lower(const Exprs& roots);

}  // namespace tilewright::detail::message
