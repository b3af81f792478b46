// The state of a user's reduction or scan: one tile, a std::tuple or std::pair of them, or a struct like
//
//   template <int Rank>
//   struct Moments { tl::Tile<float, Rank> count, mean, m2; };
#pragma once

#include <tuple>
#include <utility>

#include "tilewright/detail/operands.hpp"

namespace tilewright::detail {

struct AnyTile {
  template <class T, int Rank>
  operator lang::Tile<T, Rank>() const;
};

// A tile has no default value, so a struct of them is built from just one number of values.
template <class Struct, class... Fields>
constexpr int count_fields() {
  if constexpr (requires { Struct{Fields{}...}; } || sizeof...(Fields) > 6) {
    return sizeof...(Fields);
  } else {
    return count_fields<Struct, AnyTile, Fields...>();
  }
}

// `fields(state)` is a tuple, and `OfRank<R>` the same state with tiles of rank R.
template <class S>
struct State {
  static_assert(
      kNever<S>,
      "tilewright: a reduction's state is a tile, a std::tuple of tiles, or a `template <int Rank> struct` "
      "of up to 6 tiles");
  // Enough of a state that no more errors follow.
  template <int Rank>
  using OfRank = lang::Tile<float, 0>;
  static std::tuple<OfRank<0>> fields(const S& state);
};

template <TracedValue X>
struct State<X> {
  template <int Rank>
  using OfRank = TileLike<X, Rank>;
  static auto fields(const X& x) { return std::make_tuple(hold(x, {})); }
};

template <Operand... Xs>
struct State<std::tuple<Xs...>> {
  template <int Rank>
  using OfRank = std::tuple<TileLike<Xs, Rank>...>;
  static auto fields(const std::tuple<Xs...>& state) {
    return std::apply([](const Xs&... xs) { return std::make_tuple(hold(xs, {})...); }, state);
  }
};

template <Operand A, Operand B>
struct State<std::pair<A, B>> {
  template <int Rank>
  using OfRank = std::pair<TileLike<A, Rank>, TileLike<B, Rank>>;
  static auto fields(const std::pair<A, B>& state) {
    return std::make_tuple(hold(state.first, {}), hold(state.second, {}));
  }
};

template <template <int> class Struct, int OwnRank>
  requires(count_fields<Struct<OwnRank>, AnyTile>() <= 6)
struct State<Struct<OwnRank>> {
  template <int Rank>
  using OfRank = Struct<std::max(Rank, 0)>;

  static auto fields(const Struct<OwnRank>& state) {
    constexpr int kCount = count_fields<Struct<OwnRank>, AnyTile>();
#define TILEWRIGHT_FIELDS(count, ...)    \
  if constexpr (kCount == (count)) {     \
    const auto& [__VA_ARGS__] = state;   \
    return std::make_tuple(__VA_ARGS__); \
  }
    TILEWRIGHT_FIELDS(1, a)
    TILEWRIGHT_FIELDS(2, a, b)
    TILEWRIGHT_FIELDS(3, a, b, c)
    TILEWRIGHT_FIELDS(4, a, b, c, d)
    TILEWRIGHT_FIELDS(5, a, b, c, d, e)
    TILEWRIGHT_FIELDS(6, a, b, c, d, e, f)
#undef TILEWRIGHT_FIELDS
  }
};

template <class S>
using FieldsOf = decltype(State<S>::fields(std::declval<const S&>()));

// Moves a state between its C++ type and the untyped core.
template <class S, class Fields = FieldsOf<S>>
struct StateCodec;

template <class S, class... Fields>
struct StateCodec<S, std::tuple<Fields...>> {
  static constexpr int kRank = kRankOf<Fields...>;
  static constexpr auto kNumbers = std::index_sequence_for<Fields...>{};

  static Values lower(const S& state, Location where) {
    return std::apply([&](const Fields&... fields) { return Values{fields.lower(where)...}; },
                      State<S>::fields(state));
  }

  template <int Rank, size_t... N>
  static auto raise(const Values& values, std::index_sequence<N...> /*numbers*/) {
    return typename State<S>::template OfRank<Rank>{TileLike<Fields, Rank>(values[N])...};
  }

  template <class Function, size_t... N>
  static Values call(Function& function, const Values& a, const Values& b, Location where,
                     std::index_sequence<N...> numbers) {
    using Scalars = typename State<S>::template OfRank<0>;
    if constexpr (std::invocable<Function&, Scalars, Scalars>) {
      return lower_result(function(raise<0>(a, numbers), raise<0>(b, numbers)), where);
    } else if constexpr (std::invocable<Function&, TileLike<Fields, 0>..., TileLike<Fields, 0>...>) {
      return lower_result(function(TileLike<Fields, 0>(a[N])..., TileLike<Fields, 0>(b[N])...), where);
    } else {
      static_assert(
          kNever<Function>,
          "tilewright: a combining function takes two states of scalars, or the fields of both in a row");
      return {};
    }
  }

  template <class... Results>
  static void expect_same_kinds(std::type_identity<std::tuple<Results...>> /*fields*/) {
    if constexpr (sizeof...(Results) == sizeof...(Fields))
      (expect_assignable<ElementOf<Fields>, Results>(), ...);
  }

  template <class Result>
  static Values lower_result(const Result& result, Location where) {
    static_assert(std::tuple_size_v<FieldsOf<Result>> == sizeof...(Fields) && StateCodec<Result>::kRank == 0,
                  "tilewright: a combining function returns one scalar for each field of the state");
    expect_same_kinds(std::type_identity<FieldsOf<Result>>());
    return StateCodec<Result>::lower(result, where);
  }

  template <class Function>
  static Combine erase(Function& function, Location where) {
    return [&function, where](const Values& a, const Values& b) {
      return call(function, a, b, where, kNumbers);
    };
  }
};

}  // namespace tilewright::detail
