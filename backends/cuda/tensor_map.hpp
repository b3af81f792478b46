// Copies by the tensor memory accelerator (TMA): which loads it can do, and the tensor maps that a launch
// passes for them.
//
// A load says nothing of a tensor's shape, only of its own box and mask. So a map describes one box, and has
// a third dimension that moves the box through memory in steps of 16 bytes. A mask becomes coordinates that
// push the box partly outside the first two dimensions, where TMA gives zeros. prelude/pipeline.hpp has that
// half.
//
// Such a box may start before its tensor. The map may not, since TMA touches the map's address for what it
// fills with zeros. So a fourth dimension steps 4 GiB back, by wrapping around the address space.
#pragma once

#include <cstdint>

#include "backends/cuda/dialect.hpp"

namespace tilewright::detail::cuda {

// What a staging nest loads, if TMA can copy that.
std::optional<Box> box_of(nest::Program& program, const nest::Nest& copy);

// What the driver encodes as a tensor map.
struct TensorMapFields {
  uint64_t address;
  std::array<uint64_t, 4> sizes;
  std::array<uint64_t, 3> strides;  // in bytes, of all dimensions but the first
  std::array<uint32_t, 4> box;
  int element_bytes;
  int swizzle;
};

// It outlives the program, and takes a launch's parameters.
using TensorMapRecipe = std::function<TensorMapFields(std::span<const uint64_t>)>;

TensorMapRecipe recipe_for(const nest::Program& program, const TensorCopy& copy);

// A map is a parameter of 128 bytes, and a kernel's parameters are limited to 4 KB.
inline constexpr int kMaxTensorMaps = 14;

}  // namespace tilewright::detail::cuda
