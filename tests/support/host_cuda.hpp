// A device that runs the generated CUDA source on the host, so that a broken CUDA back end fails without a
// GPU. If NVRTC is installed, it also compiles each kernel for sm_80 and sm_90.
#pragma once

#include "tilewright/device.hpp"

namespace tilewright::testing {

Device host_cuda_device();

bool has_nvrtc();

}  // namespace tilewright::testing
