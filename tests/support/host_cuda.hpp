// A device that runs the generated CUDA source on the host, so that a broken CUDA back end fails without a
// GPU. If NVRTC is installed, it also compiles each kernel for its own architecture, and for one of sm_80,
// sm_86, sm_100 and sm_120.
#pragma once

#include "tilewright/device.hpp"

namespace tilewright::testing {

// It has the shared memory of that architecture.
Device host_cuda_device(int architecture = 90);

bool has_nvrtc();

}  // namespace tilewright::testing
