// Kernels such as users write, line by line as in bench/user_kernels/in_triton.py. Each takes its tensors,
// and then its integers.
#pragma once

#include <cmath>
#include <functional>
#include <map>
#include <span>
#include <tilewright/tilewright.hpp>

namespace bench {

namespace tw = tilewright;
namespace tl = tilewright::lang;

template <class T>
using In = tl::Ptr<const T>;
template <class T>
using Out = tl::Ptr<T>;
using Size = tl::Scalar<int64_t>;
using Const = tl::Constexpr<int>;
using Positions = tl::Tile<int64_t, 1>;
using Offsets = tl::Tile<int64_t, 2>;

inline Offsets down(const Positions& positions) { return tl::expand_dims(positions, 1); }
inline Positions block(int axis, int size) { return tl::program_id(axis) * size + tl::arange(0, size); }

template <class X>
auto widened(const X& x) {
  return tl::cast<float>(x);
}

struct Arguments {
  std::span<const tw::Tensor* const> tensors;
  std::span<const int64_t> integers;
  tw::LaunchOptions options;
};

using UserKernel = std::function<void(const tw::Stream&, const tw::Grid&, const Arguments&)>;

// By name, and by the type of the last tensor.
using Registry = std::map<std::pair<std::string, tw::DType>, UserKernel>;

template <class T, class... Parameters>
void add(Registry& registry, const char* name, void (*body)(Parameters...)) {
  constexpr size_t kIntegers = ((std::same_as<Parameters, Size> || std::same_as<Parameters, Const>)+...);
  registry[{name, tw::dtype_of<T>}] = [kernel = tw::Kernel(name, body)](const tw::Stream& stream,
                                                                        const tw::Grid& grid,
                                                                        const Arguments& all) {
    [&]<size_t... Tensor, size_t... Integer>(std::index_sequence<Tensor...>,
                                             std::index_sequence<Integer...>) {
      kernel.with(all.options).launch(stream, grid, *all.tensors[Tensor]..., all.integers[Integer]...);
    }(std::make_index_sequence<sizeof...(Parameters) - kIntegers>(), std::make_index_sequence<kIntegers>());
  };
}

// T is bf16 on a GPU, and float on a CPU.
template <class T>
void add_attention(Registry& registry);
template <class T>
void add_gemms(Registry& registry);
template <class T>
void add_rows(Registry& registry);

}  // namespace bench
