// What the runtime and generated CUDA code agree on. Both include this, after the fixed-width integer types.
#pragma once

namespace tw::gpu_abi {

// The first failed check since the host last looked, in host memory that the GPU can write.
struct Failure {
  static constexpr uint32_t kNone = 0;
  static constexpr uint32_t kBeingWritten = 1;
  static constexpr uint32_t kReady = 2;

  uint32_t state;
  int32_t check;
  uint64_t values[6];
};

// Every kernel's last parameter.
struct Launch {
  Failure* failure;
  int32_t first_check;
  int32_t grid[3];
  // A GPU's grid stops at 65535 along axes 1 and 2, so a larger one is launched in pieces. This is the
  // piece's.
  int32_t first_program[3];
};

}  // namespace tw::gpu_abi
