// The checks that every operator makes of its arguments.
#pragma once

#include <optional>

#include "kernels/support/types.hpp"
#include "kernels/tuning/target.hpp"
#include "tilewright/detail/format.hpp"
#include "tilewright/tensor.hpp"

namespace tilewright::detail {

// What a launch of a kernel that follows indices does. It never follows a bad one.
enum class Stage { Check, Update, CheckAndUpdate };

// A tensor, with the name that messages give it.
struct Named {
  std::string_view name;
  const Tensor& tensor;
};

// The same of an argument that may have been left out.
struct MaybeNamed {
  MaybeNamed(std::string_view called, const Tensor& given) : name(called), tensor(&given) {}
  MaybeNamed(std::string_view called, const std::optional<Tensor>& given)
      : name(called), tensor(given ? &*given : nullptr) {}

  std::string_view name;
  const Tensor* tensor;
};

using Inputs = std::initializer_list<MaybeNamed>;

// A GPU raises a bad index only from a later call, and the replay of a CUDA graph may be followed by none. So
// a result of floats is poisoned with NaN. Any other output cannot show the failure, and its replay traps.
enum class Output : uint8_t { Floats, Integers, InPlace };

constexpr Output output_of(DType result) { return is_floating(result) ? Output::Floats : Output::Integers; }

class Call {
 public:
  // `first` decides the device. It throws if an earlier call has failed there.
  Call(std::string_view name, Named first, const std::optional<Stream>& stream,
       Output output = Output::Floats);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call();

  std::string_view name() const { return name_; }
  const Stream& stream() const { return stream_; }
  const tuning::Target& target() const { return target_; }
  bool on_gpu() const { return target_.is_gpu; }
  // Whether a bad index must leave NaN in the result.
  bool poisons() const { return on_gpu() && output_ == Output::Floats; }
  // Tells `tracker`, when the call ends, that its work reads that memory.
  void reads(std::shared_ptr<UseTracker> tracker) const { read_ = std::move(tracker); }

  // Each of these checks the device too.
  void expect_floats(Named argument) const;
  void expect_numbers(Named argument) const;
  void expect_index(Named index) const;
  void expect_index_vector(Named index) const;
  void expect_like(MaybeNamed argument, DType type, const Shape& shape) const;
  void expect_vector(Named argument) const;

  // Returns `dim`, counted from the front.
  int expect_dim(std::string_view name, const Shape& shape, int dim) const;
  // That it has a dimension 0.
  void expect_rows(Named argument) const;
  void expect_size(std::string_view name, int64_t size) const;
  // Checks that a finite number stays finite in the type in which elements of `type` are worked on.
  void expect_in_range(std::string_view name, double number, DType type) const;
  // That the output may be written, and overlaps neither itself nor an input.
  void expect_apart(Named output, Inputs inputs) const;
  // That the host may wait for the device, in order to do `what`.
  void expect_not_capturing(std::string_view what) const;

  // The caller's `out`, checked, or else a new tensor.
  Tensor output(const std::optional<Tensor>& out, DType type, const Shape& shape, Inputs inputs) const;
  Tensor result(DType type, const Shape& shape) const { return Tensor::result(type, shape, stream_); }
  Tensor result_like(const Tensor& model) const { return result(model.dtype(), model.shape()); }
  // Workspace.
  Tensor empty(DType type, const Shape& shape) const { return Tensor::empty(type, shape, stream_); }
  Tensor empty_like(const Tensor& model) const { return empty(model.dtype(), model.shape()); }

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
  DType first_type_;
  Stream stream_;
  tuning::Target target_;
  Output output_;
  mutable std::shared_ptr<UseTracker> read_;
};

}  // namespace tilewright::detail
