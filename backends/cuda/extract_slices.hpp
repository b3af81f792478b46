// A scanned tile can stay in registers unless a nest reads it in another order. The commonest such read is of
// one slice, such as the last, to carry it on. The threads that hold that slice copy it to a small tile in
// shared memory.
#pragma once

#include "dsl/nest/program.hpp"

namespace tilewright::detail::cuda {

void extract_slices(nest::Program& program);

}  // namespace tilewright::detail::cuda
