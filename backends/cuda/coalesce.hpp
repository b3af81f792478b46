// Coalescing and vectorisation: what the accesses of one nest allow, and which layout they prefer.
#pragma once

#include "backends/cuda/layout.hpp"

namespace tilewright::detail::cuda {

// The most elements that one aligned instruction can access along `axis`.
int widest_access(nest::Program& program, const nest::Place& place, int axis);

// Whether there is an instruction for several of the nest's writes.
bool has_wide_form(const nest::Program& program, const nest::Nest& nest);

// Whether threads that hold duplicates could not compute the same values for `place`: only one of them makes
// an atomic update, and memory that the kernel writes may change between their loads.
bool is_computed_once(const nest::Program& program, const nest::Nest& nest, const nest::Place& place);

// Whether it updates memory, ignores what was there, and has at most one position for each thread. A thread
// then has nothing to merge, so any layout serves it.
bool is_small_update(const nest::Program& program, const nest::Nest& nest, int threads);

LayoutPreference preferred_layout(nest::Program& program, const nest::Nest& nest, int threads);

}  // namespace tilewright::detail::cuda
