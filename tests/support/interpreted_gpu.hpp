// The interpreter, posing as a GPU. Operators give it a GPU's tiles, whose every access it checks. And as on
// a GPU, a call goes on after a failed tl::check, which only `synchronize` throws.
#pragma once

#include "tilewright/device.hpp"

namespace tilewright::testing {

Device interpreted_gpu();

// One of its streams, which claims that it is being captured.
Stream capturing_stream();

}  // namespace tilewright::testing
