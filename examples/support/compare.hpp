// Comparing a result with the same formula in f64.
#pragma once

#include <cmath>
#include <cstdio>

#include "measure.hpp"

namespace examples {

struct Verdict {
  // A NaN is never allowed.
  void add(double error, double allowed) {
    if (std::isnan(error) || error > largest_error) largest_error = error;
    right = right && error <= allowed;
  }

  // Prints and returns whether it is right.
  bool report(const std::string& label) const {
    std::printf("%-10s %s; the largest difference from f64 is %.2g\n", (label + ":").c_str(),
                right ? "right" : "WRONG", largest_error);
    return right;
  }

  double largest_error = 0;
  bool right = true;
};

// For f32 that was computed from values of about 1. The tolerance is absolute below 1, and relative above.
inline Verdict compare(const tilewright::Tensor& result, const std::vector<double>& expected) {
  constexpr double kTolerance = 1e-4;
  const std::vector<float> values = result.to_vector<float>();
  if (values.size() != expected.size()) return {.largest_error = NAN, .right = false};
  Verdict verdict;
  for (size_t n = 0; n < values.size(); ++n)
    verdict.add(std::abs(values[n] - expected[n]), kTolerance * std::max(1.0, std::abs(expected[n])));
  return verdict;
}

}  // namespace examples
