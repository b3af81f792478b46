// The bundled operators. docs/operators.md gives the rules that they share.
//
// An option `out` is overwritten and returned, and `stream` defaults to that of the arguments' device. A
// backward takes `grad`, the gradient of the result, and gives those of the floating inputs.
#pragma once

#include "tilewright/ops/aggregation.hpp"
#include "tilewright/ops/attention.hpp"
#include "tilewright/ops/group_norm.hpp"
#include "tilewright/ops/indexing.hpp"
#include "tilewright/ops/matmul.hpp"
#include "tilewright/ops/ordering.hpp"
#include "tilewright/ops/random_walk.hpp"
#include "tilewright/ops/types/determinism.hpp"
#include "tilewright/ops/types/graph.hpp"
