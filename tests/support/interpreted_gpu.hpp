// The interpreter, posing as the GPU with the least shared memory. Operators give it that GPU's tiles, which
// must fit, and whose every access it checks. And as on a GPU, a call goes on after a failed tl::check, which
// a later call throws.
#pragma once

#include "tilewright/device.hpp"

namespace tilewright::testing {

Device interpreted_gpu();

// How many it has been asked for. As on a GPU, each alignment of the arguments has its own.
int64_t kernels_of_interpreted_gpu();

// How many of its launches would have stopped a real GPU.
int64_t traps_of_interpreted_gpu();

// One of its streams, which claims that it is being captured.
Stream capturing_stream();

}  // namespace tilewright::testing
