// How a thread's share of a nest is spelled. A value is an array with a dimension for each axis along which
// it varies and the thread has several registers.
#pragma once

#include <string>
#include <vector>

#include "backends/cuda/layout.hpp"

namespace tilewright::detail::cuda {

class ThreadShare {
 public:
  // An index is the sum of these two parts.
  enum Digits : uint8_t { kOfThread = 1, kOfRegister = 2, kWholeIndex = 3 };

  ThreadShare() = default;  // outside a nest, where every value is a scalar
  ThreadShare(Layout layout, int block_threads) : layout_(std::move(layout)), block_threads_(block_threads) {}

  // Of a value that varies along these axes.
  int registers(nest::Axes axes) const;
  std::string sizes(nest::Axes axes) const;
  std::string subscripts(nest::Axes axes) const;
  std::string first_subscripts(nest::Axes axes) const;
  // The loops over its registers, with `width` of them at a time along the main axis.
  std::string each(nest::Axes axes, int width = 1) const;

  std::string loop_over_steps(int axis) const;
  std::string index(int axis, Digits wanted = kWholeIndex) const;
  // Into a tile in registers, which holds the values of all steps.
  std::string tile_subscript(int axis) const;

 private:
  std::vector<int> dimensions(nest::Axes axes) const;

  Layout layout_;
  int block_threads_ = 0;
};

}  // namespace tilewright::detail::cuda
