// Software pipelining: a loop's loads run ahead of it. This also places the waits for all that is staged.
//
// A staged tile that is a plain load, and whose address follows from induction variables, gets a slot for
// each stage. The copies of the first `stages - 1` iterations start before the loop. With cp.async, each
// iteration then does this:
//
//   wait for its own copies, at a barrier
//   start those of a later iteration, into the slot that the last one has read
//   compute
//
// If it only multiplies, wgmma starts first, and the copies follow a second barrier.
//
// Where TMA can do a copy, a ring of mbarriers replaces the barrier, so one warpgroup can multiply while
// another does its element-wise work:
//
//   wait until its own slot is full
//   compute, up to the first wgmma
//   release the last iteration's slot; one warp for each copy waits until all have, and fills it again
//   compute the rest
#pragma once

#include "backends/cuda/architecture.hpp"
#include "dsl/nest/program.hpp"

namespace tilewright::detail::cuda {

void pipeline_loads(nest::Program& program, const Target& target, int threads, int stages);

}  // namespace tilewright::detail::cuda
