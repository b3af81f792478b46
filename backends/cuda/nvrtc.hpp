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

// The PTX of a source, and what ptxas reports of one function in it.
struct Assembly {
  std::string ptx;
  int registers = 0;
  int stack_bytes = 0;
  int spill_bytes = 0;
};

// This uses no cache. It throws if NVRTC does not know the architecture.
Assembly assemble(std::string_view name, const std::string& source, std::string_view function,
                  int architecture);

}  // namespace tilewright::detail::cuda
