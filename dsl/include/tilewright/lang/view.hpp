// Strided tensors as kernel parameters, and accesses that mask their own edges.
#pragma once

#include "tilewright/lang/memory.hpp"

namespace tilewright::detail {

template <size_t Dims>
using Corner =
    lang::Scalar<int64_t>[Dims];  // NOLINT(modernize-avoid-c-arrays): deduces Dims from a braced list.

template <class A, class B>
auto both(const A& a, const B& b, Location where) {
  return make_expression<Op::And, mask_type<B>()>(where, a, b);
}

template <class... Indices>
Values lower_indices(const Indices&... indices) {
  static_assert((kIsInteger<Indices> && ...), "tilewright: a View is indexed by integers");
  return {lower(indices, {})...};
}

}  // namespace tilewright::detail

namespace tilewright::lang {

// Cells of a View, some of which may lie beyond its edges.
template <class T, int Rank>
struct Window {
  Tile<T*, Rank> pointers;
  Tile<bool, Rank> mask;
};

// A strided tensor as a kernel parameter. Its rank is known while tracing, its sizes and strides at run time.
template <class T>
class View {
 public:
  View(detail::Value data, int rank) : data_(data), rank_(rank) {}

  int rank() const { return rank_; }
  Ptr<T> data() const { return Ptr<T>(data_); }

  // A negative `dim` counts from the end.
  Scalar<int64_t> size(int dim, detail::Location where = detail::Location::current()) const {
    return Scalar<int64_t>(detail::trace::view_size(data_, dim, where));
  }

  // In elements.
  Scalar<int64_t> stride(int dim, detail::Location where = detail::Location::current()) const {
    return Scalar<int64_t>(detail::trace::view_stride(data_, dim, where));
  }

  Scalar<int64_t> numel() const { return leading_elements(rank_); }

  // Pointers to the elements at the given indices, one for each dimension. The indices broadcast.
  template <detail::Operand... Indices>
  Tile<T*, detail::kRankOf<Indices...>> at(const Indices&... indices) const {
    return Tile<T*, detail::kRankOf<Indices...>>(
        detail::trace::view_at(data_, detail::lower_indices(indices...)));
  }

  // The same with a mask, which holds where the indices lie within the tensor: tl::load(x(row, column)).
  template <detail::Operand... Indices>
  Window<T, detail::kRankOf<Indices...>> operator()(const Indices&... indices) const {
    return window<detail::kRankOf<Indices...>>(detail::lower_indices(indices...));
  }

  // x.tile({row, column}, {ROWS, COLUMNS}): the corner has an index for each dimension, and the tile spans
  // the last ones.
  template <size_t Dims, size_t Rank>
  Window<T, Rank> tile(const detail::Corner<Dims>& corner, const detail::Extents<Rank>& shape) const {
    return window<Rank>(tile_indices(corner, shape));
  }

  // The same, but along each of the tile's axes it also ends before that index of the view, as one sequence
  // does among several.
  template <size_t Dims, size_t Rank>
  Window<T, Rank> tile(const detail::Corner<Dims>& corner, const detail::Extents<Rank>& shape,
                       const detail::Corner<Rank>& ends) const {
    const detail::Values indices = tile_indices(corner, shape);
    detail::Values limits;
    for (const Scalar<int64_t>& end : ends) limits.push_back(end.lower({}));
    return window<Rank>(indices, limits);
  }

  template <size_t Dims, detail::Operand Extent>
  Window<T, 1> tile(const detail::Corner<Dims>& corner, const Extent& extent,
                    detail::Location where = detail::Location::current()) const {
    return tile<Dims, 1>(corner, {{extent, where}});
  }

 private:
  template <size_t Dims, size_t Rank>
  detail::Values tile_indices(const detail::Corner<Dims>& corner, const detail::Extents<Rank>& shape) const {
    static_assert(Rank <= Dims, "tilewright: View::tile needs an index for each axis of the tile");
    detail::Values indices;
    for (const Scalar<int64_t>& index : corner) indices.push_back(index.lower({}));
    return detail::trace::view_tile_indices(data_, indices, detail::to_shape(shape), shape[0].where);
  }

  template <int Rank>
  Window<T, Rank> window(const detail::Values& indices, const detail::Values& ends = {}) const {
    return {Tile<T*, Rank>(detail::trace::view_at(data_, indices)),
            Tile<bool, Rank>(detail::trace::view_contains(data_, indices, ends))};
  }

  Scalar<int64_t> leading_elements(int dims) const {
    return dims == 0 ? Scalar<int64_t>(1) : Scalar<int64_t>(leading_elements(dims - 1) * size(dims - 1));
  }

  detail::Value data_;
  int rank_;
};

// These are masked at the view's edges, as well as by `mask`.
template <class T, int Rank, detail::Operand Mask = bool, detail::Operand Other = int>
auto load(const Window<T, Rank>& window, const Mask& mask = true, const Other& other = 0,
          detail::Location where = detail::Location::current()) {
  return load(window.pointers, detail::both(window.mask, mask, where), other, where);
}

template <class T, int Rank, detail::Operand X, detail::Operand Mask = bool>
void store(const Window<T, Rank>& window, const X& value, const Mask& mask = true,
           detail::Location where = detail::Location::current()) {
  store(window.pointers, value, detail::both(window.mask, mask, where), where);
}

}  // namespace tilewright::lang
