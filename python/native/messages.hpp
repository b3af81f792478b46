// Messages that Python gives as lists of instructions. python/tilewright/_fuse/program.py has their form.
#pragma once

#include <nanobind/nanobind.h>

namespace tilewright::python {

void define_messages(nanobind::module_& module);

}  // namespace tilewright::python
