// The native side of tilewright.load: a user's kernels and messages, called with any arguments.
#pragma once

#include <nanobind/nanobind.h>

namespace tilewright::python {

// It needs the class that define_messages adds.
void define_plugins(nanobind::module_& module);

}  // namespace tilewright::python
