// Lets a struct stand for the first parameters of a kernel. Its `fields()` lists them, and a launch passes
// them in a row.
#pragma once

#include <functional>
#include <tuple>
#include <type_traits>

namespace tilewright::detail {

template <class Signature>
struct Spread;

template <class Struct, class... Rest>
struct Spread<std::function<void(const Struct&, Rest...)>> {
  template <class Body, class... Fields>
  static auto over(Body body, std::type_identity<std::tuple<Fields...>> /*fields*/) {
    return [=](Fields... fields, Rest... rest) { body(Struct{fields...}, rest...); };
  }

  using Tuple = std::type_identity<decltype(std::declval<Struct>().fields())>;
};

template <class Body>
auto spread(Body body) {
  using Signature = Spread<decltype(std::function{body})>;
  return Signature::over(body, typename Signature::Tuple{});
}

}  // namespace tilewright::detail
