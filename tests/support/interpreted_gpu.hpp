// The interpreter, posing as a GPU. Operators give it a GPU's tiles, whose every access it checks. And as on
// a GPU, a call goes on after a failed tl::check, which only `synchronize` throws.
#pragma once

#include "tilewright/device.hpp"

namespace tilewright::testing {

Device interpreted_gpu();

// How many it has been asked for. As on a GPU, each alignment of the arguments has its own.
int64_t kernels_of_interpreted_gpu();

// One of its streams, which claims that it is being captured.
Stream capturing_stream();

}  // namespace tilewright::testing
