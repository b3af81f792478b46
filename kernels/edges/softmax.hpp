// The edge cases of a softmax. A group of only -inf gives zeros; +inf gives NaN by itself.
#pragma once

#include "kernels/support/types.hpp"

namespace tilewright::detail {

// What is subtracted before the exponential.
template <class T, int Rank>
tl::Tile<T, Rank> softmax_shift(const tl::Tile<T, Rank>& peak) {
  return tl::where(peak == -kInfinity<T>, 0, peak);
}

// What the exponentials are multiplied by.
template <class T, int Rank>
tl::Tile<T, Rank> softmax_scale(const tl::Tile<T, Rank>& sum) {
  return tl::where(sum == 0, 0, 1 / sum);
}

}  // namespace tilewright::detail
