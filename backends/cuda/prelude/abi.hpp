// What the runtime and generated CUDA code agree on. Both include this, after the fixed-width integer types.
#pragma once

namespace tw::gpu_abi {

struct Message {
  int32_t number;
  uint64_t values[13];
};

// What kernels have to tell the host, in host memory that the GPU can write.
struct Reports {
  static constexpr uint32_t kNone = 0;
  static constexpr uint32_t kBeingWritten = 1;
  static constexpr uint32_t kReady = 2;
  static constexpr uint64_t kLines = 1 << 14;

  uint32_t state;    // of the failure
  uint64_t printed;  // also counts the lines that found no room
  Message failure;   // the first failed check since the host last looked
  Message lines[kLines];
};

// It follows a kernel's own parameters.
struct Launch {
  Reports* reports;
  int32_t first_message;
  int32_t grid[3];
  // A GPU's grid stops at 65535 along axes 1 and 2, so a larger one is launched in pieces. This is the
  // piece's.
  int32_t first_program[3];
  bool traps;  // a failed check stops the GPU
};

// The driver's CUtensorMap. backends/cuda/tensor_map.hpp says what those of a kernel describe.
struct alignas(64) TensorMap {
  static constexpr uint64_t kStepBytes = 16;
  static constexpr uint64_t kSteps = uint64_t{1} << 31;
  static constexpr uint64_t kStepsBack = uint64_t{1} << 28;  // the fourth coordinate
  static constexpr uint64_t kLongestStride = 1 << 23;        // in elements

  uint64_t words[16];
};

}  // namespace tw::gpu_abi
