// Operations along an axis: reductions, scans, sorting and histograms.
#pragma once

#include "tilewright/detail/state.hpp"
#include "tilewright/lang/shapes.hpp"

namespace tilewright::detail {

struct KeepDims {
  KeepDims() = default;

  template <class X>
  KeepDims(const X& /*other*/) {
    static_assert(kNever<X>, "tilewright: only tl::keep_dims can follow the axis of a reduction");
  }
};

template <class X>
Value lower_numbers(const X& x, Location where) {
  static_assert(!kIsPointer<X>,
                "tilewright: pointers cannot be reduced, scanned or sorted; use tl::load to read them");
  return lower(x, where);
}

template <class X>
Value lower_along(const X& x, const TraceTimeInteger& axis) {
  expect_axis<X>();
  return lower_numbers(x, axis.where);
}

// Narrow unsigned sums widen to 32 bits, as in Triton. Those of fp8 would soon saturate.
constexpr DType sum_type(DType type) {
  if (type == DType::F8E4M3 || type == DType::F8E5M2) return DType::F32;
  if (type == DType::U8 || type == DType::U16) return DType::U32;
  return operand_type(Op::Add, {type}, {type});
}

template <DType Type, class X>
using Reduced = lang::Tile<type_of<Type>, std::max(kRankOf<X> - 1, 0)>;

template <Op Operation, class X>
auto scan_axis(const X& x, const TraceTimeInteger& axis, bool reverse) {
  constexpr DType kType = sum_type(kDTypeOf<X>);
  return lang::Tile<type_of<kType>, kRankOf<X>>(
      trace::scan(Operation, kType, lower_along(x, axis), axis.value, reverse, axis.where));
}

template <int Rank, class X, class Mask>
auto count_values(const X& x, const TraceTimeInteger& bins, const Mask& mask, std::optional<int64_t> axis) {
  static_assert(kIsInteger<X>,
                "tilewright: tl::histogram counts integers; compute each value's bin and tl::cast it");
  mask_type<Mask>();
  return lang::Tile<int32_t, Rank>(
      trace::histogram(lower(x, bins.where), bins.value, lower(mask, bins.where), axis, bins.where));
}

}  // namespace tilewright::detail

