// From a traced kernel to CUDA C++.
#pragma once

#include "backends/cuda/architecture.hpp"
#include "backends/cuda/tensor_map.hpp"
#include "backends/runtime/executable.hpp"
#include "tilewright/detail/dump.hpp"

namespace tilewright::detail::cuda {

// The function takes the kernel's parameters, then a gpu_abi::Launch, and then its tensor maps.
struct Source {
  std::string text;
  std::string function;
  int threads;
  int shared_bytes;
  std::vector<TensorMapRecipe> tensor_maps = {};
};

// Throws if the kernel's tiles need more shared memory than the target has.
Source generate(const Specialization& kernel, const Target& target, Listing* listing = nullptr);
// This one also heeds TILEWRIGHT_DUMP.
Source generate_and_dump(const Specialization& kernel, const Target& target);

// A kernel without parameters that keeps a GPU busy for about 50 microseconds.
Source pause_source();

}  // namespace tilewright::detail::cuda
