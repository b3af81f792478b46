// A kernel, and how to launch it.
#pragma once

#include <array>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "tilewright/detail/signature.hpp"
#include "tilewright/tensor.hpp"

namespace tilewright {

// How many programs run along each axis, from 0 to 2^31 - 1.
struct Grid {
  template <std::integral X, std::integral Y = int, std::integral Z = int>
  Grid(X size_x, Y size_y = 1, Z size_z = 1)
      : x(static_cast<int64_t>(size_x)), y(static_cast<int64_t>(size_y)), z(static_cast<int64_t>(size_z)) {}

  int64_t x;
  int64_t y;
  int64_t z;
};

struct LaunchOptions {
  int warps = 4;           // that share a program on a GPU: 1, 2, 4, 8, 16 or 32
  int stages = 3;          // of the software pipeline for a loop's loads, on a GPU: 1 to 8
  bool fast_math = false;  // lets a GPU approximate f32 exponentials, logarithms, roots and division
  int occupancy = 0;  // the programs for which a GPU's multiprocessor must have registers: up to 32, or 0

  friend bool operator==(const LaunchOptions&, const LaunchOptions&) = default;
};

// What a kernel becomes on one target, and what it costs there.
struct KernelReport {
  std::string source;  // the generated CUDA C++, or C++ for a CPU
  std::string passes;  // the program after each pass of the compiler
  std::string plan;    // layouts, storage and stages
  int64_t stack = 0;   // bytes: on a CPU for a program's tiles, and on a GPU for a thread

  // The rest is for a GPU.
  std::string ptx = {};
  int threads = 0;            // of a program
  int registers = 0;          // of a thread
  int64_t spills = 0;         // the bytes that a thread's spill instructions store
  int64_t shared_memory = 0;  // bytes, of a program
};

namespace detail {

class KernelState;

struct Argument {
  enum class Form : uint8_t { Number, Tensor, Tensors, Indices, Absent };

  std::span<const Tensor> tensors() const {
    return {tensor, form == Form::Tensors ? static_cast<size_t>(word) : form == Form::Tensor ? 1 : 0};
  }

  Form form = Form::Absent;
  DType type = DType::Bool;  // of a number
  Word word = 0;             // a number, or the length of a list
  const Tensor* tensor = nullptr;
  const int64_t* indices = nullptr;
};

template <class T>
Argument to_argument(const T& value) {
  using Form = Argument::Form;
  if constexpr (std::same_as<T, Tensor>) {
    return {.form = Form::Tensor, .tensor = &value};
  } else if constexpr (std::convertible_to<const T&, std::span<const Tensor>>) {
    return {.form = Form::Tensors, .word = std::ssize(value), .tensor = std::data(value)};
  } else if constexpr (std::convertible_to<const T&, std::span<const int64_t>>) {
    return {.form = Form::Indices, .word = std::ssize(value), .indices = std::data(value)};
  } else if constexpr (std::same_as<T, std::nullopt_t>) {
    return {};
  } else if constexpr (requires { value.has_value(); }) {
    return value ? to_argument(*value) : to_argument(std::nullopt);
  } else if constexpr (Element<Underlying<T>>) {
    return {Form::Number, dtype_of<Underlying<T>>, to_word(static_cast<Underlying<T>>(value))};
  } else {
    static_assert(kNever<T>,
                  "tilewright: a launch takes tensors and numbers, or lists of tensors or of int64_t; see "
                  "Tensor::wrap for your own memory");
    return {};
  }
}

// Last in a launch, these stand for the parameters that were added to a KernelSource at run time.
using MoreArguments = std::vector<Argument>;

template <class... Arguments>
auto to_arguments(const Arguments&... arguments) {
  if constexpr ((std::same_as<Arguments, MoreArguments> || ...)) {
    MoreArguments all;
    const auto append = [&]<class T>(const T& next) {
      if constexpr (std::same_as<T, MoreArguments>) {
        all.insert(all.end(), next.begin(), next.end());
      } else {
        all.push_back(to_argument(next));
      }
    };
    (append(arguments), ...);
    return all;
  } else {
    return std::array<Argument, sizeof...(Arguments)>{to_argument(arguments)...};
  }
}

}  // namespace detail

// A lambda in the tile language. It is traced and compiled on first use, for each device and specialisation.
// Copies share those results, and any thread may launch it.
class Kernel {
 public:
  template <class Body>
  Kernel(std::string name, Body body) : Kernel(detail::erase_kernel(std::move(name), std::move(body)), {}) {}

  // Messages then call the arguments by these names, one for each parameter.
  template <class Body>
  Kernel(std::string name, std::vector<std::string> argument_names, Body body)
      : Kernel(detail::erase_kernel(std::move(name), std::move(body)), std::move(argument_names)) {}

  Kernel(detail::KernelSource source, std::vector<std::string> argument_names);

  const std::string& name() const;
  const detail::KernelSource& source() const;

  // The same kernel, to be launched with other options.
  Kernel with(const LaunchOptions& options) const;

  // Takes a Tensor for each Ptr and View, a number for each Scalar and Constexpr, and a vector, an array or a
  // span for each list. An optional parameter also takes std::nullopt, or a std::optional.
  template <class... Arguments>
  void launch(const Stream& stream, const Grid& grid, const Arguments&... arguments) const {
    launch_erased(stream, grid, detail::to_arguments(arguments...));
  }

  // Makes ready what a launch with these arguments needs, and runs nothing.
  template <class... Arguments>
  void compile(const Stream& stream, const Arguments&... arguments) const {
    launch_erased(stream, std::nullopt, detail::to_arguments(arguments...));
  }

  // Compiles it as a launch with these arguments would on `target`: a GPU as in "sm_90", or a CPU's as in
  // "avx2". That hardware is not needed, and the tensors may be on any one device.
  template <class... Arguments>
  KernelReport inspect(std::string_view target, const Arguments&... arguments) const {
    return inspect_erased(target, detail::to_arguments(arguments...));
  }

 private:
  friend class Autotuner;

  KernelReport inspect_erased(std::string_view target, std::span<const detail::Argument> arguments) const;

  void launch_erased(const Stream& stream, const std::optional<Grid>& grid,
                     std::span<const detail::Argument> arguments) const;

  std::shared_ptr<detail::KernelState> state_;
  LaunchOptions options_;
};

// What this process has spent on kernels so far.
struct CompileStats {
  int64_t compiled = 0;  // built by a compiler
  int64_t loaded = 0;    // read from the disk cache
  int64_t tuned = 0;     // searches of an Autotuner
};

CompileStats compile_stats();

}  // namespace tilewright
