// Positions, and the functions that make a tile or rearrange one. They take any extents.
#pragma once

#include <utility>

#include "tilewright/lang/elementwise.hpp"

namespace tilewright::detail {

// The type in which two tiles are put together.
template <class A, class B>
constexpr DType joint_type() {
  static_assert(!kIsPointer<A> && !kIsPointer<B>,
                "tilewright: tl::cat and tl::join take numbers; put offsets together instead");
  return kDTypeOf<A> == kDTypeOf<B> ? kDTypeOf<A> : common_type(kOperandType<A>, kOperandType<B>);
}

}  // namespace tilewright::detail

namespace tilewright::lang {

inline Scalar<int64_t> program_id(const detail::TraceTimeInteger& axis) {
  return Scalar<int64_t>(detail::trace::program_id(axis.value, axis.where));
}

inline Scalar<int64_t> num_programs(const detail::TraceTimeInteger& axis) {
  return Scalar<int64_t>(detail::trace::num_programs(axis.value, axis.where));
}

// start, start + 1, ..., end - 1
inline Tile<int64_t, 1> arange(const detail::TraceTimeInteger& start, const detail::TraceTimeInteger& end) {
  return Tile<int64_t, 1>(detail::trace::arange(start.value, end.value, start.where));
}

template <detail::Operand X>
auto expand_dims(const X& x, const detail::TraceTimeInteger& axis) {
  return Tile<detail::ElementOf<X>, detail::kRankOf<X> + 1>(
      detail::trace::expand_dims(detail::lower(x, axis.where), axis.value, axis.where));
}

// broadcast_to(x, {ROWS, COLS})
template <detail::Operand X, size_t Rank>
auto broadcast_to(const X& x, const detail::Extents<Rank>& shape) {
  static_assert(detail::kRankOf<X> <= Rank, "tilewright: tl::broadcast_to cannot lower a tile's rank");
  return detail::TileLike<X, Rank>(
      detail::trace::broadcast_to(detail::lower(x, shape[0].where), detail::to_shape(shape), shape[0].where));
}

template <detail::Operand X, int Rank>
auto broadcast_to(const X& x, const detail::TileShape<Rank>& shape,
                  detail::Location where = detail::Location::current()) {
  static_assert(detail::kRankOf<X> <= Rank, "tilewright: tl::broadcast_to cannot lower a tile's rank");
  return detail::TileLike<X, Rank>(detail::trace::broadcast_to(detail::lower(x, where), shape, where));
}

// full<float>({ROWS, COLS}, value), or full<float>(COLS, value)
template <Element T, size_t Rank, detail::Operand X>
Tile<T, Rank> full(const detail::Extents<Rank>& shape, const X& value) {
  return broadcast_to(cast<T>(value, shape[0].where), shape);
}

template <Element T, class Extent, detail::Operand X>
Tile<T, 1> full(const Extent& extent, const X& value, detail::Location where = detail::Location::current()) {
  return full<T, 1>({{extent, where}}, value);
}

template <Element T, int Rank, detail::Operand X>
Tile<T, Rank> full(const detail::TileShape<Rank>& shape, const X& value,
                   detail::Location where = detail::Location::current()) {
  return broadcast_to(cast<T>(value, where), shape, where);
}

// zeros<float>({ROWS, COLS}), zeros<float>(COLS), or zeros<float>(x.shape())
template <Element T, size_t Rank>
Tile<T, Rank> zeros(const detail::Extents<Rank>& shape) {
  return full<T, Rank>(shape, 0);
}

template <Element T, class Extent>
auto zeros(const Extent& extent, detail::Location where = detail::Location::current()) {
  return full<T>(extent, 0, where);
}

// zeros<float>(ROWS, COLS)
template <Element T, detail::Operand... Rest>
  requires(sizeof...(Rest) > 0)
Tile<T, 1 + sizeof...(Rest)> zeros(const detail::TraceTimeInteger& first, const Rest&... rest) {
  return zeros<T, 1 + sizeof...(Rest)>({first, {rest, first.where}...});
}

template <detail::TracedValue X>
auto zeros_like(const X& x, detail::Location where = detail::Location::current()) {
  return full<detail::ElementOf<X>>(x.shape(where), 0, where);
}

// In row-major order. One extent may be -1.
template <detail::TracedValue X, size_t Rank>
auto reshape(const X& x, const detail::Extents<Rank>& shape) {
  const detail::Location where = shape[0].where;
  return detail::TileLike<X, Rank>(
      detail::trace::reshape(detail::lower(x, where), detail::to_shape(shape), where));
}

template <detail::TracedValue X, int Rank>
auto reshape(const X& x, const detail::TileShape<Rank>& shape,
             detail::Location where = detail::Location::current()) {
  return detail::TileLike<X, Rank>(detail::trace::reshape(detail::lower(x, where), shape, where));
}

// reshape(x, COUNT), or reshape(x, ROWS, COLS)
template <detail::TracedValue X, detail::Operand Extent>
auto reshape(const X& x, const Extent& extent, detail::Location where = detail::Location::current()) {
  return reshape<X, 1>(x, {{extent, where}});
}

template <detail::TracedValue X, detail::Operand... Rest>
  requires(sizeof...(Rest) > 0)
auto reshape(const X& x, const detail::TraceTimeInteger& first, const Rest&... rest) {
  return reshape<X, 1 + sizeof...(Rest)>(x, {first, {rest, first.where}...});
}

// Axis n of the result is axis `order[n]` of x.
template <detail::TracedValue X, size_t Rank>
auto permute(const X& x, const detail::Extents<Rank>& order) {
  static_assert(detail::kRankOf<X> == Rank,
                "tilewright: tl::permute needs one entry for each axis of the tile");
  const detail::Location where = order[0].where;
  return detail::TileLike<X>(detail::trace::permute(detail::lower(x, where), detail::to_shape(order), where));
}

// permute(x, 1, 0)
template <detail::TracedValue X, detail::Operand... Rest>
  requires(sizeof...(Rest) > 0)
auto permute(const X& x, const detail::TraceTimeInteger& first, const Rest&... rest) {
  return permute<X, 1 + sizeof...(Rest)>(x, {first, {rest, first.where}...});
}

// Swaps the last two axes.
template <detail::TracedValue X>
auto trans(const X& x, detail::Location where = detail::Location::current()) {
  static_assert(detail::kRankOf<X> >= 2,
                "tilewright: tl::trans needs two axes; tl::expand_dims makes a row or a column");
  const Shape order = detail::kRankOf<X> == 2 ? Shape{1, 0} : Shape{0, 2, 1};
  return detail::TileLike<X>(detail::trace::permute(detail::lower(x, where), order, where));
}

template <detail::TracedValue X>
auto flip(const X& x, const detail::TraceTimeInteger& axis = -1) {
  detail::expect_axis<X>();
  return detail::TileLike<X>(detail::trace::flip(detail::lower(x, axis.where), axis.value, axis.where));
}

// Elements start, start + step, ... before `stop`.
template <detail::TracedValue X>
auto slice(const X& x, const detail::TraceTimeInteger& axis, const detail::TraceTimeInteger& start,
           const detail::TraceTimeInteger& stop, const detail::TraceTimeInteger& step = 1) {
  detail::expect_axis<X>();
  return detail::TileLike<X>(detail::trace::slice(detail::lower(x, axis.where), axis.value, start.value,
                                                  stop.value, step.value, axis.where));
}

// Drops `axis`. The index may be traced; out of range it then gives 0.
template <detail::TracedValue X, detail::Operand Index>
auto select(const X& x, const detail::TraceTimeInteger& axis, const Index& index) {
  using namespace detail;
  expect_axis<X>();
  static_assert(kIsInteger<Index> && kRankOf<Index> == 0,
                "tilewright: tl::select takes one integer; tl::gather takes a tile of them");
  static_assert(!kIsPointer<X> || kIsLiteral<Index>,
                "tilewright: a traced index cannot choose among pointers; choose an offset");
  return TileLike<X, kRankOf<X> - 1>(
      trace::select(lower(x, axis.where), axis.value, lower(index, axis.where), axis.where));
}

// For axis 1: result[i][j] = x[i][index[i][j]], or 0 where the index is out of range.
template <detail::TracedValue X, detail::TracedValue Index>
auto gather(const X& x, const Index& index, const detail::TraceTimeInteger& axis) {
  using namespace detail;
  expect_axis<X>();
  static_assert(kIsInteger<Index> && kRankOf<Index> == kRankOf<X>,
                "tilewright: tl::gather takes a tile of integers of the source's rank");
  static_assert(!kIsPointer<X>, "tilewright: a traced index cannot choose among pointers; choose an offset");
  return TileLike<X>(trace::gather(lower(x, axis.where), lower(index, axis.where), axis.value, axis.where));
}

// a, then b.
template <detail::TracedValue A, detail::TracedValue B>
auto cat(const A& a, const B& b, const detail::TraceTimeInteger& axis = 0) {
  using namespace detail;
  static_assert(kRankOf<A> == kRankOf<B> && kRankOf<A> > 0,
                "tilewright: tl::cat takes two tiles of one rank; tl::join pairs scalars");
  constexpr DType kType = joint_type<A, B>();
  return Tile<type_of<kType>, kRankOf<A>>(
      trace::cat(kType, lower(a, axis.where), lower(b, axis.where), axis.value, axis.where));
}

// Pairs the elements along a new last axis of extent 2.
template <detail::Operand A, detail::Operand B>
auto join(const A& a, const B& b, detail::Location where = detail::Location::current()) {
  using namespace detail;
  constexpr DType kType = joint_type<A, B>();
  return Tile<type_of<kType>, kRankOf<A, B> + 1>(trace::join(kType, lower(a, where), lower(b, where), where));
}

// The elements of both in turn, along the last axis.
template <detail::TracedValue A, detail::TracedValue B>
auto interleave(const A& a, const B& b, detail::Location where = detail::Location::current()) {
  using namespace detail;
  constexpr DType kType = joint_type<A, B>();
  return Tile<type_of<kType>, std::max(1, kRankOf<A, B>)>(
      trace::interleave(kType, lower(a, where), lower(b, where), where));
}

// The reverse of join: auto [a, b] = tl::split(x);
template <detail::TracedValue X>
auto split(const X& x, detail::Location where = detail::Location::current()) {
  detail::expect_axis<X>();
  using Half = detail::TileLike<X, detail::kRankOf<X> - 1>;
  const auto [first, second] = detail::trace::split(detail::lower(x, where), where);
  return std::pair(Half(first), Half(second));
}

}  // namespace tilewright::lang