namespace tilewright::lang {

// After the axis of a reduction: leaves that axis in place, with an extent of 1.
inline constexpr detail::KeepDims keep_dims;

#define TILEWRIGHT_KEEPING_DIMS(name)                                             \
  template <detail::TracedValue X>                                                \
  auto name(const X& x, const detail::TraceTimeInteger& axis, detail::KeepDims) { \
    return expand_dims(name(x, axis), axis);                                      \
  }

// Each reduces along `axis`, or along all axes if none is given.
#define TILEWRIGHT_REDUCTION(name, op, type)                                                            \
  template <detail::TracedValue X>                                                                      \
  auto name(const X& x, const detail::TraceTimeInteger& axis) {                                         \
    using namespace detail;                                                                             \
    return Reduced<type, X>(trace::reduce(Op::op, type, lower_along(x, axis), axis.value, axis.where)); \
  }                                                                                                     \
  template <detail::TracedValue X>                                                                      \
  auto name(const X& x, detail::Location where = detail::Location::current()) {                         \
    using namespace detail;                                                                             \
    return Scalar<type_of<(type)>>(                                                                     \
        trace::reduce(Op::op, type, lower_numbers(x, where), std::nullopt, where));                     \
  }                                                                                                     \
  TILEWRIGHT_KEEPING_DIMS(name)
TILEWRIGHT_REDUCTION(sum, Add, sum_type(kDTypeOf<X>))
TILEWRIGHT_REDUCTION(min, Minimum, kDTypeOf<X>)
TILEWRIGHT_REDUCTION(max, Maximum, kDTypeOf<X>)
TILEWRIGHT_REDUCTION(all, Minimum, mask_type<X>())
TILEWRIGHT_REDUCTION(any, Maximum, mask_type<X>())
#undef TILEWRIGHT_REDUCTION

// The first position of the extreme, or of a NaN. Without an axis it counts in row-major order.
#define TILEWRIGHT_SEARCH(name, op)                                                              \
  template <detail::TracedValue X>                                                               \
  auto name(const X& x, const detail::TraceTimeInteger& axis) {                                  \
    using namespace detail;                                                                      \
    return Reduced<DType::I64, X>(                                                               \
        trace::find_extreme(Op::op, kDTypeOf<X>, lower_along(x, axis), axis.value, axis.where)); \
  }                                                                                              \
  template <detail::TracedValue X>                                                               \
  auto name(const X& x, detail::Location where = detail::Location::current()) {                  \
    return name(reshape(x, -1, where), {0, where});                                              \
  }                                                                                              \
  TILEWRIGHT_KEEPING_DIMS(name)
TILEWRIGHT_SEARCH(argmin, Minimum)
TILEWRIGHT_SEARCH(argmax, Maximum)
#undef TILEWRIGHT_SEARCH
#undef TILEWRIGHT_KEEPING_DIMS

// `combine` takes two states of scalars and returns one. It must be associative and commutative.
template <class State, class Function>
auto reduce(const State& state, const detail::TraceTimeInteger& axis, Function combine) {
  using Codec = detail::StateCodec<State>;
  const detail::Values result = detail::trace::reduce(Codec::lower(state, axis.where), axis.value,
                                                      Codec::erase(combine, axis.where), axis.where);
  return Codec::template raise<Codec::kRank - 1>(result, Codec::kNumbers);
}

template <class State, class Function>
auto reduce(const State& state, const detail::TraceTimeInteger& axis, Function combine,
            detail::KeepDims /*keep*/) {
  using Codec = detail::StateCodec<State>;
  detail::Values result = detail::trace::reduce(Codec::lower(state, axis.where), axis.value,
                                                Codec::erase(combine, axis.where), axis.where);
  for (detail::Value& field : result) field = detail::trace::expand_dims(field, axis.value, axis.where);
  return Codec::template raise<Codec::kRank>(result, Codec::kNumbers);
}

// Along all axes.
template <class State, class Function>
auto reduce(const State& state, Function combine, detail::Location where = detail::Location::current()) {
  using Codec = detail::StateCodec<State>;
  const detail::Values result =
      detail::trace::reduce(Codec::lower(state, where), std::nullopt, Codec::erase(combine, where), where);
  return Codec::template raise<0>(result, Codec::kNumbers);
}

// Inclusive. `combine(earlier, later)` must be associative, but need not be commutative.
template <class State, class Function>
auto associative_scan(const State& state, const detail::TraceTimeInteger& axis, Function combine,
                      bool reverse = false) {
  using Codec = detail::StateCodec<State>;
  const detail::Values result = detail::trace::scan(Codec::lower(state, axis.where), axis.value,
                                                    Codec::erase(combine, axis.where), reverse, axis.where);
  return Codec::template raise<Codec::kRank>(result, Codec::kNumbers);
}

template <detail::TracedValue X>
auto cumsum(const X& x, const detail::TraceTimeInteger& axis = 0, bool reverse = false) {
  return detail::scan_axis<detail::Op::Add>(x, axis, reverse);
}

template <detail::TracedValue X>
auto cumprod(const X& x, const detail::TraceTimeInteger& axis = 0, bool reverse = false) {
  return detail::scan_axis<detail::Op::Mul>(x, axis, reverse);
}

// NaN counts as the largest.
template <detail::TracedValue X>
auto sort(const X& x, const detail::TraceTimeInteger& axis = -1, bool descending = false) {
  return detail::TileLike<X>(
      detail::trace::sort(detail::lower_along(x, axis), axis.value, descending, axis.where));
}

// How often each of 0 to bins - 1 occurs in the whole tile. Other values are not counted.
template <detail::TracedValue X, detail::Operand Mask = bool>
auto histogram(const X& x, const detail::TraceTimeInteger& bins, const Mask& mask = true) {
  return detail::count_values<1>(x, bins, mask, std::nullopt);
}

// One for each line along `axis`, whose extent becomes `bins`.
template <detail::TracedValue X, detail::Operand Mask = bool>
auto histogram_along(const X& x, const detail::TraceTimeInteger& bins, const detail::TraceTimeInteger& axis,
                     const Mask& mask = true) {
  return detail::count_values<detail::kRankOf<X>>(x, bins, mask, axis.value);
}

}  // namespace tilewright::lang
