// Turns a C++ function on tw::Tensors into a Python function on torch tensors and NumPy arrays.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cmath>
#include <tuple>

#include "tilewright/detail/format.hpp"
#include "tilewright/detail/interrupt.hpp"
#include "tilewright/tilewright.hpp"

namespace tilewright::python {
namespace detail {

namespace nb = nanobind;

class StandIn;
class TorchMemory;

// Python's exit waits for the calls of other threads, each of which then sleeps for ever:
// exchange/interpreter.cpp.
class CallInProgress {
 public:
  CallInProgress();
  CallInProgress(const CallInProgress&) = delete;
  CallInProgress& operator=(const CallInProgress&) = delete;
  ~CallInProgress();
};

// While one lives, the GIL is released, and long work runs Python's signal handlers from time to time.
class NativeSection {
 public:
  NativeSection();
  NativeSection(const NativeSection&) = delete;
  NativeSection& operator=(const NativeSection&) = delete;
  ~NativeSection();

 private:
  tilewright::detail::InterruptScope interrupts_;
  PyThreadState* thread_;
};

// One call from Python. Its first array decides the framework and the device.
class Exchange {
 public:
  explicit Exchange(const char* function);
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange();

  // These come before the first array. One gives the function another name in errors, which must outlast the
  // call. After the other, arrays must be on the CPU, and become the interpreter's tensors.
  void call_it(const char* function) { function_ = function; }
  void use_interpreter() { stream_ = Device::interpreter(); }

  // What these return is valid until the call ends.
  Tensor take(nb::handle array, const char* name);
  std::vector<Tensor> take_list(nb::handle arrays, const char* name);
  [[noreturn]] void refuse(nb::handle argument, const char* name, const char* wanted) const;
  [[noreturn]] void refuse_to_narrow(nb::handle number, const char* name, DType type) const;

  // For torch tensors, torch's current stream with torch's allocator.
  const Stream& stream() const { return stream_; }

  // Updates the arrays whose stand-ins the function has written.
  void write_back() const;
  nb::object give(const Tensor& tensor) const;

