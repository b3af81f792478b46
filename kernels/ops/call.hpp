// The checks that every operator makes of its arguments.
#pragma once

#include <optional>

#include "tilewright/format.hpp"
#include "tilewright/tensor.hpp"

namespace tilewright::detail {

inline constexpr auto index_types = type_list<int32_t, int64_t>;
inline constexpr auto float_types = type_list<float, double, f16, bf16>;

// The type in which T is added up.
template <class T>
using Accumulator = std::conditional_t<is_half(dtype_of<T>), float, T>;

// What a launch of a kernel that follows indices does. It never follows a bad one.
enum class Stage { Check, Update, CheckAndUpdate };

// A tensor, with the name that messages give it.
struct Named {
  std::string_view name;
  const Tensor& tensor;
};

class Call {
 public:
  // `first` decides the device.
  Call(std::string_view name, Named first, const std::optional<Stream>& stream);

  const Stream& stream() const { return stream_; }
  bool on_gpu() const { return stream_.device().kind() == DeviceKind::Cuda; }

  // Each of these checks the device too.
  void expect_index(Named index) const;
  void expect_like(Named argument, DType type, const Shape& shape) const;
  void expect_vector(Named argument) const;
  // That the output overlaps neither itself nor an input.
  void expect_apart(Named output, std::initializer_list<Named> inputs) const;

  // Calls `prepare()`, which sets the output up, and `launch(stage)`. On the host a bad index must throw
  // before anything that the caller can see has changed, which takes a pass of its own if the output
  // `is_visible`.
  template <class Prepare, class Launch>
  void run_checked(bool is_visible, const Prepare& prepare, const Launch& launch) const {
    const bool checks_first = is_visible && !on_gpu();
    if (checks_first) launch(Stage::Check);
    prepare();
    launch(checks_first ? Stage::Update : Stage::CheckAndUpdate);
  }

  template <class... Values>
  [[noreturn]] void reject(ErrorKind kind, std::string_view pattern, const Values&... values) const {
    fail(kind, "{}: {}", name_, format(pattern, values...));
  }

 private:
  void expect_device(Named argument) const;

  std::string_view name_;
  std::string_view first_name_;
  Stream stream_;
};

}  // namespace tilewright::detail
