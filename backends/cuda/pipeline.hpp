// Software pipelining: the loads of a dot's operands run ahead of it, as cp.async. This also places the
// waits.
//
// In a loop, an operand that is a plain load, and whose address follows from induction variables, gets a slot
// for each stage:
//
//   start the copies of the first `stages - 1` iterations
//   for each iteration:
//     wait for this iteration's copies
//     start those of a later iteration, into the slot that the last iteration has read
//     multiply
//
// From three stages up, warpgroups go on multiplying into the next iteration, which still takes one barrier:
//
//     start to multiply
//     wait for the last iteration's product, and for the next iteration's copies
//     start those of a later iteration
#pragma once

#include "dsl/nest/program.hpp"

namespace tilewright::detail::cuda {

void pipeline_operands(nest::Program& program, int threads, int stages);

}  // namespace tilewright::detail::cuda
