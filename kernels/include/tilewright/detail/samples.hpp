// How tilewright_add_kernels learns which kernels a bundled operator has.
#pragma once

#include <string_view>

#include "tilewright/device.hpp"

namespace tilewright::detail {

// Adds Samples that reach every kernel of the operator for these types, and makes their targets
// shape-generic. The names are checked when the samples run.
void add_samples(std::string_view name, std::string_view type, std::string_view index_type);

}  // namespace tilewright::detail
