// How a call that runs without the GIL meets the interpreter's signals and its exit.
#pragma once

#include <nanobind/nanobind.h>

#include <memory>

namespace tilewright::python::detail {

// Call it once, with the GIL.
void stop_threads_at_exit();

// Unwinds a call of this thread if another is ending the interpreter. It must come before taking the GIL.
void throw_if_exiting();

// Any thread may drop the result, with or without the GIL.
std::shared_ptr<PyObject> keep_alive(nanobind::object object);

}  // namespace tilewright::python::detail
