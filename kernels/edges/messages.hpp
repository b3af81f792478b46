// Messages that several operators send.
#pragma once

#include "kernels/edges/cells.hpp"

namespace tilewright::detail {

template <class T>
tl::Tile<T, 2> weighted_source(const Cells& at, In<T> x, std::optional<In<T>> weights) {
  auto row = at.load(x, at.source);
  return weights ? tl::Tile<T, 2>(row * at.load_one(*weights, at.edge)) : row;
}

template <class T>
tl::Tile<T, 2> scaled_source(const Cells& at, In<T> x, tl::Scalar<T> factor) {
  return factor * at.load(x, at.source);
}

template <class T>
tl::Tile<T, 2> edge_value(const Cells& at, In<T> values) {
  return at.load(values, at.edge);
}

template <class T>
tl::Tile<T, 2> edge_product(const Cells& at, In<T> a, In<T> b) {
  return at.load(a, at.edge) * at.load(b, at.edge);
}

}  // namespace tilewright::detail
