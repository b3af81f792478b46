// A kernel's signature, read from the parameter types of its lambda.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tilewright/lang/lists.hpp"

namespace tilewright::detail {

enum class ParameterKind : uint8_t { Pointer, View, Scalar, Constexpr, TensorList, IndexList };

struct ParameterType {
  ParameterKind kind;
  DType element;
  bool converts = false;  // a tensor of tl::As, whose own type is known while tracing
  bool optional = false;
};

// A kernel with its C++ types erased. Calling `body` during a trace adds the kernel to it.
struct KernelSource {
  std::string name;
  std::vector<ParameterType> parameters;
  std::function<void()> body;
  std::vector<std::string> argument_names = {};  // one for each parameter, or none
};

// The C++ type that a launch passes for a T.
template <class T>
using Underlying =
    typename std::conditional_t<std::is_enum_v<T>, std::underlying_type<T>, std::type_identity<T>>::type;

template <class P>
struct Parameter {
  static_assert(kNever<P>,
                "tilewright: a kernel's parameters are tl::Ptr<T>, tl::View<T>, tl::Scalar<T>, "
                "tl::Constexpr<T>, tl::TensorList<T> or tl::IndexList");
  static constexpr ParameterType type{};
  static P bind(int position);
};

template <class T>
struct Parameter<lang::Tile<T, 0>> {
  static constexpr ParameterType type{std::is_pointer_v<T> ? ParameterKind::Pointer : ParameterKind::Scalar,
                                      kPointeeOrSelf<T>, kConverts<std::remove_pointer_t<T>>};
  static lang::Tile<T, 0> bind(int position) { return lang::Tile<T, 0>(trace::parameter(position)); }
};

template <class T>
struct Parameter<lang::View<T>> {
  static constexpr ParameterType type{ParameterKind::View, dtype_of<T>, kConverts<T>};
  static lang::View<T> bind(int position) { return {trace::parameter(position), trace::view_rank(position)}; }
};

template <class T>
struct Parameter<lang::TensorList<T>> {
  static constexpr ParameterType type{ParameterKind::TensorList, dtype_of<T>, kConverts<T>};
  static lang::TensorList<T> bind(int position) { return {position, trace::view_rank(position)}; }
};

template <>
struct Parameter<lang::IndexList> {
  static constexpr ParameterType type{ParameterKind::IndexList, DType::I64};
  static lang::IndexList bind(int position) { return lang::IndexList(trace::parameter(position)); }
};

// Whether it is there is known while tracing.
template <class P>
struct Parameter<std::optional<P>> {
  static constexpr ParameterType type{Parameter<P>::type.kind, Parameter<P>::type.element,
                                      Parameter<P>::type.converts, true};
  static_assert(type.kind != ParameterKind::Scalar && type.kind != ParameterKind::Constexpr,
                "tilewright: only a tl::Ptr, a tl::View or a list can be optional");
  static std::optional<P> bind(int position) {
    return trace::is_present(position) ? std::optional<P>(Parameter<P>::bind(position)) : std::nullopt;
  }
};

template <class T>
struct Parameter<lang::Constexpr<T>> {
  static constexpr ParameterType type{ParameterKind::Constexpr, dtype_of<Underlying<T>>};
  static lang::Constexpr<T> bind(int position) {
    const Word word = trace::constexpr_value(position);
    if constexpr (std::floating_point<T>) {
      return lang::Constexpr<T>(static_cast<T>(real_of(word)));
    } else {
      return lang::Constexpr<T>(static_cast<T>(word));
    }
  }
};

template <class Result, class... Parameters>
constexpr auto parameter_list(std::type_identity<std::function<Result(Parameters...)>> /*function*/) {
  static_assert(std::is_void_v<Result>,
                "tilewright: a kernel returns nothing; use tl::store for its results");
  return type_list<std::remove_cvref_t<Parameters>...>;
}

template <class Body, class... Parameters>
KernelSource erase_kernel(std::string name, Body body, TypeList<Parameters...> /*parameters*/) {
  auto bind_and_call = [body = std::move(body)]<int... Positions>(std::integer_sequence<int, Positions...>) {
    // A copy, so that a mutable lambda starts each trace afresh.
    std::invoke(Body{body}, Parameter<Parameters>::bind(Positions)...);
  };
  return {std::move(name), {Parameter<Parameters>::type...}, [call = std::move(bind_and_call)] {
            call(std::make_integer_sequence<int, sizeof...(Parameters)>{});
          }};
}

template <class Body>
KernelSource erase_kernel(std::string name, Body body) {
  constexpr bool kHasOneSignature = requires { std::function{body}; };
  static_assert(kHasOneSignature,
                "tilewright: a kernel is a lambda whose parameter types are written out, not `auto`");
  if constexpr (kHasOneSignature) {
    constexpr auto kParameters = parameter_list(std::type_identity<decltype(std::function{body})>());
    return erase_kernel(std::move(name), std::move(body), kParameters);
  } else {
    return {};
  }
}

}  // namespace tilewright::detail
