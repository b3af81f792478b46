// The fixture of tests that run on every back end, and their small helpers.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>
#include <numeric>
#include <optional>
#include <random>

#include "tilewright/tilewright.hpp"

namespace tw = tilewright;
namespace tl = tilewright::lang;

namespace tilewright {

inline void PrintTo(f16 value, std::ostream* out) { *out << static_cast<float>(value); }
inline void PrintTo(bf16 value, std::ostream* out) { *out << static_cast<float>(value); }
inline void PrintTo(const Shape& shape, std::ostream* out) { *out << to_string(shape); }

namespace testing {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::ElementsAreArray;
using ::testing::HasSubstr;
using ::testing::Not;

// "cpu" is this machine's best Highway target and "cpu_narrow" another; "host_cuda" is host_cuda_device(),
// also as "host_sm80" and "host_sm86", "interp_gpu" interpreted_gpu(), and "gpu" a real one, without which
// the test is skipped. "generic" is the interpreter with the shape-generic kernels that operators have ahead
// of time.
class DeviceTest : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;

  Device device() const { return device_; }
  bool is_interpreted() const { return GetParam().starts_with("interp") || GetParam() == "generic"; }
  // Whether it is fast enough for large inputs.
  bool is_native() const { return !is_interpreted() && !GetParam().starts_with("host"); }

  template <class T>
  Tensor tensor(const std::vector<T>& values) const {
    return Tensor::from(values, {values.size()}, device());
  }

  template <class T>
  Tensor tensor(const std::vector<T>& values, const Shape& shape) const {
    return Tensor::from(values, shape, device());
  }

  template <class T>
  Tensor filled(const Shape& shape, T value) const {
    return tensor(std::vector<T>(shape.product(), value), shape);
  }

  // 0, 1, 2, ... in row-major order.
  template <class T>
  Tensor counting(const Shape& shape) const {
    std::vector<T> values(shape.product());
    std::iota(values.begin(), values.end(), T{});
    return tensor(values, shape);
  }

  // The message of the error that `action` causes, at once or when the device has finished.
  std::string error_of(const std::function<void()>& action) const;

 private:
  Device device_ = Device::interpreter();
};

// The message of the tw::Error that `action` throws, or "no error".
std::string message_of(const std::function<void()>& action);

// Of any element type.
std::vector<double> doubles_of(const Tensor& tensor);
Tensor from_doubles(const std::vector<double>& values, DType type, const Shape& shape, Device device);

// Whole numbers from `low` to `high`, whose sums are exact in any order.
template <class T = double>
std::vector<T> random_integers(std::mt19937& random, int64_t count, int low, int high) {
  std::vector<T> values(count);
  for (T& value : values) value = static_cast<T>(low + static_cast<int64_t>(random() % (high - low + 1)));
  return values;
}

}  // namespace testing
}  // namespace tilewright

// Runs the tests of a DeviceTest suite on the devices named.
#define RUN_ON(Suite, ...)                                          \
  INSTANTIATE_TEST_SUITE_P(, Suite, ::testing::Values(__VA_ARGS__), \
                           [](const auto& info) { return info.param; })
#define RUN_ON_COMPILED_DEVICES(Suite) RUN_ON(Suite, "cpu", "cpu_narrow", "host_cuda", "gpu")
#define RUN_ON_ALL_DEVICES(Suite) RUN_ON(Suite, "interp", "cpu", "cpu_narrow", "host_cuda", "gpu")
// The baseline lacks instructions that all other targets have, so Highway computes by other means there.
#define RUN_NUMERICS_ON_ALL_DEVICES(Suite) \
  RUN_ON(Suite, "interp", "cpu", "cpu_narrow", "cpu_baseline", "host_cuda", "gpu")
// An operator chooses its tiles by the kind of device, so the interpreter runs it as both.
#define RUN_OPERATOR_ON_ALL_DEVICES(Suite) \
  RUN_ON(Suite, "interp", "interp_gpu", "generic", "cpu", "cpu_narrow", "host_cuda", "gpu")
