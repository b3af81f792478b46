#include "tests/support/operators.hpp"

#include <cmath>

namespace tilewright::testing {

using ops::Reduce;

Tensor OperatorTest::edge_index(Doubles sources, const Doubles& targets, DType type) const {
  sources.insert(sources.end(), targets.begin(), targets.end());
  return make(sources, type, {2, targets.size()});
}

Tensor OperatorTest::normal(DType type, const Shape& shape, double mean, double deviation) {
  std::normal_distribution<double> distribution(mean, deviation);
  Doubles values(shape.product());
  for (double& value : values) value = distribution(random_);
  return make(values, type, shape);
}

Doubles OperatorTest::nodes(int64_t count, int64_t limit) {
  return random_integers(random_, count, 0, static_cast<int>(limit) - 1);
}

Doubles OperatorTest::skewed_nodes(int64_t count, int64_t limit) {
  Doubles values = nodes(count, limit - 1);
  for (double& value : values) value = random_() % 2 == 0 ? 1 : value;
  return values;
}

::testing::AssertionResult is_near(const Tensor& result, const Doubles& expected, double looser) {
  const Doubles values = doubles_of(result);
  if (values.size() != expected.size())
    return ::testing::AssertionFailure() << values.size() << " elements, not " << expected.size();
  const DType type = result.dtype();
  double largest = 0;
  for (const double value : expected) largest = std::max(largest, std::isfinite(value) ? std::abs(value) : 0);
  const double in_sum = !is_floating(type) ? 0 : largest * (type == DType::F64 ? 1e-13 : 2e-5);
  const double rounding = type == DType::F16 ? 0x1p-11 : type == DType::BF16 ? 0x1p-8 : 0;
  for (size_t n = 0; n < values.size(); ++n) {
    const double allowed =
        looser * (in_sum + rounding * (std::abs(expected[n]) + (looser > 1 ? largest / 8 : 0x1p-14)));
    const bool is_same = values[n] == expected[n] || (std::isnan(values[n]) && std::isnan(expected[n]));
    const bool is_close = std::isfinite(expected[n]) && std::abs(values[n] - expected[n]) <= allowed;
    if (!is_same && !is_close)
      return ::testing::AssertionFailure()
             << "element " << n << " of " << to_string(type) << to_string(result.shape()) << " is "
             << values[n] << ", not " << expected[n];
  }
  return ::testing::AssertionSuccess();
}

::testing::AssertionResult is_gradient(const Tensor& gradient, const Tensor& input, const Tensor& grad,
                                       const std::function<Doubles(const Doubles&)>& function) {
  if (gradient.shape() != input.shape())
    return ::testing::AssertionFailure() << "its shape is " << to_string(gradient.shape());
  constexpr double kStep = 1e-7;
  const Doubles claimed = doubles_of(gradient);
  const Doubles weights = doubles_of(grad);
  const Doubles point = doubles_of(input);
  for (size_t n = 0; n < point.size(); n += point.size() / 40 + 1) {
    Doubles moved = point;
    moved[n] = point[n] + kStep;
    const Doubles above = function(moved);
    moved[n] = point[n] - kStep;
    const Doubles below = function(moved);
    double slope = 0;
    for (size_t k = 0; k < weights.size(); ++k)
      slope += weights[k] * (above.at(k) - below.at(k)) / (2 * kStep);
    if (!(std::abs(claimed[n] - slope) <= 2e-5 * (1 + std::abs(slope))))
      return ::testing::AssertionFailure()
             << "element " << n << " is " << claimed[n] << ", but the slope is " << slope;
  }
  return ::testing::AssertionSuccess();
}

Doubles reduce_rows(const Doubles& messages, int64_t width, const Doubles& targets, int64_t count,
                    Reduce reduce) {
  Doubles out(count * width, reduce == Reduce::Mul ? 1 : 0);
  Doubles degrees(count);
  for (int64_t e = 0; e < std::ssize(targets); ++e) {
    const auto target = static_cast<int64_t>(targets[e]);
    if (target < 0) continue;
    const bool is_first = ++degrees[target] == 1;
    for (int64_t f = 0; f < width; ++f) {
      double& total = out[target * width + f];
      const double value = messages[e * width + f];
      if (reduce == Reduce::Sum || reduce == Reduce::Mean) {
        total += value;
      } else if (reduce == Reduce::Mul) {
        total *= value;
      } else if (is_first || std::isnan(value) || (reduce == Reduce::Min ? value < total : value > total)) {
        total = value;
      }
    }
  }
  for (int64_t n = 0; reduce == Reduce::Mean && n < count * width; ++n)
    out[n] /= std::max(degrees[n / width], 1.0);
  return out;
}

Doubles select_rows(const Doubles& rows, int64_t width, const Doubles& index, const Doubles& weights) {
  Doubles out(index.size() * width);
  for (size_t n = 0; n < out.size(); ++n)
    out[n] = rows[static_cast<size_t>(index[n / width]) * width + n % width] *
             (weights.empty() ? 1 : weights[n / width]);
  return out;
}

Doubles softmax_rows(const Doubles& scores, int64_t width, const Doubles& index, int64_t count) {
  Doubles out = select_rows(reduce_rows(scores, width, index, count, Reduce::Max), width, index);
  for (size_t n = 0; n < out.size(); ++n) out[n] = std::exp(scores[n] - out[n]);
  const Doubles sums = select_rows(reduce_rows(out, width, index, count, Reduce::Sum), width, index);
  std::ranges::transform(out, sums, out.begin(), std::divides());
  return out;
}

void* CountingAllocator::allocate(size_t bytes, const Stream& stream) {
  const Tensor block = Tensor::empty<uint8_t>({bytes}, stream.with_allocator(nullptr));
  peak = std::max(peak, in_use += bytes);
  return blocks_.emplace(block.data(), block).first->first;
}

void CountingAllocator::deallocate(void* data, size_t bytes, const Stream& /*stream*/) noexcept {
  in_use -= bytes;
  blocks_.erase(data);
}

}  // namespace tilewright::testing
