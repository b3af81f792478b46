// Tiles of [outer, slices, inner]. Grid axis 1 shares out the inner dimension, and axis 2 all the outer ones.
#pragma once

#include "kernels/support/strided.hpp"
#include "kernels/support/types.hpp"
#include "kernels/tuning/target.hpp"
#include "tilewright/kernel.hpp"

namespace tilewright::detail {

struct BoxTiling {
  // For kernels that take slices in any order. `last_size` is that of the caller's last dimension.
  static BoxTiling choose(const tuning::Target& target, const Tensor& view, int64_t last_size);

  Grid grid(int64_t blocks_of_slices, const Tensor& view) const {
    return {blocks_of_slices, cdiv(view.size(-1), inner), cdiv(view.size(-3), outer) * count_blocks(view, 3)};
  }

  int64_t outer;
  int64_t slices;
  int64_t inner;
  bool whole_rows;  // `inner` is the views' own
};

// In a kernel: the outer and inner positions of this program, which go with any slices.
class Box {
 public:
  template <class View>
  Box(const View& model, int outers, int inners, bool whole_rows)
      : block_(tl::program_id(2) / tl::cdiv(model.size(-3), outers)),
        outer_(
            tl::reshape(tl::program_id(2) % tl::cdiv(model.size(-3), outers) * outers + tl::arange(0, outers),
                        {outers, 1, 1})),
        inner_(tl::program_id(1) * inners + tl::arange(0, inners)),
        has_outer_(outer_ < model.size(-3)),
        has_inner_(inner_ < model.size(-1) || whole_rows) {}

  template <class View, class Slices>
  auto cells(const View& view, const Slices& slice) const {
    return block_start(view, 3, block_) + outer_ * view.stride(-3) +
           tl::expand_dims(slice, 1) * view.stride(-2) + inner_ * view.stride(-1);
  }

  tl::Tile<bool, 3> mask(const tl::Tile<bool, 1>& has_slice) const {
    return has_outer_ && tl::expand_dims(has_slice, 1) && has_inner_;
  }

  // One program for each block of slices.
  static tl::Scalar<bool> is_first() { return tl::program_id(1) + tl::program_id(2) == 0; }

 private:
  tl::Scalar<int64_t> block_;
  tl::Tile<int64_t, 3> outer_;
  tl::Tile<int64_t, 1> inner_;
  tl::Tile<bool, 3> has_outer_;
  tl::Tile<bool, 1> has_inner_;
};

}  // namespace tilewright::detail
