// What the methods of index_add share: to[..., index[i], ...] += alpha * from[..., i, ...].
#pragma once

#include "kernels/support/call.hpp"
#include "kernels/support/strided.hpp"
#include "tilewright/ops/types/number.hpp"

namespace tilewright::detail {

struct SliceUpdate {
  const Tensor& to;
  int dim;
  const Tensor& index;
  const Tensor& from;
  ops::Number alpha;
};

// The tensors of an update as [..., outer, slices, inner]. A plane is the last two of those.
struct Planes {
  // `start` has the strides of `update.to`, which is its own start without one.
  Planes(const SliceUpdate& update, const std::optional<Tensor>& start)
      : Planes(align_around(update.to, update.from, update.dim)) {
    if (start) input = align_around(*start, update.from, update.dim).to;
  }

  Tensor out;
  Tensor source;
  std::optional<Tensor> input;

 private:
  explicit Planes(const Aligned& views) : out(views.to), source(views.from) {}
};

// In a kernel: `count` entries of the index, from `first`.
template <class Index>
struct Entries {
  Entries(const tl::View<const Index>& index, const tl::Scalar<int64_t>& limit,
          const tl::Scalar<int64_t>& first, int count)
      : size(limit),
        position(first + tl::arange(0, count)),
        present(position < index.size(0)),
        value(tl::load(index.at(position), present)),
        in_range(value >= 0 && value < size) {}

  void check(const tl::Scalar<int64_t>& dim) const {
    tl::report_as("index_add");
    tl::check(in_range || !present, "index[{}] is {}, but dimension {} of input has size {}", position, value,
              dim, size);
  }

  // A bad entry has no place of its own in the result, so it leaves NaN in this one cell.
  template <class T>
  void poison(const tl::Ptr<T>& cell) const {
    tl::atomic_add(cell, kPoison<T>, present && !in_range, tl::relaxed);
  }

  tl::Scalar<int64_t> size;
  tl::Tile<int64_t, 1> position;
  tl::Tile<bool, 1> present;
  tl::Tile<Loaded<Index>, 1> value;
  tl::Tile<bool, 1> in_range;
};

}  // namespace tilewright::detail
