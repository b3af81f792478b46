// The maximum of `x * scale` is the maximum of `x`, times a positive scale, since rounding keeps the order.
// An online softmax then multiplies each score only once, in a fused multiply-add.
#pragma once

#include "dsl/nest/program.hpp"

namespace tilewright::detail::cuda {

void factor_scales(nest::Program& program);

}  // namespace tilewright::detail::cuda
