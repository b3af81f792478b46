// Kernels that are compiled when a program is built, by the CMake function tilewright_add_kernels.
#pragma once

#include <functional>
#include <span>

#include "tilewright/device.hpp"

namespace tilewright {

// Says what to compile, by example. Define one at namespace scope, in a file among that function's SOURCES.
// The build calls `launches` with stand-ins for the CPU and the GPU, which interpret each launch and keep its
// kernel. Small tensors will do: what is kept serves any sizes, strides, alignment and overlaps.
class Samples {
 public:
  explicit Samples(std::function<void(Device)> launches);
};

// Whether a kernel that was not compiled ahead of time is compiled at its launch, or read from the cache. If
// not, the launch throws. It holds for the process, and is on at first unless TILEWRIGHT_JIT is 0.
bool is_jit_enabled();
void set_jit_enabled(bool on);

namespace detail {

struct PrecompiledKernel {
  const char* target;  // as in "avx2" or "sm_90"
  const char* fingerprint;
  const void* code;  // an abi::Module, or a cubin
};

// What a library of kernels serves.
enum class Coverage : uint8_t {
  // Only a launch for which the JIT would compile the same source for the same CPU target, so it changes no
  // speed and no result.
  Exact,
  // Also other strides, alignments and overlaps, and later targets.
  Sampled,
  // Also any shapes of the operators. The devices that can run it become shape-generic.
  ShapeGeneric,
};

// The kernels must last as long as the process.
void add_precompiled(std::span<const PrecompiledKernel> kernels, Coverage coverage);

// Whether operators keep to the few tilings that serve all shapes there, which can all be compiled ahead of
// time.
bool is_shape_generic(Device device);

// Like Samples. The library has the widest coverage that any of its samples asks for.
void add_samples(Coverage coverage, std::function<void(Device)> launches);

// The program that writes a library's sources.
int precompile_main(int argc, const char* const* argv);

}  // namespace detail
}  // namespace tilewright
