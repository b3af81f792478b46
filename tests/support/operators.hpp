// The fixture of the operators' tests, and the formulas that they share, in f64.
#pragma once

#include <map>

#include "tests/support/devices.hpp"

namespace tilewright::testing {

using Doubles = std::vector<double>;

inline constexpr double kInf = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
inline constexpr std::array kReductions{ops::Reduce::Sum, ops::Reduce::Mean, ops::Reduce::Min,
                                        ops::Reduce::Max, ops::Reduce::Mul};

class OperatorTest : public DeviceTest {
 protected:
  void TearDown() override { set_deterministic(false); }

  Tensor make(const Doubles& values, DType type, const Shape& shape) const {
    return from_doubles(values, type, shape, device());
  }
  Tensor floats(const Doubles& values) const { return make(values, DType::F32, {values.size()}); }
  Tensor indices(const Doubles& values, DType type = DType::I64) const {
    return make(values, type, {values.size()});
  }
  Tensor edge_index(Doubles sources, const Doubles& targets, DType type = DType::I64) const;

  Tensor normal(DType type, const Shape& shape, double mean = 0, double deviation = 1);
  Doubles nodes(int64_t count, int64_t limit);
  // Half of them are node 1, and the last node has none. A hub must have more edges than a chunk holds.
  Doubles skewed_nodes(int64_t count, int64_t limit);
  int64_t hub_edges() const { return device().kind() == DeviceKind::Cuda ? 700 : 4500; }

  std::mt19937 random_{5};
};

// Each element may be off by what rounding to its type, and in a long sum, explains. NaN equals NaN.
::testing::AssertionResult is_near(const Tensor& result, const Doubles& expected, double looser = 1);

// Against central differences of dot(grad, function(input)), at up to 40 elements of an f64 input.
::testing::AssertionResult is_gradient(const Tensor& gradient, const Tensor& input, const Tensor& grad,
                                       const std::function<Doubles(const Doubles&)>& function);

// Row t is the reduction of the rows e of `messages` for which targets[e] is t. A negative target is left
// out.
Doubles reduce_rows(const Doubles& messages, int64_t width, const Doubles& targets, int64_t count,
                    ops::Reduce reduce);
// Row e is row index[e], times weights[e] if there are any.
Doubles select_rows(const Doubles& rows, int64_t width, const Doubles& index, const Doubles& weights = {});
Doubles softmax_rows(const Doubles& scores, int64_t width, const Doubles& index, int64_t count);

// Counts what is taken through a stream.
class CountingAllocator final : public Allocator {
 public:
  void* allocate(size_t bytes, const Stream& stream) override;
  void deallocate(void* data, size_t bytes, const Stream& stream) noexcept override;

  size_t in_use = 0;
  size_t peak = 0;

 private:
  std::map<void*, Tensor> blocks_;
};

}  // namespace tilewright::testing
