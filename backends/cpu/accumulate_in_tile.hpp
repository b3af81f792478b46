// A reduction that keeps the vector axis has many totals at once, so they stay in its tile. This turns it
// into stores: one that starts each total, and one that combines a few rows at a time into it.
#pragma once

#include "dsl/nest/program.hpp"

namespace tilewright::detail::cpu {

std::vector<nest::Nest> accumulate_in_tile(nest::Builder& builder, nest::Nest reduction);

}  // namespace tilewright::detail::cpu
