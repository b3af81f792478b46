// Makes one load of a row's worth. In `load(index + row, row_ok && column < n)` only the mask varies along
// the row, yet that makes the value vary too, and whatever it addresses a gather. If the nest's effect has
// the same bound, the value matters only within it, and the mask can be "the row has any column".
#pragma once

#include "dsl/nest/program.hpp"

namespace tilewright::detail {

void hoist_row_loads(nest::Program& program);

}  // namespace tilewright::detail
