// Compiles generated source with NVRTC, through the disk cache. This needs no GPU.
#pragma once

#include <string>

namespace tilewright::detail::cuda {

// Before NVRTC is first used: the major version of CUDA that the driver has. Code from a later NVRTC would
// not load.
void choose_nvrtc_for(int driver_version);

// Throws, with the cause, if NVRTC cannot be loaded.
void require_nvrtc();

// A cubin for `architecture` (90 for sm_90). For a GPU newer than NVRTC it is PTX, which the driver finishes.
std::string compile(std::string_view name, const std::string& source, int architecture);

}  // namespace tilewright::detail::cuda
