#pragma once

#include "kernels/edges/edge_set.hpp"

namespace tilewright::detail {

// Finds out what later calls can gain from knowing about the groups of one end. It waits for the device.
void survey_groups(const Call& call, End& end, int64_t edges);

}  // namespace tilewright::detail