 private:
  CallInProgress in_progress_;  // the first, so that it outlasts the others
  const char* function_;
  const char* first_name_ = nullptr;
  Stream stream_ = Device::cpu();
  std::shared_ptr<TorchMemory> torch_;  // null for NumPy
  std::vector<nb::object> kept_;
  std::vector<StandIn> stand_ins_;
};

// Has Errors raised as ValueError, TypeError, IndexError, OSError or RuntimeError, and prepares for Python's
// exit.
void set_up_module();

// Takes over torch's thread count and deterministic mode, if they have changed since the last time.
void follow_torch();

template <class T, template <class...> class Template>
inline constexpr bool kIs = false;
template <template <class...> class Template, class... Parts>
inline constexpr bool kIs<Template<Parts...>, Template> = true;

template <class T>
T take(Exchange& exchange, nb::handle argument, const char* name) {
  if constexpr (kIs<T, std::optional>) {
    return argument.is_none() ? T() : T(take<typename T::value_type>(exchange, argument, name));
  } else if constexpr (std::same_as<T, Tensor>) {
    return exchange.take(argument, name);
  } else if constexpr (std::same_as<T, std::vector<Tensor>>) {
    return exchange.take_list(argument, name);
  } else if constexpr (std::constructible_from<T, Exchange&, nb::handle>) {
    return T(exchange, argument);
  } else if constexpr (std::same_as<T, float>) {
    const auto wide = take<double>(exchange, argument, name);
    const auto narrow = static_cast<float>(wide);
    if (std::isinf(narrow) && !std::isinf(wide)) exchange.refuse_to_narrow(argument, name, DType::F32);
    return narrow;
  } else {
    if (T value{}; nb::try_cast(argument, value)) return value;
    if constexpr (std::integral<T> && !std::same_as<T, bool> && !std::same_as<T, char>) {
      if (PyLong_Check(argument.ptr()))
        exchange.refuse_to_narrow(argument, name,
                                  tilewright::detail::integer_dtype(sizeof(T), std::is_signed_v<T>));
    }
    exchange.refuse(argument, name, nb::detail::make_caster<T>::Name.text);
  }
}

template <class T>
nb::object give(const Exchange& exchange, const T& result) {
  if constexpr (std::same_as<T, Tensor>) {
    return exchange.give(result);
  } else if constexpr (kIs<T, std::optional>) {
    return result ? give(exchange, *result) : nb::none();
  } else if constexpr (kIs<T, std::vector>) {
    nb::list list;
    for (const auto& item : result) list.append(give(exchange, item));
    return list;
  } else if constexpr (kIs<T, std::tuple>) {
    return std::apply([&](const auto&... items) { return nb::make_tuple(give(exchange, items)...); }, result);
  } else {
    return nb::cast(result);
  }
}

// How a signature spells the type.
template <class T>
std::string annotation() {
  if constexpr (std::same_as<T, Tensor>) {
    return "torch.Tensor | numpy.ndarray";
  } else if constexpr (kIs<T, std::optional>) {
    return annotation<typename T::value_type>() + " | None";
  } else if constexpr (kIs<T, std::vector>) {
    return "list[" + annotation<typename T::value_type>() + "]";
  } else if constexpr (kIs<T, std::tuple>) {
    return []<class... Items>(std::type_identity<std::tuple<Items...>>) {
      return "tuple[" + tilewright::detail::join(std::vector<std::string>{annotation<Items>()...}) + "]";
    }(std::type_identity<T>());
  } else if constexpr (std::is_void_v<T>) {
    return "None";
  } else if constexpr (std::same_as<T, std::string> || std::same_as<T, char>) {
    return "str";
  } else {
    return std::same_as<T, bool>    ? "bool"
           : std::integral<T>       ? "int"
           : std::floating_point<T> ? "float"
                                    : "object";
  }
}

template <class>
using Handle = nb::handle;

}  // namespace detail

// What `help` shows below a function's signature.
struct Doc {
  const char* text;
};

// Adds `function` to a module, with a name for each parameter after the stream. Those and its result are
// Tensors, optional ones, vectors of them, or what else nanobind converts; several results go in a tuple. It
// runs without the GIL, and Ctrl-C makes a CPU launch or a compile throw. A Tensor that it is given must not
// be kept, and is read-only if its array is. Names must be literals.
template <class Result, class... Parameters, std::convertible_to<const char*>... Names>
void def(nanobind::module_& module, const char* name, Result (*function)(const Stream&, Parameters...),
         Doc doc, Names... names) {
  static_assert(sizeof...(Names) == sizeof...(Parameters),
                "tilewright: python::def takes a name for each parameter after the stream");
  detail::set_up_module();
  const auto call = [=](detail::Handle<Parameters>... arguments) -> nanobind::object {
    detail::Exchange exchange(name);
    const std::tuple<std::remove_cvref_t<Parameters>...> taken{
        detail::take<std::remove_cvref_t<Parameters>>(exchange, arguments, names)...};
    const auto run = [&](const auto&... values) {
      const detail::NativeSection section;
      return function(exchange.stream(), values...);
    };
    if constexpr (std::is_void_v<Result>) {
      std::apply(run, taken);
      exchange.write_back();
      return nanobind::none();
    } else {
      const auto result = std::apply(run, taken);
      exchange.write_back();
      return detail::give(exchange, result);
    }
  };
  const std::vector<std::string> parameters{
      tilewright::detail::format("{}: {}", names, detail::annotation<std::remove_cvref_t<Parameters>>())...};
  const std::string signature = tilewright::detail::format(
      "def {}({}) -> {}", name, tilewright::detail::join(parameters), detail::annotation<Result>());
  module.def(name, call, nanobind::sig(signature.c_str()), doc.text, nanobind::arg(names).none()...);
}

// The same without a docstring.
template <class Result, class... Parameters, std::convertible_to<const char*>... Names>
void def(nanobind::module_& module, const char* name, Result (*function)(const Stream&, Parameters...),
         Names... names) {
  def(module, name, function, Doc{""}, names...);
}

}  // namespace tilewright::python
