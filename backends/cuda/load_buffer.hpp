// A tile in shared memory that takes what a load reads, so that the load can be an asynchronous copy.
#pragma once

#include "dsl/nest/footprint.hpp"

namespace tilewright::detail::cuda {

// Whether it is a reduction or a scan, across which the assembler starts no load.
bool combines_threads(const nest::Statement& statement);

// Whether cp.async can move the footprint.
bool can_copy_async(nest::Program& program, const nest::Footprint& footprint);

// Makes the tile, and gives the nest that fills it.
nest::Nest fill_new_buffer(nest::Program& program, const nest::Footprint& footprint, Location where);

// Gives what replaces `load`, whose footprint the tile holds.
nest::Expr read_buffer(nest::Program& program, int tile, nest::Expr load, const nest::Footprint& footprint);

}  // namespace tilewright::detail::cuda
