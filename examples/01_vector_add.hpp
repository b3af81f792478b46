// Tutorial 1: programs, tiles and masks.
#pragma once

#include <tilewright/tilewright.hpp>

namespace tutorial {

namespace tw = tilewright;        // host side
namespace tl = tilewright::lang;  // inside kernels

// The function runs once, to record what the kernel does. Its parameter types are the kernel's signature.
inline void add_kernel(tl::Ptr<const float> x, tl::Ptr<const float> y, tl::Ptr<float> sum,
                       tl::Scalar<int64_t> n, tl::Constexpr<int> BLOCK) {
  // Each program of the grid takes BLOCK consecutive elements.
  auto i = tl::program_id(0) * BLOCK + tl::arange(0, BLOCK);
  // The last one may reach beyond n. Masked-off lanes touch no memory.
  auto mask = i < n;
  tl::store(sum + i, tl::load(x + i, mask) + tl::load(y + i, mask), mask);
}

// The tensors are contiguous, and of one size.
inline void add(const tw::Stream& stream, const tw::Tensor& x, const tw::Tensor& y, const tw::Tensor& sum) {
  // On a GPU, 8 warps of 32 threads share each program.
  static const tw::Kernel kernel = tw::Kernel{"add", add_kernel}.with({.warps = 8});
  // The first launch compiles the kernel for this device and this BLOCK. Another n compiles nothing.
  kernel.launch(stream, tw::Grid{tw::cdiv(x.numel(), 1024)}, x, y, sum, x.numel(), 1024);
}

}  // namespace tutorial
