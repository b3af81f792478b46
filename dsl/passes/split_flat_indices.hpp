// Recovers rows and columns from a flat index. Where a nest divides `start + index` by a constant width, the
// axis becomes two, [rows, width], on which the quotient is a row number and the remainder a column. Rows
// that the tile covers only in part are masked.
#pragma once

#include "dsl/nest/program.hpp"

namespace tilewright::detail {

void split_flat_indices(nest::Program& program);

}  // namespace tilewright::detail
